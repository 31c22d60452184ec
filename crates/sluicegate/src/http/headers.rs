//! The response headers that tell a client where it stands.
//!
//! `RateLimit` and `RateLimit-Policy` follow draft-ietf-httpapi-ratelimit-headers-10. The draft still moves, so its
//! syntax is in this file alone.

use std::borrow::Cow;
use std::cmp::Reverse;

use http::header::{Entry, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::HttpPolicy;
use crate::algorithm::{Algorithm, Fit};
use crate::cost::Cost;
use crate::store::DecidedBy;
use crate::{Decision, LimitDecision};

static RATELIMIT: HeaderName = HeaderName::from_static("ratelimit");
static RATELIMIT_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
static DRAFT_6: [HeaderName; 3] = [
    HeaderName::from_static("ratelimit-limit"),
    HeaderName::from_static("ratelimit-remaining"),
    HeaderName::from_static("ratelimit-reset"),
];
static X_RATELIMIT: [HeaderName; 3] = [
    HeaderName::from_static("x-ratelimit-limit"),
    HeaderName::from_static("x-ratelimit-remaining"),
    HeaderName::from_static("x-ratelimit-reset"),
];
/// The largest in a structured field (RFC 9651, 3.3.1). Only the wait for a vast debt can pass it.
const MAX_INTEGER: u64 = 999_999_999_999_999;
/// A limit's name has none of these, nor anything past ASCII. A unit may.
const UNQUOTABLE: &AsciiSet = &CONTROLS.add(b'"').add(b'\\');

impl HttpPolicy {
    /// Adds the policy's header families, and `Retry-After` if the request was refused and can ever fit.
    ///
    /// What an inner limiter or the origin wrote is kept. Lists are joined, and a field that speaks of one limit is
    /// left to the tighter.
    pub fn write_headers(&self, decision: &Decision, headers: &mut HeaderMap) {
        let families = self.policy.http.headers;
        let refused = !decision.allowed();
        let wait_ms = decision.retry_after_ms().filter(|_| refused);
        let inner_wait = headers.get(RETRY_AFTER).and_then(number);
        if let Some(wait_ms) = wait_ms {
            headers.insert(RETRY_AFTER, wait_ms.div_ceil(1000).into());
        }
        let shown = decision.limits().filter(is_shown);
        if families.draft {
            let retry_after = wait_ms.map(|wait_ms| wait_ms.div_ceil(1000)).or(inner_wait);
            add_to_list(headers, &RATELIMIT_POLICY, shown.clone(), policy_item);
            add_to_list(headers, &RATELIMIT, shown.clone(), |line, limit| standing_item(line, limit, retry_after));
        }

        let Some(limit) = tightest(shown) else { return };
        let (capacity, remaining) = (limit.limit(), limit.remaining());
        // Clients of these fields sleep until the reset, so under a limit that refuses it is that limit's wait.
        let reset_ms = if let Fit::After(wait_ms) = limit.verdict.fit { wait_ms } else { limit.verdict.usage.reset_ms };
        let outranks = |theirs: Option<u64>| theirs.is_none_or(|theirs| inner_wait.is_none() && remaining < theirs);
        let mut set_three = |names: &'static [HeaderName; 3], reset_ms: u64| {
            if refused || outranks(headers.get(&names[1]).and_then(number)) {
                for (name, value) in names.iter().zip([capacity, remaining, reset_ms.div_ceil(1000)]) {
                    headers.insert(name, value.into());
                }
            }
        };
        if families.x_ratelimit {
            set_three(&X_RATELIMIT, decision.at_ms.saturating_add(reset_ms));
        }
        if families.draft_6 {
            set_three(&DRAFT_6, reset_ms);
        }
        if families.draft_7 && (refused || outranks(headers.get(&RATELIMIT).and_then(draft_7_remaining))) {
            let mut line = Line::new();
            line.text("limit=").number(capacity).text(", remaining=").number(remaining);
            line.text(", reset=").number(reset_ms.div_ceil(1000));
            headers.extend(line.value().map(|value| (RATELIMIT.clone(), value)));
        }
        if (families.draft_6 || families.draft_7) && !families.draft {
            add_to_list(headers, &RATELIMIT_POLICY, [limit].into_iter(), |line, _| {
                window(line.number(capacity), limit)
            });
        }
    }
}

/// While nothing counts a limit, there is nothing true to say of it.
fn is_shown(limit: &&LimitDecision) -> bool {
    limit.charge.terms.in_headers && matches!(limit.verdict.decided_by, DecidedBy::Store | DecidedBy::LocalShare)
}

