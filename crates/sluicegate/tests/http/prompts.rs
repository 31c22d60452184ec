//! What a price does with the request: measuring it, and having it ask for a reply that shows the cost.

use std::io;

use axum::Router;
use axum::body::{Body, Bytes};
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use serde_json::json;

use crate::support::{App, Call, post};

const CHAT: &str = "/v1/chat/completions";
const LIMIT: &str = "limits.tokens = { unit = 'tokens', rate = '1M/hour' }";
const ACTUAL: &str = "actual.tokens = 'usage.total_tokens'";
const PER_BYTE: &str = "per_byte.tokens = 0.25";

fn policy(keys: &str) -> String {
    format!("{LIMIT}\nprices = [{{ when.path = '/v1/**', cost.tokens = 100, {keys} }}]\n")
}

fn with_length(path: &str, body: &str) -> Call {
    post(path, body.to_owned()).header("content-length", body.len().to_string())
}

fn in_chunks(path: &str, bytes: usize) -> Call {
    let chunks = stream::repeat(Bytes::from(vec![b' '; 1000])).take(bytes / 1000).map(io::Result::Ok);
    post(path, Body::from_stream(chunks)).header("transfer-encoding", "chunked")
}

#[tokio::test]
async fn the_estimate_grows_with_the_body_however_it_is_sent() {
    let cases = [
        (with_length("/v1/a", ""), 100),
        (with_length("/v1/a", "a"), 101),
        (with_length("/v1/a", &"a".repeat(400_000)), 100_100),
        (in_chunks("/v1/a", 400_000), 100_100),
        (in_chunks("/v1/a", 400_000).header("content-length", "4"), 100_100),
        (in_chunks("/free", 400_000), 0),
    ];
    for (call, cost) in cases {
        let app = App::new(&policy(PER_BYTE));
        assert_eq!((app.send(call).await.status, app.used().await), (200, cost));
    }
}

