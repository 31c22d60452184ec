//! One limit's part in a decision.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::ser::SerializeStruct;

use super::Reason;
use crate::algorithm::{Algorithm, Fit, period_at};
use crate::clock::system_time;
use crate::store::{Case, Charge, DecidedBy, Verdict};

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
