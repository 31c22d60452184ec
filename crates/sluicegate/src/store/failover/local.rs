//! What decides while Redis is away: this instance's share of each limit, or a plain yes or no.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwapOption;

use crate::algorithm::Rule;
use crate::policy::{OnFailure, StoreSettings};
use crate::store::{Basis, Charge, Charges, MemoryStats, MemoryStore, Op, Verdict, Verdicts};

/// Counts outlive an outage by this long, so that a store that flaps does not renew the allowance each time.
const KEEP_MS: u64 = 10_000;

pub(super) struct Local {
    /// Made when first needed.
    memory: ArcSwapOption<MemoryStore>,
    max_memory: usize,
    /// When Redis was last found to be away.
    troubled_at: AtomicU64,
    stated_instances: Option<u32>,
    counted_instances: AtomicU32,
}

impl Local {
    pub(super) fn new(settings: &StoreSettings) -> Self {
        Self {
            memory: ArcSwapOption::empty(),
            max_memory: settings.max_memory,
            troubled_at: 0.into(),
            stated_instances: settings.instances,
            counted_instances: 1.into(),
        }
    }

    pub(super) fn instances(&self) -> u32 {
        self.stated_instances.unwrap_or_else(|| self.counted_instances.load(Relaxed))
    }

    pub(super) fn share_among(&self, instances: u32) {
        self.counted_instances.store(instances.max(1), Relaxed);
    }

    /// The verdicts of an operation that Redis did not answer.
    pub(super) fn stand_in(&self, op: Op, charges: &[Charge], now: u64) -> Verdicts {
        self.troubled_at.fetch_max(now, Relaxed);
        if !matches!(op, Op::Charge | Op::Peek) {
            let unanswered = |charge: &Charge| match op {
                // Work that is already done, with no ticket.
                Op::Settle if charge.hold.is_none() && charge.cost == 0 && charge.on_failure == OnFailure::Local => {
                    self.count(op, &[self.share(charge)], now)[0]
                }
                _ => Verdict { basis: Basis::Uncounted, ..Verdict::plain(charge, false) },
            };
            return self.follow(op, charges, charges.iter().map(unanswered).collect(), now);
        }
        let mut verdicts: Verdicts = charges.iter().map(Verdict::uncounted).collect();
        let is_local = |charge: &Charge| charge.on_failure == OnFailure::Local;
        let turned_away =
            charges.iter().zip(&verdicts).any(|(c, verdict)| !is_local(c) && !c.shadow && !verdict.fits());
        let shares: Charges =
            charges.iter().filter(|charge| is_local(charge)).map(|charge| self.share(charge)).collect();
        if !shares.is_empty() {
            let counted = self.count(if turned_away { Op::Peek } else { op }, &shares, now);
            let places = charges.iter().zip(&mut verdicts).filter(|(charge, _)| is_local(charge));
            places.zip(counted).for_each(|((_, verdict), counted)| *verdict = counted);
        }
        verdicts
    }

    /// Repeats a settle, renewal, reset or unban here, where tickets from an outage have their holds.
    pub(super) fn follow(&self, op: Op, charges: &[Charge], mut verdicts: Verdicts, now: u64) -> Verdicts {
        if matches!(op, Op::Charge | Op::Peek) || self.memory.load().is_none() {
            return verdicts;
        }
        let is_of_ticket = matches!(op, Op::Settle | Op::Renew);
        for (charge, verdict) in charges.iter().zip(&mut verdicts) {
            if !is_of_ticket {
                self.count(op, &[self.share(charge)], now);
            } else if charge.hold.is_some() && !verdict.fits() {
                let local = self.count(op, &[self.share(charge)], now)[0];
                *verdict = if local.fits() { local } else { *verdict };
            }
        }
        verdicts
    }

    /// Takes back a charge that was counted here.
    pub(super) fn give_back(&self, charge: &Charge, now: u64) {
        self.count(Op::Settle, &[self.share(charge)], now);
    }

    /// Counts from an outage that is over would block clients for no reason in the next.
    pub(super) fn drop_if_stale(&self, healthy: bool, now: u64) {
        if !healthy {
            self.troubled_at.fetch_max(now, Relaxed);
        } else if now.saturating_sub(self.troubled_at.load(Relaxed)) >= KEEP_MS {
            self.memory.store(None);
        }
    }

    pub(super) fn stats(&self, now: u64) -> MemoryStats {
        self.memory.load().as_ref().map(|memory| memory.stats(now)).unwrap_or_default()
    }

    fn count(&self, op: Op, shares: &[Charge], now: u64) -> Verdicts {
        let mut verdicts = loop {
            match &*self.memory.load() {
                Some(memory) => break memory.apply(op, shares, now),
                none => self.memory.compare_and_swap(none, Some(MemoryStore::new(self.max_memory).into())),
            };
        };
        for verdict in verdicts.iter_mut().filter(|verdict| verdict.basis == Basis::Store) {
            verdict.basis = Basis::Local;
        }
        verdicts
    }

    /// A cost that the whole limit could take, and a share could not, fits a share that is unused.
    fn share(&self, charge: &Charge) -> Charge {
        let (rule, instances) = (charge.rule, u64::from(self.instances()));
        let at_least = if charge.cost <= rule.capacity { charge.cost } else { 0 };
        let capacity = rule.capacity.div_ceil(instances).max(at_least);
        Charge { rule: Rule { amount: rule.amount.div_ceil(instances), capacity, ..rule }, ..charge.clone() }
    }
}
