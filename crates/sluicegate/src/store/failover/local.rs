//! Keeping count while Redis is away.
//!
//! A [share](super::shares) starts from what was last [heard](super::heard). Whatever it admits becomes a
//! [debt](super::debts), which is [written back](super::write_back) later and counts against the share until then. So an
//! instance never has more than one share of a limit that Redis does not know of, however many outages there are.

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::debts::{Debt, Debts, Untold};
use super::heard::{Heard, HeardCounts};
use super::shares::Shares;
use super::table::Worth;
use crate::algorithm::Algorithm;
use crate::policy::{OnFailure, StoreSettings};
use crate::store::{Amendment, Change, Charge, GrantOutcome, Key, MemoryStats, Mode, Outcome, Verdict};

pub(super) struct Local {
    pub(super) shares: Shares,
    heard: HeardCounts,
    /// Its lock is held over each change to a share, which keeps the two in step.
    debts: Mutex<Debts>,
    /// Says that there is something to write back.
    pub(super) owing: Notify,
}

/// What became of a cost that was pending in a call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arrival {
    Arrived,
    StillOwed,
    Unknown,
}

impl Local {
    pub(super) fn new(settings: &StoreSettings) -> Self {
        let sixteenth = settings.max_memory / 16;
        Self {
            shares: Shares::new(5 * sixteenth, settings.instances),
            heard: HeardCounts::new(3 * sixteenth),
            debts: Debts::new(7 * sixteenth).into(),
            owing: Notify::new(),
        }
    }

    /// What Redis may lack of each counter as a call to it begins. It is empty if Redis has never been away.
    pub(super) fn untold(&self, charges: &[Charge]) -> Vec<Untold> {
        let Some(debts) = self.shares.is_used().then(|| self.debts.lock()) else { return Vec::new() };
        charges.iter().map(|charge| debts.untold(charge)).collect()
    }

    /// Takes note of that call's verdicts. Slots are left out, since nobody here can know when they are given back.
    ///
    /// A debt that was paid meanwhile may have reached Redis after the call, so it is added to what was heard.
    pub(super) fn hear(&self, charges: &[Charge], verdicts: &[Verdict], untold: &[Untold], now: u64) {
        let debts = untold.iter().any(|untold| untold.cost > 0).then(|| self.debts.lock());
        for (place, (charge, verdict)) in charges.iter().zip(verdicts).enumerate() {
            let mut verdict = *verdict;
            verdict.usage.used = verdict.balance.map_or(verdict.usage.used, |balance| charge.as_window(&balance).0);
            if let (Some(debts), Some(before)) = (&debts, untold.get(place).filter(|before| before.until > now)) {
                verdict.usage.used += before.cost.saturating_sub(debts.untold(charge).cost);
                verdict.usage.reset_ms = verdict.usage.reset_ms.max(before.until - now);
            }
            if charge.terms.on_failure == OnFailure::Local && !charge.counts_slots() {
                self.heard.hear(charge, &verdict, now);
            }
        }
    }

    /// The verdicts on charges that Redis did not answer, and the costs that they admit. Those are owed to Redis, or
    /// pending if it may have made the charges itself. Each ticket for a pending cost is listed too, as a settlement.
    pub(super) fn decide(
        &self,
        mode: Mode,
        charges: &[Charge],
        in_doubt: bool,
        now: u64,
    ) -> (Vec<Verdict>, Vec<Amendment>) {
        let debts = &mut *self.debts.lock();
        let added = |charge: &Charge, until| Amendment::of(charge, Change::Add { cost: charge.cost, until });
        let heard: Vec<_> = charges.iter().map(|charge| self.catch_up(debts, &added(charge, None), now)).collect();
        let verdicts = self.shares.decide(mode, charges, &heard, now);
        let is_admitted = mode == Mode::Charge && Verdict::admit(&verdicts, charges);
        let made = charges
            .iter()
            .zip(&verdicts)
            .filter(|(charge, verdict)| is_admitted && verdict.fits() && charge.cost > 0 && !charge.counts_slots());
        let mut costs = Vec::new();
        for (charge, verdict) in made {
            let cost = added(charge, Some(verdict.until(charge)));
            self.owe(debts, &cost, in_doubt, now);
            costs.push(cost);
            if let Some(hold) = verdict.hold(charge).filter(|_| in_doubt) {
                debts.tickets_in_doubt.insert(hold.name, None);
                costs.push(Amendment::of(charge, Change::Settle { hold, cost: hold.cost }));
            }
        }
        (verdicts, costs)
    }

