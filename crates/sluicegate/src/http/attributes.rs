//! From an HTTP request to the attributes that the limiter sees.

use std::borrow::Cow;

use http::StatusCode;
use http::header::HOST;
use serde_json::Value;

use super::incoming::Body;
use super::sources::{self, Doubt, Reading};
use super::stake::{BuiltIns, Reach, Stake};
use super::{HttpPolicy, Incoming, Rejection, json};
use crate::Request;
use crate::bounds::MAX_ATTRIBUTE_BYTES;
use crate::policy::{AttributeRule, Source, Trust, address_text, names};

/// The value of an attribute that could not be read, so that all such requests share one counter.
const UNREADABLE: &str = "(unreadable)";

impl HttpPolicy {
    /// The request to [check](crate::Limiter::check): the built-in attributes, and those that the policy defines.
    ///
    /// The future is ready when first polled, unless a JWT names a key that must be fetched.
    pub async fn request<'a>(&'a self, incoming: &Incoming<'a>) -> Result<Request<'a>, Rejection> {
        let mut claims = None;
        if let Some(verifier) = &self.verifier
            && let Ok(Some(token)) = sources::bearer(incoming.headers)
        {
            claims = verifier.claims(&token).await;
        }
        let mut request = self.built_ins(incoming)?;
        for (rule, reach) in self.policy.attributes.iter().zip(&self.reaches) {
            if rule.trust == Some(Trust::SetByProxy) && !incoming.peer.is_some_and(|peer| self.trusts(peer)) {
                continue;
            }
            let reading = self.read(&rule.source, incoming, claims.as_ref());
            let value = reading.or_else(|doubt| self.in_doubt(doubt, rule, self.stake(reach, incoming)))?;
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                request.set(rule.name.as_str(), self.within_bounds(rule, value));
            }
        }
        Ok(request)
    }

    /// Whether any attribute comes from a body.
    #[doc(hidden)]
    pub fn reads_bodies(&self) -> bool {
        self.body_reaches().next().is_some()
    }

    /// The longest body that can be read, if a limit on this request depends on its body.
    #[inline]
    pub fn body_limit(&self, incoming: &Incoming<'_>) -> Option<usize> {
        let needed = self.body_reaches().any(|reach| self.stake(reach, incoming) > Stake::Nothing);
        needed.then_some(self.policy.http.max_body)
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

    fn read<'a>(&self, source: &Source, incoming: &Incoming<'a>, claims: Option<&Value>) -> Reading<'a> {
        let headers = incoming.headers;
        match source {
            Source::Header(name) => sources::header(headers, name),
            Source::Bearer => sources::bearer(headers),
            Source::BasicUser => sources::basic_user(headers),
            Source::Query(name) => sources::query(incoming.query, name),
            Source::Cookie(name) => Ok(sources::cookie(headers, name)),
            Source::JsonField(keys) => match incoming.body {
                Body::Bytes(body) => json::field(body, keys, self.policy.http.max_body),
                #[cfg(feature = "tower")]
                Body::OutOfReach => Err(Doubt::Unreadable),
            },
            Source::Jwt(name) => sources::bearer(headers).map(|_| claim(claims?, name).map(Cow::Owned)),
            // The limiter finds these, since every front door has them.
            Source::PathParameter { .. } | Source::FirstOf(_) => Ok(None),
        }
    }

    /// A client must gain nothing by making a value doubtful, and lose nothing where no limit depends on it.
    #[cold]
    fn in_doubt(
        &self,
        doubt: Doubt,
        rule: &AttributeRule,
        stake: Stake,
    ) -> Result<Option<Cow<'static, str>>, Rejection> {
        let (name, max_body) = (&rule.name, self.policy.http.max_body);
        let (status, detail) = match (doubt, stake) {
            (_, Stake::Nothing) => return Ok(None),
            (_, Stake::Noted) => return Ok(Some(UNREADABLE.into())),
            // It would be no known account, and so would meet no limit.
            (Doubt::Unreadable, Stake::Counter) if rule.trust != Some(Trust::Accounts) => {
                return Ok(Some(UNREADABLE.into()));
            }
            (Doubt::Repeated, _) => {
                (StatusCode::BAD_REQUEST, format!("the request gives two values for {name}; send one"))
            }
            (Doubt::Oversized, _) => {
                (StatusCode::PAYLOAD_TOO_LARGE, format!("the body of this request may be {max_body} bytes at most"))
            }
            (Doubt::Unreadable, _) if matches!(rule.source, Source::BasicUser) => {
                (StatusCode::BAD_REQUEST, "the Basic credentials are not Base64".to_owned())
            }
            (Doubt::Unreadable, _) => {
                (StatusCode::BAD_REQUEST, format!("cannot read {name}; send a JSON object in UTF-8, uncompressed"))
            }
        };
        Err(Rejection::new(status, detail))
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

    fn body_reaches(&self) -> impl Iterator<Item = &Reach> {
        let rules = self.policy.attributes.iter().zip(&self.reaches);
        rules.filter(|(rule, _)| matches!(rule.source, Source::JsonField(_))).map(|(_, reach)| reach)
    }

    pub(super) fn stake(&self, reach: &Reach, incoming: &Incoming<'_>) -> Stake {
        reach.stake(&self.policy, &BuiltIns::new(&self.policy, incoming, self.client_of(incoming)))
    }
}

/// The claim of this name, which is often a URL with dots in it, or else the one that its dotted parts lead to.
fn claim(claims: &Value, name: &str) -> Option<String> {
    json::scalar(claims.get(name).or_else(|| name.split('.').try_fold(claims, Value::get))?)
}
