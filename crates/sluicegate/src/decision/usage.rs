//! A client's usage, as the admin API and the npm package give it.

use serde_json::{Value, json};

use super::{Decision, LimitDecision};
use crate::clock::unix_ms;
use crate::events::Time;

impl Decision {
    /// What [`Limiter::usage`](crate::Limiter::usage) found, as an object with the fields of `POST /v1/admin/usage`.
    #[doc(hidden)]
    pub fn to_usage_json(&self) -> Value {
        json!({
            "reason": self.reason(),
            "retry_after_ms": self.retry_after_ms(),
            "degraded": self.degraded(),
            "limits": self.limits().chain(self.shadows()).map(limited).collect::<Vec<_>>(),
            "unlimited": self.unlimited().map(counted).collect::<Vec<_>>(),
        })
    }
}

/// What is true of a limit even if the client's rate is unlimited.
fn counted(limit: &LimitDecision) -> Value {
    json!({
        "name": limit.name(),
        "unit": limit.unit(),
        "used": limit.used(),
        "credit": limit.credit(),
        "period_start": limit.period().map(|period| Time(unix_ms(period.start))),
        "period_end": limit.period().map(|period| Time(unix_ms(period.end))),
    })
}

fn limited(limit: &LimitDecision) -> Value {
    let mut fields = counted(limit);
    fields["limit"] = json!(limit.limit());
    fields["remaining"] = json!(limit.remaining());
    fields["reset_ms"] = json!(limit.verdict.usage.reset_ms);
    fields["retry_after_ms"] = json!(limit.verdict.fit.wait_ms());
    fields["reason"] = json!(limit.reason());
    fields["shadow"] = json!(limit.charge.terms.shadow);
    fields
}
