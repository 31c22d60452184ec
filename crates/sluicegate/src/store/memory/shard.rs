//! One lock's worth of keys: dense entries, and a hash index into them.
//!
//! Dense entries cost 48 bytes whatever the index's load, and can be sampled and swept by position.

use std::ops;

use super::index::Index;
use crate::algorithm::{Algorithm, Counter, Holds};
use crate::store::Key;

/// Entries come in chunks, so that growing never copies them or leaves a large hole behind.
const CHUNK: usize = 128;
/// How many keys compete to stay at each eviction.
const SAMPLE: usize = 8;

#[derive(Default)]
pub(super) struct Shard {
    index: Index,
    chunks: Vec<Vec<Entry>>,
    /// Whether it has grown or shrunk, or wanted to, since it was last tidied.
    changed: bool,
    sweep_at: usize,
    heap: Weight,
    published: Weight,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub(super) bytes: usize,
    pub(super) pinned: usize,
}

pub(super) struct Entry {
    id: Id,
    /// How much of the capacity was used when the key was last seen. The emptiest keys are evicted first.
    pub(super) fullness: u16,
    /// The Unix second after which the entry is as good as new.
    expires: u32,
    state: State,
}

enum State {
    Counter(Counter),
    Holds(Box<Holds>),
}

const _: () = assert!(size_of::<Entry>() == 48);

/// 80 bits of a key's digest; the shard's number is more of it. The last bit tells a counter from its holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Id([u8; 10]);

impl Id {
    #[inline]
    pub(super) fn counter(key: &Key) -> Self {
        let mut id: [u8; 10] = std::array::from_fn(|n| key.digest[n]);
        id[9] &= !1;
        Self(id)
    }

    pub(super) fn holds(key: &Key) -> Self {
        let mut id = Self::counter(key);
        id.0[9] |= 1;
        id
    }

    #[inline]
    fn hash(&self) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|n| self.0[n]))
    }
}

impl Entry {
    #[inline]
    pub(super) fn counter_mut(&mut self) -> Option<&mut Counter> {
        if let State::Counter(counter) = &mut self.state { Some(counter) } else { None }
    }

    #[inline]
    pub(super) fn keep_until(&mut self, time_ms: u64) {
        // The extra second covers a thread that read the clock earlier than the one that sweeps.
        self.expires = u32::try_from(time_ms / 1000 + 1).unwrap_or(u32::MAX);
    }

    fn is_expired(&self, now: u64) -> bool {
        u64::from(self.expires) < now / 1000 && self.expires < u32::MAX
    }

    #[inline]
    fn weight(&self) -> Weight {
        // What the allocator adds to a box and to the buffer behind it.
        const OVERHEAD: usize = 32;
        match &self.state {
            State::Counter(counter) if counter.heap_bytes() == 0 => Weight::default(),
            State::Counter(counter) => Weight { bytes: counter.heap_bytes() + OVERHEAD, pinned: 0 },
            State::Holds(holds) => {
                let bytes = holds.heap_bytes() + OVERHEAD;
                Weight { bytes, pinned: bytes + size_of::<Self>() }
            }
        }
    }
}

impl Shard {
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
    pub(super) fn insert_counter(&mut self, key: &Key, algorithm: Algorithm) -> Option<usize> {
        Counter::new(algorithm).map(|counter| self.insert(Id::counter(key), State::Counter(counter)))
    }

    pub(super) fn holds(&self, key: &Key) -> Option<&Holds> {
        if let State::Holds(holds) = &self[self.find(Id::holds(key))?].state { Some(holds) } else { None }
    }

    /// Changes a counter's holds. They are made if there are none, and removed if that leaves nothing in them.
    pub(super) fn change_holds<T: Default>(&mut self, key: &Key, change: impl FnOnce(&mut Holds) -> T) -> T {
        let id = Id::holds(key);
        let position = self.find(id).unwrap_or_else(|| self.insert(id, State::Holds(Box::default())));
        let (result, expires_at) = self.update(position, |entry| {
            let State::Holds(holds) = &mut entry.state else { return Default::default() };
            let changed = (change(holds), holds.expires_at());
            entry.keep_until(changed.1);
            changed
        });
        if expires_at == 0 {
            self.remove(position);
        }
        result
    }