    /// Counts finished work that Redis did not answer for, in the same way.
    pub(super) fn record(&self, amendment: &Amendment, in_doubt: bool, now: u64) -> Amendment {
        let (debts, cost) = (&mut *self.debts.lock(), amendment.change.difference().unsigned_abs());
        self.catch_up(debts, amendment, now);
        self.shares.amend(amendment, now);
        let (_, until) = self.shares.usage(amendment.key, (amendment.rule, amendment.on_failure), now);
        let cost = Amendment { change: Change::Add { cost, until: Some(until) }, ..amendment.clone() };
        self.owe(debts, &cost, in_doubt, now);
        cost
    }

    /// Settles, renews or refunds a charge that a share admitted.
    pub(super) fn amend(&self, amendment: &Amendment, now: u64) -> Outcome {
        if !self.shares.is_used() {
            return Outcome::NotOpen;
        }
        let debts = &mut *self.debts.lock();
        let outcome = self.shares.amend(amendment, now);
        if outcome.is_done() {
            let name = if let Change::Settle { hold, .. } = amendment.change { Some(hold.name) } else { None };
            match name.and_then(|name| debts.tickets_in_doubt.get_mut(&name)) {
                Some(settlement) => *settlement = Some(amendment.change),
                None => self.correct(debts, amendment, now),
            }
        }
        outcome
    }

    /// Follows an amendment that was meant for Redis. An operator's remedy holds here even if Redis is away.
    pub(super) fn follow(&self, amendment: &Amendment, on_redis: Outcome, now: u64) {
        let is_remedy = matches!(amendment.change, Change::Reset | Change::Unban);
        if is_remedy || matches!(on_redis, Outcome::Done(_) | Outcome::Granted(GrantOutcome::Made { .. })) {
            self.heard.amend(amendment);
        }
        if is_remedy {
            self.amend(amendment, now);
        }
        if amendment.change == Change::Reset && on_redis.is_done() && amendment.meter.is_none() {
            self.debts.lock().forget(amendment);
        }
    }

    /// Ends the wait for the late reply to a call. A settlement is owed only if the charge that it corrects is.
    pub(super) fn end_doubt(&self, costs: &[Amendment], arrival: Arrival, now: u64) {
        for ticket in costs {
            let Change::Settle { hold, .. } = ticket.change else { continue };
            let debts = &mut *self.debts.lock();
            match (debts.tickets_in_doubt.remove(&hold.name).flatten(), arrival) {
                (_, Arrival::Unknown) => drop(self.shares.amend(ticket, now)),
                (Some(change), _) => self.correct(debts, &Amendment { change, ..ticket.clone() }, now),
                (None, _) => {}
            }
        }
        self.resolve(costs, arrival, now);
    }

    /// Ends the wait for costs that were pending.
    pub(super) fn resolve(&self, costs: &[Amendment], arrival: Arrival, now: u64) {
        let debts = &mut *self.debts.lock();
        for amendment in costs {
            let Change::Add { cost, until: Some(until) } = amendment.change else { continue };
            // Restart the share now, while this cost is still in the debt: Redis's last count does not include it.
            self.catch_up(debts, amendment, now);
            let Some(debt) = debts.of(amendment).filter(|_| until > now || amendment.meter.is_some()) else { continue };
            let cost = cost.min(debt.pending);
            debt.pending -= cost;
            match arrival {
                Arrival::Arrived => {}
                Arrival::StillOwed => debt.owed = debt.owed.saturating_add_unsigned(cost),
                Arrival::Unknown => debt.in_doubt += cost,
            }
            if debt.worth(now).is_none() {
                debts.forget(amendment);
            }
        }
        self.owing.notify_one();
    }

