//! The gate: limits every request that it gets, and forwards those it admits or answers them itself.

mod forwarding;
mod host;
mod pool;
mod small_reads;
mod tunnel;
mod upload;
mod upstream;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::header::{CONNECTION, EXPECT};
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode, Version};
use http_body::Body;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming as Stream;
use sluicegate::Decision;
use sluicegate::http::{Caller, HttpPolicy, Incoming, Rejection, RequestBody, ResponseBody};
use tokio::net::TcpListener;
use tokio::time::timeout;

use self::forwarding::Peer;
use self::tunnel::Tunnel;
use self::upload::Upload;
pub(crate) use self::upstream::{Upstream, UpstreamUrl};
use crate::forward_auth::{for_ext_authz, uncacheable, warn_of_unseen_responses};
use crate::problem::Problem;
use crate::server::Server;
use crate::server::listener::{self, Activity};

const MAX_DISCARDED_BYTES: usize = 64 << 10;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(1);

type Reply = Response<ResponseBody<Stream>>;

/// The gate, as one connection sees it.
struct Gate {
    server: Server,
    upstream: Option<Arc<Upstream>>,
    peer: Peer,
}

pub(crate) async fn serve(
    listener: TcpListener,
    server: Server,
    upstream: Option<Upstream>,
    shutdown: impl Future<Output = ()>,
) {
    let upstream = upstream.map(Arc::new);
    let connected = |peer: SocketAddr| {
        let gate = Arc::new(Gate { server: server.clone(), upstream: upstream.clone(), peer: Peer::new(peer.ip()) });
        move |request| gate.clone().answer(request)
    };
    listener::serve(listener, server.clone(), connected, shutdown).await;
}

impl Gate {
    async fn answer(self: Arc<Self>, request: Request<Stream>) -> Reply {
        let policy = self.server.front().policy();
        let (head, body) = request.into_parts();
        let incoming = Incoming::from_parts(&head, self.peer.address);
        let reading = timeout(self.server.bounds().header_timeout, policy.read_body(&incoming, body));
        let Ok(body) = reading.await else {
            let problem = Problem::new(StatusCode::REQUEST_TIMEOUT, "the request's body took too long to arrive");
            return self.error(&head, problem.into_http()).map(Into::into);
        };
        let mut response = match forwarding::check(&head) {
            Err(problem) => self.error(&head, problem.into_http()),
            Ok(()) => match (self.decide(&policy, &incoming.body(body.start())).await, &self.upstream) {
                (Ok(decision), Some(upstream)) if decision.allowed() => {
                    let place = listener::current_place();
                    let Some(hold) = policy.hold(&decision) else {
                        return self.forward(upstream, &policy, &decision, &place.activity, head, body).await;
                    };
                    let (upstream, client) = (upstream.clone(), place.activity.clone());
                    let forwarding = Box::pin(async move {
                        Ok::<_, Infallible>(self.forward(&upstream, &policy, &decision, &client, head, body).await)
                    });
                    // The hold keeps the client's place for as long as it keeps the app's connection.
                    let Ok(reply) = hold.until(place.kept_until_cut_off()).run(forwarding).await;
                    return reply;
                }
                (Ok(decision), None) if decision.allowed() => with_headers(&policy, &decision, Response::default()),
                (Ok(decision), Some(_)) => Caller::of(&head.headers).refusal(&decision, policy.refusal(&decision)),
                (Ok(decision), None) => for_ext_authz(&head.headers, policy.refusal(&decision)),
                (Err(rejection), _) => self.error(&head, policy.rejection(&rejection)),
            },
        };
        if self.upstream.is_none() {
            response = uncacheable(response);
        }
        if !body.is_end_stream() && head.version < Version::HTTP_2 && !discard(&head, body).await {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response.map(Into::into)
    }

    /// Without an upstream the caller may be a gateway, to which the 200 of a gRPC error would mean "admit".
    fn error(&self, head: &Parts, error: Response<String>) -> Response<String> {
        if self.upstream.is_some() { Caller::of(&head.headers).error(error) } else { error }
    }

    async fn decide(&self, policy: &HttpPolicy, incoming: &Incoming<'_>) -> Result<Decision, Rejection> {
        let request = policy.request(incoming).await?;
        // Without an upstream there is no response to settle a ticket by.
        let request = if self.upstream.is_some() {
            request
        } else {
            warn_of_unseen_responses(self.server.limiter());
            request.without_ticket()
        };
        Ok(self.server.check(&request).await?)
    }

    async fn forward(
        &self,
        upstream: &Upstream,
        policy: &Arc<HttpPolicy>,
        decision: &Decision,
        client: &Arc<Activity>,
        mut head: Parts,
        body: RequestBody<Stream>,
    ) -> Reply {
        let mut guard = decision.ticket().map(|ticket| self.server.limiter().guard(ticket.clone()));
        let tunnel = Tunnel::asked_for(&mut head);
        let (caller, version) = (Caller::of(&head.headers), head.version);
        forwarding::prepare_request(&mut head, &self.peer, policy, tunnel.is_some());
        let mut request = Request::from_parts(head, Upload::new(body, client));
        if version == Version::HTTP_11 {
            forwarding::relay_interim(&mut request, client);
        }
        match upstream.send(request, tunnel.is_some()).await {
            Ok(mut response) => {
                if let Some(tunnel) = tunnel.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
                    guard.iter_mut().for_each(|guard| policy.record(guard, response.status(), response.headers()));
                    tunnel.open(&mut response, guard.take(), client.clone());
                }
                forwarding::prepare_response(&mut response);
                policy.finish(decision, guard, response).await
            }
            Err(problem) => {
                if let Some(mut guard) = guard {
                    guard.set_status(problem.status.as_u16());
                    // If the store does not answer, the estimate stands.
                    let _ = Box::pin(guard.settle()).await;
                }
                caller.error(with_headers(policy, decision, problem.into_http())).map(Into::into)
            }
        }
    }
}

/// The gate's own response to an admitted request.
fn with_headers(policy: &HttpPolicy, decision: &Decision, mut response: Response<String>) -> Response<String> {
    policy.write_headers(decision, response.headers_mut());
    response
}

/// Reads a small body that nobody wants, and says whether the connection can now take another request.
///
/// Left unread, it would make hyper close a connection that the client has been told it can use again.
async fn discard(head: &Parts, body: RequestBody<Stream>) -> bool {
    if head.headers.contains_key(EXPECT) || body.size_hint().lower() > MAX_DISCARDED_BYTES as u64 {
        return false;
    }
    matches!(timeout(DISCARD_TIMEOUT, Limited::new(body, MAX_DISCARDED_BYTES).collect()).await, Ok(Ok(_)))
}