/// The limit that refuses for longest, or else the one with the fewest requests left.
fn tightest<'a>(limits: impl Iterator<Item = &'a LimitDecision> + Clone) -> Option<&'a LimitDecision> {
    let refusing = limits.clone().filter(|limit| !limit.allowed());
    refusing.min_by_key(|limit| Reverse(limit.verdict.fit)).or_else(|| {
        // A few slots would always look tighter than a rate, and say less.
        let rank = |limit: &&LimitDecision| {
            (limit.algorithm() == Algorithm::Concurrency, limit.remaining(), Reverse(limit.verdict.usage.reset_ms))
        };
        limits.filter(|limit| limit.unit() == Cost::REQUESTS).min_by_key(rank)
    })
}

/// `qu` may name only a unit that the draft registers. Any other goes in a parameter of our own.
fn policy_item(line: &mut Line, limit: &LimitDecision) {
    line.quoted(limit.name()).text(";q=").number(limit.limit());
    match limit.unit() {
        _ if limit.algorithm() == Algorithm::Concurrency => line.text(";qu=").quoted("concurrent-requests"),
        Cost::REQUESTS => line,
        unit @ "content-bytes" => line.text(";qu=").quoted(unit),
        unit => line.text(";sluicegate-unit=").quoted(&Cow::from(utf8_percent_encode(unit, UNQUOTABLE))),
    };
    window(line, limit);
}

/// `t` is the time until the client has more than `r` (the draft's 4.1.2). It is left out when there is no such time,
/// and when it is later than `Retry-After`, which must not point earlier than any `t` (6).
fn standing_item(line: &mut Line, limit: &LimitDecision, retry_after: Option<u64>) {
    line.quoted(limit.name()).text(";r=").number(limit.remaining());
    let until_more_ms = match limit.verdict.fit {
        Fit::After(wait_ms) if limit.verdict.banned || limit.algorithm() == Algorithm::Concurrency => wait_ms,
        _ => limit.verdict.usage.refill_ms,
    };
    let seconds = until_more_ms.div_ceil(1000);
    if seconds > 0 && retry_after.is_none_or(|retry_after| seconds <= retry_after) {
        line.text(";t=").number(seconds);
    }
}

/// `w` is in whole seconds, or absent. A bucket's quota is its burst, so its window is the time that takes to refill.
fn window(line: &mut Line, limit: &LimitDecision) {
    if limit.algorithm() == Algorithm::Concurrency || !limit.charge.rule.window_ms.is_multiple_of(1000) {
        return;
    }
    let mut seconds = limit.charge.rule.window_ms / 1000;
    if limit.algorithm() == Algorithm::TokenBucket && limit.amount() > 0 && limit.verdict.decided_by == DecidedBy::Store
    {
        seconds = (u128::from(seconds) * u128::from(limit.limit())).div_ceil(limit.amount().into()) as u64;
    }
    if seconds > 0 {
        line.text(";w=").number(seconds);
    }
}

/// Adds items after those already there, all on one line, since some gateways pass on only a field's first line.
fn add_to_list<'a>(
    headers: &mut HeaderMap,
    name: &'static HeaderName,
    limits: impl Iterator<Item = &'a LimitDecision>,
    item: impl Fn(&mut Line, &LimitDecision),
) {
    let mut limits = limits.peekable();
    if limits.peek().is_none() {
        return;
    }
    let entry = headers.entry(name);
    let mut line = Line::new();
    if let Entry::Occupied(theirs) = &entry {
        for value in theirs.iter().filter(|value| !value.is_empty()) {
            line.comma().0.extend_from_slice(value.as_bytes());
        }
    }
    limits.for_each(|limit| item(line.comma(), limit));
    match (entry, line.value()) {
        (Entry::Occupied(mut entry), Some(value)) => drop(entry.insert(value)),
        (Entry::Vacant(entry), Some(value)) => drop(entry.insert_entry(value)),
        (_, None) => {}
    }
}

fn number(value: &HeaderValue) -> Option<u64> {
    value.to_str().ok()?.trim().parse().ok()
}

fn draft_7_remaining(value: &HeaderValue) -> Option<u64> {
    value.to_str().ok()?.split(',').find_map(|member| member.trim().strip_prefix("remaining=")?.parse().ok())
}

/// A header's value in the making.
struct Line(Vec<u8>);

impl Line {
    fn new() -> Self {
        Self(Vec::with_capacity(64))
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    fn quoted(&mut self, text: &str) -> &mut Self {
        self.text("\"").text(text).text("\"")
    }

    fn number(&mut self, number: u64) -> &mut Self {
        self.text(itoa::Buffer::new().format(number.min(MAX_INTEGER)))
    }

    fn comma(&mut self) -> &mut Self {
        if self.0.is_empty() { self } else { self.text(", ") }
    }

    fn value(self) -> Option<HeaderValue> {
        self.0.try_into().ok()
    }
}
