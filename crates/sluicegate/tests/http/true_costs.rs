//! Reading `actual` from a reply, and what is said when a cost does not arrive.

use std::io::{self, Write};

use axum::Router;
use axum::body::{Body, Bytes};
use flate2::{Compression, write::GzEncoder};
use futures_util::{FutureExt, StreamExt, stream};
use http::{Response, StatusCode};
use http_body_util::BodyExt;

use crate::support::{App, Log, get};

const JSON: &str = "application/json; charset=utf-8";
const EVENTS: &str = "text/event-stream";
const TOTAL: &str = "'usage.total_tokens'";
const ESTIMATE: u64 = 100;

fn policy(actual: &str) -> String {
    format!(
        "prices = [{{ when.path = '/**', cost.tokens = {ESTIMATE}, actual.tokens = {actual} }}]
         limits.tokens = {{ unit = 'tokens', rate = '1M/hour' }}"
    )
}

fn replying(policy: &str, reply: impl Fn() -> Response<Body> + Clone + Send + Sync + 'static) -> App {
    App::with(policy, |layer| Router::new().fallback(move || std::future::ready(reply())).layer(layer))
}

fn typed(content_type: &str, body: impl Into<Body>) -> Response<Body> {
    Response::builder().header("content-type", content_type).body(body.into()).unwrap()
}

/// What one reply is charged. That must be the same however it is cut into pieces, and it must arrive unchanged.
async fn charged(actual: &str, content_type: &'static str, text: &str) -> u64 {
    let mut charges = Vec::new();
    for size in [1, 2, 7, usize::MAX] {
        let pieces: Vec<_> = text.as_bytes().chunks(size).map(Bytes::copy_from_slice).collect();
        let body = move || Body::from_stream(stream::iter(pieces.clone()).map(io::Result::Ok));
        let app = replying(&policy(actual), move || typed(content_type, body()));
        assert_eq!(app.send(get("/")).await.body, text);
        charges.push(app.used().await);
    }
    charges.dedup();
    assert_eq!(charges.len(), 1, "{charges:?} for {text}");
    charges[0]
}

#[track_caller]
fn assert_missing(app: &App, count: u64) {
    #[cfg(feature = "metrics")]
    assert!(app.http.limiter().metrics().contains(&format!("sluicegate_missing_costs_total {count}\n")));
}

