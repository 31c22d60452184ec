//! Which events have been made, of those that must be made only once.

use std::collections::BTreeMap;

use hashbrown::HashTable;
use parking_lot::Mutex;

use crate::Clock;

/// Enough that a decision seldom meets another thread, and that sweeping one takes well under a millisecond.
const SHARDS: usize = 64;
/// A mark takes under 64 bytes, so they all stay under a quarter of `max_memory`.
const MEMORY_PER_MARK: usize = 256;
const FIRST_SWEEP: usize = 64;

/// Says that the event with this id is not to be made again before a time.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub(crate) id: [u8; 16],
    pub(crate) until: u64,
}

/// When there are too many, those that end soonest are forgotten.
pub(crate) struct Marks {
    shards: Box<[Mutex<Shard>]>,
    max_in_shard: usize,
    /// So that no client can choose values whose ids collide.
    seed: u128,
}

#[derive(Default)]
struct Shard {
    marks: HashTable<Mark>,
    sweep_at: usize,
    /// If a file saves them, the marks that it lacks, and `None` for those that it is to drop.
    unsaved: Option<BTreeMap<u128, Option<u64>>>,
}

impl Marks {
    pub(crate) fn new(max_memory: usize) -> Self {
        Self {
            shards: (0..SHARDS).map(|_| Mutex::default()).collect(),
            max_in_shard: (max_memory / MEMORY_PER_MARK / SHARDS).max(FIRST_SWEEP),
            seed: fastrand::u128(..),
        }
    }

    /// Calls `make` with the time, unless the id is marked. If that says that it made the event, the id is marked.
    #[inline]
    pub(crate) fn once(&self, mark: Mark, clock: &Clock, make: impl FnOnce(u64) -> bool) {
        let hash = self.hash(&mark);
        let mut shard = self.shards[shard_of(hash)].lock();
        let marked_until = shard.marks.find(hash, |own| own.id == mark.id).map(|own| own.until);
        // Most repeats end here, without a look at the clock.
        if marked_until >= Some(mark.until) {
            return;
        }
        let now = clock.now_ms();
        if marked_until <= Some(now) && make(now) {
            self.insert(&mut shard, mark, now);
        }
    }

    #[cold]
    fn insert(&self, shard: &mut Shard, mark: Mark, now: u64) {
        if shard.marks.len() >= shard.sweep_at {
            shard.sweep(now, self.max_in_shard);
        }
        shard.marks.entry(self.hash(&mark), |own| own.id == mark.id, |own| self.hash(own)).insert(mark);
        if let Some(unsaved) = &mut shard.unsaved {
            unsaved.insert(u128::from_le_bytes(mark.id), Some(mark.until));
        }
    }

    #[inline]
    fn hash(&self, mark: &Mark) -> u64 {
        let bits = u128::from_le_bytes(mark.id) ^ self.seed;
        let product = (bits >> 64) * u128::from(bits as u64);
        (product >> 64) as u64 ^ product as u64
    }
}

#[cfg(feature = "file")]
impl Marks {
    /// Takes in a file's marks, and notes all changes from now on.
    pub(super) fn restore(&mut self, saved: Vec<(u128, Option<u64>)>) {
        self.shards.iter_mut().for_each(|shard| shard.get_mut().unsaved = Some(BTreeMap::new()));
        for mark in saved.into_iter().filter_map(|(id, until)| Some(Mark { id: id.to_le_bytes(), until: until? })) {
            let hash = self.hash(&mark);
            self.shards[shard_of(hash)].lock().marks.insert_unique(hash, mark, |own| self.hash(own));
        }
    }

    pub(super) fn take_changes(&self) -> Vec<(u128, Option<u64>)> {
        let take = |shard: &Mutex<Shard>| shard.lock().unsaved.as_mut().map(std::mem::take);
        self.shards.iter().filter_map(take).flatten().collect()
    }
}

impl Shard {
    /// Drops the marks that have ended, and as many more as leaves an eighth of the room free.
    fn sweep(&mut self, now: u64, max: usize) {
        let rank = |mark: &Mark| (mark.until, mark.id);
        let mut last_dropped = (now, [u8::MAX; 16]);
        if let Some(excess) = self.marks.len().checked_sub(max - max / 8 + 1) {
            let mut ranks: Vec<_> = self.marks.iter().map(rank).collect();
            last_dropped = last_dropped.max(*ranks.select_nth_unstable(excess).1);
        }
        for mark in self.marks.extract_if(|mark| rank(mark) <= last_dropped) {
            let id = u128::from_le_bytes(mark.id);
            // One that the file never got needs no note, which bounds the notes while the disk is full.
            if let Some(unsaved) = &mut self.unsaved
                && unsaved.remove(&id).is_none()
            {
                unsaved.insert(id, None);
            }
        }
        self.sweep_at = (2 * self.marks.len()).clamp(FIRST_SWEEP, max);
    }
}

/// By bits that the shard's own table does not use.
#[inline]
fn shard_of(hash: u64) -> usize {
    (hash >> 40) as usize % SHARDS
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_made(marks: &Marks, clock: &Clock, id: u128, until: u64) -> bool {
        let mut is_made = false;
        marks.once(Mark { id: id.to_le_bytes(), until }, clock, |_| {
            is_made = true;
            true
        });
        is_made
    }

    #[test]
    fn an_id_is_made_again_only_after_its_mark_has_ended() {
        let (marks, clock) = (Marks::new(1 << 20), Clock::manual(0));
        marks.once(Mark { id: 1_u128.to_le_bytes(), until: 100 }, &clock, |_| false);
        assert_eq!([100, 100, 150].map(|until| is_made(&marks, &clock, 1, until)), [true, false, false]);
        clock.set(100);
        assert_eq!([100, 200, 200].map(|until| is_made(&marks, &clock, 1, until)), [false, true, false]);
    }

    #[test]
    fn a_flood_of_short_marks_takes_bounded_room_and_displaces_no_long_one() {
        let (marks, clock) = (Marks::new(1 << 20), Clock::manual(0));
        assert!((0..500).all(|id| is_made(&marks, &clock, id, 1_000_000)));
        assert!((500..100_000).all(|id| is_made(&marks, &clock, id, 1000)));
        assert!(marks.shards.iter().map(|shard| shard.lock().marks.len()).sum::<usize>() <= 4096);
        assert!(!(0..500).any(|id| is_made(&marks, &clock, id, 1_000_000)));
    }
}
