//! What the limiter answers.

mod list;
mod usage;

use std::ops::Range;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::ser::SerializeStruct;

use self::list::LimitList;
#[cfg(feature = "metrics")]
pub(crate) use self::usage::{Counted, Standing};
use crate::algorithm::{Algorithm, Fit, period_at};
use crate::clock::system_time;
use crate::policy::OpenPrices;
use crate::store::{Case, Charge, DecidedBy, Verdict};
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

/// Where a client stands under one limit, after the decision.
#[derive(Clone, Debug, PartialEq)]
pub struct LimitDecision {
    pub(crate) charge: Charge,
    pub(crate) verdict: Verdict,
    pub(crate) lacks_attribute: bool,
    /// Whether the charge goes on the ticket, if the request is admitted.
    pub(crate) ticketed: bool,
    /// Bit `i` is set if request `i` of those decided as one met this counter.
    pub(crate) requests: u64,
}

impl Case for LimitDecision {
    #[inline]
    fn open(&mut self) -> (&Charge, &mut Verdict) {
        (&self.charge, &mut self.verdict)
    }
}

impl LimitDecision {
    /// A charge that the store has yet to see.
    #[inline]
    pub(crate) fn pending(charge: Charge) -> Self {
        Self { charge, verdict: Verdict::PENDING, lacks_attribute: false, ticketed: false, requests: 1 }
    }

    /// The limit's name in the policy.
    pub fn name(&self) -> &str {
        &self.charge.terms.limit
    }

    /// Whether the request fits this limit. It was charged only if it fits all of them.
    #[inline]
    pub fn allowed(&self) -> bool {
        self.verdict.fits()
    }

    /// Why it does not fit.
    pub fn reason(&self) -> Option<Reason> {
        match self.verdict.fit {
            Fit::Now => None,
            Fit::Never if self.lacks_attribute => Some(Reason::MissingAttribute),
            Fit::Never => Some(Reason::NeverFits),
            Fit::After(_) if self.verdict.banned => Some(Reason::Banned),
            Fit::After(_) if self.verdict.decided_by == DecidedBy::FailingClosed => Some(Reason::Unavailable),
            Fit::After(_) => Some(Reason::OverLimit),
        }
    }

    /// The capacity: the amount in a window, or a token bucket's burst.
    pub fn limit(&self) -> u64 {
        self.verdict.capacity
    }

    /// What is used, rounded up. Debt, credit and overage can take it past the capacity.
    pub fn used(&self) -> u64 {
        self.verdict.usage.used
    }

    /// What is left of the capacity and of any [credit](Self::credit): nothing during a ban, or while requests
    /// that wait need it.
    pub fn remaining(&self) -> u64 {
        match self.verdict.balance {
            _ if self.verdict.banned || self.verdict.is_behind => 0,
            Some(balance) => balance.remaining(),
            None => self.limit().saturating_sub(self.used()),
        }
    }

    /// What is left of the client's [grants](crate::Limiter::grant). It is `None` if the limit is not metered, or the
    /// store is away.
    pub fn credit(&self) -> Option<u64> {
        self.verdict.balance.map(|balance| balance.credit)
    }

    /// A fixed window's current period. The other algorithms have none, and it is unknown if nothing could count.
    pub fn period(&self) -> Option<Range<SystemTime>> {
        let (Verdict { at, usage, balance, decided_by, .. }, rule) = (self.verdict, &self.charge.rule);
        if rule.algorithm != Algorithm::FixedWindow || !matches!(decided_by, DecidedBy::Store | DecidedBy::LocalShare) {
            return None;
        }
        let [start, end] = match (balance, period_at(rule, at)) {
            (Some(balance), _) => [balance.start, balance.end],
            // A window that has begun keeps its end when the calendar changes.
            (None, [start, end, _]) => [start, if usage.used > 0 { at + usage.reset_ms } else { end }],
        };
        Some(system_time(start)..system_time(end))
    }

    /// The wait until nothing is used, with no more traffic.
    pub fn reset(&self) -> Duration {
        Duration::from_millis(self.verdict.usage.reset_ms)
    }

    /// The wait until the request fits this limit, or `None` if it never can.
    pub fn retry_after(&self) -> Option<Duration> {
        self.verdict.fit.wait_ms().map(Duration::from_millis)
    }

    /// What the request costs this limit, whether or not it was charged.
    pub fn cost(&self) -> u64 {
        self.charge.cost
    }

    /// What the limit counts, such as `requests`.
    pub fn unit(&self) -> &str {
        &self.charge.terms.unit
    }

    /// How the limit counts.
    pub fn algorithm(&self) -> Algorithm {
        self.charge.rule.algorithm
    }

    /// The amount in each [window](Self::window).
    pub fn amount(&self) -> u64 {
        self.charge.rule.amount
    }

    /// The window, or for a calendar quota the current period's length. Concurrency has none.
    pub fn window(&self) -> Option<Duration> {
        (!self.charge.counts_slots()).then_some(Duration::from_millis(self.charge.rule.window_ms))
    }

    /// Tells this counter from the limiter's others without saying whose it is. It may differ between processes.
    pub fn counter_id(&self) -> u128 {
        u128::from_le_bytes(self.charge.key.digest)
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
        if self.waited_ms > 0 {
            fields.serialize_field("waited_ms", &self.waited_ms)?;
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