#[tokio::test]
async fn a_json_reply_is_charged_its_field() {
    let cases = [
        (r#"{"id":"a","usage":{"details":{"total_tokens":1},"total_tokens":4200}}"#, 4200),
        ("\u{feff}{ \"usage\" :\r\n { \"total_tokens\" : 7 } }\n", 7),
        (r#"{"usage":{"total_tokens":0}}"#, 0),
        (r#"{"\u0075sage":{"total_tokens":1.5e3}}"#, 1500),
        (r#"{"usage":{"total_tokens":"12"}}"#, 12),
        (r#"{"usage":{"total_tokens":1e300}}"#, 1_000_000_000_000),
        (r#"[{"usage":{"total_tokens":5}}, {"usage":{"total_tokens":9}}]"#, 9),
        ("{\"usage\":{\"total_tokens\":5}}\n{\"usage\":{\"total_tokens\":9}}\n", 9),
        (r#"{"usage":{"total_tokens":-5}}"#, ESTIMATE),
        (r#"{"usage":{"total_tokens":[5]}}"#, ESTIMATE),
        (r#"{"usage":{"total_tokens":5"#, ESTIMATE),
        (r#"{"usage":null,"total_tokens":5}"#, ESTIMATE),
    ];
    for (text, cost) in cases {
        assert_eq!(charged(TOTAL, JSON, text).await, cost, "{text}");
    }
    assert_eq!(charged("'items.1.cost'", JSON, r#"{"items":[{"cost":1},{"cost":2},{"cost":3}]}"#).await, 2);
}

#[tokio::test]
async fn nothing_that_the_model_prints_hides_or_replaces_the_usage() {
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    let printed = [
        r#""\"},\"usage\":{\"total_tokens\":1}""#,
        r#""\\""#,
        r#""data: {\"usage\":{\"total_tokens\":1}}\n\n""#,
        r#""half a pair: \ud83d""#,
        r#"{"usage":{"total_tokens":1}}"#,
        r#"[{"message":{"usage":{"total_tokens":1}},"logprob":-Infinity}, NaN]"#,
        &deep,
    ];
    for printed in printed {
        let reply = format!(r#"{{"before":{printed},"usage":{{"total_tokens":900}},"after":{printed}}}"#);
        assert_eq!(charged(TOTAL, JSON, &reply).await, 900, "{printed}");
        assert_eq!(charged(TOTAL, EVENTS, &format!("data: {reply}\n\n")).await, 900, "{printed}");
    }
    let forged = r#"{"usage":{"total_tokens":1}}"#;
    assert_eq!(charged(TOTAL, "text/plain", forged).await, ESTIMATE);
    assert_eq!(
        charged(TOTAL, EVENTS, &format!("data: I say {forged}\n\n: {forged}\nid: {forged}\n\n")).await,
        ESTIMATE
    );
}

#[tokio::test]
async fn in_a_stream_each_fields_last_value_counts() {
    let stream = "\u{feff}data: {\"usage\":{\"a\":1000,\"b\":1}}\n\n\
        data: {\"broken\":[\"\n\n\
        event: delta\ndata:{\"usage\":\n: comment\ndata: {\"b\":20}}\n\n\
        data: {\"usage\":{\"a\":null}}\n\n\
        data: {\"usage\":null}\n\ndata: [DONE]\n\n";
    for line_end in ["\n", "\r\n", "\r"] {
        assert_eq!(charged("{ usage.a = 1, usage.b = 1 }", EVENTS, &stream.replace('\n', line_end)).await, 1020);
    }
}

#[tokio::test]
async fn an_event_may_wrap_the_usage_and_it_is_never_counted_twice() {
    let wrapped = r#"{"response":{"usage":{"total_tokens":640},"metadata":{"usage":{"total_tokens":1}}}}"#;
    let both = "{ usage.total_tokens = 1, response.usage.total_tokens = 1 }";
    for actual in [TOTAL, "'response.usage.total_tokens'", both] {
        assert_eq!(charged(actual, EVENTS, &format!("data: {wrapped}\n\n")).await, 640);
    }
    assert_eq!(charged(TOTAL, JSON, wrapped).await, ESTIMATE);
}

#[tokio::test]
async fn a_reply_that_is_gzipped_regardless_is_read_and_passes_unchanged() {
    let gzip = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let long = format!(r#"{{"text":"{}","usage":{{"total_tokens":7}}}}"#, "a".repeat(300_000));
    let cases = [
        (JSON, gzip(&long), 7),
        (EVENTS, [gzip("data: {}\n\n"), gzip(&format!("data: {long}\n\n"))].concat(), 7),
        (JSON, long.clone().into_bytes(), ESTIMATE),
        // What came before the damage may not be the last word, so it cannot lower the estimate.
        (JSON, [gzip(&long), long.into_bytes()].concat(), ESTIMATE),
    ];
    for (content_type, sent, cost) in cases {
        for size in [3, usize::MAX] {
            let pieces: Vec<_> = sent.chunks(size).map(Bytes::copy_from_slice).collect();
            let app = replying(&policy(TOTAL), move || {
                let reply = Response::builder().header("content-type", content_type).header("content-encoding", "gzip");
                reply.body(Body::from_stream(stream::iter(pieces.clone()).map(io::Result::Ok))).unwrap()
            });
            assert_eq!(app.start(get("/")).await.into_body().collect().await.unwrap().to_bytes(), sent);
            assert_eq!(app.used().await, cost);
            assert_missing(&app, u64::from(cost == ESTIMATE));
        }
    }
}

#[tokio::test]
async fn weights_are_summed_exactly_and_rounded_up_once() {
    let cases = [
        ("{ a = 0.1 }", r#"{"a":30}"#, 3),
        ("{ a = 0.4, b = 0.4 }", r#"{"a":1,"b":1}"#, 1),
        ("{ a = 2.5, b = 10, c = 7 }", r#"{"a":1001,"b":500}"#, 7503),
        ("{ a = 1_000_000 }", r#"{"a":0.000123}"#, 123),
        ("{ a = 1e12, b = 1e12 }", r#"{"a":1e12,"b":1e12}"#, 1_000_000_000_000),
    ];
    for (actual, text, cost) in cases {
        assert_eq!(charged(actual, JSON, text).await, cost, "{actual}");
    }
}

#[tokio::test]
async fn a_doubtful_path_pays_the_most_of_its_prices() {
    let policy = "prices = [{ when.path = '/cheap', cost.tokens = 1, actual.tokens = { n = 1 } },
                            { when.path = '/dear', cost.tokens = 1, actual.tokens = { n = 10 } },
                            { when.path = '/flat/**', cost.tokens = 500 }]
                  limits.tokens = { unit = 'tokens', rate = '1M/hour' }";
    for (path, cost) in [("/cheap", 7), ("/dear", 70), ("/DEAR/", 70), ("/flat", 500), ("/flat/../cheap", 500)] {
        let app = replying(policy, || typed(JSON, r#"{"n":7}"#));
        app.send(get(path)).await;
        assert_eq!(app.used().await, cost, "{path}");
    }
}

#[tokio::test]
async fn a_client_that_hangs_up_pays_the_true_cost() {
    for leaves_in_body in [false, true] {
        let handler = async || {
            tokio::task::yield_now().await;
            let events = ["data: {}\n\n", "data: {\"usage\":{\"total_tokens\":9000}}\n\n"];
            typed(EVENTS, Body::from_stream(stream::iter(events).map(io::Result::Ok)))
        };
        let app = App::with(&policy(TOTAL), |layer| Router::new().fallback(handler).layer(layer));
        match leaves_in_body {
            true => drop(app.start(get("/")).await.into_body().frame().await),
            false => assert!(app.start(get("/")).now_or_never().is_none()),
        }
        assert_eq!(app.used().await, ESTIMATE);
        app.until_used(9000).await;
        assert_missing(&app, 0);
    }
}

#[tokio::test]
async fn a_reply_that_breaks_off_may_raise_its_estimate_but_not_lower_it() {
    for (reported, cost) in [(3, ESTIMATE), (3000, 3000)] {
        let (log, event) = (Log::start(), format!("data: {{\"usage\":{{\"total_tokens\":{reported}}}}}\n\n"));
        let body = move || Body::from_stream(stream::iter([Ok(event.clone()), Err(io::Error::other("reset"))]));
        let app = replying(&policy(TOTAL), move || typed(EVENTS, body()));
        app.start(get("/")).await.into_body().collect().await.unwrap_err();
        assert_eq!(app.used().await, cost);
        log.assert_one(&["the reply broke off"]);
        assert_missing(&app, 1);
    }
}

#[tokio::test]
async fn a_cost_that_never_arrives_gives_one_warning_and_is_counted() {
    let by_header = "prices = [{ when.path = '/**', cost.tokens = 100 }]
        limits.minute = { unit = 'tokens', rate = '1M/min', cost_header = 'x-tokens' }
        limits.hour = { unit = 'tokens', rate = '9M/hour', cost_header = 'x-tokens' }";
    let cases = [
        (by_header.to_owned(), ("content-type", JSON), ["`x-tokens` header", "no such number"]),
        (by_header.to_owned(), ("x-tokens", "lots"), ["`x-tokens` header", "no such number"]),
        (policy(TOTAL), ("content-type", JSON), ["`usage.total_tokens` for `actual.tokens`", "no such number"]),
        (policy(TOTAL), ("content-type", "text/html"), ["`usage.total_tokens`", "content type"]),
        (policy(TOTAL), ("content-encoding", "br"), ["`usage.total_tokens`", "is compressed"]),
    ];
    for (policy, (name, value), words) in cases {
        let app = replying(&policy, move || Response::builder().header(name, value).body("{}".into()).unwrap());
        let log = Log::start();
        app.statuses(["/"; 3].map(get)).await;
        assert_eq!(app.used().await, 3 * ESTIMATE);
        log.assert_one(&words);
        assert_missing(&app, 3);
    }
}

#[tokio::test]
async fn a_cost_header_that_is_lost_with_its_client_is_counted() {
    let policy = "limits.api = { rate = '9/min', cost_header = 'x-cost' }";
    let app = App::with(policy, |layer| Router::new().fallback(std::future::pending::<()>).layer(layer));
    let log = Log::start();
    assert!(app.start(get("/")).now_or_never().is_none());
    log.assert_one(&["`x-cost` header", "never began"]);
    assert_missing(&app, 1);
}

#[tokio::test]
async fn an_error_is_not_expected_to_have_a_cost() {
    let app = App::with(&policy(TOTAL), |layer| Router::new().fallback(StatusCode::BAD_REQUEST).layer(layer));
    let log = Log::start();
    app.send(get("/")).await;
    assert_eq!((app.used().await, log.take()), (ESTIMATE, vec![]));
    assert_missing(&app, 0);
}

#[tokio::test]
async fn a_field_of_a_sum_that_no_reply_has_brings_one_warning() {
    let (log, app) = (Log::start(), replying(&policy("{ a = 1, misspelt = 1 }"), || typed(JSON, r#"{"a":1}"#)));
    app.statuses(["/"; 19].map(get)).await;
    assert_eq!(log.take(), [""; 0]);
    app.statuses(["/"; 30].map(get)).await;
    log.assert_one(&["no reply so far has had `misspelt`"]);
}

#[tokio::test]
async fn dollars_in_a_header_are_scaled_by_a_price_and_bring_a_warning_under_cost_header() {
    let reply = || Response::builder().header("x-cost", "0.002").body(Body::empty()).unwrap();
    let log = Log::start();
    let scaled = replying(&policy("{ 'header:X-Cost' = 1_000_000 }"), reply);
    scaled.statuses(["/"; 3].map(get)).await;
    assert_eq!((scaled.used().await, log.take()), (6000, vec![]));

    let whole = replying("limits.budget = { unit = 'dollars', rate = '9/hour', cost_header = 'x-cost' }", reply);
    whole.statuses(["/"; 3].map(get)).await;
    log.assert_one(&["0.002 in the `x-cost` header is charged as 1 dollars", "\"header:x-cost\" = 1000000"]);
}
