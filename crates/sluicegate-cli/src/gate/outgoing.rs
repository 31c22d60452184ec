//! An admitted request on its way to the app, and the app's response on its way back.

use std::convert::Infallible;
use std::sync::Arc;

use http::request::Parts;
use http::{Request, StatusCode, Version};
use hyper::body::Incoming;
use sluicegate::http::{Admitted, Asking, Caller, HttpPolicy, RequestBody};

use super::forwarding::{self, Peer};
use super::tunnel::Tunnel;
use super::upload::Upload;
use super::{Reply, Upstream};
use crate::server::listener::Activity;

pub(super) struct Outgoing {
    request: Request<Upload>,
    tunnel: Option<Tunnel>,
    caller: Caller,
    client: Arc<Activity>,
}

impl Outgoing {
    /// Boxed, since each future on its way would otherwise keep a copy.
    pub(super) fn new(
        mut head: Parts,
        mut body: RequestBody<Incoming>,
        asking: Option<Asking>,
        peer: &Peer,
        policy: &HttpPolicy,
        client: Arc<Activity>,
    ) -> Box<Self> {
        let tunnel = Tunnel::asked_for(&mut head);
        let (caller, version) = (Caller::of(&head.headers), head.version);
        forwarding::prepare_request(&mut head, peer, policy, tunnel.is_some());
        // Last, or the client could have these headers stripped by naming them in `Connection`.
        if let Some(asking) = asking {
            asking.change(&mut head.headers, &mut body);
        }
        let mut request = Request::from_parts(head, Upload::new(body, &client));
        if version == Version::HTTP_11 {
            forwarding::relay_interim(&mut request, &client);
        }
        Box::new(Self { request, tunnel, caller, client })
    }

    /// A failure of the app becomes a reply too.
    pub(super) async fn forward(
        self: Box<Self>,
        upstream: Arc<Upstream>,
        mut admitted: Admitted,
    ) -> Result<Reply, Infallible> {
        let mut response = match upstream.send(self.request, self.tunnel.is_some()).await {
            Ok(response) => response,
            Err(problem) => return Ok(self.caller.error(admitted.fail(problem.into_http()).await).map(Into::into)),
        };
        if let Some(tunnel) = self.tunnel.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            let guard = admitted.take_guard(&response);
            tunnel.open(&mut response, guard, self.client);
        }
        forwarding::prepare_response(&mut response);
        Ok(admitted.finish(response).await)
    }
}
