//! What a store says of each charge, and the steps by which every store works that out from a counter's state.

use super::Charge;
use crate::algorithm::{Ahead, Balance, Count, Counter, Fit, FixedWindow, Hold, Rule, Usage};
use crate::policy::OnFailure;

/// Nobody knows when a request in flight will end, so a client with no slot is told to try again after this.
const RETRY_SLOT_MS: u64 = 1000;
/// The wait suggested to a client that a failed store turned away.
const RETRY_STORE_MS: u64 = 1000;

/// A charge with a place for its verdict, so that a decision is filled in where it lies.
///
/// No two cases of one decision have the same key.
pub(crate) trait Case {
    fn open(&mut self) -> (&Charge, &mut Verdict);
}

impl Case for (Charge, Verdict) {
    #[inline]
    fn open(&mut self) -> (&Charge, &mut Verdict) {
        (&self.0, &mut self.1)
    }
}

/// One counter's part in a decision, as it stands afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub(crate) fit: Fit,
    pub(crate) usage: Usage,
    /// The rule's capacity, or this instance's share of it.
    pub(crate) capacity: u64,
    /// When it was given, on the store's clock.
    pub(crate) at: u64,
    pub(crate) banned: bool,
    /// Whether that ban began in this very millisecond.
    pub(crate) is_ban_new: bool,
    /// Whether requests that wait ahead of it need the room that it would take.
    pub(crate) is_behind: bool,
    /// Whether Redis has just given it a place in the counter's line.
    pub(crate) has_joined: bool,
    pub(crate) decided_by: DecidedBy,
    /// For a metered limit, if the store reached the client's meter.
    pub(crate) balance: Option<Balance>,
}

/// What gave a verdict. All but the first make a decision degraded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DecidedBy {
    /// The store that the policy names.
    Store,
    /// A plain counter in memory that stands in: this instance's share while that store is away, or for a meter that
    /// there is no room for.
    LocalShare,
    /// Nothing counted it, and the limit admits in that case.
    FailingOpen,
    /// Nothing counted it, and the limit refuses in that case.
    FailingClosed,
}

/// What a counter's holds say at one moment.
#[derive(Clone, Copy, Default)]
pub(super) struct Held {
    /// For concurrency, the slots in use and the wait until the last lease ends.
    pub(super) slots: Usage,
    /// What is left of a ban.
    pub(super) ban_ms: u64,
}

impl Verdict {
    /// What stands in a case until the store has seen it.
    pub(crate) const PENDING: Self = Self {
        fit: Fit::Now,
        usage: Usage { used: 0, refill_ms: 0, reset_ms: 0 },
        capacity: 0,
        at: 0,
        banned: false,
        is_ban_new: false,
        is_behind: false,
        has_joined: false,
        decided_by: DecidedBy::Store,
        balance: None,
    };

    /// Whether a charge fits. `counter` is `None` for concurrency, and may be for a client that has used nothing.
    ///
    /// The counter's usage is left for the caller to fill in, once it knows whether to charge it.
    #[inline]
    pub(super) fn judge(charge: &Charge, counter: Option<&Counter>, held: Held, now: u64) -> Self {
        let Charge { rule, cost, .. } = charge;
        let fit = match (counter, rule.room_for(*cost)) {
            (Some(counter), _) => counter.fit(rule, *cost, now),
            (None, None) => Fit::Never,
            (None, Some(room)) if held.slots.used <= room => Fit::Now,
            (None, Some(_)) => Fit::After(RETRY_SLOT_MS.min(held.slots.reset_ms)),
        };
        let mut verdict = Self { fit, usage: held.slots, capacity: rule.capacity, at: now, ..Self::PENDING };
        verdict.ban(charge, held.ban_ms);
        verdict
    }

    /// The same for a metered charge, which credit and overage may also pay for. Its usage is filled in.
    pub(super) fn judge_meter(charge: &Charge, balance: Balance, held: Held, now: u64) -> Self {
        let fit = match charge.as_window(&balance) {
            (_, capacity) if capacity < charge.cost.max(1) => Fit::Never,
            (used, capacity) if used + charge.cost <= capacity => Fit::Now,
            _ => Fit::After(balance.end.saturating_sub(now)),
        };
        let mut verdict = Self { fit, capacity: charge.rule.capacity, at: now, ..Self::PENDING };
        verdict.show(balance);
        verdict.ban(charge, held.ban_ms);
        verdict
    }

