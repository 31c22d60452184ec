//! A map under a cap on memory, which keeps the entries that are worth most.

use std::hash::RandomState;

use indexmap::IndexMap;

use crate::store::Key;

/// How many entries compete to stay when the table is full.
const SAMPLE: usize = 8;
/// What an entry takes beside its key and value: its hash, and its share of the index.
const OVERHEAD: usize = 28;

pub(super) struct Table<V> {
    pub(super) entries: IndexMap<Key, V, RandomState>,
    most: usize,
}

pub(super) trait Worth {
    /// The lowest is dropped first. `None` says that the entry no longer matters.
    fn worth(&self, now: u64) -> Option<(u64, u64)>;
}

impl<V: Worth> Table<V> {
    const ENTRY_BYTES: usize = size_of::<(Key, V)>() + OVERHEAD;

    pub(super) fn new(max_bytes: usize) -> Self {
        Self { entries: IndexMap::default(), most: (max_bytes / Self::ENTRY_BYTES).max(SAMPLE) }
    }

    pub(super) fn bytes(&self) -> usize {
        self.entries.capacity() * Self::ENTRY_BYTES
    }

    /// Adds an entry for a new key. If the table is full, it returns the one that had to go, which may be this one.
    pub(super) fn insert(&mut self, key: Key, value: V, now: u64) -> Option<V> {
        // Each new entry pays for a look at two old ones, so at most half are ever out of date.
        for _ in 0..self.entries.len().min(2) {
            let place = fastrand::usize(..self.entries.len());
            if self.entries[place].worth(now).is_none() {
                self.entries.swap_remove_index(place);
            }
        }
        let (length, mut dropped) = (self.entries.len(), None);
        if length >= self.most {
            let sample = (0..SAMPLE).map(|_| fastrand::usize(..length));
            let least = sample.min_by_key(|place| self.entries[*place].worth(now))?;
            if value.worth(now) < self.entries[least].worth(now) {
                return Some(value);
            }
            dropped = self.entries.swap_remove_index(least).map(|(_, value)| value);
        } else if length == self.entries.capacity() {
            self.entries.reserve_exact(length.max(SAMPLE).min(self.most - length));
        }
        self.entries.insert(key, value);
        dropped
    }
}
