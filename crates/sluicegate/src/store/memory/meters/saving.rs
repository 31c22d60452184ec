//! Copying meters out of a memory store as they change, and back into it at a start. Each entry is one row of a file.

use serde::Serialize;

use super::{Client, GRANT_BYTES, Meters, Row, RowId, period_bytes};
use crate::store::MemoryStore;
use crate::store::meter::PeriodId;

/// A lock is let go after this many rows have been copied, so that no decision waits for long.
const COPIED_AT_ONCE: usize = 64;

impl MemoryStore {
    /// The key of each row that has changed since the last call, and its value unless it is gone.
    ///
    /// One client's rows are copied under one lock, so that a crash never leaves credit spent on nothing.
    pub(crate) fn take_meter_changes(&self) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
        let mut rows = Vec::new();
        for shard in &self.shards {
            let mut changed = shard.0.lock().meters.changed.as_ref().map_or(0, |changed| changed.len());
            while changed > 0 {
                let copied = shard.0.lock().meters.copy_changes(&mut rows);
                changed = if copied == 0 { 0 } else { changed.saturating_sub(copied) };
            }
        }
        rows
    }

    /// Puts back one row, or gives `None` if it cannot be read.
    pub(crate) fn restore_meter(&self, key: &[u8], value: &[u8]) -> Option<()> {
        let id: RowId = postcard::from_bytes(key).ok()?;
        let shard = &mut *self.shards[usize::from(id.client[15])].0.lock();
        shard.meters.restore(id, value)?;
        self.publish(shard);
        Some(())
    }
}

impl Meters {
    fn copy_changes(&mut self, rows: &mut Vec<(Vec<u8>, Option<Vec<u8>>)>) -> usize {
        let (mut copied, mut last) = (0, None);
        while let Some(changed) = &mut self.changed
            && changed.first().is_some_and(|next| copied < COPIED_AT_ONCE || Some(next.client) == last)
            && let Some(id) = changed.pop_first()
        {
            let value = match id.row {
                Row::Client => self.clients.get(&id.client).map(encode),
                Row::Period { end, window_ms } => {
                    self.periods.get(&PeriodId { digest: id.client, end, window_ms }).map(encode)
                }
                Row::Grant(grant) => self.grants.get(&(id.client, grant)).map(encode),
                Row::Gap => self.gaps.get(&id.client).map(encode),
            };
            rows.push((encode(&id), value));
            (copied, last) = (copied + 1, Some(id.client));
        }
        copied
    }

    fn restore(&mut self, RowId { client: digest, row }: RowId, value: &[u8]) -> Option<()> {
        match row {
            Row::Client => {
                let client: Client = postcard::from_bytes(value).ok()?;
                self.bytes += client.bytes();
                self.clients.insert(digest, client);
            }
            Row::Period { end, window_ms } => {
                let totals = postcard::from_bytes(value).ok()?;
                self.bytes += period_bytes(&totals);
                self.periods.insert(PeriodId { digest, end, window_ms }, totals);
            }
            Row::Grant(id) => {
                self.grants.insert((digest, id), postcard::from_bytes(value).ok()?);
                self.bytes += GRANT_BYTES;
            }
            Row::Gap => drop(self.gaps.insert(digest, postcard::from_bytes(value).ok()?)),
        }
        Some(())
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("plain data with known lengths always encodes")
}
