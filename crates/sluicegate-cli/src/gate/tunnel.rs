//! WebSocket connections. The handshake is one request, which lasts until either side closes.

use http::header::{CONNECTION, UPGRADE};
use http::request::Parts;
use http::{Response, Version};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use sluicegate::Guard;

use super::forwarding::tokens;

/// The client's side of an upgrade that the upstream has yet to accept.
pub(super) struct Tunnel(OnUpgrade);

impl Tunnel {
    /// No other upgrade is passed on: after one to `h2c`, a client could send requests that nothing limits.
    pub(super) fn asked_for(head: &mut Parts) -> Option<Self> {
        let client = head.extensions.remove::<OnUpgrade>()?;
        let lists = |name, word: &str| tokens(&head.headers, name).any(|token| token.eq_ignore_ascii_case(word));
        let is_websocket =
            head.version == Version::HTTP_11 && lists(CONNECTION, "upgrade") && lists(UPGRADE, "websocket");
        is_websocket.then_some(Self(client))
    }

    /// Joins the two sides once `response` has been sent, and holds the request's ticket for as long.
    pub(super) fn open<B>(self, response: &mut Response<B>, guard: Option<Guard>) {
        let upstream = hyper::upgrade::on(response);
        tokio::spawn(async move {
            if let Ok((client, upstream)) = tokio::try_join!(self.0, upstream) {
                // A reset is one of the ways in which a WebSocket ends.
                let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(upstream)).await;
            }
            drop(guard);
        });
    }
}
