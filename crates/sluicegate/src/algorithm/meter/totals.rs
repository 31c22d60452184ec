//! The record of what one client used in one period.

use serde::{Deserialize, Serialize};

use super::{Balance, Credit, Lot, Used};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// When the period after it ends. Until then, this is the client's last period.
    pub(crate) next_end: u64,
    /// That of the latest charge. A ticket or an outage may bring a cost from before an upgrade, which this one covers.
    pub(crate) rate: u64,
    /// What counts against the client, which is all of `runs` unless it has been reset.
    pub(crate) used: Used,
    /// One for each day and source. The one that was charged last is last.
    pub(crate) runs: Vec<Run>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    /// Days since 1970, in the limit's time zone.
    pub(crate) day: u32,
    pub(crate) source: Source,
    pub(crate) amount: u64,
}

/// What paid for a cost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Source {
    Rate,
    Overage,
    Grant { expires: u64 },
}

impl Totals {
    /// Adds `cost`, even past all that is allowed.
    pub(crate) fn spend(&mut self, cost: u64, day: u32, credit: &mut Credit, now: u64) {
        let mut paid = self.balance(credit, now).split(cost);
        self.add(Run { day, source: Source::Rate, amount: paid.included });
        while let Some(Lot { expires, amount }) = credit.take(paid.credit, now) {
            self.add(Run { day, source: Source::Grant { expires }, amount });
            paid.credit -= amount;
        }
        self.add(Run { day, source: Source::Overage, amount: paid.overage });
    }

    /// Takes back part of a charge that was made on `day`, from the source that paid last.
    ///
    /// With several requests open, that may not be the source which paid for this one. But an estimate that was too high
    /// has pushed the later ones towards overage, and this way the client is billed as if it had been right.
    pub(crate) fn refund(&mut self, mut amount: u64, day: u32, credit: &mut Credit, now: u64) {
        while let Some(&last) = self.runs.last().filter(|_| amount > 0) {
            let top = self.runs.len() - 1;
            let place = self.runs.iter().rposition(|run| run.day == day).unwrap_or(top);
            let (own, is_other_source) = (self.runs[place], self.runs[place].source != last.source);
            let part = amount.min(own.amount).min(if is_other_source { last.amount } else { amount });
            self.runs[place].amount -= part;
            if is_other_source {
                // Another day's usage stays on that day, and is now paid for by the source that this day has freed.
                self.runs[top].amount -= part;
                let heir = Run { day: last.day, source: own.source, amount: part };
                match self.place_of(heir) {
                    Some(place) => self.runs[place].amount += part,
                    None => self.runs.insert(place, heir),
                }
            }
            self.runs.retain(|run| run.amount > 0);

            let used = self.used.by(last.source);
            (*used, amount) = (used.saturating_sub(part), amount - part);
            if let Source::Grant { expires } = last.source {
                credit.add(Lot { expires, amount: part }, now);
            }
        }
    }

    pub(crate) fn balance(&self, credit: &Credit, now: u64) -> Balance {
        let Self { start, end, rate, used, .. } = *self;
        Balance { start, end, rate, used, credit: credit.left(now), credit_until: credit.first_expiry(now) }
    }

    pub(crate) fn add(&mut self, new: Run) {
        if new.amount == 0 {
            return;
        }
        *self.used.by(new.source) += new.amount;
        let before = self.place_of(new).map_or(0, |place| self.runs.remove(place).amount);
        // These are kept for over a year, and most are never added to again.
        self.runs.reserve_exact(1);
        self.runs.push(Run { amount: before + new.amount, ..new });
    }

    fn place_of(&self, Run { day, source, .. }: Run) -> Option<usize> {
        self.runs.iter().rposition(|run| (run.day, run.source) == (day, source))
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.runs.capacity() * size_of::<Run>()
    }
}
