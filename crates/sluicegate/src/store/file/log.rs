//! What to write next to the log of counters, and when to write it all afresh.
//!
//! A row of the database for each counter would cost a page for each change. So changes are appended many to a row, and
//! a key's last copy counts. A rewrite appends every counter once more, and then deletes the rows from before it began.

use super::row::Rows;
use crate::store::events::EventChanges;
use crate::store::{LocalLog, MemoryStore};

/// A log is rewritten when it is twice as long as a rewrite left it, and this much more.
const SLACK_BYTES: usize = 64 << 10;
/// It is also rewritten this often, so that counters which have expired leave a quiet store's file.
const REWRITE_MS: u64 = 3_600_000;
/// About the most that a rewrite adds to one batch, so that it never holds up new charges for long.
const REWRITTEN_AT_ONCE: usize = 100_000;

pub(super) struct Log {
    next_row: u64,
    bytes: usize,
    rewritten_bytes: usize,
    rewritten_at: u64,
    rewrite: Option<Rewrite>,
}

struct Rewrite {
    first_row: u64,
    /// Of the rows before the first.
    old_bytes: usize,
    next_shard: usize,
}

/// What one commit does to the log. Making it twice does no harm.
pub(super) struct Batch {
    pub(super) first_row: u64,
    pub(super) rows: Vec<Vec<u8>>,
    /// The rows before this one are to be deleted.
    pub(super) supersedes_before: Option<u64>,
    pub(super) events: EventChanges,
    /// Meters outlast counters by far, so each part of one has a row of its own, by key.
    pub(super) meters: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl Log {
    /// A log as it was found, with the share of its copies that still count.
    pub(super) fn new(next_row: u64, bytes: usize, live_share: f64, now: u64) -> Self {
        let rewritten_bytes = (bytes as f64 * live_share) as usize;
        Self { next_row, bytes, rewritten_bytes, rewritten_at: now, rewrite: None }
    }

    /// Takes the store's changes. They are then nowhere else, so this batch must be committed before the next.
    pub(super) fn next_batch(&mut self, memory: &MemoryStore, events: &LocalLog, now: u64) -> Batch {
        let is_old = self.bytes > 0 && now.abs_diff(self.rewritten_at) >= REWRITE_MS;
        if self.rewrite.is_none() && (is_old || self.bytes > 2 * self.rewritten_bytes + SLACK_BYTES) {
            self.rewrite = Some(Rewrite { first_row: self.next_row, old_bytes: self.bytes, next_shard: 0 });
        }
        if let Some(Rewrite { next_shard, .. }) = &mut self.rewrite {
            let mut added = 0;
            while added < REWRITTEN_AT_ONCE && *next_shard < MemoryStore::SAVED_SHARDS {
                added += memory.save_again(*next_shard, now);
                *next_shard += 1;
            }
        }

        let mut rows = Rows::default();
        memory.take_changes(|limit, saved| rows.push(limit, saved));
        let (first_row, rows) = (self.next_row, rows.finish());
        self.next_row += rows.len() as u64;
        self.bytes += rows.iter().map(Vec::len).sum::<usize>();

        let finished = self.rewrite.take_if(|rewrite| rewrite.next_shard == MemoryStore::SAVED_SHARDS);
        if let Some(Rewrite { old_bytes, .. }) = finished {
            self.bytes -= old_bytes;
            (self.rewritten_bytes, self.rewritten_at) = (self.bytes, now);
        }
        let supersedes_before = finished.map(|rewrite| rewrite.first_row);
        Batch { first_row, rows, supersedes_before, events: events.take_changes(), meters: memory.take_meter_changes() }
    }
}

impl Batch {
    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.supersedes_before.is_none() && self.events.is_empty() && self.meters.is_empty()
    }
}
