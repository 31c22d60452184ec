//! A client's usage, as the admin API and the npm package give it.

use serde::Serialize;
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::{Decision, LimitDecision, Reason};
use crate::clock::unix_ms;
use crate::events::Time;

/// What is true of a limit even if the client's rate is unlimited.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
pub(crate) struct Counted {
    name: SmolStr,
    unit: SmolStr,
    /// Credit, overage and debt can take it past `limit`.
    used: u64,
    /// What is left of its grants. Null if the limit is not metered, or the store is away.
    credit: Option<u64>,
    /// Only a fixed window has a period.
    period_start: Option<Time>,
    period_end: Option<Time>,
}

/// Where a client stands under a limit.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
pub(crate) struct Standing {
    #[serde(flatten)]
    counted: Counted,
    limit: u64,
    /// What is left of `limit` and of any credit.
    remaining: u64,
    /// The wait until nothing is used.
    reset_ms: u64,
    /// The wait until one more request fits, or null if it never can.
    retry_after_ms: Option<u64>,
    /// Why it does not fit now.
    reason: Option<Reason>,
    /// Whether the limit only counts, as it does while it is paused.
    pub(crate) shadow: bool,
}

impl Decision {
    /// What [`Limiter::usage`](crate::Limiter::usage) found, for the npm package.
    #[doc(hidden)]
    pub fn to_usage_json(&self) -> Value {
        json!({
            "reason": self.reason(),
            "retry_after_ms": self.retry_after_ms(),
            "degraded": self.degraded(),
            "limits": self.limits().chain(self.shadows()).map(LimitDecision::standing).collect::<Vec<_>>(),
            "unlimited": self.unlimited().map(LimitDecision::counted).collect::<Vec<_>>(),
        })
    }
}

impl LimitDecision {
    pub(crate) fn counted(&self) -> Counted {
        Counted {
            name: self.charge.terms.limit.clone(),
            unit: self.charge.terms.unit.clone(),
            used: self.used(),
            credit: self.credit(),
            period_start: self.period().map(|period| Time(unix_ms(period.start))),
            period_end: self.period().map(|period| Time(unix_ms(period.end))),
        }
    }

    pub(crate) fn standing(&self) -> Standing {
        Standing {
            counted: self.counted(),
            limit: self.limit(),
            remaining: self.remaining(),
            reset_ms: self.verdict.usage.reset_ms,
            retry_after_ms: self.verdict.fit.wait_ms(),
            reason: self.reason(),
            shadow: self.charge.terms.shadow,
        }
    }

    /// The most that a request could cost and be admitted, overage included.
    #[cfg(feature = "metrics")]
    pub(crate) fn largest_fit(&self) -> u64 {
        let plain = (self.used(), self.limit());
        let (used, capacity) = self.verdict.balance.map_or(plain, |balance| self.charge.as_window(&balance));
        capacity.saturating_sub(used)
    }
}
