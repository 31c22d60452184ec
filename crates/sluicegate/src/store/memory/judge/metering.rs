//! What deciding and amending do to a metered limit. `redis/lua/meter.lua` and `meter_changes.lua` are its twins.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smol_str::SmolStr;

use super::Judge;
use crate::algorithm::{Balance, Counter, Credit, FixedWindow, Rule, Totals, Used, period_at};
use crate::store::memory::entry::{Fullness, Id, State};
use crate::store::memory::meters::PeriodChoice;
use crate::store::memory::shard::Shard;
use crate::store::verdict::Held;
use crate::store::{Amendment, Change, Charge, DecidedBy, GrantOutcome, Key, Meter, Outcome, Verdict};

impl Judge {
    /// With no room for a new client's meter, its counter alone holds it to the rate until there is.
    #[inline(never)]
    pub(super) fn look_at_meter(&self, shard: &Shard, charge: &Charge, meter: &Meter, held: Held) -> Verdict {
        if !self.has_meter(shard, meter) {
            let verdict = Verdict::judge(charge, shard.counter(shard.find(Id::counter(&charge.key))), held, self.now);
            return Verdict { decided_by: DecidedBy::LocalShare, ..verdict };
        }
        let balance = shard.meters.balance(self.period_choice(shard, &charge.key, &charge.rule, meter));
        Verdict::judge_meter(charge, balance, held, self.now)
    }

    #[inline(never)]
    pub(super) fn charge_meter(&self, shard: &mut Shard, charge: &Charge, meter: &Meter, verdict: &mut Verdict) {
        let Charge { terms, key, rule, cost, .. } = charge;
        if *cost > 0 {
            let choice = self.period_choice(shard, key, rule, meter);
            verdict.show(self.change_meter(shard, &terms.limit, key, choice, |totals, credit| {
                totals.spend(*cost, meter.day, credit, self.now);
            }));
        }
    }

    /// For a change that concerns the meter. Any hold has been taken already.
    pub(super) fn amend_meter(&self, shard: &mut Shard, amendment: &Amendment, meter: &Meter) -> Outcome {
        let (Amendment { limit, key, rule, change, .. }, now) = (amendment, self.now);
        let ended = amendment.period_end().filter(|end| *end <= now);
        let choice = PeriodChoice { amends: true, ended, ..self.period_choice(shard, key, rule, meter) };
        let apply = |shard: &mut Shard, change: &dyn Fn(&mut Totals, &mut Credit)| {
            self.change_meter(shard, limit, key, choice, change)
        };
        let (before, amount) = (shard.meters.balance(choice), change.difference().unsigned_abs());
        Outcome::Done(Some(match *change {
            Change::Grant { id, lot } => {
                let has_room = shard.meters.credit(meter).is_none_or(|credit| credit.has_room_for(lot, now));
                return Outcome::Granted(match shard.meters.granted(meter, id) {
                    Some(amount) if amount == lot.amount => GrantOutcome::Repeated { credit: before.credit },
                    Some(_) => GrantOutcome::OtherAmount,
                    None if lot.expires <= now => GrantOutcome::Expired,
                    None if !has_room => GrantOutcome::TooMuch,
                    None => {
                        shard.meters.mark_granted(meter.digest, id, lot.amount);
                        GrantOutcome::Made { credit: apply(shard, &|_, credit| credit.add(lot, now)).credit }
                    }
                });
            }
            Change::Reset if before.used.total() > 0 => apply(shard, &|totals, _| totals.used = Used::default()),
            _ if amount == 0 => before,
            _ if change.difference() > 0 => {
                apply(shard, &|totals, credit| totals.spend(amount, meter.day, credit, now))
            }
            _ => apply(shard, &|totals, credit| totals.refund(amount, meter.day, credit, now)),
        }))
    }

    /// Whether the client has a meter, or there is room for one.
    pub(super) fn has_meter(&self, shard: &Shard, meter: &Meter) -> bool {
        self.may_meter || shard.meters.knows(meter)
    }

    /// Notes a cost that only the plain counter has.
    #[cold]
    pub(super) fn leave_unmetered(&self, shard: &mut Shard, rule: &Rule, meter: &Meter) {
        shard.meters.note_gap(meter, period_at(rule, self.now));
        self.report_lack_of_room();
    }

    /// The plain counter is kept in step, so that the limit still holds if it stops being metered.
    fn change_meter(
        &self,
        shard: &mut Shard,
        limit: &SmolStr,
        key: &Key,
        choice: PeriodChoice<'_>,
        change: impl FnOnce(&mut Totals, &mut Credit),
    ) -> Balance {
        let (rule, bytes) = (choice.rule, shard.meters.bytes);
        let balance = shard.meters.change(choice, !self.may_meter, change);
        if shard.meters.bytes != bytes {
            shard.ask_for_tidying();
        }
        if !self.may_meter {
            self.report_lack_of_room();
        }
        if balance.end > self.now
            && let Some(position) =
                shard.find(Id::counter(key)).or_else(|| shard.insert_counter(key, rule.algorithm, limit))
        {
            shard.note_change(position, rule);
            let (entry, count) = (&mut shard[position], balance.used.included);
            entry.state = State::Counter(Counter::Fixed(FixedWindow { end: balance.end, count }));
            entry.keep_until(balance.end);
            entry.set_fullness(Fullness::of(count, rule));
        }
        balance
    }

    fn period_choice<'a>(&self, shard: &Shard, key: &Key, rule: &'a Rule, meter: &'a Meter) -> PeriodChoice<'a> {
        let counter = match shard.counter(shard.find(Id::counter(key))) {
            Some(Counter::Fixed(counter)) if self.now < counter.end => Some(*counter),
            _ => None,
        };
        PeriodChoice { meter, rule, amends: false, ended: None, counter, now: self.now }
    }

    #[cold]
    fn report_lack_of_room(&self) {
        static LAST_MINUTE: AtomicU64 = AtomicU64::new(0);
        if LAST_MINUTE.swap(self.now / 60_000, Relaxed) != self.now / 60_000 {
            tracing::error!(
                "meters are full, so new clients are held to the rate and left out of reports, and the oldest periods \
                 are dropped; raise `store.max_memory`"
            );
        }
    }
}
