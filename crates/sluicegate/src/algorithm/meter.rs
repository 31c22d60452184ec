//! A fixed window that also spends credit and overage, and remembers which paid for what.

mod credit;
mod totals;

pub(crate) use self::credit::{Credit, Lot};
pub(crate) use self::totals::{Run, Source, Totals};
use super::Rule;
use crate::bounds::MAX_USED;

/// Where a client stands in one period of a metered limit. A reset sets what is used back to zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Balance {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) rate: u64,
    pub(crate) used: Used,
    /// What is left of the grants that have not expired.
    pub(crate) credit: u64,
    /// None of that expires before this time.
    pub(crate) credit_until: u64,
}

/// An amount, by what paid for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Used {
    pub(crate) included: u64,
    pub(crate) credit: u64,
    pub(crate) overage: u64,
}

impl Balance {
    /// What is left of the rate and of the grants.
    pub(crate) fn remaining(&self) -> u64 {
        self.rate.saturating_sub(self.used.included) + self.credit
    }

    /// What is used of a plain fixed window that would admit the same costs, and its capacity.
    pub(crate) fn as_window(&self, overage: u64) -> (u64, u64) {
        let capacity = self.rate + self.credit + overage;
        let room = self.remaining() + overage.saturating_sub(self.used.overage);
        let is_in_debt = room == 0 && (capacity == 0 || self.used.included > self.rate || self.used.overage > overage);
        (capacity - room + u64::from(is_in_debt), capacity)
    }

    /// How a cost is paid: by the rate, then by credit, and the rest as overage, whether or not any is allowed.
    pub(crate) fn split(&self, cost: u64) -> Used {
        let included = cost.min(self.rate.saturating_sub(self.used.included));
        let credit = (cost - included).min(self.credit);
        Used { included, credit, overage: (cost - included - credit).min(MAX_USED.saturating_sub(self.used.overage)) }
    }

    #[cfg(feature = "redis")]
    pub(crate) fn spend(&mut self, cost: u64) {
        let paid = self.split(cost);
        self.used.included += paid.included;
        self.used.credit += paid.credit;
        self.used.overage += paid.overage;
        self.credit -= paid.credit;
    }
}

impl Used {
    pub(crate) fn total(self) -> u64 {
        self.included + self.credit + self.overage
    }

    pub(crate) fn by(&mut self, source: Source) -> &mut u64 {
        match source {
            Source::Rate => &mut self.included,
            Source::Grant { .. } => &mut self.credit,
            Source::Overage => &mut self.overage,
        }
    }
}

/// The start of the period that holds `time`, its end and the next one's end, as far as the rule's calendar shows them.
pub(crate) fn period_at(rule: &Rule, time: u64) -> [u64; 3] {
    match rule.calendar {
        Some(boundaries @ [_, end, _]) if time < end => boundaries,
        Some([_, end, next]) if time < next => [end, next, next + rule.window_ms],
        _ => [0, 1, 2].map(|n| time - time % rule.window_ms + n * rule.window_ms),
    }
}
