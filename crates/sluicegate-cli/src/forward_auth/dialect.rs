//! The answer to a check, in the form that each gateway will pass on and will not cache.

use http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode};
use sluicegate::http::Caller;

/// nginx takes headers that overflow its buffer for a failure, and so admits. The example's buffer is larger.
const MAX_BODY_IN_HEADER: usize = 8 << 10;

#[derive(Clone, Copy)]
pub(super) enum Dialect {
    /// Traefik and Caddy send any reply but a 2xx to the client as it is.
    Plain,
    /// `auth_request` turns every status but 2xx, 401 and 403 into 500, and drops the body.
    Nginx,
}

impl Dialect {
    pub(super) fn translate(self, mut response: Response<String>) -> Response<String> {
        if let Self::Nginx = self {
            // Many configs tell nginx's cache to ignore `Cache-Control`. This is its own way of saying the same.
            response.headers_mut().insert("x-accel-expires", HeaderValue::from_static("0"));
            if !response.status().is_success() {
                response = packed_in_headers(response);
            }
        }
        uncacheable(response)
    }
}

/// An admission that a cache kept would admit every later request, and a refusal would refuse them.
pub(crate) fn uncacheable(mut answer: Response<String>) -> Response<String> {
    answer.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    answer
}

/// A refusal for Envoy's `ext_authz`. Its status must never be 200, which admits, so it is HTTP's even for gRPC.
pub(super) fn for_ext_authz(caller: Caller, refusal_for: impl Fn(Caller) -> Response<String>) -> Response<String> {
    let mut refusal = refusal_for(Caller::Http);
    if refusal.status().is_server_error() {
        // Envoy takes a 5xx for a failure of the limiter, and admits.
        *refusal.status_mut() = StatusCode::TOO_MANY_REQUESTS;
    }
    if caller == Caller::Grpc {
        // Envoy turns a 429 into gRPC's `UNAVAILABLE`, unless the refusal names a status of its own.
        for (name, value) in refusal_for(caller).headers().iter().filter(|(name, _)| name.as_str().starts_with("grpc-"))
        {
            refusal.headers_mut().insert(name, value.clone());
        }
    }
    refusal
}

/// A 403 with no body, from whose headers the example's `error_page` builds the refusal again.
fn packed_in_headers(refusal: Response<String>) -> Response<String> {
    let (mut head, body) = refusal.into_parts();
    let content_type = head.headers.remove(CONTENT_TYPE);
    let one_line = HeaderValue::from_bytes(body.trim().replace(|c: char| c.is_ascii_control(), " ").as_bytes());
    if let (Some(content_type), Ok(body)) = (content_type, one_line)
        && body.len() <= MAX_BODY_IN_HEADER
    {
        head.headers.insert("x-sluicegate-content-type", content_type);
        head.headers.insert("x-sluicegate-body", body);
    }
    head.headers.insert("x-sluicegate-status", head.status.as_u16().into());
    head.headers.remove(CONTENT_LENGTH);
    head.status = StatusCode::FORBIDDEN;
    // With a body to read, nginx would close the connection instead of keeping it.
    Response::from_parts(head, String::new())
}