#[tokio::test]
async fn a_body_that_cannot_be_priced_is_turned_away_uncharged_but_not_by_a_shadow() {
    let gzip = |call: Call| call.header("content-encoding", "gzip");
    for (is_shadow, limit) in [(false, "rate"), (true, "shadow = true, rate")] {
        let cases = [
            (PER_BYTE, gzip(with_length("/v1/a", "tiny")), 400),
            (PER_BYTE, in_chunks("/v1/a", 2000), 413),
            (ACTUAL, gzip(with_length(CHAT, "{}")), 400),
            (ACTUAL, with_length(CHAT, r#"{"stream":true,"temperature":NaN}"#), 400),
            (ACTUAL, with_length(CHAT, r#"{"stream":true} and more"#), 400),
            (ACTUAL, with_length(CHAT, &format!("{}{{\"stream\":true}}", " ".repeat(2000))), 413),
        ];
        for (keys, call, status) in cases {
            let app = App::new(&(policy(keys).replace("rate", limit) + "http.max_body = 1500"));
            assert_eq!(app.send(call).await.status, if is_shadow { 200 } else { status }, "{keys}");
            assert!(is_shadow || app.used().await == 0);
        }
    }
}

#[tokio::test]
async fn a_long_prompt_names_its_model_where_a_price_reads_the_reply_and_other_bodies_stay_short() {
    let by_model = "attributes.model = { json = 'model', trust = 'client' }
                    limits.models = { per = 'model', rate = '1/hour' }";
    let app = App::new(&(policy(ACTUAL) + by_model));
    let prompt = json!({"messages": "a".repeat(1 << 20), "model": "large"}).to_string();
    assert_eq!(app.statuses([CHAT, CHAT, "/login"].map(|path| with_length(path, &prompt))).await, [200, 429, 413]);
}

#[tokio::test]
async fn a_streamed_completion_is_made_to_include_its_usage() {
    let on = r#""stream_options":{"include_usage":true}"#;
    let cases = [
        (r#"{"n": 1.0, "stream": true}"#.to_owned(), format!(r#"{{"n":1.0,"stream":true,{on}}}"#)),
        (r#"{"stream":"yes","stream_options":null}"#.into(), format!(r#"{{"stream":"yes",{on}}}"#)),
        (r#"{"Stream":true,"stream":false}"#.into(), format!(r#"{{"Stream":true,"stream":false,{on}}}"#)),
        (format!(r#"{{"stream":true,{on},"STREAM_option\u0073":{{}}}}"#), format!(r#"{{"stream":true,{on}}}"#)),
        (
            r#"{"stream":true,"stream_options":{"include_usage":true,"other":[1],"Include_Usage":false}}"#.into(),
            r#"{"stream":true,"stream_options":{"other":[1],"include_usage":true}}"#.into(),
        ),
        (
            "\u{feff}{\"stream\":true,\"text\":\"\\ud83d\",\"stream_options\":{\"include_usage\":false}}".into(),
            format!(r#"{{"stream":true,"text":"\ud83d",{on}}}"#),
        ),
    ];
    let handler = async |headers: HeaderMap, body: Bytes| {
        assert_eq!(headers["content-length"], body.len().to_string());
        body
    };
    let app = App::with(&policy(ACTUAL), |layer| Router::new().fallback(handler).layer(layer));
    for (sent, received) in cases {
        assert_eq!(app.send(with_length("/V1/chat/Completions/", &sent)).await.body, received);
    }
    for unchanged in ["", r#"{ "stream": false }"#, r#"{ "n": 1 }"#, &format!(r#"{{ {on}, "stream": true }}"#)] {
        assert_eq!(app.send(with_length(CHAT, unchanged)).await.body, unchanged);
    }
}

#[tokio::test]
async fn include_usage_goes_by_the_path_unless_the_price_says() {
    let cases = [
        ("", "/v1/completions", true),
        ("", "/v1/responses", false),
        ("", "/v1/messages", false),
        ("", "/unpriced/completions", false),
        (", include_usage = true", "/v1/chat", true),
        (", include_usage = false", CHAT, false),
    ];
    for (key, path, is_changed) in cases {
        let reply = App::new(&policy(&format!("{ACTUAL}{key}"))).send(with_length(path, r#"{"stream":true}"#)).await;
        assert_eq!(reply.json()["stream_options"]["include_usage"] == true, is_changed, "{path}");
    }
}

#[tokio::test]
async fn only_a_reply_that_is_read_must_be_whole_and_uncompressed() {
    let handler =
        async |headers: HeaderMap| format!("{:?}", ["accept-encoding", "range"].map(|name| headers.get(name)));
    let asked = r#"[Some("gzip, br, zstd"), Some("bytes=0-9")]"#;
    let cases =
        [(ACTUAL, "/v1/a", r#"[Some("identity"), None]"#), (ACTUAL, "/free", asked), (PER_BYTE, "/v1/a", asked)];
    for (keys, path, received) in cases {
        let app = App::with(&policy(keys), |layer| Router::new().fallback(handler).layer(layer));
        let call = post(path, "").header("accept-encoding", "gzip, br, zstd").header("range", "bytes=0-9");
        assert_eq!(app.send(call).await.body, received);
    }
}

#[tokio::test]
async fn include_usage_is_set_if_any_reading_of_the_path_is_a_completion() {
    let call = with_length("/v1/chat/completions/a%2fb/..", r#"{"stream":true}"#);
    assert_eq!(App::new(&policy(ACTUAL)).send(call).await.json()["stream_options"]["include_usage"], true);
}

#[tokio::test]
async fn json_in_a_charset_that_could_hide_a_key_is_turned_away() {
    // Express reads these keys as `stream` and `model`.
    let hidden = r#"{"+AHM-tream":true,"+AG0-odel":"large"}"#;
    let cases = [
        (CHAT, hidden, "utf-7", 400),
        ("/v1/messages", hidden, "UTF-7", 400),
        (CHAT, hidden, "UTF-8", 200),
        ("/v1/messages", "a,b", "shift_jis", 200),
    ];
    let by_model = "attributes.model = { json = 'model', trust = 'client' }
                    limits.models = { per = 'model', rate = '9/hour' }";
    for (path, body, charset, status) in cases {
        let call = with_length(path, body).header("content-type", format!("application/json; charset={charset}"));
        assert_eq!(App::new(&(policy(ACTUAL) + by_model)).send(call).await.status, status, "{path} in {charset}");
    }
}
