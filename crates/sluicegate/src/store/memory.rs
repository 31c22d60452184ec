//! Counters in this process: sharded, under a cap, and reclaimed a little at a time.

mod changes;
mod entry;
mod index;
mod judge;
mod meters;
mod owners;
#[cfg(feature = "file")]
mod saving;
mod shard;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use smol_str::SmolStr;

use self::entry::{Id, Weight};
use self::judge::Judge;
use self::owners::Owners;
#[cfg(feature = "file")]
pub(super) use self::saving::{Saved, Value};
use self::shard::Shard;
use super::{Amendment, BookId, Bookmark, Case, Key, Mode, Outcome, Selection, Statement};
use crate::algorithm::Rule;
use crate::bounds::MAX_CHARGES;

/// With this many, growing one shard's index takes well under a millisecond at ten million keys.
const MAX_SHARDS: usize = 256;
/// A small cap gets fewer shards, so that each still has keys enough to choose among.
const MIN_SHARD_BYTES: usize = 256 << 10;
/// The most keys that one operation evicts. Each operation adds far less on average.
const MAX_EVICTIONS: usize = 32;

pub(crate) struct MemoryStore {
    shards: Box<[Padded]>,
    /// The cap, less room for what is not counted key by key: allocator overhead and half-filled chunks.
    budget: usize,
    bytes: AtomicUsize,
    /// The part of `bytes` in holds and bans, which are never evicted.
    pinned: AtomicUsize,
    /// Meters are apart from those, so that they never crowd out a counter. They may take half as much again.
    metered: AtomicUsize,
    evictions: AtomicUsize,
}

/// Keeps neighbouring locks out of one cache line.
#[repr(align(128))]
struct Padded(Mutex<Shard>);

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(feature = "metrics"), allow(dead_code, reason = "only metrics read it"))]
pub(crate) struct MemoryStats {
    pub(crate) keys: usize,
    pub(crate) bytes: usize,
    pub(crate) evictions: usize,
}

impl MemoryStore {
    pub(crate) fn new(max_memory: usize) -> Self {
        Self::with_shards(max_memory, 1 << (max_memory / MIN_SHARD_BYTES).clamp(1, MAX_SHARDS).ilog2())
    }

    fn with_shards(max_memory: usize, shards: usize) -> Self {
        let owners = Arc::new(Owners::new());
        Self {
            shards: (0..shards).map(|_| Padded(Shard::new(owners.clone()).into())).collect(),
            budget: max_memory - max_memory / 8,
            bytes: AtomicUsize::new(0),
            pinned: AtomicUsize::new(0),
            metered: AtomicUsize::new(0),
            evictions: AtomicUsize::new(0),
        }
    }

    /// Gives each case its verdict.
    #[inline]
    pub(crate) fn decide(&self, mode: Mode, cases: &mut [impl Case], now: u64) {
        if let Some(lowest) = cases.iter_mut().map(|case| self.shard_of(&case.open().0.key)).min() {
            self.decide_from(lowest, mode, cases, &self.judge(now), true);
        }
    }

    /// Judges the cases in one shard, then those in higher shards, and only then changes any. So every lock is held
    /// before one is let go, and they are taken in ascending order, in which two decisions cannot wait for each other.
    ///
    /// It is told whether the lower shards admit the request, and says whether all do.
    fn decide_from(&self, number: usize, mode: Mode, cases: &mut [impl Case], judge: &Judge, mut admits: bool) -> bool {
        let shard = &mut *self.shards[number].0.lock();
        // Each counter's position plus one, or 0. A wider type would take longer to clear than a look-up does.
        let (mut found, mut next) = ([0_u32; MAX_CHARGES], usize::MAX);
        for (place, case) in cases.iter_mut().enumerate() {
            let (charge, verdict) = case.open();
            let own = self.shard_of(&charge.key);
            if own == number {
                let position = shard.find(Id::counter(&charge.key));
                (*verdict, found[place]) =
                    (judge.look(shard, position, charge), position.map_or(0, |at| at as u32 + 1));
                if let Some(turn) = &charge.turn {
                    verdict.wait_behind(&turn.ahead, charge, shard.counter(position));
                }
                admits &= !verdict.refuses(charge);
            } else if own > number {
                next = next.min(own);
            }
        }
        if next < usize::MAX {
            admits = self.decide_from(next, mode, cases, judge, admits);
        }
        for (case, found) in cases.iter_mut().zip(&found) {
            let ((charge, verdict), position) = (case.open(), (*found as usize).checked_sub(1));
            match mode {
                _ if self.shard_of(&charge.key) != number => {}
                Mode::Charge if admits && verdict.is_counted() => judge.admit(shard, position, charge, verdict),
                Mode::Charge if !verdict.fits() => judge.refuse(shard, position, charge, verdict),
                _ => judge.describe(shard, position, charge, verdict),
            }
        }
        self.tidy(shard, judge.now);
        admits
    }

