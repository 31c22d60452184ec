//! The responses that turn a request away, as problem details (RFC 9457).

mod llm;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use serde_json::json;

use super::HttpPolicy;
use crate::{Decision, Error, ErrorKind, LimitDecision, Reason};

/// The problem types of draft-ietf-httpapi-ratelimit-headers-10, and the one that adds nothing to a status.
const QUOTA_EXCEEDED: &str = "https://iana.org/assignments/http-problem-types#quota-exceeded";
const REDUCED_CAPACITY: &str = "https://iana.org/assignments/http-problem-types#temporary-reduced-capacity";
const ABNORMAL_USAGE: &str = "https://iana.org/assignments/http-problem-types#abnormal-usage-detected";
const BLANK: &str = "about:blank";
static PROBLEM_JSON: HeaderValue = HeaderValue::from_static("application/problem+json");
/// The OpenAI and Anthropic SDKs retry every 429 unless this tells them not to.
static SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");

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

    pub(super) fn too_large(max_body: usize) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body of this request may be {max_body} bytes at most"))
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

impl HttpPolicy {
    /// The whole response to a request that was refused.
    pub fn refusal(&self, decision: &Decision) -> Response<String> {
        let reason = decision.reason().unwrap_or(Reason::OverLimit);
        let causes = decision.limits().filter(|limit| limit.reason() == Some(reason));
        let cause = causes.max_by_key(|limit| limit.verdict.fit);
        let status = match reason {
            Reason::Blocked => StatusCode::FORBIDDEN,
            Reason::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => cause
                .and_then(|limit| limit.charge.terms.status.try_into().ok())
                .unwrap_or(StatusCode::TOO_MANY_REQUESTS),
        };
        let mut response = match &self.policy.http.refusal_body {
            Some(body) => self.response(status, body.content_type.clone(), body.text.clone()),
            None if self.policy.http.refuses_as_llm => self.llm_refusal(decision, reason, cause, status),
            None => self.response(status, PROBLEM_JSON.clone(), problem(decision, reason, cause, status)),
        };
        self.write_headers(decision, response.headers_mut());
        if decision.retry_after_ms().is_none() {
            response.headers_mut().insert(&SHOULD_RETRY, HeaderValue::from_static("false"));
        }
        response
    }

    /// The whole response to a request that could not be decided.
    pub fn rejection(&self, rejection: &Rejection) -> Response<String> {
        let Rejection { status, detail } = rejection;
        if self.policy.http.refuses_as_llm {
            return self.llm_error(*status, detail, None);
        }
        let problem = json!({"type": BLANK, "title": title(*status), "status": status.as_u16(), "detail": detail});
        self.response(*status, PROBLEM_JSON.clone(), format!("{problem}\n"))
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

/// A flood is answered with this, and a serializer would spend a seventh of each refusal looking for what to escape.
/// There is nothing: the text is our own, and a limit's name has no quote, backslash or control character.
fn problem(decision: &Decision, reason: Reason, cause: Option<&LimitDecision>, status: StatusCode) -> String {
    let (mut seconds, mut ms) = (itoa::Buffer::new(), itoa::Buffer::new());
    let wait = decision.retry_after_ms().map(|wait_ms| (seconds.format(wait_ms.div_ceil(1000)), ms.format(wait_ms)));
    let mut body = String::with_capacity(384);
    body.extend([r#"{"type":""#, problem_type(reason, status), r#"","title":""#, title(status)]);
    body.extend([r#"","status":"#, status.as_str(), r#","detail":""#]);
    body.extend(why(reason, cause));
    body.extend(what_next(wait.map(|(seconds, _)| seconds)));
    body.extend([r#"","reason":""#, reason.name(), "\""]);
    let mut violated = decision.limits().filter(|limit| !limit.allowed()).map(LimitDecision::name);
    if let Some(first) = violated.next() {
        body.extend([r#","violated-policies":[""#, first]);
        violated.for_each(|name| body.extend([r#"",""#, name]));
        body.push_str(r#""]"#);
    }
    if let Some((seconds, ms)) = wait {
        body.extend([r#","retry_after":"#, seconds, r#","retry_after_ms":"#, ms]);
    }
    body + "}\n"
}

fn title(status: StatusCode) -> &'static str {
    status.canonical_reason().unwrap_or("Refused")
}

fn problem_type(reason: Reason, status: StatusCode) -> &'static str {
    match reason {
        Reason::Blocked | Reason::MissingAttribute => BLANK,
        Reason::Banned => ABNORMAL_USAGE,
        _ if status.is_server_error() => REDUCED_CAPACITY,
        _ => QUOTA_EXCEEDED,
    }
}

/// A sentence in parts, with a space before it.
fn what_next(seconds: Option<&str>) -> [&str; 3] {
    match seconds {
        Some("1") => [" Try again in 1 second.", "", ""],
        Some(seconds) => [" Try again in ", seconds, " seconds."],
        None => [" Waiting will not help.", "", ""],
    }
}

/// A sentence in parts.
fn why(reason: Reason, cause: Option<&LimitDecision>) -> [&str; 3] {
    let name = cause.map_or("", LimitDecision::name);
    match reason {
        Reason::OverLimit => ["The limit '", name, "' has no room for this request."],
        Reason::Unavailable => ["The limit '", name, "' cannot be checked just now."],
        Reason::Banned => ["This client is banned for a time.", "", ""],
        Reason::NeverFits if cause.is_some_and(|limit| limit.limit() == 0 && limit.credit().is_some()) => {
            ["This client has too little credit left under the limit '", name, "'."]
        }
        Reason::NeverFits if cause.is_some_and(|limit| limit.limit() == 0) => {
            ["The limit '", name, "' allows this client nothing."]
        }
        Reason::NeverFits => ["This request costs more than the limit '", name, "' ever allows at once."],
        Reason::MissingAttribute => ["This request lacks what the limit '", name, "' counts by, such as a key."],
        Reason::Blocked => ["This client is blocked.", "", ""],
    }
}
