//! Our own refusals and errors, as a gRPC client reads them.
//!
//! Such a client ignores a response's body, and takes an HTTP 429 for `UNAVAILABLE`. It looks for a 200 whose headers
//! carry `grpc-status`, which gRPC's protocol calls Trailers-Only.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;

use crate::{Decision, Reason};

const GRPC: &str = "application/grpc";
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
/// A negative pushback tells a client not to retry.
const NEVER: i32 = -1;

/// The status codes of gRPC that we use.
#[derive(Clone, Copy)]
enum Code {
    InvalidArgument = 3,
    DeadlineExceeded = 4,
    PermissionDenied = 7,
    ResourceExhausted = 8,
    Internal = 13,
    Unavailable = 14,
    Unauthenticated = 16,
}

/// The form in which a client reads a refusal or an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Caller {
    /// A status and a body. A gateway's check must get this, since it takes any 200 for an admission.
    Http,
    /// A 200 with a gRPC status in its headers.
    Grpc,
}

impl Caller {
    /// From a request's headers. gRPC-Web counts as plain HTTP, since a browser hides the headers of a gRPC status.
    #[inline]
    pub fn of(headers: &HeaderMap) -> Self {
        let rest = headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().strip_prefix(GRPC.as_bytes()));
        if let Some([] | [b'+' | b';', ..]) = rest { Self::Grpc } else { Self::Http }
    }

    /// The response to a refused request, in the form that this client reads.
    #[inline]
    pub(super) fn refusal(self, decision: &Decision, refusal: Response<String>) -> Response<String> {
        if self == Self::Http {
            return refusal;
        }
        let code = match decision.reason() {
            // Whatever HTTP `status` the limit has.
            Some(Reason::OverLimit | Reason::Banned | Reason::NeverFits) => Code::ResourceExhausted,
            _ => code_of(refusal.status()),
        };
        // Clients read it as a signed 32-bit number, which ends at 24 days.
        let pushback = decision.retry_after().map_or(NEVER, |wait| wait.as_millis().try_into().unwrap_or(i32::MAX));
        let mut response = trailers_only(code, refusal);
        response.headers_mut().insert("grpc-retry-pushback-ms", pushback.into());
        response
    }

    /// An error of our own, in the form that this client reads.
    #[doc(hidden)]
    pub fn error(self, error: Response<String>) -> Response<String> {
        if self == Self::Grpc { trailers_only(code_of(error.status()), error) } else { error }
    }
}

/// By the meanings in `google.rpc.Code`. A 504 is `UNAVAILABLE`, as in gRPC's table for proxies: the call's own
/// deadline has not passed.
fn code_of(status: StatusCode) -> Code {
    match status.as_u16() {
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        408 => Code::DeadlineExceeded,
        413 | 429 => Code::ResourceExhausted,
        400..=499 => Code::InvalidArgument,
        502..=504 => Code::Unavailable,
        _ => Code::Internal,
    }
}

/// The message is the problem's `detail`. A policy's own refusal body may have none, and gives way to the status.
fn trailers_only(code: Code, response: Response<String>) -> Response<String> {
    let (mut head, body) = response.into_parts();
    let problem: Value = serde_json::from_str(&body).unwrap_or_default();
    let message = problem["detail"].as_str().or(problem["error"]["message"].as_str());
    let message = message.or(head.status.canonical_reason()).unwrap_or("Refused");
    let message = utf8_percent_encode(message, ESCAPED).to_string();
    head.status = StatusCode::OK;
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(GRPC));
    head.headers.insert("grpc-status", (code as u16).into());
    head.headers.insert("grpc-message", message.try_into().expect("it is escaped to printable ASCII"));
    Response::from_parts(head, String::new())
}
