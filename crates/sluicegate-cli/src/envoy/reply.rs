//! From a decision to Envoy's reply.

use std::cmp::Reverse;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use sluicegate::control::binary::Problem;
use sluicegate::http::{Caller, HttpPolicy};
use sluicegate::{Decision, LimitDecision};

use super::descriptor::Ask;
use super::messages::{self, Code, DescriptorStatus, Pair, RateLimit, RateLimitResponse, Unit};

/// Envoy's own rate-limit headers cannot say "20 every 5 seconds", so ours go with the reply.
pub(super) fn decided(policy: &HttpPolicy, decision: &Decision, asks: &[Ask<'_>]) -> RateLimitResponse {
    let statuses = asks.iter().enumerate().map(|(index, ask)| status(decision, index, &ask.unit)).collect();
    from_http(decision.allowed(), policy.reply(Ok(decision), Caller::Http), statuses)
}

/// Refuses a call that cannot be decided.
pub(super) fn undecided(detail: String, descriptors: usize) -> RateLimitResponse {
    let over_limit = |_| DescriptorStatus { code: Code::OverLimit.into(), ..DescriptorStatus::default() };
    from_http(
        false,
        Problem::new(StatusCode::TOO_MANY_REQUESTS, detail).into_http(),
        (0..descriptors).map(over_limit).collect(),
    )
}

fn from_http(allowed: bool, response: http::Response<String>, statuses: Vec<DescriptorStatus>) -> RateLimitResponse {
    let (response_headers_to_add, raw_body) = (pairs(response.headers()), response.into_body().into());
    RateLimitResponse { overall_code: code(allowed), statuses, response_headers_to_add, raw_body }
}

/// Speaks of the descriptor's tightest limit: the longest wait, or else the least left in the unit that it counts.
fn status(decision: &Decision, index: usize, unit: &str) -> DescriptorStatus {
    let wait = |limit: &LimitDecision| limit.retry_after().unwrap_or(Duration::MAX);
    let met = decision.limits().filter(|limit| limit.applies_to(index));
    let Some(limit) = met.min_by_key(|limit| (Reverse(wait(limit)), limit.unit() != unit, limit.remaining())) else {
        // A block or an operator's ban refuses the call as a whole, with no limit.
        let is_blocked = !decision.allowed() && decision.limits().next().is_none();
        let duration_until_reset = decision.retry_after().filter(|_| is_blocked).map(duration);
        return DescriptorStatus { code: code(!is_blocked), duration_until_reset, ..DescriptorStatus::default() };
    };
    let current_limit = RateLimit {
        requests_per_unit: saturated(limit.amount()),
        unit: unit_of(limit).into(),
        name: limit.name().to_owned(),
    };
    DescriptorStatus {
        code: code(limit.allowed()),
        current_limit: Some(current_limit),
        limit_remaining: saturated(limit.remaining()),
        duration_until_reset: if limit.allowed() { Some(limit.reset()) } else { limit.retry_after() }.map(duration),
    }
}

fn code(allowed: bool) -> i32 {
    if allowed { Code::Ok } else { Code::OverLimit }.into()
}

fn unit_of(limit: &LimitDecision) -> Unit {
    const HOUR: u128 = 3_600_000;
    let ms = limit.window().unwrap_or_default().as_millis();
    match (ms, ms.is_multiple_of(HOUR).then_some(ms / HOUR)) {
        (1000, _) => Unit::Second,
        (60_000, _) => Unit::Minute,
        (_, Some(1)) => Unit::Hour,
        (_, Some(24)) => Unit::Day,
        (_, Some(168)) => Unit::Week,
        // A calendar month is an hour off where the clocks change.
        (_, Some(671..=745)) => Unit::Month,
        (_, Some(8760 | 8784)) => Unit::Year,
        _ => Unit::Unknown,
    }
}

fn saturated(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

fn duration(wait: Duration) -> messages::Duration {
    messages::Duration { seconds: wait.as_secs().cast_signed(), nanos: wait.subsec_nanos().cast_signed() }
}

fn pairs(headers: &HeaderMap) -> Vec<Pair> {
    let pairs = headers.iter().map(|(name, value)| (name.as_str().into(), Bytes::copy_from_slice(value.as_bytes())));
    pairs.map(|(key, value)| Pair { key, value }).collect()
}
