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
    /// Take back a charge that has no hold, and that stops counting at `until`.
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
}
