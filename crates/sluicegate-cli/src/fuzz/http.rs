//! Targets for what a client sends, and for what an app answers.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use bstr::ByteSlice;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use sluicegate::http::{Caller, HttpLimiter, Incoming};
use sluicegate::{Limiter, Policy, Request};

use super::at_once;

const PROXY: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1));

static OF_REQUESTS: LazyLock<[Policy; 2]> = LazyLock::new(|| {
    ["x-forwarded-for", "forwarded"].map(|header| {
        let policy = r#"
            [attributes]
            a = { header = "x-a", trust = "client" }
            b = { query = "b", trust = "client" }
            c = { cookie = "c", trust = "client" }
            d = { body = "d", trust = "client" }
            e = { json = "e.f", trust = "client" }
            g = { basic = true, trust = "client" }
            h = { bearer = true, trust = "client" }
            any = { first_of = ["a", "b", "c", "d", "e", "g", "h", "ip"] }

            [[prices]]
            when = { path = "/v1/**" }
            cost = { tokens = 9 }
            actual.tokens = "usage"

            [limits]
            api = { per = ["any", "route"], rate = "1/min", unless.path = "/free/{id}" }
            tokens = { per = "ip", rate = "99/min", unit = "tokens" }"#;
        format!("http = {{ trusted_proxies = ['10.0.0.0/8'], client_ip_header = '{header}' }}{policy}").parse().unwrap()
    })
});

static OF_REPLIES: LazyLock<Policy> = LazyLock::new(|| {
    let policy = r#"
        prices = [{ when.path = "/", cost.tokens = 7, actual.tokens = { "usage.in" = 1, "list.1.out" = 2.5 } }]
        limits.tokens = { per = [], rate = "1000/day", algorithm = "fixed-window", unit = "tokens" }"#;
    policy.parse().unwrap()
});

fn open(policy: &Policy) -> HttpLimiter {
    HttpLimiter::new(Limiter::new(policy.clone()).unwrap()).unwrap()
}

/// A target on the first line, then headers, an empty line and a body.
pub(super) fn request(bytes: &[u8]) {
    let (head, body) = bytes.split_once_str("\n\n").unwrap_or((bytes, b""));
    let mut lines = head.lines();
    let target = lines.next().unwrap_or_default().to_str_lossy();
    let header = |line: &[u8]| {
        let (name, value) = line.split_once_str(": ")?;
        Some((HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(value).ok()?))
    };
    let headers: HeaderMap = lines.filter_map(header).collect();
    let incoming = Incoming::new("POST", &target, &headers, PROXY).body(body);
    for policy in OF_REQUESTS.iter().map(|policy| open(policy).policy()) {
        // The second is refused.
        for _ in 0..2 {
            let decided = at_once(policy.decide(&incoming, Ok));
            _ = policy.reply(decided.as_ref(), Caller::of(&headers));
            let rewritten = decided.ok().and_then(|decision| policy.asking(&decision, &incoming)?.body);
            if let Some(text) = rewritten.filter(|_| serde_json::from_slice::<Value>(body).is_ok()) {
                assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["stream_options"]["include_usage"], true);
            }
        }
    }
}

/// The first byte chooses the type and the size of the pieces, and the rest is the body.
pub(super) fn reply(bytes: &[u8]) {
    let Some((choice, body)) = bytes.split_first() else { return };
    let is_stream = choice & 1 == 1;
    let mut headers = HeaderMap::new();
    headers.insert(
        CONTENT_TYPE,
        HeaderValue::from_static(if is_stream { "text/event-stream" } else { "application/json" }),
    );
    headers.extend(body.starts_with(b"\x1f\x8b").then(|| (CONTENT_ENCODING, HeaderValue::from_static("gzip"))));

    let charged = charged_for(&headers, body, usize::MAX);
    assert_eq!(charged_for(&headers, body, usize::from(choice >> 1 & 7) + 1), charged, "it depends on the pieces");

    // A whole parser and ours must find the same number. They may differ on a key that comes twice, or is escaped.
    let Some(whole) = serde_json::from_slice::<Value>(body).ok().filter(|_| !is_stream) else { return };
    let is_plain = !body.contains(&b'\\') && body.find_iter("\"usage\"").count() == 1 && !body.contains_str("\"out\"");
    if let Some(amount) = whole["usage"]["in"].as_u64().filter(|amount| is_plain && *amount < 1_000_000) {
        assert_eq!(charged, amount);
    }
}

fn charged_for(headers: &HeaderMap, body: &[u8], piece_bytes: usize) -> u64 {
    let (http, none) = (open(&OF_REPLIES), HeaderMap::new());
    let policy = http.policy();
    let decision = at_once(policy.decide(&Incoming::new("GET", "/", &none, PROXY), Ok)).unwrap();
    let mut settling = policy.clone().settling(decision.ticket().unwrap().clone(), &policy.price_numbers(&decision));
    settling.begin_body(headers);
    body.chunks(piece_bytes).for_each(|piece| settling.read_body(piece));
    settling.end_body();
    at_once(settling.settle()).unwrap();
    at_once(http.limiter().usage(&Request::new())).unwrap().limits().next().unwrap().used()
}
