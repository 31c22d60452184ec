//! What the limiter answers.

mod limit;
mod list;
mod usage;

use std::time::Duration;

use serde::Serialize;
use serde::ser::SerializeStruct;

pub use self::limit::LimitDecision;
use self::list::LimitList;
#[cfg(feature = "metrics")]
pub(crate) use self::usage::{Counted, Standing};
use crate::algorithm::Fit;
use crate::policy::OpenPrices;
use crate::store::DecidedBy;
use crate::ticket::Ticket;

/// Whether a request is admitted, and where it stands under each limit.
///
/// It serializes as the reply of `POST /v1/check`.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use = "a refused request must not be served"]
pub struct Decision {
    pub(crate) limits: LimitList,
    /// A refusal that no counter had a part in, and its wait.
    pub(crate) block: Option<Block>,
    pub(crate) ticket: Option<Ticket>,
    /// The prices by which the reply gives the true cost, if it does.
    pub(crate) prices: Option<Box<OpenPrices>>,
    /// When it was asked for, on this process's clock.
    pub(crate) at_ms: u64,
    /// Whether it was made before the accounts and bans in Redis could be loaded.
    pub(crate) lacks_accounts: bool,
    pub(crate) waited_ms: u64,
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
    /// It costs more than a limit's capacity, with any credit and overage, or that is 0.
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
        self.block.is_none() && !self.limits.iter().any(|limit| limit.verdict.refuses(&limit.charge))
    }

    /// The shortest wait after which the same request fits every limit: zero if it is admitted, `None` if it never can.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after_ms().map(Duration::from_millis)
    }

    /// Why it was refused. Of several reasons, this is the one that waiting helps least.
    pub fn reason(&self) -> Option<Reason> {
        let of_block = self.block.map(|block| if block == Block::Listed { Reason::Blocked } else { Reason::Banned });
        self.limits().filter_map(LimitDecision::reason).chain(of_block).max_by_key(|reason| *reason as u8)
    }

    /// Whether the store was away, so that `on_failure` decided or its accounts and bans were not yet known.
    pub fn degraded(&self) -> bool {
        let mut enforced = self.limits.iter().filter(|limit| !limit.charge.terms.shadow);
        self.lacks_accounts || enforced.any(|limit| limit.verdict.decided_by != DecidedBy::Store)
    }

    /// How long the request waited for its turn. It is zero if it was decided at once.
    pub fn waited(&self) -> Duration {
        Duration::from_millis(self.waited_ms)
    }

    /// The enforced limits that applied, in the policy's order.
    #[inline]
    pub fn limits(&self) -> impl Iterator<Item = &LimitDecision> + Clone {
        self.limited().filter(|limit| !limit.charge.terms.shadow)
    }

    /// The shadow limits that applied, and what they would have said.
    pub fn shadows(&self) -> impl Iterator<Item = &LimitDecision> + Clone {
        self.limited().filter(|limit| limit.charge.terms.shadow)
    }

    /// The metered limits under which the client's rate is `"unlimited"`. They only count, so their
    /// [`limit`](LimitDecision::limit) and [`remaining`](LimitDecision::remaining) are merely very large.
    pub fn unlimited(&self) -> impl Iterator<Item = &LimitDecision> + Clone {
        self.limits.iter().filter(|limit| limit.charge.terms.is_unlimited)
    }

    /// What to [settle](crate::Limiter::settle) once the request is over, if there is anything.
    pub fn ticket(&self) -> Option<&Ticket> {
        self.ticket.as_ref()
    }

    #[inline]
    pub(crate) fn at(at_ms: u64) -> Self {
        Self {
            limits: LimitList::default(),
            block: None,
            ticket: None,
            prices: None,
            at_ms,
            lacks_accounts: false,
            waited_ms: 0,
        }
    }

    #[inline]
    fn limited(&self) -> impl Iterator<Item = &LimitDecision> + Clone {
        self.limits.iter().filter(|limit| !limit.charge.terms.is_unlimited)
    }

    /// An operator's ban speaks for itself alone, with a wait that outlasts every limit's. But if a limit will refuse
    /// the request for ever, the client must hear that instead.
    #[cold]
    pub(crate) fn fold_limits_into_ban(&mut self) {
        if let Some(wait_ms) = self.retry_after_ms() {
            self.block = Some(Block::Banned { wait_ms });
            self.limits.clear();
        }
    }

    pub(crate) fn retry_after_ms(&self) -> Option<u64> {
        let of_block = match self.block {
            None => Fit::Now,
            Some(Block::Banned { wait_ms }) => Fit::After(wait_ms),
            Some(Block::Listed) => Fit::Never,
        };
        self.limits().map(|limit| limit.verdict.fit).fold(of_block, Fit::max).wait_ms()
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
        if self.waited_ms > 0 {
            fields.serialize_field("waited_ms", &self.waited_ms)?;
        }
        if let Some(ticket) = &self.ticket {
            fields.serialize_field("ticket", ticket)?;
        }
        fields.end()
    }
}
