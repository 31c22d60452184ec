//! Whose counter a request reaches, in words that are safe to show.

use super::Limiter;
use super::plan::meet;
use crate::policy::{Limit, Subject, names};
use crate::store::Part;
use crate::{Policy, Request};

/// Whose counter a request reaches under one limit. See [`Limiter::clients`].
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Client {
    limit: String,
    tier: Option<String>,
    label: String,
    request: Request<'static>,
    period_end_ms: Option<u64>,
}

impl Client {
    /// The limit's name.
    pub fn limit(&self) -> &str {
        &self.limit
    }

    /// The tier that picked the rate, as the policy spells it, or `None` for the default.
    pub fn tier(&self) -> Option<&str> {
        self.tier.as_deref()
    }

    /// The client for people, such as `tenant=acme user=u1` or `everyone`, with credentials masked.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// When the current period of a calendar quota ends, in Unix milliseconds.
    pub fn period_end_ms(&self) -> Option<u64> {
        self.period_end_ms
    }

    /// A request that reaches the same counter, for [`Limiter::usage`] and [`Limiter::reset_limit`]. Nothing is masked.
    pub fn request(&self) -> &Request<'static> {
        &self.request
    }
}

impl Limiter {
    /// Whose counter the request reaches under each limit that applies, in the policy's order.
    #[doc(hidden)]
    pub fn clients(&self, request: &Request<'_>) -> Vec<Client> {
        let now = self.0.shared.clock.now_ms();
        let clients = self.with_attributes(request, |planner, attributes, _| {
            let client = |(position, limit): (usize, &Limit)| {
                let meeting = meet(limit, attributes, now).ok()?;
                let calendar = planner.charge(position, &meeting, attributes, &self.0.shared.keys, now).rule.calendar;
                let (parts, period_end_ms) = (meeting.parts, calendar.map(|[_, end, _]| end));
                let tier =
                    limit.rate.position(attributes.value(names::TIER)).map(|at| limit.rate.named[at].0.to_string());
                let mut request = Request::new();
                for (name, value) in
                    parts.iter().flatten().copied().chain(tier.as_deref().map(|tier| (names::TIER, tier)))
                {
                    request.set(name.to_owned(), value.to_owned());
                }
                Some(Client {
                    limit: limit.name.to_string(),
                    tier,
                    label: label(&planner.policy, limit, &parts),
                    request,
                    period_end_ms,
                })
            };
            if planner.exempts(attributes) {
                Vec::new()
            } else {
                planner.policy.limits.iter().enumerate().filter_map(client).collect()
            }
        });
        clients.unwrap_or_default()
    }

    /// A value in its normal form, or masked as `sha256:` and twelve digits if the attribute holds credentials.
    #[doc(hidden)]
    pub fn label(&self, attribute: &str, value: &str) -> String {
        let (policy, attribute) = (self.policy(), attribute.to_ascii_lowercase());
        policy.label(&attribute, &policy.normal_value(&attribute, value)).into()
    }
}

pub(super) fn label(policy: &Policy, limit: &Limit, parts: &[Part<'_>]) -> String {
    let word = |(part, name): (&Part<'_>, _)| match *part {
        Some((source, value)) => format!("{source}={}", policy.label(source, value)),
        None => format!("(no {name})"),
    };
    if parts.is_empty() {
        "everyone".into()
    } else {
        parts.iter().zip(&limit.per).map(word).collect::<Vec<_>>().join(" ")
    }
}
