//! The responses that turn a request away, as problem details (RFC 9457).

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use serde::Serialize;
use smallvec::SmallVec;

use super::HttpPolicy;
use crate::{Decision, Error, ErrorKind, LimitDecision, Reason};

/// The problem types of draft-ietf-httpapi-ratelimit-headers-10, and the one that adds nothing to a status.
const QUOTA_EXCEEDED: &str = "https://iana.org/assignments/http-problem-types#quota-exceeded";
const REDUCED_CAPACITY: &str = "https://iana.org/assignments/http-problem-types#temporary-reduced-capacity";
const ABNORMAL_USAGE: &str = "https://iana.org/assignments/http-problem-types#abnormal-usage-detected";
const BLANK: &str = "about:blank";

/// Why a request could not be decided. Nothing was charged, and the message is fit to show the client.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Rejection {
    status: StatusCode,
    detail: Box<str>,
}

impl Rejection {
    /// The status to answer with.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    #[cold]
    pub(super) fn new(status: StatusCode, detail: impl Into<Box<str>>) -> Self {
        Self { status, detail: detail.into() }
    }
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        if error.kind() == ErrorKind::Input {
            return Self::new(StatusCode::BAD_REQUEST, error.to_string());
        }
        tracing::error!("cannot decide a request: {error}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the rate limiter failed; the server's log says why")
    }
}

#[derive(Serialize)]
struct Problem<'a> {
    r#type: &'a str,
    title: &'a str,
    status: u16,
    detail: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    #[serde(rename = "violated-policies", skip_serializing_if = "<[_]>::is_empty")]
    violated: &'a [&'a str],
    /// In seconds, as in the header.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_ms: Option<u64>,
}

impl HttpPolicy {
    /// The whole response to a request that was refused.
    pub fn refusal(&self, decision: &Decision) -> Response<String> {
        let reason = decision.reason().unwrap_or(Reason::OverLimit);
        let causes = decision.limits().filter(|limit| limit.reason() == Some(reason));
        let cause = causes.max_by_key(|limit| limit.verdict.wait_ms);
        let status = match reason {
            Reason::Blocked => StatusCode::FORBIDDEN,
            Reason::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => cause.and_then(|limit| limit.status.try_into().ok()).unwrap_or(StatusCode::TOO_MANY_REQUESTS),
        };
        let mut response = match &self.policy.http.refusal_body {
            Some(body) => self.response(status, body.content_type.clone(), body.text.clone()),
            None => {
                let refusing = decision.limits().filter(|limit| !limit.allowed());
                let retry_after_ms = decision.retry_after_ms();
                let retry_after = retry_after_ms.map(|ms| ms.div_ceil(1000));
                self.problem(&Problem {
                    r#type: problem_type(reason, status),
                    reason: Some(reason),
                    violated: &refusing.map(LimitDecision::name).collect::<SmallVec<[_; 4]>>(),
                    retry_after,
                    retry_after_ms,
                    ..Problem::new(status, &detail(reason, cause, retry_after))
                })
            }
        };
        self.write_headers(decision, response.headers_mut());
        response
    }

    /// The whole response to a request that could not be decided.
    pub fn rejection(&self, rejection: &Rejection) -> Response<String> {
        self.problem(&Problem::new(rejection.status, &rejection.detail))
    }

    fn problem(&self, problem: &Problem<'_>) -> Response<String> {
        let status = problem.status.try_into().unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut body = Vec::with_capacity(384);
        serde_json::to_writer(&mut body, problem).expect("text and numbers always serialize");
        body.push(b'\n');
        let body = String::from_utf8(body).expect("JSON is UTF-8");
        self.response(status, HeaderValue::from_static("application/problem+json"), body)
    }

    fn response(&self, status: StatusCode, content_type: HeaderValue, body: String) -> Response<String> {
        let extra = &self.policy.http.refusal_headers;
        let mut headers = HeaderMap::with_capacity(extra.len() + 10);
        headers.insert(CONTENT_TYPE, content_type);
        for (name, value) in extra {
            headers.append(name, value.clone());
        }
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }
}

impl<'a> Problem<'a> {
    fn new(status: StatusCode, detail: &'a str) -> Self {
        Self {
            r#type: BLANK,
            title: status.canonical_reason().unwrap_or("Refused"),
            status: status.as_u16(),
            detail,
            reason: None,
            violated: &[],
            retry_after: None,
            retry_after_ms: None,
        }
    }
}

fn problem_type(reason: Reason, status: StatusCode) -> &'static str {
    match reason {
        Reason::Blocked | Reason::MissingAttribute => BLANK,
        Reason::Banned => ABNORMAL_USAGE,
        _ if status.is_server_error() => REDUCED_CAPACITY,
        _ => QUOTA_EXCEEDED,
    }
}

fn detail(reason: Reason, cause: Option<&LimitDecision>, wait_seconds: Option<u64>) -> String {
    let name = cause.map_or("", LimitDecision::name);
    let why = match reason {
        Reason::OverLimit => format!("The limit '{name}' has no room for this request."),
        Reason::Unavailable => format!("The limit '{name}' cannot be checked just now."),
        Reason::Banned => "This client is banned for a time.".to_owned(),
        Reason::NeverFits if cause.is_some_and(|limit| limit.limit() == 0) => {
            format!("The limit '{name}' allows this client nothing.")
        }
        Reason::NeverFits => format!("This request costs more than the limit '{name}' ever allows at once."),
        Reason::MissingAttribute => format!("This request lacks what the limit '{name}' counts by, such as a key."),
        Reason::Blocked => "This client is blocked.".to_owned(),
    };
    match wait_seconds {
        Some(1) => why + " Try again in 1 second.",
        Some(seconds) => why + " Try again in " + itoa::Buffer::new().format(seconds) + " seconds.",
        None => why + " Waiting will not help.",
    }
}
