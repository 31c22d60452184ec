//! This instance's part of each limit, counted in memory while Redis is away.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::heard::Heard;
use crate::algorithm::{Algorithm, Fit, Rule};
use crate::bounds::MAX_USED;
use crate::policy::OnFailure;
use crate::store::{
    Amendment, Change, Charge, DecidedBy, Key, MemoryStats, MemoryStore, Mode, Outcome, Terms, Verdict,
};

pub(super) struct Shares {
    /// Made when first needed. Its counts outlast an outage, so that the next one does not renew them.
    memory: OnceLock<MemoryStore>,
    max_bytes: usize,
    stated_instances: Option<u32>,
    counted_instances: AtomicU32,
    /// For looking at a counter.
    no_terms: Arc<Terms>,
}

impl Shares {
    pub(super) fn new(max_bytes: usize, stated_instances: Option<u32>) -> Self {
        let (memory, no_terms) = Default::default();
        Self { memory, max_bytes, stated_instances, counted_instances: 1.into(), no_terms }
    }

    pub(super) fn instances(&self) -> u32 {
        self.stated_instances.unwrap_or_else(|| self.counted_instances.load(Relaxed))
    }

    pub(super) fn divide_among(&self, instances: u32) {
        self.counted_instances.store(instances.max(1), Relaxed);
    }

    /// Whether Redis has ever been away.
    pub(super) fn is_used(&self) -> bool {
        self.memory.get().is_some()
    }

    /// The verdicts by each limit's `on_failure`. What fails open is counted too, to be added to Redis later.
    pub(super) fn decide(&self, mode: Mode, charges: &[Charge], heard: &[Heard], now: u64) -> Vec<Verdict> {
        let mut verdicts: Vec<_> = charges.iter().map(Verdict::uncounted).collect();
        let (mut mode, mut places, mut cases) = (mode, Vec::new(), Vec::new());
        for (place, (charge, uncounted)) in charges.iter().zip(&verdicts).enumerate() {
            if charge.terms.on_failure == OnFailure::Local || (uncounted.fits() && !charge.counts_slots()) {
                let plain =
                    Charge { rule: whole_rule(charge, heard[place].credit(now)), meter: None, ..charge.clone() };
                let rule = self.share(plain.rule, charge.terms.on_failure, charge.cost);
                let soonest = self.soonest_fit(&plain, heard[place], now);
                if soonest != Fit::Now && !charge.terms.shadow {
                    mode = Mode::Peek;
                }
                places.push((place, soonest));
                cases.push((Charge { rule, ..plain }, Verdict::PENDING));
            } else if uncounted.refuses(charge) {
                mode = Mode::Peek;
            }
        }
        self.memory().decide(mode, &mut cases, now);
        for ((place, soonest), (charge, counted)) in places.into_iter().zip(cases) {
            verdicts[place] = match counted.decided_by {
                // Its time is set so that a ticket names the hold that was written.
                _ if charge.terms.on_failure != OnFailure::Local => {
                    Verdict { at: counted.until(&charge), ..verdicts[place] }
                }
                DecidedBy::Store => {
                    let shared =
                        Verdict { decided_by: DecidedBy::LocalShare, fit: counted.fit.max(soonest), ..counted };
                    self.as_told(shared, &charges[place], heard[place].credit(now))
                }
                _ => counted,
            };
        }
        verdicts
    }

    pub(super) fn amend(&self, amendment: &Amendment, now: u64) -> Outcome {
        let charged = if let Change::Settle { hold, .. } = amendment.change { hold.cost } else { 0 };
        let rule = self.share(amendment.rule, amendment.on_failure, charged);
        self.memory().amend(&Amendment { rule, meter: None, ..amendment.clone() }, now)
    }

