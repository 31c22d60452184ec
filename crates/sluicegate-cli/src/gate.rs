//! The gate: limits every request that it gets, and forwards those it admits or answers them itself.

mod forwarding;
mod pool;
mod tunnel;
mod upload;
mod upstream;

use std::net::SocketAddr;
use std::sync::Arc;

use http::request::Parts;
use http::{Request, Response, StatusCode};
use hyper::body::Incoming as Stream;
use sluicegate::Decision;
use sluicegate::http::{HttpPolicy, Incoming, Rejection, RequestBody, ResponseBody};
use tokio::net::TcpListener;

use self::forwarding::Peer;
use self::tunnel::Tunnel;
pub(crate) use self::upstream::{Upstream, UpstreamUrl};
use crate::control::Problem;
use crate::forward_auth::{for_ext_authz, warn_of_unseen_responses};
use crate::server::{Server, listener};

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
        if let Err(problem) = forwarding::check(&head) {
            return problem.into_http().map(Into::into);
        }
        let incoming = Incoming::from_parts(&head, self.peer.address);
        let reading = tokio::time::timeout(self.server.bounds().header_timeout, policy.read_body(&incoming, body));
        let Ok(body) = reading.await else {
            let problem = Problem::new(StatusCode::REQUEST_TIMEOUT, "the request's body took too long to arrive");
            return problem.into_http().map(Into::into);
        };
        let decision = match self.decide(&policy, &incoming.body(body.start())).await {
            Ok(decision) if decision.allowed() => decision,
            Ok(decision) if self.upstream.is_some() => return policy.refusal(&decision).map(Into::into),
            Ok(decision) => return for_ext_authz(&head.headers, policy.refusal(&decision)).map(Into::into),
            Err(rejection) => return policy.rejection(&rejection).map(Into::into),
        };
        match &self.upstream {
            Some(upstream) => self.forward(upstream, &policy, &decision, head, body).await,
            None => own_reply(&policy, &decision, Response::default()),
        }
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
        mut head: Parts,
        body: RequestBody<Stream>,
    ) -> Reply {
        let mut guard = decision.ticket().map(|ticket| self.server.limiter().guard(ticket.clone()));
        let tunnel = Tunnel::asked_for(&mut head);
        forwarding::prepare_request(&mut head, &self.peer, policy.trusts(self.peer.address), tunnel.is_some());
        match upstream.send(Request::from_parts(head, body), tunnel.is_some()).await {
            Ok(mut response) => {
                if let Some(tunnel) = tunnel.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
                    guard.iter_mut().for_each(|guard| policy.record(guard, response.status(), response.headers()));
                    tunnel.open(&mut response, guard.take());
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
                own_reply(policy, decision, problem.into_http())
            }
        }
    }
}

/// The gate's own response to an admitted request.
fn own_reply(policy: &HttpPolicy, decision: &Decision, mut response: Response<String>) -> Reply {
    policy.write_headers(decision, response.headers_mut());
    response.map(Into::into)
}
