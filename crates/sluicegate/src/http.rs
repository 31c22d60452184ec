//! HTTP as a front door: a [`Request`](crate::Request) from an HTTP request, and a reply from a
//! [`Decision`](crate::Decision).
//!
//! A tower server needs only `RateLimitLayer`, from the `tower` feature. Any other takes the same steps itself:
//!
//! ```
//! use sluicegate::Limiter;
//! use sluicegate::http::{Caller, HttpLimiter, Incoming};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let http = HttpLimiter::new(Limiter::new("[limits.api]\nrate = '100/min'".parse()?)?)?;
//!
//! let (policy, headers) = (http.policy(), http::HeaderMap::new());
//! let incoming = Incoming::new("GET", "/things?page=2", &headers, "192.0.2.1".parse()?);
//! let response = policy.reply(policy.decide(&incoming, Ok).await.as_ref(), Caller::of(&headers));
//! assert_eq!(response.headers()["ratelimit"], r#""api";r=99;t=60"#);
//! # Ok(())
//! # }
//! ```

mod address;
mod asking;
mod attributes;
mod body;
mod claims;
mod cookies;
mod cost_header;
mod dependence;
mod doubt;
mod flow;
mod grpc;
mod headers;
#[cfg(feature = "tower")]
mod hold;
mod include_usage;
mod incoming;
mod json;
#[cfg_attr(not(feature = "jwt"), path = "http/no_jwt.rs")]
mod jwt;
#[cfg(feature = "tower")]
mod layer;
#[doc(hidden)]
pub mod logged;
mod missing_cost;
mod priced;
mod refusal;
mod reply_costs;
#[cfg(feature = "tower")]
mod request_body;
#[cfg(feature = "tower")]
mod response_body;
mod settling;
mod sources;

use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwap;
use http::HeaderName;
use parking_lot::{Mutex, Once};

pub use self::asking::Asking;
use self::dependence::Dependents;
pub use self::grpc::Caller;
pub use self::incoming::Incoming;
use self::jwt::Verifier;
use self::missing_cost::CostWarnings;
pub use self::refusal::Rejection;
pub use self::settling::Settling;
#[cfg(feature = "tower")]
pub use self::{
    flow::admitted::Admitted,
    layer::{RateLimit, RateLimitLayer},
    request_body::RequestBody,
    response_body::ResponseBody,
};
use crate::policy::{Place, Price};
use crate::{Error, Limiter, Policy};

#[cfg(all(doctest, feature = "tower"))]
#[doc = include_str!("../../../docs/rust.md")]
struct Guide;

#[cfg(all(doctest, feature = "tower"))]
#[doc = include_str!("../../../README.md")]
struct Readme;

/// A [`Limiter`], with what HTTP needs of its policy. Clones are cheap, and share everything.
#[derive(Clone, Debug)]
pub struct HttpLimiter(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    limiter: Limiter,
    current: ArcSwap<HttpPolicy>,
    /// Held while `current` is replaced, so that keys are read once for each policy.
    changing: Mutex<()>,
}

impl HttpLimiter {
    /// Reads the policy's JWT key, if it has one. A key set is fetched in the background.
    pub fn new(limiter: Limiter) -> Result<Self, Error> {
        let policy = limiter.policy();
        let verifier = Verifier::open(&policy, &limiter, None)?;
        let current = ArcSwap::from_pointee(HttpPolicy::new(policy, verifier, &limiter));
        Ok(Self(Arc::new(Inner { limiter, current, changing: Mutex::new(()) })))
    }

    /// The limiter that decides.
    pub fn limiter(&self) -> &Limiter {
        &self.0.limiter
    }

    /// The policy in force. Take it once for each request.
    #[inline]
    pub fn policy(&self) -> Arc<HttpPolicy> {
        let current = self.0.current.load_full();
        if Arc::ptr_eq(&current.policy, &self.0.limiter.policy()) { current } else { self.follow() }
    }

    /// The same as [`Limiter::set_policy`], except that a JWT key which cannot be read is an error too.
    pub fn set_policy(&self, policy: Policy) -> Result<(), Error> {
        let Inner { limiter, current, .. } = &*self.0;
        Verifier::open(&policy, limiter, current.load().verifier.as_ref())?;
        limiter.set_policy(policy)?;
        self.follow();
        Ok(())
    }

    /// Catches up with the limiter's policy.
    #[cold]
    fn follow(&self) -> Arc<HttpPolicy> {
        let _changing = self.0.changing.lock();
        let (last, policy) = (self.0.current.load_full(), self.0.limiter.policy());
        if Arc::ptr_eq(&last.policy, &policy) {
            return last;
        }
        let verifier = Verifier::open(&policy, &self.0.limiter, last.verifier.as_ref()).unwrap_or_else(|error| {
            tracing::error!("{error}; the last good [jwt] settings stay in force");
            last.verifier.clone()
        });
        let next = Arc::new(HttpPolicy::new(policy, verifier, &self.0.limiter));
        self.0.current.store(next.clone());
        next
    }
}

/// One version of a policy, as it reads HTTP requests and writes replies. See [`HttpLimiter::policy`].
pub struct HttpPolicy {
    policy: Arc<Policy>,
    limiter: Limiter,
    verifier: Option<Verifier>,
    /// One for each of the policy's attributes, in the same order.
    dependents: Vec<Dependents>,
    request_headers: Vec<HeaderName>,
    /// The prices with `actual` or `per_byte`. Most policies have none.
    variable_prices: Vec<Price>,
    warned: Warned,
}

/// The warnings that requests can bring, each of which is logged once for each version of the policy.
#[derive(Default)]
struct Warned {
    of_untrusted_peer: Once,
    of_no_address: Once,
    of_missing_header: Once,
    of_unreadable: Once,
    of_object_claim: Once,
    of_unreadable_prompt: Once,
    of_fraction: Once,
    of_costs: CostWarnings,
}

impl HttpPolicy {
    fn new(policy: Arc<Policy>, verifier: Option<Verifier>, limiter: &Limiter) -> Self {
        Self {
            limiter: limiter.clone(),
            verifier,
            dependents: policy.attributes.iter().map(|rule| Dependents::of_rule(&policy, rule)).collect(),
            request_headers: sources::headers_read(&policy),
            variable_prices: policy.variable_prices().cloned().collect(),
            warned: Warned::default(),
            policy,
        }
    }

    /// Every request header that is read. A server that must copy headers may leave out the rest.
    pub fn request_headers(&self) -> &[HeaderName] {
        &self.request_headers
    }

    /// The response headers that may give a true cost.
    #[doc(hidden)]
    pub fn cost_headers(&self) -> impl Iterator<Item = &HeaderName> {
        let terms = self.policy.unit_prices().flat_map(|price| &price.actual);
        let of_prices = terms.filter_map(|term| if let Place::Header(name) = &term.place { Some(name) } else { None });
        self.policy.limits.iter().filter_map(|limit| limit.cost_header.as_ref()).chain(of_prices)
    }
}

impl fmt::Debug for HttpPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpPolicy").field(&self.policy).finish()
    }
}