    /// Looks at up to `count` debts before the place `cursor`, and moves it back. Those that `can_send` become pending.
    pub(super) fn take_payments(
        &self,
        cursor: &mut usize,
        count: usize,
        can_send: impl Fn(&Key) -> bool,
        now: u64,
    ) -> Vec<Amendment> {
        let (debts, mut payments) = (&mut *self.debts.lock(), Vec::new());
        let end = debts.table.entries.len().min(*cursor);
        *cursor = end.saturating_sub(count);
        for place in (*cursor..end).rev() {
            let Some((&key, debt)) = debts.table.entries.get_index_mut(place) else { continue };
            if can_send(&key) {
                self.age(debt, key, now);
                if let Some(payment) = debt.payment(key).filter(|_| debt.is_payable(now)) {
                    debt.pending = debt.pending.saturating_add_signed(std::mem::take(&mut debt.owed).max(0));
                    payments.push(payment);
                }
            }
            if debt.worth(now).is_none() {
                debts.table.entries.swap_remove_index(place);
            }
        }
        if *cursor == 0 {
            debts.tidy();
        }
        payments
    }

    /// Whether a debt is still to be sent, or waits for a reply.
    pub(super) fn owes(&self, now: u64) -> bool {
        self.debts.lock().table.entries.values().rev().any(|debt| debt.is_unpaid(now))
    }

    pub(super) fn stats(&self, now: u64) -> MemoryStats {
        let shares = self.shares.stats(now);
        MemoryStats { bytes: shares.bytes + self.heard.bytes() + self.debts.lock().table.bytes(), ..shares }
    }

    fn owe(&self, debts: &mut Debts, cost: &Amendment, in_doubt: bool, now: u64) {
        let amount = cost.change.difference();
        debts.change(cost, cost.change.until().unwrap_or(now), now, |debt| match in_doubt {
            true => debt.pending = debt.pending.saturating_add_signed(amount),
            false => debt.owed = debt.owed.saturating_add(amount),
        });
        self.owing.notify_one();
    }

    /// Changes a debt by what a settlement or a refund has done to the share.
    fn correct(&self, debts: &mut Debts, amendment: &Amendment, now: u64) {
        let difference = amendment.change.difference();
        let until = match amendment.change.until() {
            _ if difference == 0 || amendment.rule.algorithm == Algorithm::Concurrency => return,
            Some(until) if difference < 0 => until,
            _ => self.shares.usage(amendment.key, (amendment.rule, amendment.on_failure), now).1,
        };
        debts.change(amendment, until, now, |debt| debt.owed = debt.owed.saturating_add(difference));
        self.owing.notify_one();
    }

    /// Starts the share of an amendment's counter again, if Redis has been heard on it since, or if it was evicted.
    fn catch_up(&self, debts: &mut Debts, of: &Amendment, now: u64) -> Heard {
        let Amendment { key, rule, .. } = *of;
        let heard = self.heard.recall(&key).unwrap_or_default();
        let debt = debts.of(of).filter(|debt| debt.until > now);
        let should_count = heard.until > now || debt.is_some();
        if heard.is_news || (should_count && self.shares.usage(key, (rule, OnFailure::Local), now).0 == 0) {
            let untold = debt.map_or(0, |debt| {
                self.age(debt, key, now);
                debt.total()
            });
            self.shares.start_from(heard, untold, of, now);
        }
        heard
    }

    /// Drops the part of a debt that no longer counts. The share has counted the same costs, so its usage shows that.
    fn age(&self, debt: &mut Debt, key: Key, now: u64) {
        let (rule, on_failure) = debt.rule();
        let counts = match (rule.algorithm, on_failure, self.shares.usage(key, (rule, on_failure), now).0) {
            // All of it ends at once.
            (Algorithm::FixedWindow, ..) => return,
            // The share was evicted, and shows nothing.
            (.., 0) => rule.capacity,
            // A flood that nothing limited must not leave a bucket in debt for days.
            (Algorithm::TokenBucket, OnFailure::Allow, used) => used.min(rule.capacity),
            (.., used) => used,
        };
        (debt.owed, debt.in_doubt) = (debt.owed.min(counts as i64), debt.in_doubt.min(counts));
    }
}

#[cfg(test)]
mod tests;
