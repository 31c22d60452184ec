//! Changes to counters that are no decision: settling, renewing, and an operator's remedies.

use smol_str::SmolStr;

use super::{Charge, Key};
use crate::algorithm::{Hold, Rule};
use crate::policy::OnFailure;

/// One change to one counter. It does not depend on any other.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "redis"), allow(dead_code, reason = "only Redis names keys by limit, or can be away"))]
pub(crate) struct Amendment {
    pub(crate) limit: SmolStr,
    pub(crate) key: Key,
    pub(crate) rule: Rule,
    pub(crate) on_failure: OnFailure,
    pub(crate) change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// Close a hold that is still open, and correct its charge to what it really cost.
    Settle { hold: Hold, cost: u64 },
    /// Give a hold that is still open a new lease.
    Renew { hold: Hold, lease_ms: u64 },
    /// Charge for work that is already done, even past the capacity, unless it has stopped counting by `until`.
    Add { cost: u64, until: Option<u64> },
    /// Take back a charge that stops counting at `until`.
    #[cfg_attr(not(feature = "redis"), allow(dead_code, reason = "only Redis charges in parts, and so undoes them"))]
    Refund { cost: u64, until: u64 },
    /// Forget the counter, with its holds and its ban.
    Reset,
    /// End the counter's ban, and keep its usage.
    Unban,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Done,
    /// Nothing changed, because the hold was settled before, has expired or never existed.
    NotOpen,
    /// The store did not answer, and may or may not have made the change.
    #[cfg_attr(not(feature = "redis"), allow(dead_code, reason = "only Redis can be away"))]
    Unanswered,
}

impl Amendment {
    /// A change to the counter of `charge`.
    pub(crate) fn of(charge: &Charge, change: Change) -> Self {
        let Charge { terms, key, rule, .. } = charge;
        Self { limit: terms.limit.clone(), key: *key, rule: *rule, on_failure: terms.on_failure, change }
    }

    /// What takes back a charge that was made. The refund stands apart, so that it does not need the hold to be open.
    #[cfg(feature = "redis")]
    pub(super) fn undoing(charge: &Charge, verdict: &super::Verdict) -> impl Iterator<Item = Self> {
        let close = verdict.hold(charge).map(|hold| Change::Settle { hold, cost: hold.cost });
        let refund = Change::Refund { cost: charge.cost, until: verdict.until(charge) };
        close.into_iter().chain((!charge.counts_slots()).then_some(refund)).map(|change| Self::of(charge, change))
    }
}

#[cfg(feature = "redis")]
impl Change {
    /// What it adds to a counter that it finds open.
    pub(super) fn difference(self) -> i64 {
        match self {
            Self::Settle { hold, cost } => cost as i64 - hold.cost as i64,
            Self::Add { cost, .. } => cost as i64,
            Self::Refund { cost, .. } => -(cost as i64),
            Self::Renew { .. } | Self::Reset | Self::Unban => 0,
        }
    }

    /// When the charge that it concerns stops counting.
    pub(super) fn until(self) -> Option<u64> {
        match self {
            Self::Settle { hold: Hold { until, .. }, .. } | Self::Refund { until, .. } => Some(until),
            Self::Add { until, .. } => until,
            Self::Renew { .. } | Self::Reset | Self::Unban => None,
        }
    }
}
