//! One request's way through the layer.

use std::any::Any;
use std::future::pending;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::extract::connect_info::MockConnectInfo;
use axum::extract::{ConnectInfo, MatchedPath, OriginalUri};
use bytes::Bytes;
use http::request::Parts;
use http::{Extensions, Response, StatusCode};
use tower_service::Service;

use super::RateLimitLayer;
use crate::Decision;
use crate::http::dependence::{Dependence, Dependents};
use crate::http::{Admitted, Asking, Caller, HttpPolicy, Incoming, Rejection, RequestBody, ResponseBody};
use crate::policy::{Trust, names};

const NO_PEER: &str = "the rate limiter needs the peer's address, and the server gave none. In axum, serve \
    `app.into_make_service_with_connect_info::<SocketAddr>()`; elsewhere, put a `SocketAddr` in the request's extensions";

/// The service that [`RateLimitLayer`] makes.
#[derive(Clone, Debug)]
pub struct RateLimit<S> {
    pub(super) inner: S,
    pub(super) layer: RateLimitLayer,
}

impl<S, In, Out> Service<http::Request<In>> for RateLimit<S>
where
    S: Service<http::Request<In>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    In: Send + 'static,
    Out: http_body::Body<Data = Bytes> + Send + 'static,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: http::Request<In>) -> Self::Future {
        // The one that was polled is the one that is ready.
        let unpolled = self.clone();
        let Self { mut inner, layer } = std::mem::replace(self, unpolled);
        Box::pin(async move {
            let policy = layer.http.policy();
            let (mut parts, mut body) = request.into_parts();
            let (decision, asking) = match layer.decide(&policy, &parts, &mut body).await {
                Ok((decision, asking)) if decision.allowed() => (decision, asking),
                refused => {
                    let refused = refused.as_ref().map(|(decision, _)| decision);
                    return Ok(policy.reply(refused, Caller::of(&parts.headers)).map(Into::into));
                }
            };
            if let Some(text) = asking.and_then(|asking| asking.change_headers(&mut parts.headers))
                && let Some(body) = (&mut body as &mut dyn Any).downcast_mut::<axum::body::Body>()
            {
                *body = text.into();
            }
            parts.extensions.insert(decision.clone());
            let request = http::Request::from_parts(parts, body);
            let app = |admitted: Admitted| async move {
                let response = inner.call(request).await?;
                Ok(admitted.finish(response).await)
            };
            policy.serve(decision, pending(), app).await
        })
    }
}

impl RateLimitLayer {
    async fn decide(
        &self,
        policy: &HttpPolicy,
        parts: &Parts,
        body: &mut (dyn Any + Send),
    ) -> Result<(Decision, Option<Asking>), Rejection> {
        // A nested router sees its path without the prefix, and the policy speaks of whole paths.
        let uri = parts.extensions.get().map_or(&parts.uri, |OriginalUri(uri)| uri);
        let mut incoming = Incoming::with_uri(parts, uri, peer(&parts.extensions));
        incoming.route = parts.extensions.get().map(MatchedPath::as_str);

        let start;
        if let Some(limit) = policy.body_limit(&incoming) {
            start = read_start(body, limit).await;
            incoming.body = start.as_deref();
        }
        let complete = |mut request| {
            if let Some(identify) = &self.identify {
                request = identify(parts, request);
            }
            if request.get(names::IP).is_none() && needs_peer(policy, &incoming) {
                tracing::error!("{NO_PEER}");
                return Err(Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, NO_PEER));
            }
            Ok(request)
        };
        let decision = policy.decide(&incoming, complete).await?;
        let asking = policy.asking(&decision, &incoming);
        Ok((decision, asking))
    }
}

fn peer(extensions: &Extensions) -> Option<IpAddr> {
    let connected = extensions.get().map(|ConnectInfo(peer)| peer);
    let mocked = || extensions.get().map(|MockConnectInfo(peer)| peer);
    connected.or_else(|| extensions.get()).or_else(mocked).map(SocketAddr::ip)
}

fn needs_peer(policy: &HttpPolicy, incoming: &Incoming<'_>) -> bool {
    policy.policy.attributes.iter().any(|rule| rule.trust == Some(Trust::SetByProxy))
        || policy.dependence(&Dependents::of_name(&policy.policy, names::IP), incoming) > Dependence::Nothing
}

/// The layer passes a body on with the type it came with, so that it fits anywhere in a stack. Only axum's type can be
/// made again from what was read.
async fn read_start(body: &mut (dyn Any + Send), limit: usize) -> Option<Vec<u8>> {
    let body = body.downcast_mut::<axum::body::Body>()?;
    let read = RequestBody::read(std::mem::take(body), limit).await;
    let start = read.start().to_vec();
    *body = axum::body::Body::new(read);
    Some(start)
}
