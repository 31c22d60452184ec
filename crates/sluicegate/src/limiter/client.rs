//! Whose counter a request reaches, in words that are safe to show.

use super::Limiter;
use super::attributes::{Attributes, Scope};
use super::limit::CompiledLimit;
use crate::policy::names;
use crate::{Policy, Request};

/// Whose counter a request reaches under one limit. See [`Limiter::clients`].
#[derive(Clone, Debug)]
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

    fn under(limit: &CompiledLimit, policy: &Policy, attributes: &Attributes<'_>, now: u64) -> Option<Self> {
        let offer = limit.apply(attributes, now).ok().filter(|offer| !offer.terms.is_unlimited)?;
        let tier = offer.terms.tier.map(|at| limit.limit.rate.named[at].0.to_string());
        let known = limit.parts(attributes).chain(tier.as_deref().map(|tier| (names::TIER, tier)));
        Some(Self {
            limit: offer.terms.limit.to_string(),
            label: label(policy, limit, attributes),
            request: known.fold(Request::new(), |request, (name, value)| request.with(name, value)).into_owned(),
            period_end_ms: limit.charge(offer, attributes, now).rule.calendar.map(|[_, end, _]| end),
            tier,
        })
    }
}

impl Limiter {
    /// Whose counter the request reaches under each limit that applies, in the policy's order.
    pub fn clients(&self, request: &Request<'_>) -> Vec<Client> {
        let now = self.now_ms();
        let clients = self.with_attributes(request, Scope::Needed, |compiled, attributes| {
            let limits = compiled.limits.iter().filter(|_| !compiled.exempts(attributes));
            limits.filter_map(|limit| Client::under(limit, &compiled.policy, attributes, now)).collect()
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

pub(super) fn label(policy: &Policy, limit: &CompiledLimit, attributes: &Attributes<'_>) -> String {
    let words = limit.per.iter().map(|slot| match attributes.part(*slot) {
        Some((source, value)) => format!("{source}={}", policy.label(source, value)),
        None => format!("(no {})", attributes.name(*slot)),
    });
    words.reduce(|all, word| format!("{all} {word}")).unwrap_or_else(|| "everyone".into())
}
