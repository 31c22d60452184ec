//! What a store is asked, and what it answers.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::algorithm::{Algorithm, Hold, HoldName, Rule, Usage};
use crate::policy::OnFailure;

/// The charges of one operation. No two have the same key.
pub(crate) type Charges = SmallVec<[Charge; 2]>;
/// One verdict for each charge, in the same order.
pub(crate) type Verdicts = SmallVec<[Verdict; 2]>;

/// What to do with a list of charges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// Make every charge that fits, if all that are not shadows do. Otherwise write nothing but the start of a ban.
    Charge,
    /// Say whether each charge would fit.
    Peek,
    /// Correct each charge from its `cost` to its `settled_cost`. One with a hold counts only if that is still open.
    Settle,
    /// Give each hold that is still open a new lease.
    Renew,
    /// Forget the counters, with their holds and bans.
    Reset,
    /// End the counters' bans, and keep their usage.
    Unban,
}

/// Names one counter without revealing whose it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Key {
    pub(crate) digest: [u8; 16],
    /// Below `store.partitions`. Keys of one partition share a Cluster slot.
    pub(crate) partition: u16,
}

/// One request's cost to one counter, with all that a store needs to judge it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Charge {
    pub(crate) limit: SmolStr,
    pub(crate) key: Key,
    pub(crate) rule: Rule,
    pub(crate) cost: u64,
    pub(crate) shadow: bool,
    pub(crate) on_failure: OnFailure,
    /// 0 for no ban.
    pub(crate) ban_ms: u64,
    /// The record to write with the charge, or to settle or renew.
    pub(crate) hold: Option<HoldName>,
    pub(crate) lease_ms: u64,
    /// To settle or renew: the `until` of the verdict that made this charge.
    pub(crate) until: u64,
    /// To settle: what the request really cost.
    pub(crate) settled_cost: u64,
}

impl Charge {
    /// Whether the holds beside the counter matter. Other charges never touch them.
    pub(crate) fn uses_holds(&self) -> bool {
        self.hold.is_some() || self.ban_ms > 0 || self.rule.algorithm == Algorithm::Concurrency
    }

    /// The record of this charge, if it has one, given when it stops counting.
    pub(crate) fn hold_until(&self, until: u64) -> Option<Hold> {
        self.hold.map(|name| Hold { name, until, cost: self.cost })
    }
}

/// One counter's part in a decision, as it stands afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    /// The wait until the charge fits: 0 if it does, `None` if it never can.
    /// After [`Op::Settle`] or [`Op::Renew`], 0 says that the hold was open.
    pub(crate) wait_ms: Option<u64>,
    pub(crate) usage: Usage,
    /// The rule's capacity, or this instance's share of it.
    pub(crate) capacity: u64,
    pub(crate) banned: bool,
    /// When a charge just made stops counting, on the store's clock: its time plus `usage.reset_ms`.
    pub(crate) until: u64,
    pub(crate) basis: Basis,
}

impl Verdict {
    #[inline]
    pub(crate) fn fits(&self) -> bool {
        self.wait_ms == Some(0)
    }

    /// A verdict that says only yes or no, as every [`Op`] but a charge or a peek does.
    pub(crate) fn plain(charge: &Charge, yes: bool) -> Self {
        Self {
            wait_ms: yes.then_some(0),
            usage: Usage::default(),
            capacity: charge.rule.capacity,
            banned: false,
            until: 0,
            basis: Basis::Store,
        }
    }

    /// The verdict of a charge that nothing could count. A shadow never fails closed.
    pub(crate) fn uncounted(charge: &Charge) -> Self {
        let verdict = Self { basis: Basis::Uncounted, ..Self::plain(charge, true) };
        match charge.rule.room_for(charge.cost) {
            None => Self { wait_ms: None, ..verdict },
            Some(_) if charge.on_failure == OnFailure::Deny && !charge.shadow => {
                Self { wait_ms: Some(RETRY_STORE_MS), basis: Basis::FailedClosed, ..verdict }
            }
            Some(_) => verdict,
        }
    }
}

/// What a verdict rests on. All but the first make a decision degraded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Basis {
    /// The store that the policy names.
    Store,
    /// This instance's share, counted in memory while that store is away.
    #[cfg_attr(not(feature = "redis"), allow(dead_code, reason = "only Redis can be away"))]
    Local,
    /// Nothing: the limit fails open.
    Uncounted,
    /// Nothing: the limit fails closed.
    FailedClosed,
}

/// The wait suggested to a client that a failed store turned away.
const RETRY_STORE_MS: u64 = 1000;
