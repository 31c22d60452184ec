//! What a response says of its request's true cost, and how long a request whose client has left may go on.

use std::time::Duration;

use http::{HeaderMap, HeaderValue, StatusCode};

use super::HttpPolicy;
use crate::{Guard, Ticket};

/// For how many leases a slot outlasts its client, if the app never finishes.
const HELD_LEASES: u32 = 10;

impl HttpPolicy {
    /// For how long the app may keep this ticket after its client has left, or `None` if it is settled at once.
    ///
    /// A ticket is settled whole, so one limit with `on_disconnect = "hold"` keeps the slots of the others too. A
    /// shadow limit has no say, since it must never cause a refusal.
    #[doc(hidden)]
    pub fn hold_time(&self, ticket: &Ticket) -> Option<Duration> {
        let holding = self.policy.limits.iter().filter(|limit| limit.holds_on_disconnect && !limit.shadow);
        let met = holding.filter(|limit| ticket.items().any(|item| item.limit == limit.name));
        met.map(|limit| Duration::from_millis(limit.lease_ms) * HELD_LEASES).max()
    }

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