    /// Leaves a client its share of what Redis said was left, less what Redis had not been told of.
    pub(super) fn start_from(&self, heard: Heard, untold: u64, of: &Amendment, now: u64) {
        let rule = with_credit(of.rule, of.meter.as_deref().map(|meter| meter.overage), heard.credit(now));
        let (instances, share) = (u64::from(self.instances()), self.share(rule, OnFailure::Local, 0));
        let used = match rule.capacity.checked_sub(heard.used) {
            _ if heard.until <= now => 0,
            Some(left) => share.capacity.saturating_sub(left.div_ceil(instances)),
            None => share.capacity + (heard.used - rule.capacity) / instances,
        };
        let at = match rule.algorithm {
            _ if used == 0 => now,
            // All of a log is taken to be as new as its newest entry.
            Algorithm::SlidingLog => heard.until.saturating_sub(rule.window_ms).min(now),
            _ => heard.at,
        };
        let change = Change::Add { cost: used + untold, until: None };
        let added = Amendment { rule: share, on_failure: OnFailure::Local, change, meter: None, ..of.clone() };
        self.memory().restart(&added, at, heard.banned_until, now);
    }

    /// What a share has used, and when that will all be over.
    pub(super) fn usage(&self, key: Key, (rule, on_failure): (Rule, OnFailure), now: u64) -> (u64, u64) {
        let rule = self.share(rule, on_failure, 0);
        let charge = Charge { terms: self.no_terms.clone(), rule, key, cost: 0, hold: None, meter: None, turn: None };
        let mut case = [(charge, Verdict::PENDING)];
        self.memory().decide(Mode::Peek, &mut case, now);
        (case[0].1.usage.used, now + case[0].1.usage.reset_ms)
    }

    /// Also reclaims some counts that are over.
    pub(super) fn stats(&self, now: u64) -> MemoryStats {
        self.memory.get().map(|memory| memory.stats(now)).unwrap_or_default()
    }

    fn memory(&self) -> &MemoryStore {
        self.memory.get_or_init(|| MemoryStore::new(self.max_bytes))
    }

    /// A client is not told of a meter's overage as room, nor that waiting will not help: it may have credit by now.
    fn as_told(&self, verdict: Verdict, charge: &Charge, credit: u64) -> Verdict {
        let capacity = (charge.rule.capacity + credit).div_ceil(self.instances().into());
        match (&charge.meter, verdict.fit) {
            (None, _) => verdict,
            (_, Fit::Never) => Verdict { capacity, ..verdict.failing_closed() },
            _ => Verdict { capacity, ..verdict },
        }
    }

    /// A cost that is larger than a share must also fit what Redis said was left, which a share rounds up.
    fn soonest_fit(&self, Charge { rule, cost, terms, .. }: &Charge, heard: Heard, now: u64) -> Fit {
        let is_large = *cost > self.share(*rule, terms.on_failure, 0).capacity;
        if is_large && heard.used + cost > rule.capacity {
            Fit::after(heard.until.saturating_sub(now))
        } else {
            Fit::Now
        }
    }

    /// This instance's part of a rule. A cost too large for that, which the whole rule could take, may use all of it.
    fn share(&self, rule: Rule, on_failure: OnFailure, cost: u64) -> Rule {
        let instances = u64::from(self.instances());
        let capacity = match on_failure {
            OnFailure::Local => rule.capacity.div_ceil(instances).max(if cost <= rule.capacity { cost } else { 0 }),
            _ => MAX_USED,
        };
        Rule { amount: rule.amount.div_ceil(instances), capacity, ..rule }
    }
}

fn whole_rule(charge: &Charge, credit: u64) -> Rule {
    with_credit(charge.rule, charge.meter.as_deref().map(|meter| charge.counted_overage(meter)), credit)
}

/// A meter, which has an `overage`, is shared out as a plain window that has room for that and for its credit too.
fn with_credit(rule: Rule, overage: Option<u64>, credit: u64) -> Rule {
    Rule { capacity: rule.capacity + overage.map_or(0, |overage| overage + credit), ..rule }
}
