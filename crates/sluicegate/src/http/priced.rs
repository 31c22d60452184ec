//! What a price needs of a request's body: its size for `per_byte`, and its text to ask for the usage.
//!
//! This is worked out before the body is read, so a price counts if the method, path and address let it match.

use http::StatusCode;

use super::body::{has_foreign_charset, is_compressed};
use super::dependence::{BuiltIns, Dependence};
use super::{HttpPolicy, Incoming, Rejection, include_usage, json};

/// How much depends on each.
#[derive(Clone, Copy)]
struct Needs {
    /// Which price it is, which a field of the body may decide.
    price: Dependence,
    size: Dependence,
    text: Dependence,
}

impl HttpPolicy {
    /// Whether any price may need a request's body.
    #[doc(hidden)]
    pub fn prices_bodies(&self) -> bool {
        self.policy.unit_prices().any(|price| price.per_byte.is_some() || price.reads_body())
    }

    /// The most of this request's body that may be read.
    pub(super) fn max_body(&self, incoming: &Incoming<'_>) -> usize {
        let settings = &self.policy.http;
        if self.needs(incoming).is_some() { settings.max_priced_body } else { settings.max_body }
    }

    /// A body with a `Content-Length` need not be read for its size.
    #[inline]
    pub(super) fn is_priced_by_body(&self, incoming: &Incoming<'_>) -> bool {
        self.needs(incoming).is_some_and(|needs| {
            needs.text > Dependence::Nothing || needs.size > Dependence::Nothing && incoming.declared_size().is_none()
        })
    }

    /// Turns away a body that would hide its size, or whose reply could not be made to show its cost.
    pub(super) fn check_priced_body(&self, incoming: &Incoming<'_>) -> Result<(), Rejection> {
        let Some(needs) = self.needs(incoming) else { return Ok(()) };
        let [needs_price, needs_size, needs_text] =
            [needs.price, needs.size, needs.text].map(|need| need == Dependence::Condition);
        if (needs_size || needs_text) && is_compressed(incoming.headers) {
            return Err(Rejection::new(StatusCode::BAD_REQUEST, "cannot price this request; send it uncompressed"));
        }
        let must_count = needs_size && incoming.declared_size().is_none();
        let max_body = self.policy.http.max_priced_body;
        let is_misread = |body: &[u8]| {
            needs_text && !body.is_empty() && !include_usage::can_change(body)
                || needs_price && has_foreign_charset(incoming.headers) && json::begins_as_object(body)
        };
        match incoming.body {
            Some(body) if (must_count || needs_text) && body.len() > max_body => Err(Rejection::too_large(max_body)),
            Some(body) if is_misread(body) => {
                Err(Rejection::new(StatusCode::BAD_REQUEST, "cannot price this request; send a JSON object in UTF-8"))
            }
            None if must_count && !matches!(incoming.method, "GET" | "HEAD" | "OPTIONS") => {
                Err(Rejection::new(StatusCode::LENGTH_REQUIRED, "cannot price this request; send its Content-Length"))
            }
            None if needs_text => {
                self.warned.of_unreadable_prompt.call_once(|| {
                    tracing::warn!(
                        "a stream cannot be made to include its usage; map requests to `axum::body::Body` before the layer"
                    );
                });
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// `None` if the request can meet no price with `actual` or `per_byte`.
    #[inline]
    fn needs(&self, incoming: &Incoming<'_>) -> Option<Needs> {
        if self.variable_prices.is_empty() { None } else { self.needs_of_prices(incoming) }
    }

    fn needs_of_prices(&self, incoming: &Incoming<'_>) -> Option<Needs> {
        let request = BuiltIns::new(&self.policy, incoming, self.client_of(incoming));
        if request.is_let_off_by(&self.policy.exempt) {
            return None;
        }
        let mut found = None;
        let prices = self.variable_prices.iter().filter(|price| request.may_match(&price.when));
        for price in prices.flat_map(|price| &price.units) {
            let limits = self.policy.limits.iter().filter(|own| own.unit == price.unit && request.may_be_under(own));
            // A shadow limit must never turn a request away.
            let Some(need) = limits
                .map(|own| if self.limiter.is_shadow(own) { Dependence::Noted } else { Dependence::Condition })
                .max()
            else {
                continue;
            };
            let needs =
                found.get_or_insert(Needs { price: need, size: Dependence::Nothing, text: Dependence::Nothing });
            needs.price = needs.price.max(need);
            if price.per_byte.is_some() {
                needs.size = needs.size.max(need);
            }
            if include_usage::is_wanted(price, incoming.path) {
                needs.text = needs.text.max(need);
            }
        }
        found
    }
}
