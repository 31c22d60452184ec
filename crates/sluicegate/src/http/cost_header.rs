//! What a response says of its request's true cost in its status and headers.

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::HttpPolicy;
use crate::Guard;

impl HttpPolicy {
    /// Tells a guard how its request turned out: the status for `refund_on`, and the cost in each `cost_header`.
    pub fn record(&self, guard: &mut Guard, status: StatusCode, headers: &HeaderMap) {
        guard.set_status(status.as_u16());
        self.header_costs(headers).for_each(|(unit, amount)| guard.set_cost(unit, amount));
    }

    /// The cost in each `cost_header` that is there, with its unit. A fraction is rounded up.
    pub(super) fn header_costs<'a>(&'a self, headers: &'a HeaderMap) -> impl Iterator<Item = (&'a str, u64)> {
        self.policy.limits.iter().filter_map(|limit| {
            let name = limit.cost_header.as_ref()?;
            let amount = headers.get_all(name).iter().filter_map(amount).max_by(f64::total_cmp)?;
            if amount.fract() > 0.0 {
                self.warn_of_fraction(name, amount, &limit.unit);
            }
            Some((limit.unit.as_str(), amount.ceil() as u64))
        })
    }

    fn warn_of_fraction(&self, name: &HeaderName, amount: f64, unit: &str) {
        self.warned.of_fraction.call_once(|| {
            tracing::warn!(
                "a cost of {amount} in the `{name}` header is charged as {} {unit}, since costs are whole; count in a \
                 smaller unit, as a price does with actual.microdollars = {{ \"header:{name}\" = 1000000 }}",
                amount.ceil()
            );
        });
    }
}

fn amount(value: &HeaderValue) -> Option<f64> {
    let amount: f64 = value.to_str().ok()?.trim().parse().ok()?;
    (amount.is_finite() && amount >= 0.0).then_some(amount)
}
