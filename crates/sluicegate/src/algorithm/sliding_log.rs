//! The costs admitted in the last window, with one entry for each distinct time.

use std::collections::VecDeque;

use super::{Count, Rule, Usage};
use crate::bounds::MAX_USED;

/// Above this amount, times are rounded up to this fraction of the window, which bounds a log's length.
const MAX_ENTRIES: u64 = 1000;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SlidingLog {
    /// Oldest first. Those that have left the window stay until the next charge, because a refusal writes nothing.
    entries: VecDeque<Entry>,
    total: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Entry {
    at: u64,
    cost: u64,
}

impl SlidingLog {
    pub(super) fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.entries.capacity() * size_of::<Entry>()
    }

    fn expired(&self, rule: &Rule, now: u64) -> impl Iterator<Item = &Entry> {
        self.entries.iter().take_while(move |entry| entry.at + rule.window_ms <= now)
    }
}

impl Count for SlidingLog {
    fn usage(&self, rule: &Rule, now: u64) -> Usage {
        let used = self.total - self.expired(rule, now).map(|entry| entry.cost).sum::<u64>();
        let reset_ms = self.entries.back().map_or(0, |newest| (newest.at + rule.window_ms).saturating_sub(now));
        Usage { used, reset_ms }
    }

    fn wait(&self, rule: &Rule, room: u64, now: u64) -> u64 {
        let mut left = self.total;
        let last_to_leave = self.entries.iter().find(|entry| {
            left -= entry.cost;
            left <= room
        });
        last_to_leave.map_or(0, |entry| entry.at + rule.window_ms - now)
    }

    fn charge(&mut self, rule: &Rule, cost: u64, now: u64) {
        while let Some(oldest) = self.entries.pop_front_if(|entry| entry.at + rule.window_ms <= now) {
            self.total -= oldest.cost;
        }
        let cost = cost.min(MAX_USED - self.total);
        // Only debt takes the total past a smaller amount.
        let step = if rule.amount.max(self.total) > MAX_ENTRIES { rule.window_ms.div_ceil(MAX_ENTRIES) } else { 1 };
        let at = now.next_multiple_of(step);
        self.total += cost;
        match self.entries.back_mut() {
            Some(newest) if newest.at >= at => newest.cost += cost,
            _ if cost > 0 => self.entries.push_back(Entry { at, cost }),
            _ => {}
        }
    }

    fn refund(&mut self, rule: &Rule, amount: u64, until: u64, _: u64) {
        let Ok(index) = self.entries.binary_search_by_key(&until, |entry| entry.at + rule.window_ms) else { return };
        let amount = amount.min(self.entries[index].cost);
        self.total -= amount;
        self.entries[index].cost -= amount;
        if self.entries[index].cost == 0 {
            self.entries.remove(index);
        }
    }
}
