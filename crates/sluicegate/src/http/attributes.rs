//! From an HTTP request to the attributes that the limiter sees.

use std::borrow::Cow;

use http::StatusCode;
use http::header::HOST;
use serde_json::Value;

use super::dependence::{BuiltIns, Dependence, Dependents};
use super::doubt::Doubt;
use super::sources::{self, Found};
use super::{HttpPolicy, Incoming, Rejection, body, json};
use crate::Request;
use crate::bounds::MAX_ATTRIBUTE_BYTES;
use crate::policy::{AttributeRule, Condition, PathPattern, Source, Subject, Trust, address_text, names};

impl HttpPolicy {
    /// The request to [check](crate::Limiter::check): the built-in attributes, and those that the policy defines.
    ///
    /// The future is ready when first polled, unless a JWT names a key that must be fetched.
    pub async fn request<'a>(&'a self, incoming: &Incoming<'a>) -> Result<Request<'a>, Rejection> {
        let mut claims = None;
        if let Some(verifier) = &self.verifier
            && let Ok(Some(token)) = sources::bearer(incoming.headers)
        {
            claims = verifier.claims(&token, self.limiter.now_ms()).await;
        }
        let mut request = self.built_ins(incoming)?;
        if !self.variable_prices.is_empty() {
            request.size = incoming.size();
        }
        for (rule, dependents) in self.policy.attributes.iter().zip(&self.dependents) {
            if rule.trust == Some(Trust::SetByProxy) && !incoming.peer.is_some_and(|peer| self.trusts(peer)) {
                continue;
            }
            let value = match self.read(rule, dependents, incoming, claims.as_ref()) {
                Ok(value) => value,
                Err(doubt) => {
                    self.in_doubt(doubt, rule, self.dependence(dependents, incoming), incoming)?.map(Cow::Owned)
                }
            };
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                request.set(rule.name.as_str(), self.within_bounds(rule, value));
            }
        }
        Ok(request)
    }

    /// Whether any attribute comes from a body.
    #[doc(hidden)]
    pub fn reads_bodies(&self) -> bool {
        self.body_dependents().next().is_some()
    }

    /// Whether any attribute comes from a body that need not be JSON.
    #[doc(hidden)]
    pub fn reads_forms(&self) -> bool {
        self.policy.attributes.iter().any(|rule| matches!(rule.source, Source::BodyField(_)))
    }

    /// The longest body that can be read, if a limit on this request depends on its body.
    #[inline]
    pub fn body_limit(&self, incoming: &Incoming<'_>) -> Option<usize> {
        let needed =
            self.body_dependents().any(|dependents| self.dependence(dependents, incoming) > Dependence::Nothing);
        (needed || self.is_priced_by_body(incoming)).then(|| self.max_body(incoming))
    }

    #[inline]
    fn built_ins<'a>(&self, incoming: &Incoming<'a>) -> Result<Request<'a>, Rejection> {
        if incoming.path.len() > MAX_ATTRIBUTE_BYTES {
            let detail = format!("the path is over {MAX_ATTRIBUTE_BYTES} bytes long");
            return Err(Rejection::new(StatusCode::URI_TOO_LONG, detail));
        }
        let host = match incoming.host {
            Some(host) => Some(host.into()),
            None => sources::header(incoming.headers, &HOST)
                .map_err(|_| Rejection::new(StatusCode::BAD_REQUEST, "the request names two hosts; send one"))?,
        };
        #[cfg(feature = "metrics")]
        if self.is_forwarded(incoming.headers)
            && incoming.client.is_none()
            && incoming.peer.is_some_and(|peer| !self.trusts(peer))
        {
            self.limiter.observed().0.count_untrusted_forward();
        }
        let mut request = Request::new();
        if let Some(client) = self.client_of(incoming) {
            request.set(names::IP, address_text(client));
        }
        request.set(names::METHOD, incoming.method);
        request.set(names::PATH, incoming.path);
        if let Some(host) = host {
            request.set(names::HOST, host);
        }
        if let Some(route) = incoming.route {
            request.set(names::ROUTE, route);
        }
        Ok(request)
    }

    fn read<'a>(
        &self,
        rule: &AttributeRule,
        dependents: &Dependents,
        incoming: &Incoming<'a>,
        claims: Option<&Value>,
    ) -> Found<'a> {
        let (headers, max_body) = (incoming.headers, || self.max_body(incoming));
        let value = match &rule.source {
            Source::Header(name) => sources::header(headers, name)?,
            Source::Bearer => sources::bearer(headers)?,
            Source::HeaderOrBearer(name) => sources::header_or_bearer(headers, name)?,
            Source::BasicUser => sources::basic_user(headers)?,
            Source::Query(name) => sources::query(incoming.query, name)?,
            Source::Cookie(name) => self.cookie(headers, name, rule, || self.dependence(dependents, incoming))?,
            Source::JsonField(keys) => json::field(incoming.body_within(max_body())?, keys)?.map(Cow::Owned),
            Source::BodyField(keys) => body::field(incoming, keys, max_body())?,
            Source::Jwt(path) => {
                sources::bearer(headers)?.and_then(|_| Some(self.claim(claims?, path, dependents)?.into()))
            }
            // Ambiguous paths share one value, which is no account's. It would be dropped, and escape the limit.
            Source::PathParameter { pattern, name }
                if rule.trust == Some(Trust::Accounts) && self.is_ambiguous(pattern, name, incoming) =>
            {
                return Err(Doubt::Ambiguous);
            }
            // The limiter finds these, since every front door has them.
            Source::PathParameter { .. } | Source::FirstOf(_) => None,
        };
        let is_hidden_from_pattern = value.as_ref().is_some_and(|value| value.len() > MAX_ATTRIBUTE_BYTES)
            && dependents.conditions.iter().any(Condition::has_patterns)
            && self.dependence(dependents, incoming) == Dependence::Condition;
        if is_hidden_from_pattern { Err(Doubt::TooLong) } else { Ok(value) }
    }

    fn is_ambiguous(&self, pattern: &PathPattern, name: &str, incoming: &Incoming<'_>) -> bool {
        incoming.path.contains(['.', '%'])
            && BuiltIns::new(&self.policy, incoming, None).paths().is_some_and(|all| pattern.is_ambiguous(name, all))
    }

    /// A value too long to be an attribute, as some tokens are, still names one client.
    #[inline]
    fn within_bounds<'a>(&self, rule: &AttributeRule, value: Cow<'a, str>) -> Cow<'a, str> {
        if value.len() <= MAX_ATTRIBUTE_BYTES {
            return value;
        }
        match self.policy.normal_value(&rule.name, &value) {
            folded if folded.len() <= MAX_ATTRIBUTE_BYTES => folded.into_owned().into(),
            long => format!("(long){}", blake3::hash(long.as_bytes())).into(),
        }
    }

    fn body_dependents(&self) -> impl Iterator<Item = &Dependents> {
        let rules = self.policy.attributes.iter().zip(&self.dependents);
        rules.filter(|(rule, _)| rule.source.is_in_body()).map(|(_, dependents)| dependents)
    }

    pub(super) fn dependence(&self, dependents: &Dependents, incoming: &Incoming<'_>) -> Dependence {
        dependents.dependence(
            &self.policy,
            &self.limiter,
            &BuiltIns::new(&self.policy, incoming, self.client_of(incoming)),
        )
    }
}
