//! What the limiter answers.

use std::time::Duration;

use serde::Serialize;
use serde::ser::SerializeStruct;
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::algorithm::Algorithm;
use crate::store::{Basis, Verdict};
use crate::ticket::Ticket;

/// Whether a request is admitted, and where it stands under each limit.
///
/// It serializes as the reply of `POST /v1/check`.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use = "a refused request must not be served"]
pub struct Decision {
    pub(crate) limits: SmallVec<[LimitDecision; 1]>,
    /// A refusal that no counter had a part in, and its wait.
    pub(crate) block: Option<Block>,
    pub(crate) ticket: Option<Ticket>,
    /// When it was asked for, on this process's clock.
    pub(crate) at_ms: u64,
}

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// A limit has no room for it now.
    OverLimit,
    /// The store is away, and a limit fails closed.
    Unavailable,
    /// The client is banned for a time, by a limit or by an operator.
    Banned,
    /// It costs more than a limit's capacity, or the rate is 0.
    NeverFits,
    /// It lacks an attribute that a limit with `on_missing = "deny"` is keyed by.
    MissingAttribute,
    /// It is on the policy's block list.
    Blocked,
}

impl Reason {
    /// As JSON and metrics spell it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::OverLimit => "over-limit",
            Self::Unavailable => "unavailable",
            Self::Banned => "banned",
            Self::NeverFits => "never-fits",
            Self::MissingAttribute => "missing-attribute",
            Self::Blocked => "blocked",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Block {
    Listed,
    Banned { wait_ms: u64 },
}

impl Decision {
    /// Whether the request is admitted.
    #[inline]
    pub fn allowed(&self) -> bool {
        self.block.is_none() && self.limits().all(LimitDecision::allowed)
    }

    /// The shortest wait after which the same request fits every limit: zero if it is admitted, `None` if it never can.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after_ms().map(Duration::from_millis)
    }

    /// Why it was refused. Of several reasons, this is the one that waiting helps least.
    pub fn reason(&self) -> Option<Reason> {
        match self.block {
            Some(Block::Listed) => Some(Reason::Blocked),
            Some(Block::Banned { .. }) => Some(Reason::Banned),
            None => self.limits().filter_map(LimitDecision::reason).max_by_key(|reason| *reason as u8),
        }
    }

    /// Whether the store was away, so that `on_failure` decided.
    pub fn degraded(&self) -> bool {
        self.limits().any(|limit| limit.verdict.basis != Basis::Store)
    }

    /// The enforced limits that applied, in the policy's order.
    #[inline]
    pub fn limits(&self) -> impl Iterator<Item = &LimitDecision> + Clone {
        self.limits.iter().filter(|limit| !limit.shadow)
    }

    /// The shadow limits that applied, and what they would have said.
    pub fn shadows(&self) -> impl Iterator<Item = &LimitDecision> + Clone {
        self.limits.iter().filter(|limit| limit.shadow)
    }

    /// What to [settle](crate::Limiter::settle) once the request is over, if there is anything.
    pub fn ticket(&self) -> Option<&Ticket> {
        self.ticket.as_ref()
    }

    /// An operator's ban speaks for itself alone, but its wait must outlast every limit's.
    #[inline]
    pub(crate) fn fold_limits_into_ban(&mut self) {
        if let Some(Block::Banned { wait_ms }) = self.block {
            let wait_ms = self.limits().filter_map(|limit| limit.verdict.wait_ms).fold(wait_ms, u64::max);
            (self.block, self.limits) = (Some(Block::Banned { wait_ms }), SmallVec::new());
        }
    }

    pub(crate) fn retry_after_ms(&self) -> Option<u64> {
        match self.block {
            Some(Block::Listed) => None,
            Some(Block::Banned { wait_ms }) => Some(wait_ms),
            None => self.limits().try_fold(0, |longest, limit| Some(limit.verdict.wait_ms?.max(longest))),
        }
    }
}

