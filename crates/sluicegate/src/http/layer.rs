//! The tower middleware.

mod service;

use std::fmt;
use std::sync::Arc;

use http::request::Parts;
use tower_layer::Layer;

pub use self::service::RateLimit;
use super::HttpLimiter;
use crate::{Error, Limiter, Request};

type Identify = dyn for<'a> Fn(&'a Parts, Request<'a>) -> Request<'a> + Send + Sync;

/// Limits the requests to a tower service, such as an axum app or one of its routes.
///
/// A refusal is an ordinary response. An admitted request carries its [`Decision`](crate::Decision) as an extension.
///
/// ```
/// use axum::{Router, routing::get};
/// use sluicegate::{Limiter, http::RateLimitLayer};
///
/// let limiter = Limiter::new("[limits.api]\nrate = '100/min'".parse()?)?;
/// let app: Router = Router::new().route("/", get("hello")).layer(RateLimitLayer::new(limiter)?);
/// let service = app.into_make_service_with_connect_info::<std::net::SocketAddr>();
/// # Ok::<(), sluicegate::Error>(())
/// ```
///
/// The peer's address comes from axum's `ConnectInfo<SocketAddr>`, or on another server from a `SocketAddr` in the
/// request's extensions. If a limit needs it and there is none, the request gets a 500 that says how to supply it.
#[derive(Clone)]
#[must_use]
pub struct RateLimitLayer {
    http: HttpLimiter,
    identify: Option<Arc<Identify>>,
}

impl RateLimitLayer {
    /// A layer that follows the limiter's policy. It fails only if the policy's JWT key cannot be read.
    pub fn new(limiter: Limiter) -> Result<Self, Error> {
        HttpLimiter::new(limiter).map(Self::from)
    }

    /// Lets the app add what its own authentication knows: a user, tenant, tier, cost or rate.
    ///
    /// The closure gets the request's head, and the attributes found so far. Put this layer inside the one that
    /// authenticates.
    ///
    /// ```
    /// # use sluicegate::{Limiter, http::RateLimitLayer};
    /// # let limiter = Limiter::new("[limits.api]\nper = 'user'\nrate = '100/min'".parse()?)?;
    /// #[derive(Clone)]
    /// struct User { id: String, plan: String }
    ///
    /// let layer = RateLimitLayer::new(limiter)?.identify(|parts, request| match parts.extensions.get::<User>() {
    ///     Some(user) => request.with("user", &user.id).with("tier", &user.plan),
    ///     None => request,
    /// });
    /// # Ok::<(), sluicegate::Error>(())
    /// ```
    pub fn identify<F>(self, identify: F) -> Self
    where
        F: for<'a> Fn(&'a Parts, Request<'a>) -> Request<'a> + Send + Sync + 'static,
    {
        Self { identify: Some(Arc::new(identify)), ..self }
    }
}

impl From<HttpLimiter> for RateLimitLayer {
    fn from(http: HttpLimiter) -> Self {
        Self { http, identify: None }
    }
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        RateLimit { inner, layer: self.clone() }
    }
}

impl fmt::Debug for RateLimitLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimitLayer").field("limiter", self.http.limiter()).finish_non_exhaustive()
    }
}
