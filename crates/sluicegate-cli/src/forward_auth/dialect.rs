//! A refusal in the form that each gateway will pass on.

use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};

/// nginx takes headers that overflow its buffer for a failure, and so admits. The example's buffer is twice this.
const MAX_BODY_IN_HEADER: usize = 8 << 10;

#[derive(Clone, Copy)]
pub(super) enum Dialect {
    /// Traefik and Caddy send any reply but a 2xx to the client as it is.
    Plain,
    /// `auth_request` turns every status but 2xx, 401 and 403 into 500, and drops the body.
    Nginx,
}

impl Dialect {
    pub(super) fn translate(self, response: Response<String>) -> Response<String> {
        match self {
            Self::Nginx if !response.status().is_success() => packed_in_headers(response),
            _ => response,
        }
    }
}

/// Envoy's `ext_authz` takes a 5xx for a failure of the limiter, and admits. A check that says it is Envoy's gets 429.
pub(crate) fn for_ext_authz(check: &HeaderMap, mut refusal: Response<String>) -> Response<String> {
    if refusal.status().is_server_error() && check.get("x-sluicegate-gateway").is_some_and(|name| name == "envoy") {
        *refusal.status_mut() = StatusCode::TOO_MANY_REQUESTS;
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