/// Where a client stands under one limit, after the decision.
#[derive(Clone, Debug, PartialEq)]
pub struct LimitDecision {
    pub(crate) name: SmolStr,
    pub(crate) unit: SmolStr,
    /// Of its limit in the policy.
    pub(crate) position: usize,
    /// Among the limit's named tiers, or `None` for the default.
    pub(crate) tier: Option<usize>,
    pub(crate) counter: [u8; 16],
    pub(crate) algorithm: Algorithm,
    pub(crate) cost: u64,
    pub(crate) amount: u64,
    pub(crate) window_ms: u64,
    pub(crate) verdict: Verdict,
    pub(crate) shadow: bool,
    pub(crate) lacks_attribute: bool,
    /// Whether the charge goes on the ticket, if the request is admitted.
    pub(crate) ticketed: bool,
    /// The HTTP status of a refusal.
    pub(crate) status: u16,
    pub(crate) in_headers: bool,
    /// Bit `i` is set if request `i` of those decided as one met this counter.
    pub(crate) requests: u64,
}

impl LimitDecision {
    /// The limit's name in the policy.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the request fits this limit. It was charged only if it fits all of them.
    #[inline]
    pub fn allowed(&self) -> bool {
        self.verdict.fits()
    }

    /// Why it does not fit.
    pub fn reason(&self) -> Option<Reason> {
        match self.verdict.wait_ms {
            Some(0) => None,
            None if self.lacks_attribute => Some(Reason::MissingAttribute),
            None => Some(Reason::NeverFits),
            Some(_) if self.verdict.banned => Some(Reason::Banned),
            Some(_) if self.verdict.basis == Basis::FailedClosed => Some(Reason::Unavailable),
            Some(_) => Some(Reason::OverLimit),
        }
    }

    /// The capacity: the amount in a window, or a token bucket's burst.
    pub fn limit(&self) -> u64 {
        self.verdict.capacity
    }

    /// What is used, rounded up. Debt can take it past the capacity.
    pub fn used(&self) -> u64 {
        self.verdict.usage.used
    }

    /// What is left of the capacity: nothing during a ban.
    pub fn remaining(&self) -> u64 {
        if self.verdict.banned { 0 } else { self.limit().saturating_sub(self.used()) }
    }

    /// The wait until nothing is used, with no more traffic.
    pub fn reset(&self) -> Duration {
        Duration::from_millis(self.verdict.usage.reset_ms)
    }

    /// The wait until the request fits this limit, or `None` if it never can.
    pub fn retry_after(&self) -> Option<Duration> {
        self.verdict.wait_ms.map(Duration::from_millis)
    }

    /// What the request costs this limit, whether or not it was charged.
    pub fn cost(&self) -> u64 {
        self.cost
    }

    /// What the limit counts, such as `requests`.
    pub fn unit(&self) -> &str {
        &self.unit
    }

    /// How the limit counts.
    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// The amount in each [window](Self::window).
    pub fn amount(&self) -> u64 {
        self.amount
    }

    /// The window, or for a calendar quota the current period's length. Concurrency has none.
    pub fn window(&self) -> Option<Duration> {
        (self.algorithm != Algorithm::Concurrency).then_some(Duration::from_millis(self.window_ms))
    }

    /// Tells this counter from the limiter's others without saying whose it is. It may differ between processes.
    #[doc(hidden)]
    pub fn counter_id(&self) -> u128 {
        u128::from_le_bytes(self.counter)
    }

    /// Whether the request at `index` in [`Limiter::check_all`](crate::Limiter::check_all) met this counter.
    pub fn applies_to(&self, index: usize) -> bool {
        index < 64 && self.requests >> index & 1 == 1
    }
}

impl Serialize for Reason {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl Serialize for Decision {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Decision", 4)?;
        fields.serialize_field("allowed", &self.allowed())?;
        fields.serialize_field("retry_after_ms", &self.retry_after_ms())?;
        fields.serialize_field("degraded", &self.degraded())?;
        fields.serialize_field("limits", &self.limits().collect::<Vec<_>>())?;
        if self.shadows().next().is_some() {
            fields.serialize_field("shadows", &self.shadows().collect::<Vec<_>>())?;
        }
        if let Some(reason) = self.reason() {
            fields.serialize_field("reason", &reason)?;
        }
        if let Some(ticket) = &self.ticket {
            fields.serialize_field("ticket", ticket)?;
        }
        fields.end()
    }
}

impl Serialize for LimitDecision {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("LimitDecision", 5)?;
        fields.serialize_field("name", self.name())?;
        fields.serialize_field("allowed", &self.allowed())?;
        fields.serialize_field("limit", &self.limit())?;
        fields.serialize_field("remaining", &self.remaining())?;
        fields.serialize_field("reset_ms", &self.verdict.usage.reset_ms)?;
        fields.end()
    }
}
