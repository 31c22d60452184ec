//! WebSocket connections. The handshake is one request, which lasts until either side closes.

use std::sync::Arc;

use http::header::{CONNECTION, UPGRADE};
use http::request::Parts;
use http::{Response, Version};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use sluicegate::Guard;

use super::forwarding::tokens;
use crate::server::listener::Activity;

/// The client's side of an upgrade that the upstream has yet to accept.
pub(super) struct Tunnel(OnUpgrade);

impl Tunnel {
    /// No other upgrade is passed on: after one to `h2c`, a client could send requests that nothing limits.
    pub(super) fn asked_for(head: &mut Parts) -> Option<Self> {
        let client = head.extensions.remove::<OnUpgrade>()?;
        let lists = |name, word: &[u8]| tokens(&head.headers, name).any(|token| token.eq_ignore_ascii_case(word));
        let is_websocket =
            head.version == Version::HTTP_11 && lists(CONNECTION, b"upgrade") && lists(UPGRADE, b"websocket");
        is_websocket.then_some(Self(client))
    }

    /// Joins the two sides once `response` has been sent, and holds the request's ticket for as long.
    /// They are cut off with the client's `connection`.
    pub(super) fn open<B>(self, response: &mut Response<B>, guard: Option<Guard>, connection: Arc<Activity>) {
        let upstream = hyper::upgrade::on(response);
        tokio::spawn(async move {
            let _in_flight = connection.begin(Version::HTTP_11);
            if let Ok((client, upstream)) = tokio::try_join!(self.0, upstream) {
                let (mut client, mut upstream) = (TokioIo::new(client), TokioIo::new(upstream));
                tokio::select! {
                    // A reset is one of the ways in which a WebSocket ends.
                    _ = tokio::io::copy_bidirectional(&mut client, &mut upstream) => {}
                    () = connection.cut_off() => {}
                }
            }
            drop(guard);
        });
    }
}
