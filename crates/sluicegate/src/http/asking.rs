//! What changes in an admitted request, so that its reply shows the true cost whatever the client asked for.

#[cfg(feature = "tower")]
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, RANGE};
#[cfg(feature = "tower")]
use http::{HeaderMap, HeaderValue};

use super::body::is_compressed;
use super::{HttpPolicy, Incoming, include_usage};
use crate::Decision;

/// The changes to one request. See [`HttpPolicy::asking`].
#[doc(hidden)]
#[must_use]
pub struct Asking {
    /// In place of the request's body.
    pub body: Option<String>,
}

impl HttpPolicy {
    /// What to change before the app sees a request, if its true cost is read from the body of the reply.
    #[doc(hidden)]
    #[inline]
    pub fn asking(&self, decision: &Decision, incoming: &Incoming<'_>) -> Option<Asking> {
        let prices = &decision.prices.as_ref().filter(|_| decision.ticket().is_some())?.0;
        if !prices.iter().any(|price| price.reads_body()) {
            return None;
        }
        let wants_usage = prices.iter().any(|price| include_usage::is_wanted(price, incoming.path));
        let body = incoming.body_within(self.policy.http.max_priced_body).ok();
        let body = body.filter(|_| wants_usage && !is_compressed(incoming.headers));
        Some(Asking { body: body.and_then(include_usage::added_to) })
    }
}

#[cfg(feature = "tower")]
impl Asking {
    /// Asks for the whole reply, uncompressed, and returns the new body if there is one.
    pub(super) fn change_headers(self, headers: &mut HeaderMap) -> Option<String> {
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        // CGI, WSGI and Rack do not tell this from the real one.
        headers.remove("accept_encoding");
        headers.remove(RANGE);
        if let Some(body) = self.body.as_ref().filter(|_| headers.contains_key(CONTENT_LENGTH)) {
            headers.insert(CONTENT_LENGTH, body.len().into());
        }
        self.body
    }

    /// Makes all of the changes.
    pub fn change<B>(self, headers: &mut HeaderMap, body: &mut super::RequestBody<B>)
    where
        B: http_body::Body<Data = bytes::Bytes> + Unpin,
    {
        if let Some(text) = self.change_headers(headers) {
            body.replace(text);
        }
    }
}
