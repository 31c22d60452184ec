//! One lock's worth of keys: dense entries, and a hash index into them.
//!
//! Dense entries cost 48 bytes whatever the index's load, and can be sampled and swept by position.

use std::ops;
use std::sync::Arc;

use smol_str::SmolStr;

use super::changes::Changes;
use super::entry::{Entry, Fullness, Id, State, Weight};
use super::index::Index;
use super::meters::Meters;
use super::owners::{Owner, Owners};
use crate::algorithm::{Algorithm, Counter, Holds, Rule};
use crate::store::Key;

/// Entries come in chunks, so that growing never copies them or leaves a large hole behind.
const CHUNK: usize = 128;
/// How many keys compete to stay at each eviction.
const SAMPLE: usize = 8;
/// The most entries that are looked at to find them.
const MAX_LOOKS: usize = 4096;
/// A prime larger than any shard, so that steps of this size meet no entry twice.
const STRIDE: usize = 2_654_435_761;
/// The shortest window whose counters are saved, in a store that is.
const SAVED_WINDOW_MS: u64 = 3_600_000;

pub(super) struct Shard {
    index: Index,
    chunks: Vec<Vec<Entry>>,
    /// Whether it has grown or shrunk, or wanted to, since it was last tidied.
    changed: bool,
    sweep_at: usize,
    heap: Weight,
    /// Its weight and its meters' bytes, as the store last heard them.
    published: (Weight, usize),
    pub(super) meters: Meters,
    pub(super) owners: Arc<Owners>,
    /// `None` unless the store is saved to a file.
    pub(super) changes: Option<Box<Changes>>,
}

impl Shard {
    pub(super) fn new(owners: Arc<Owners>) -> Self {
        let (index, chunks, heap, published, meters) = Default::default();
        Self { index, chunks, changed: false, sweep_at: 0, heap, published, meters, owners, changes: None }
    }

    pub(super) fn len(&self) -> usize {
        self.chunks.last().map_or(0, |last| (self.chunks.len() - 1) * CHUNK + last.len())
    }

    /// A position is good until the next removal.
    #[inline]
    pub(super) fn find(&self, id: Id) -> Option<usize> {
        self.index.find(id.hash(), |position| self[position].id == id)
    }

    #[inline]
    pub(super) fn counter(&self, position: Option<usize>) -> Option<&Counter> {
        if let State::Counter(counter) = &self[position?].state { Some(counter) } else { None }
    }

    /// Adds an unused counter, unless the algorithm counts holds alone.
    #[cold]
    pub(super) fn insert_counter(&mut self, key: &Key, algorithm: Algorithm, limit: &SmolStr) -> Option<usize> {
        let state = State::Counter(Counter::new(algorithm)?);
        Some(self.insert(Entry::new(Id::counter(key), self.owners.named(limit), state)))
    }

    pub(super) fn holds(&self, key: &Key) -> Option<&Holds> {
        if let State::Holds(holds) = &self[self.find(Id::holds(key))?].state { Some(holds) } else { None }
    }

    /// Changes a counter's holds. They are made if there are none, and removed if that leaves nothing in them.
    pub(super) fn change_holds<T: Default>(&mut self, key: &Key, change: impl FnOnce(&mut Holds) -> T) -> T {
        let id = Id::holds(key);
        let position =
            self.find(id).unwrap_or_else(|| self.insert(Entry::new(id, Owner::NONE, State::Holds(Box::default()))));
        let (result, expires_at, has_new_ban) = self.update(position, |entry| {
            let State::Holds(holds) = &mut entry.state else { return Default::default() };
            let ban = holds.banned_until;
            let changed = (change(holds), holds.expires_at(), holds.banned_until != ban);
            entry.keep_until(changed.1);
            changed
        });
        if let Some(changes) = self.changes.as_mut().filter(|_| has_new_ban) {
            changes.note(position);
        }
        if expires_at == 0 {
            self.remove(position);
        }
        result
    }

    pub(super) fn insert(&mut self, entry: Entry) -> usize {
        let position = self.len();
        self.reweigh(entry.owner(), None, Some(entry.weight()));
        if position.is_multiple_of(CHUNK) {
            // The first grows as it fills, since most shards of most stores have few keys.
            self.chunks.push(Vec::with_capacity(position.min(CHUNK)));
        }
        self.chunks[position / CHUNK].push(entry);
        self.index.push(position, hash_in(&self.chunks));
        self.changes.iter_mut().for_each(|changes| changes.push(position));
        position
    }

    /// Has a counter saved, if the store is and the counter's window is long enough to be worth it.
    #[inline(always)]
    pub(super) fn note_change(&mut self, position: usize, rule: &Rule) {
        if let Some(changes) = &mut self.changes
            && rule.window_ms >= SAVED_WINDOW_MS
        {
            changes.note(position);
        }
    }

