//! A client as one instance has seen it, in a form that any other can show and act on. It holds no credential.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::bounds::MINUTE_MS;
use crate::limiter::Limiter;
use crate::limiter::attributes::{Origin, Scope};
use crate::limiter::named::{Alias, Pairs};
use crate::policy::names;
use crate::tally::Hits;
use crate::{Decision, LimitDecision, Rate, Request};

/// Attributes that describe the request, and do not identify the client.
pub(in crate::limiter) const IMPERSONAL: [&str; 5] =
    [names::METHOD, names::PATH, names::HOST, names::ROUTE, names::TIER];
/// The most attributes that are kept besides those which a limit counts by.
const MAX_OTHERS: usize = 4;

/// A client under one limit, and its latest request.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sighting {
    #[serde(flatten)]
    pub(crate) client: Arc<Seen>,
    /// Filled in from the tally.
    pub(crate) hits: Hits,
    pub(crate) at: u64,
    pub(crate) cost: u64,
    /// As text, so that a later release can add reasons.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<SmolStr>,
    #[serde(default, rename = "shadow", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_shadow: bool,
    /// The tier's place and the amount when the client was named. If they change, so has what the calling code says.
    #[serde(skip)]
    terms: (Option<usize>, u64),
}

/// Who it is. A value that is a credential, or is very long, is given by its id.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Seen {
    /// `None` for an operator's ban and the block list.
    pub(crate) limit: Option<SmolStr>,
    /// What the limit counts it by, in that order. With no counter of its own, it is whatever says who asks.
    pub(crate) named: Pairs,
    /// What else one of its requests had.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) beside: Pairs,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tier: Option<SmolStr>,
    /// The attribute whose account gave that tier, and may give another by now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tier_from: Option<SmolStr>,
    /// The rate that the calling code gave, which no account would tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rate: Option<Rate>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) aliases: Vec<Alias>,
}

impl Sighting {
    pub(super) fn first(client: Seen, decision: &Decision, limit: Option<&LimitDecision>) -> Self {
        let mut sighting = Self {
            client: client.into(),
            hits: Hits::default(),
            at: 0,
            cost: 0,
            reason: None,
            is_shadow: false,
            terms: terms_of(limit),
        };
        sighting.again(decision, limit);
        sighting
    }

    /// Notes another request. Says whether what is known of the client still holds.
    #[inline]
    pub(super) fn again(&mut self, decision: &Decision, limit: Option<&LimitDecision>) -> bool {
        let reason = limit.map_or_else(|| decision.reason(), LimitDecision::reason);
        // What else its requests have changes too, and matters most while it is refused.
        let kept_ms = if reason.is_some() { MINUTE_MS } else { 5 * MINUTE_MS };
        let is_recent = self.at / kept_ms == decision.at_ms / kept_ms;
        (self.at, self.cost) = (decision.at_ms, limit.map_or(0, LimitDecision::cost));
        self.reason = reason.map(|reason| SmolStr::new_static(reason.name()));
        self.is_shadow = limit.is_some_and(|limit| limit.charge.terms.shadow);
        is_recent && self.terms == terms_of(limit)
    }
}

#[inline]
fn terms_of(limit: Option<&LimitDecision>) -> (Option<usize>, u64) {
    limit.map_or((None, 0), |limit| (limit.charge.terms.tier, limit.amount()))
}

impl Seen {
    pub(crate) fn attributes(&self) -> impl Iterator<Item = &(SmolStr, SmolStr)> {
        self.named.iter().chain(&self.beside)
    }

    /// A request that names it.
    pub(crate) fn request(&self) -> Request<'_> {
        self.named.iter().fold(Request::new(), |request, (name, value)| request.with(name.as_str(), value.as_str()))
    }
}

impl Limiter {
    /// Who met this limit, or was refused before any, in a decision on these requests. It is slow.
    #[cold]
    pub(in crate::limiter) fn seen(&self, requests: &[Request<'_>], limit: Option<&LimitDecision>) -> Option<Seen> {
        let met = |(index, _): &(usize, _)| limit.is_none_or(|limit| limit.applies_to(*index));
        let (_, request) = requests.iter().enumerate().find(met)?;
        let seen = self.with_attributes(request, Scope::Needed, |compiled, attributes| {
            let policy = &*compiled.policy;
            let pair = |(name, value): (&str, &str)| (name.into(), policy.value_or_id(name, value));
            // By name, since the policy may have changed while Redis decided.
            let own = limit.and_then(|limit| compiled.limits.iter().find(|own| own.limit.name == limit.name()));
            let (named, beside): (Pairs, Pairs) = match own.filter(|own| !own.per.is_empty()) {
                Some(own) => {
                    let named: Pairs = own.parts(attributes).map(pair).collect();
                    let is_other = |(name, _): &(&str, &str)| named.iter().all(|(own, _)| own != name);
                    let others = attributes.given().filter(|(name, _)| !IMPERSONAL.contains(name)).filter(is_other);
                    let others = others.take(MAX_OTHERS).map(pair).collect();
                    (named, others)
                }
                None => {
                    let normal = |(name, value): (&str, &str)| pair((name, &policy.normal_value(name, value)));
                    (personal(requests).map(normal).collect(), Pairs::new())
                }
            };
            Seen {
                limit: limit.map(|limit| limit.charge.terms.limit.clone()),
                tier: attributes.tier().map(|tier| policy.value_or_id(names::TIER, tier)),
                tier_from: match compiled.slots.tier.map(|slot| attributes.origin(slot)) {
                    Some(Origin::Account(kind)) => Some(attributes.name(kind).into()),
                    _ => None,
                },
                rate: limit.and_then(|limit| request.rate_under(limit.name())),
                aliases: Alias::all(compiled, attributes, own, self.now_ms()),
                named,
                beside,
            }
        });
        seen.ok()
    }
}

/// The attributes that may say who asks, as many as are worth keeping.
pub(in crate::limiter) fn personal<'a>(requests: &'a [Request<'_>]) -> impl Iterator<Item = (&'a str, &'a str)> {
    requests.iter().flat_map(Request::attributes).filter(|(name, _)| !IMPERSONAL.contains(name)).take(MAX_OTHERS)
}
