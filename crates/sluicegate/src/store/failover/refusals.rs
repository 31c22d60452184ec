//! Refusals remembered for a moment, so that a client who floods does not reach Redis.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Clock;
use crate::algorithm::{Fit, Usage};
use crate::store::{Charge, DecidedBy, Key, Verdict};

/// The longest that another instance's refund or reset can go unnoticed.
const MAX_AGE_MS: u64 = 1000;
/// A refusal of a few charges takes under a kibibyte, so the table stays a small part of `max_memory`.
const MEMORY_PER_SLOT: usize = 16 << 10;
const MAX_SLOTS: usize = 1 << 14;

/// A table of fixed size, in which a new refusal replaces whichever had its slot.
pub(super) struct Refusals {
    slots: Box<[Slot]>,
    /// Counts the changes that this instance has made which could turn a refusal into an admission.
    changes: AtomicU64,
    /// The number of the last change that touched every key.
    all_changed: AtomicU64,
    hits: AtomicU64,
    /// The clock that waits are measured on, if it is not Redis's.
    callers_clock: Option<Clock>,
    origin: Instant,
}

#[derive(Default)]
struct Slot {
    refusal: Mutex<Option<Box<CachedRefusal>>>,
    /// The number of the last change to a key that hashes here.
    changed: AtomicU64,
}

struct CachedRefusal {
    parts: Box<[(Charge, Verdict)]>,
    /// Redis refused between these two. It expires by the first and ages by the second, which both favour the truth.
    asked: Moment,
    answered_ms: u64,
    lifetime_ms: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Moment {
    ms: u64,
    changes: u64,
}

impl Refusals {
    pub(super) fn new(max_memory: usize, callers_clock: Option<Clock>) -> Self {
        let slots = 1 << (max_memory / MEMORY_PER_SLOT).clamp(16, MAX_SLOTS).ilog2();
        Self {
            slots: (0..slots).map(|_| Slot::default()).collect(),
            changes: 0.into(),
            all_changed: 0.into(),
            hits: 0.into(),
            callers_clock,
            origin: Instant::now(),
        }
    }

    pub(super) fn moment(&self, now: Instant) -> Moment {
        let ms = self.callers_clock.as_ref().map_or_else(|| (now - self.origin).as_millis() as u64, Clock::now_ms);
        Moment { ms, changes: self.changes.load(SeqCst) }
    }

    pub(super) fn recall(&self, charges: &[Charge], now: Moment) -> Option<Vec<Verdict>> {
        let slot = self.slot_of(charges).refusal.lock();
        let refusal = slot.as_deref()?;
        let is_fresh = now.ms.checked_sub(refusal.asked.ms)? < refusal.lifetime_ms;
        if !is_fresh || !refusal.is_of(charges) || self.may_be_lifted(refusal) {
            return None;
        }
        self.hits.fetch_add(1, SeqCst);
        let age_ms = now.ms.saturating_sub(refusal.answered_ms);
        Some(refusal.parts.iter().map(|(_, verdict)| aged(verdict, age_ms)).collect())
    }

    /// Keeps the verdicts if they are a refusal by Redis that only time can lift.
    pub(super) fn remember(&self, charges: &[Charge], verdicts: &[Verdict], asked: Moment) {
        let parts = || charges.iter().zip(verdicts);
        let latest = parts().filter(|(charge, _)| !charge.terms.shadow).map(|(_, verdict)| verdict.fit).max();
        let lifetime_ms = latest.unwrap_or(Fit::Now).wait_ms().unwrap_or(u64::MAX).min(MAX_AGE_MS);
        let is_firm = |(charge, verdict): (&Charge, &Verdict)| {
            verdict.decided_by == DecidedBy::Store && !verdict.has_joined && (verdict.fits() || !charge.counts_slots())
        };
        if lifetime_ms > 0 && parts().all(is_firm) {
            // Redis's milliseconds do not begin when ours do.
            let answered_ms = self.moment(Instant::now()).ms + u64::from(self.callers_clock.is_none());
            let parts = parts().map(|(charge, verdict)| (charge.clone(), *verdict)).collect();
            *self.slot_of(charges).refusal.lock() =
                Some(Box::new(CachedRefusal { parts, asked, answered_ms, lifetime_ms }));
        }
    }

    /// Drops what these counters have refused, including refusals still on their way from Redis.
    pub(super) fn forget<'a>(&self, keys: impl Iterator<Item = &'a Key>) {
        let change = self.changes.fetch_add(1, SeqCst) + 1;
        for key in keys {
            self.slot(hash(key)).changed.fetch_max(change, SeqCst);
        }
    }

    pub(super) fn forget_all(&self) {
        self.all_changed.fetch_max(self.changes.fetch_add(1, SeqCst) + 1, SeqCst);
    }

    pub(super) fn hits(&self) -> u64 {
        self.hits.load(SeqCst)
    }

    fn may_be_lifted(&self, refusal: &CachedRefusal) -> bool {
        let refusing = refusal.parts.iter().filter(|(_, verdict)| !verdict.fits());
        let changes = refusing.map(|(charge, _)| &self.slot(hash(&charge.key)).changed);
        changes.chain([&self.all_changed]).any(|change| change.load(SeqCst) > refusal.asked.changes)
    }

    fn slot_of(&self, charges: &[Charge]) -> &Slot {
        self.slot(charges.iter().fold(0, |sum, charge| sum ^ hash(&charge.key) ^ charge.cost))
    }

    fn slot(&self, hash: u64) -> &Slot {
        &self.slots[hash as usize & (self.slots.len() - 1)]
    }
}

impl CachedRefusal {
    fn is_of(&self, charges: &[Charge]) -> bool {
        self.parts.len() == charges.len() && self.parts.iter().zip(charges).all(|((own, _), other)| own.is_like(other))
    }
}

fn aged(verdict: &Verdict, age_ms: u64) -> Verdict {
    let fit = verdict.fit.wait_ms().map_or(Fit::Never, |wait_ms| Fit::after(wait_ms.saturating_sub(age_ms)));
    let Usage { used, refill_ms, reset_ms } = verdict.usage;
    let usage = match reset_ms.saturating_sub(age_ms) {
        0 => Usage::default(),
        reset_ms => Usage { used, refill_ms: refill_ms.saturating_sub(age_ms), reset_ms },
    };
    let banned = verdict.banned && fit != Fit::Now;
    Verdict { fit, usage, at: verdict.at + age_ms, banned, is_ban_new: false, ..*verdict }
}

fn hash(key: &Key) -> u64 {
    u128::from_le_bytes(key.digest) as u64
}