    fn insert(&mut self, id: Id, state: State) -> usize {
        let position = self.len();
        let entry = Entry { id, fullness: 0, expires: 0, state };
        self.reweigh(Weight::default(), entry.weight());
        if position.is_multiple_of(CHUNK) {
            // The first grows as it fills, since most shards of most stores have few keys.
            self.chunks.push(Vec::with_capacity(position.min(CHUNK)));
        }
        self.chunks[position / CHUNK].push(entry);
        self.index.push(position, hash_in(&self.chunks));
        position
    }

    /// Changes an entry, and accounts for any change in its size.
    #[inline(always)]
    pub(super) fn update<T>(&mut self, position: usize, change: impl FnOnce(&mut Entry) -> T) -> T {
        let entry = &mut self[position];
        let before = entry.weight();
        let result = change(entry);
        let after = entry.weight();
        if before.bytes != after.bytes {
            self.reweigh(before, after);
        }
        result
    }

    /// The last entry takes the place of the one removed.
    pub(super) fn remove(&mut self, position: usize) {
        let last = self.len() - 1;
        self.index.swap_remove(position, last, hash_in(&self.chunks));
        let Some(mut removed) = self.chunks[last / CHUNK].pop() else { return };
        self.chunks.pop_if(|chunk| chunk.is_empty());
        if position != last {
            std::mem::swap(&mut self[position], &mut removed);
        }
        self.reweigh(removed.weight(), Weight::default());
        self.index.shrink(last, hash_in(&self.chunks));
    }

    /// Looks at the next `count` entries in turn, and removes those that have expired.
    pub(super) fn sweep(&mut self, count: usize, now: u64) {
        for _ in 0..count.min(self.len()) {
            if self.sweep_at >= self.len() {
                self.sweep_at = 0;
            }
            if self[self.sweep_at].is_expired(now) {
                self.remove(self.sweep_at);
            } else {
                self.sweep_at += 1;
            }
        }
    }

    /// Removes an expired entry or else the emptiest counter of a sample, and says whether that lost a count.
    pub(super) fn evict(&mut self, now: u64) -> bool {
        let rank = |position: usize| match &self[position] {
            entry if entry.is_expired(now) => Some((false, 0, 0, position)),
            Entry { state: State::Holds(_), .. } => None,
            entry => Some((true, entry.fullness, entry.expires, position)),
        };
        let sample = (0..if self.len() == 0 { 0 } else { SAMPLE }).map(|_| fastrand::usize(..self.len()));
        let ranks: smallvec::SmallVec<[_; SAMPLE]> = sample.filter_map(rank).collect();
        // With few rivals, as among many bans, even a refused client could be the emptiest: leave it to a better sample.
        let fair = |&(_, fullness, ..): &(bool, u16, u32, usize)| fullness < u16::MAX || ranks.len() >= SAMPLE / 2;
        let Some((was_live, .., position)) = ranks.iter().copied().min().filter(fair) else { return false };
        self.remove(position);
        was_live
    }

    pub(super) fn ask_for_tidying(&mut self) {
        self.changed = true;
    }

    #[inline]
    pub(super) fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    /// The change in weight since the last call, wrapping if it fell.
    pub(super) fn take_growth(&mut self) -> Weight {
        let fixed = self.len() * size_of::<Entry>() + self.chunks.capacity() * size_of::<Vec<Entry>>();
        let weight = Weight { bytes: fixed + self.index.bytes() + self.heap.bytes, ..self.heap };
        let before = std::mem::replace(&mut self.published, weight);
        self.changed = false;
        Weight { bytes: weight.bytes.wrapping_sub(before.bytes), pinned: weight.pinned.wrapping_sub(before.pinned) }
    }

    fn reweigh(&mut self, before: Weight, after: Weight) {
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
