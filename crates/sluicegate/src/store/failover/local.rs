//! What decides while Redis is away: this instance's share of each limit, or a plain yes or no.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwapOption;

use crate::algorithm::Rule;
use crate::policy::{OnFailure, StoreSettings};
use crate::store::{Amendment, Change, Charge, DecidedBy, MemoryStats, MemoryStore, Mode, Outcome, Verdict};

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

    /// The verdicts on charges that Redis did not answer.
    pub(super) fn decide(&self, mode: Mode, charges: &[Charge], now: u64) -> Vec<Verdict> {
        self.troubled_at.fetch_max(now, Relaxed);
        let mut verdicts: Vec<Verdict> = charges.iter().map(Verdict::uncounted).collect();
        let is_local = |charge: &Charge| charge.terms.on_failure == OnFailure::Local;
        let is_refused = charges.iter().zip(&verdicts).any(|(charge, own)| !is_local(charge) && own.refuses(charge));
        let share = |charge: &Charge| Charge { rule: self.share(charge.rule, charge.cost), ..charge.clone() };
        let local = charges.iter().filter(|charge| is_local(charge));
        let mut shares: Vec<_> = local.map(|charge| (share(charge), Verdict::PENDING)).collect();
        if !shares.is_empty() {
            self.memory().decide(if is_refused { Mode::Peek } else { mode }, &mut shares, now);
            for ((_, verdict), (_, counted)) in
                charges.iter().zip(&mut verdicts).filter(|(c, _)| is_local(c)).zip(shares)
            {
                let is_counted = counted.decided_by == DecidedBy::Store;
                *verdict = if is_counted { Verdict { decided_by: DecidedBy::LocalShare, ..counted } } else { counted };
            }
        }
        verdicts
    }

    /// Repeats an amendment here where that matters, given what became of it on Redis, and says what became of it in all.
    pub(super) fn follow(&self, amendment: &Amendment, on_redis: Outcome, now: u64) -> Outcome {
        let is_unanswered = on_redis == Outcome::Unanswered;
        if is_unanswered {
            self.troubled_at.fetch_max(now, Relaxed);
        }
        let has_counts = self.memory.load().is_some();
        match amendment.change {
            Change::Add { .. } if is_unanswered && amendment.on_failure == OnFailure::Local => {
                self.amend(amendment, now)
            }
            // A ticket from an outage has its hold here.
            Change::Settle { .. } | Change::Renew { .. } if has_counts && on_redis != Outcome::Done => {
                if self.amend(amendment, now) == Outcome::Done { Outcome::Done } else { on_redis }
            }
            Change::Reset | Change::Unban if has_counts => {
                self.amend(amendment, now);
                on_redis
            }
            _ => on_redis,
        }
    }

    pub(super) fn amend(&self, amendment: &Amendment, now: u64) -> Outcome {
        let charged = if let Change::Settle { hold, .. } = amendment.change { hold.cost } else { 0 };
        self.memory().amend(&Amendment { rule: self.share(amendment.rule, charged), ..amendment.clone() }, now)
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

    fn memory(&self) -> Arc<MemoryStore> {
        loop {
            match &*self.memory.load() {
                Some(memory) => return memory.clone(),
                none => self.memory.compare_and_swap(none, Some(MemoryStore::new(self.max_memory).into())),
            };
        }
    }

    /// This instance's part of a rule. A cost too large for that, which the whole rule could take, may use all of it.
    fn share(&self, rule: Rule, cost: u64) -> Rule {
        let instances = u64::from(self.instances());
        let at_least = if cost <= rule.capacity { cost } else { 0 };
        Rule {
            amount: rule.amount.div_ceil(instances),
            capacity: rule.capacity.div_ceil(instances).max(at_least),
            ..rule
        }
    }
}
