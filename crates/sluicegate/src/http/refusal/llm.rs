//! `refusal_format = "llm"`: errors that the OpenAI and Anthropic SDKs can show, and retry only when that is of use.

use http::{HeaderValue, Response, StatusCode};
use serde_json::json;

use super::{SHOULD_RETRY, what_next, why};
use crate::http::HttpPolicy;
use crate::{Decision, LimitDecision, Reason};

/// The SDKs sleep through whatever `Retry-After` says, which under a monthly budget is days.
const LONGEST_RETRY_MS: u64 = 60_000;

impl HttpPolicy {
    pub(super) fn llm_refusal(
        &self,
        decision: &Decision,
        reason: Reason,
        cause: Option<&LimitDecision>,
        status: StatusCode,
    ) -> Response<String> {
        let wait_ms = decision.retry_after_ms();
        let seconds = wait_ms.map(|ms| ms.div_ceil(1000).to_string());
        let message = [why(reason, cause), what_next(seconds.as_deref())].concat().concat();
        // Programs written for OpenAI tell a spent quota from a busy minute by these two codes.
        let code = match reason {
            Reason::OverLimit if cause.is_some_and(|own| own.charge.rule.calendar.is_some()) => "insufficient_quota",
            Reason::OverLimit => "rate_limit_exceeded",
            other => other.name(),
        };
        let mut response = self.llm_error(status, &message, Some(code));
        match wait_ms {
            Some(ms @ ..=LONGEST_RETRY_MS) => response.headers_mut().insert("retry-after-ms", ms.into()),
            _ => response.headers_mut().insert(&SHOULD_RETRY, HeaderValue::from_static("false")),
        };
        response
    }

    /// One body has the fields of both makers' errors. The types are Anthropic's.
    pub(super) fn llm_error(&self, status: StatusCode, message: &str, code: Option<&str>) -> Response<String> {
        let kind = match status.as_u16() {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            400..=499 => "invalid_request_error",
            _ => "api_error",
        };
        let body = json!({"type": "error", "error": {"type": kind, "message": message, "code": code, "param": null}});
        self.response(status, HeaderValue::from_static("application/json"), format!("{body}\n"))
    }
}