    /// Changes an entry, and accounts for any change in its size.
    #[inline(always)]
    pub(super) fn update<T>(&mut self, position: usize, change: impl FnOnce(&mut Entry) -> T) -> T {
        let entry = &mut self[position];
        let before = entry.weight();
        let result = change(entry);
        let after = entry.weight();
        if before.bytes != after.bytes {
            self.reweigh(self[position].owner(), Some(before), Some(after));
        }
        result
    }

    pub(super) fn remove(&mut self, position: usize) {
        self.swap_remove(position, false);
    }

    /// The last entry takes the place of the one removed.
    fn swap_remove(&mut self, position: usize, is_expired: bool) {
        let (id, last) = (self[position].id, self.len() - 1);
        self.changes.iter_mut().for_each(|changes| changes.swap_remove(id, position, last, is_expired));
        self.index.swap_remove(position, last, hash_in(&self.chunks));
        let Some(mut removed) = self.chunks[last / CHUNK].pop() else { return };
        self.chunks.pop_if(|chunk| chunk.is_empty());
        if position != last {
            std::mem::swap(&mut self[position], &mut removed);
        }
        self.reweigh(removed.owner(), Some(removed.weight()), None);
        self.index.shrink(last, hash_in(&self.chunks));
    }

    /// Looks at the next `count` entries in turn, and removes those that have expired.
    pub(super) fn sweep(&mut self, count: usize, now: u64) {
        for _ in 0..count.min(self.len()) {
            if self.sweep_at >= self.len() {
                self.sweep_at = 0;
            }
            if self[self.sweep_at].is_expired(now) {
                self.swap_remove(self.sweep_at, true);
            } else {
                self.sweep_at += 1;
            }
        }
    }

    /// Removes an expired entry, or else the emptiest in a sample of the largest limit's counters. Says whether that
    /// lost a count.
    pub(super) fn evict(&mut self, now: u64) -> bool {
        let (largest, len @ 1..) = (self.owners.largest(), self.len()) else { return false };
        let (mut position, step) = (fastrand::usize(..len), STRIDE % len);
        let mut rivals = smallvec::SmallVec::<[_; SAMPLE]>::new();
        for _ in 0..len.min(MAX_LOOKS) {
            position = (position + step) % len;
            let entry = &self[position];
            if entry.is_expired(now) {
                self.swap_remove(position, true);
                return false;
            }
            if entry.owner() == largest && matches!(entry.state, State::Counter(_)) {
                rivals.push((entry.fullness(), entry.expires, position));
            }
            if rivals.len() == SAMPLE {
                break;
            }
        }
        // With few rivals, even a refused client could be the emptiest: leave it to a better sample.
        let fair =
            |&(fullness, ..): &(Fullness, u32, usize)| fullness < Fullness::REFUSED || rivals.len() >= SAMPLE / 2;
        let Some((.., position)) = rivals.iter().copied().min().filter(fair) else { return false };
        self.remove(position);
        true
    }

    pub(super) fn ask_for_tidying(&mut self) {
        self.changed = true;
    }

    #[inline]
    pub(super) fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    /// The change in weight and in the meters' bytes since the last call, wrapping if it fell.
    pub(super) fn take_growth(&mut self) -> (Weight, usize) {
        let fixed = self.len() * size_of::<Entry>() + self.chunks.capacity() * size_of::<Vec<Entry>>();
        let weight = Weight { bytes: fixed + self.index.bytes() + self.heap.bytes, ..self.heap };
        let (before, metered) = std::mem::replace(&mut self.published, (weight, self.meters.bytes));
        self.changed = false;
        let (bytes, pinned) = (weight.bytes.wrapping_sub(before.bytes), weight.pinned.wrapping_sub(before.pinned));
        (Weight { bytes, pinned }, self.meters.bytes.wrapping_sub(metered))
    }

    /// A weight is `None` where there is no entry.
    fn reweigh(&mut self, owner: Owner, before: Option<Weight>, after: Option<Weight>) {
        self.owners.reweigh(owner, before.map_or(0, Weight::owned), after.map_or(0, Weight::owned));
        let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
        self.heap.bytes = self.heap.bytes + after.bytes - before.bytes;
        self.heap.pinned = self.heap.pinned + after.pinned - before.pinned;
        self.changed = true;
    }
}

fn hash_in(chunks: &[Vec<Entry>]) -> impl Fn(usize) -> u32 {
    |position| chunks[position / CHUNK][position % CHUNK].id.hash()
}

impl ops::Index<usize> for Shard {
    type Output = Entry;

    #[inline]
    fn index(&self, position: usize) -> &Entry {
        &self.chunks[position / CHUNK][position % CHUNK]
    }
}

impl ops::IndexMut<usize> for Shard {
    #[inline]
    fn index_mut(&mut self, position: usize) -> &mut Entry {
        &mut self.chunks[position / CHUNK][position % CHUNK]
    }
}