    /// Charges 1 to a counter that has no holds, if that fits, for a caller who wants no figures.
    #[inline]
    pub(crate) fn charge_one(&self, limit: &SmolStr, key: &Key, rule: &Rule, now: u64) -> bool {
        let shard = &mut *self.shards[self.shard_of(key)].0.lock();
        let is_charged = self.judge(now).charge_one(shard, limit, key, rule);
        self.tidy(shard, now);
        is_charged
    }

    pub(crate) fn amend(&self, amendment: &Amendment, now: u64) -> Outcome {
        let mut shard = self.shards[self.shard_of(&amendment.key)].0.lock();
        let outcome = self.judge(now).amend(&mut shard, amendment);
        self.tidy(&mut shard, now);
        outcome
    }

    /// Has a counter stand as if only `added` had been charged, at `at`, and sets its ban. Its tickets stay open.
    #[cfg(feature = "redis")]
    pub(crate) fn restart(&self, added: &Amendment, at: u64, banned_until: u64, now: u64) {
        let mut shard = self.shards[self.shard_of(&added.key)].0.lock();
        self.judge(at).restart(&mut shard, added, banned_until);
        self.tidy(&mut shard, now);
    }

    /// The next few statements in a book, and where to go on from unless they are the last.
    pub(crate) fn read_book(
        &self,
        book: BookId,
        selection: Selection,
        from: &Bookmark,
    ) -> (Vec<Statement>, Option<Bookmark>) {
        let (statements, after) = self.shards[from.part].0.lock().meters.page(book, selection, from.after);
        let next = if after.is_some() { Bookmark { after, ..*from } } else { from.next_part() };
        (statements, Some(next).filter(|next| next.part < self.shards.len()))
    }

    /// A meter is in the shard of its counter.
    #[cfg(feature = "metrics")]
    pub(super) fn read_period(&self, counter: &Key, id: super::meter::PeriodId) -> Option<crate::algorithm::Totals> {
        self.shards[self.shard_of(counter)].0.lock().meters.period(id).cloned()
    }

    /// Also reclaims some expired keys, so that the figures fall when traffic stops.
    pub(crate) fn stats(&self, now: u64) -> MemoryStats {
        let keys = self.shards.iter().map(|shard| {
            let mut shard = shard.0.lock();
            shard.sweep(64, now);
            shard.meters.sweep(4, now);
            self.publish(&mut shard);
            shard.len()
        });
        let keys = keys.sum();
        MemoryStats {
            keys,
            bytes: self.bytes.load(Relaxed) + self.metered.load(Relaxed),
            evictions: self.evictions.load(Relaxed),
        }
    }

    #[inline]
    fn judge(&self, now: u64) -> Judge {
        let has_room = |part: &AtomicUsize| part.load(Relaxed) <= self.budget / 2;
        Judge { now, may_pin: has_room(&self.pinned), may_meter: has_room(&self.metered) }
    }

    #[inline]
    fn shard_of(&self, key: &Key) -> usize {
        usize::from(key.digest[15]) & (self.shards.len() - 1)
    }

    /// Whoever makes the store grow pays for a little reclaiming.
    #[inline]
    fn tidy(&self, shard: &mut Shard, now: u64) {
        if shard.take_changed() {
            self.reclaim(shard, now);
        }
    }

    fn reclaim(&self, shard: &mut Shard, now: u64) {
        shard.sweep(3, now);
        self.publish(shard);
        for _ in 0..MAX_EVICTIONS {
            if self.bytes.load(Relaxed) <= self.budget {
                break;
            }
            // Evicting from any shard, not always from this one, keeps the shards level and every sample fair.
            let mut other = self.shards[fastrand::usize(..self.shards.len())].0.try_lock();
            let shard = other.as_deref_mut().unwrap_or(shard);
            self.evictions.fetch_add(usize::from(shard.evict(now)), Relaxed);
            self.publish(shard);
        }
    }

    fn publish(&self, shard: &mut Shard) {
        let (Weight { bytes, pinned }, metered) = shard.take_growth();
        // A fall is a wrapped-around rise.
        self.bytes.fetch_add(bytes, Relaxed);
        for (part, growth) in [(&self.pinned, pinned), (&self.metered, metered)] {
            if growth != 0 {
                part.fetch_add(growth, Relaxed);
            }
        }
    }
}
