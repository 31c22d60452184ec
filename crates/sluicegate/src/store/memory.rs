//! Counters in this process: sharded, under a cap, and reclaimed a little at a time.

mod index;
mod judge;
mod shard;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use self::judge::Judge;
use self::shard::{Shard, Weight};
use super::{Charge, Key, Op, Verdict, Verdicts};
use crate::algorithm::Rule;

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
    evictions: AtomicUsize,
}

/// Keeps neighbouring locks out of one cache line.
#[derive(Default)]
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
        let shards = 1 << (max_memory / MIN_SHARD_BYTES).clamp(1, MAX_SHARDS).ilog2();
        Self {
            shards: (0..shards).map(|_| Padded::default()).collect(),
            budget: max_memory - max_memory / 8,
            bytes: AtomicUsize::new(0),
            pinned: AtomicUsize::new(0),
            evictions: AtomicUsize::new(0),
        }
    }

    pub(crate) fn apply(&self, op: Op, charges: &[Charge], now: u64) -> Verdicts {
        let judge = Judge { now, may_pin: self.pinned.load(Relaxed) <= self.budget / 2 };
        if let [charge] = charges {
            let mut shard = self.shards[self.shard_of(&charge.key)].0.lock();
            let verdict = judge.one(op, &mut shard, charge);
            self.tidy(&mut shard, now);
            return smallvec::smallvec![verdict];
        }

        let mut locked = self.lock_all(charges);
        let place =
            |locked: &Locked<'_>, charge: &Charge| locked.partition_point(|(n, _)| *n < self.shard_of(&charge.key));
        let refused = op == Op::Charge
            && charges.iter().filter(|charge| !charge.shadow).any(|charge| {
                let place = place(&locked, charge);
                !judge.one(Op::Peek, &mut locked[place].1, charge).fits()
            });
        let verdicts = charges.iter().map(|charge| {
            let place = place(&locked, charge);
            let shard = &mut locked[place].1;
            if refused { judge.refuse(shard, charge) } else { judge.one(op, shard, charge) }
        });
        let verdicts = verdicts.collect();
        locked.iter_mut().for_each(|(_, shard)| self.tidy(shard, now));
        verdicts
    }

    /// The same as [`Op::Charge`] of one charge that has no use for holds.
    #[inline]
    pub(crate) fn charge(&self, key: &Key, rule: &Rule, cost: u64, now: u64) -> Verdict {
        let mut shard = self.shards[self.shard_of(key)].0.lock();
        let verdict = judge::count(&mut shard, key, rule, cost, now);
        self.tidy(&mut shard, now);
        verdict
    }

    /// Also reclaims some expired keys, so that the figures fall when traffic stops.
    pub(crate) fn stats(&self, now: u64) -> MemoryStats {
        let keys = self.shards.iter().map(|shard| {
            let mut shard = shard.0.lock();
            shard.sweep(64, now);
            self.publish(&mut shard);
            shard.len()
        });
        MemoryStats { keys: keys.sum(), bytes: self.bytes.load(Relaxed), evictions: self.evictions.load(Relaxed) }
    }

    #[inline]
    fn shard_of(&self, key: &Key) -> usize {
        usize::from(key.digest[15]) & (self.shards.len() - 1)
    }

    /// Locks in ascending order, so that two operations cannot wait for each other.
    fn lock_all(&self, charges: &[Charge]) -> Locked<'_> {
        let mut numbers: SmallVec<[usize; 8]> = charges.iter().map(|charge| self.shard_of(&charge.key)).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers.into_iter().map(|number| (number, self.shards[number].0.lock())).collect()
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
        let Weight { bytes, pinned } = shard.take_growth();
        // A fall is a wrapped-around rise.
        self.bytes.fetch_add(bytes, Relaxed);
        if pinned != 0 {
            self.pinned.fetch_add(pinned, Relaxed);
        }
    }
}

type Locked<'a> = SmallVec<[(usize, MutexGuard<'a, Shard>); 8]>;
