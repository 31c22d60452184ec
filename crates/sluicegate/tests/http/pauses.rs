//! A paused limit turns no request away, even before it is decided.

use std::time::Duration;

use crate::support::{App, Call, post};

#[tokio::test]
async fn a_paused_limit_needs_no_body_and_shows_in_no_header() {
    let by_field =
        "attributes.name = { json = 'name', trust = 'client' }\nlimits.api = { per = 'name', rate = '9/min' }";
    let by_size = "limits.api = { unit = 'tokens', rate = '9000/min' }
                   prices = [{ when = { path = '/' }, cost = { tokens = 1 }, per_byte = { tokens = 1 } }]";
    let cases: [(_, fn() -> Call, _); 2] = [
        (by_field, || post("/", "x".repeat(20_000)), 413),
        (by_size, || post("/", "tiny").header("content-encoding", "gzip"), 400),
    ];
    for (policy, call, status) in cases {
        let app = App::new(policy);
        app.http.limiter().pause("api", Duration::from_secs(60)).await.unwrap();
        let reply = app.send(call()).await;
        assert_eq!((reply.status, reply.header("ratelimit")), (200, None), "{policy}");
        app.pass_ms(60_000);
        assert_eq!(app.send(call()).await.status, status);
    }
}
