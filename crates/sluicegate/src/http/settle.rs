//! What a response says of its request's true cost.

use http::{HeaderMap, HeaderValue, StatusCode};

use super::HttpPolicy;
use crate::Guard;

impl HttpPolicy {
    /// Tells a guard how its request turned out: the status for `refund_on`, and the cost in each `cost_header`.
    pub fn record(&self, guard: &mut Guard, status: StatusCode, headers: &HeaderMap) {
        guard.set_status(status.as_u16());
        self.record_costs(guard, headers);
    }

    /// Says whether there were any.
    pub(super) fn record_costs(&self, guard: &mut Guard, headers: &HeaderMap) -> bool {
        let mut found = false;
        for limit in &self.policy.limits {
            let Some(name) = &limit.cost_header else { continue };
            match headers.get_all(name).iter().filter_map(amount).max() {
                Some(amount) => {
                    guard.set_cost(&limit.unit, amount);
                    found = true;
                }
                None if headers.contains_key(name) => {
                    tracing::debug!("{name} is not an amount, so the estimate stands")
                }
                None => {}
            }
        }
        found
    }
}

/// A fraction is rounded up.
fn amount(value: &HeaderValue) -> Option<u64> {
    let amount: f64 = value.to_str().ok()?.trim().parse().ok()?;
    (amount.is_finite() && amount >= 0.0).then(|| amount.ceil() as u64)
}