    /// Has a charge that was just judged on `counter` wait for those `ahead`, unless there is room for them all.
    #[cold]
    pub(super) fn wait_behind(&mut self, ahead: &Ahead, charge: &Charge, counter: Option<&Counter>) {
        let (Charge { rule, cost, .. }, now) = (charge, self.at);
        if ahead.is_empty() || *cost == 0 || self.fit == Fit::Never {
            return;
        }
        let (counter, rule) = match self.balance {
            Some(balance) => {
                let (count, capacity) = charge.as_window(&balance);
                (Some(Counter::Fixed(FixedWindow { end: balance.end, count })), Rule { capacity, ..*rule })
            }
            None => (counter.cloned().or_else(|| Counter::new(rule.algorithm)), *rule),
        };
        let used = counter.as_ref().map_or(self.usage.used, |counter| counter.used(&rule, now));
        if used + ahead.cost() + cost > rule.capacity {
            let wait_ms = counter.map_or(RETRY_SLOT_MS, |counter| ahead.wait(counter, &rule, *cost, now));
            (self.fit, self.is_behind) = (self.fit.max(Fit::After(wait_ms.max(1))), true);
        }
    }

    /// Takes its usage from a meter.
    pub(super) fn show(&mut self, balance: Balance) {
        let used = balance.used.total();
        let reset_ms = if used > 0 { balance.end.saturating_sub(self.at) } else { 0 };
        let refill_ms = if self.capacity > 0 { reset_ms } else { 0 };
        (self.usage, self.balance) = (Usage { used, refill_ms, reset_ms }, Some(balance));
    }

    /// The verdict of a charge that nothing could count. A shadow never fails closed.
    #[cold]
    pub(super) fn uncounted(charge: &Charge) -> Self {
        let mut verdict = Self { decided_by: DecidedBy::FailingOpen, ..Self::judge(charge, None, Held::default(), 0) };
        if charge.meter.is_some() {
            // Credit may pay for any cost.
            verdict.fit = Fit::Now;
        }
        let fails_closed = verdict.fits() && charge.terms.on_failure == OnFailure::Deny && !charge.terms.shadow;
        if fails_closed { verdict.failing_closed() } else { verdict }
    }

    /// A refusal that only the store's absence is to blame for.
    pub(super) fn failing_closed(self) -> Self {
        Self { fit: Fit::After(RETRY_STORE_MS), decided_by: DecidedBy::FailingClosed, ..self }
    }

    #[inline]
    pub(crate) fn fits(&self) -> bool {
        matches!(self.fit, Fit::Now)
    }

    /// Whether its charge is made if the request is admitted. Then one that does not fit is a shadow's.
    #[inline]
    pub(crate) fn is_counted(&self) -> bool {
        self.fits() || self.balance.is_some()
    }

    /// Whether it turns the whole request away.
    #[inline]
    pub(crate) fn refuses(&self, charge: &Charge) -> bool {
        !self.fits() && !charge.terms.shadow
    }

    /// Whether these verdicts let their request in.
    #[cfg(feature = "redis")]
    pub(super) fn admit(verdicts: &[Self], charges: &[Charge]) -> bool {
        !verdicts.iter().zip(charges).any(|(verdict, charge)| verdict.refuses(charge))
    }

    /// When a charge that was just made stops counting, which tells a refund what to reduce.
    pub(crate) fn until(&self, charge: &Charge) -> u64 {
        self.at + if charge.cost > 0 { self.usage.reset_ms } else { 0 }
    }

    /// The record of a charge that was just made, if it goes on a ticket.
    pub(super) fn hold(&self, charge: &Charge) -> Option<Hold> {
        charge.hold.map(|name| Hold { name, until: self.until(charge), cost: charge.cost })
    }

    /// Counts the slot that an admitted charge takes, if it takes one.
    #[inline]
    pub(super) fn take_slot(&mut self, charge: &Charge) {
        if charge.counts_slots() && charge.hold.is_some() {
            self.usage.used += 1;
            self.usage.reset_ms = self.usage.reset_ms.max(charge.terms.lease_ms);
        }
    }

    #[inline]
    pub(super) fn ban(&mut self, charge: &Charge, ms: u64) {
        if ms > 0 {
            (self.fit, self.banned, self.is_ban_new) = (self.fit.max(Fit::After(ms)), true, ms == charge.terms.ban_ms);
        }
    }
}
