//! Attributes from a JSON body.

use std::io;

use axum::body::Body;
use futures_util::{StreamExt, stream};

use crate::support::{App, Call, post};

const LOGIN: &str = r#"
    http.max_body = "8KiB"
    attributes.name = { json = "user.email", trust = "client" }
    limits.api.rate = "1000/min"
    limits.login = { when = { method = "POST", path = "/login" }, per = "name", rate = "1/min" }
"#;
const ANN: &str = r#"{"user": {"email": "ann@example.com"}}"#;

fn login(body: impl Into<Body>) -> Call {
    post("/login", body)
}

/// A body of unknown length, a few bytes at a time.
fn trickled(text: &str) -> Body {
    let pieces: Vec<_> = text.as_bytes().chunks(7).map(|piece| io::Result::Ok(piece.to_vec())).collect();
    Body::from_stream(stream::iter(pieces))
}

#[tokio::test]
async fn the_app_gets_the_body_that_was_read() {
    let app = App::new(LOGIN);
    assert_eq!(app.send(login(trickled(ANN))).await.body, ANN);
    assert_eq!(app.statuses([login(ANN), login(ANN.replace("ann", "bob"))]).await, [429, 200]);
}

#[tokio::test]
async fn respelling_a_name_or_its_body_finds_the_same_counter() {
    let app = App::new(LOGIN);
    assert_eq!(app.send(login(ANN)).await.status, 200);
    let bodies = [
        ANN.replace("ann", " ANN "),
        ANN.replace("ann", r"\u0061nn"),
        ANN.replace("email", r"\u0065mail"),
        ANN.replace("email", "EMail").replace("user", "uſer"),
        ANN.replace("ann", &format!("{}ann", " ".repeat(5000))),
        format!("\u{feff}\n{ANN} and more"),
    ];
    assert_eq!(app.statuses(bodies.map(login)).await, [429; 6]);
    assert_eq!(app.send(login(ANN).header("content-type", "image/png")).await.status, 429);
}

#[tokio::test]
async fn two_names_in_one_body_are_turned_away() {
    let bodies = [
        r#"{"user": {"email": "x", "email": "ann"}}"#,
        r#"{"user": {"email": "ann", "Email": null}}"#,
        r#"{"user": {"email": "x"}, "user": {"email": "ann"}}"#,
    ];
    assert_eq!(App::new(LOGIN).statuses(bodies.map(login)).await, [400; 3]);
}

#[tokio::test]
async fn an_oversized_body_never_escapes_the_limit() {
    let app = App::new(LOGIN);
    let padded = |bytes: usize| format!("{ANN:>bytes$}");
    let endless = Body::from_stream(stream::repeat_with(|| io::Result::Ok("    ")));
    let calls = [login(padded(8192)), login(padded(8193)), login(trickled(&padded(9000))), login(endless)];
    assert_eq!(app.statuses(calls).await, [200, 413, 413, 413]);
    assert_eq!(app.send(post("/%4Cogin/", padded(9000))).await.status, 413);
}

#[tokio::test]
async fn a_large_body_passes_whole_where_no_enforced_limit_needs_it() {
    let large = "x".repeat(20_000);
    assert_eq!(App::new(LOGIN).send(post("/upload", trickled(&large))).await.body, large);
    let shadow = App::new(&LOGIN.replace("per = \"name\"", "per = \"name\", shadow = true"));
    assert_eq!(shadow.send(login(trickled(&large))).await.body, large);
}

#[tokio::test]
async fn a_body_is_left_unread_where_no_limit_needs_it() {
    let app = App::with(LOGIN, |layer| axum::Router::new().fallback("done").layer(layer));
    let untouchable =
        stream::poll_fn(|_| -> std::task::Poll<Option<io::Result<String>>> { panic!("the body was read") });
    assert_eq!(app.send(post("/upload", Body::from_stream(untouchable))).await.status, 200);
}

#[tokio::test]
async fn unreadable_bodies_share_one_counter() {
    let nested = format!(r#"{{"user": {{"email": {}"#, "[".repeat(5000));
    let bodies = ["email=ann", r#"{"user": {"email": ["ann"]}}"#, r#"[{"user": {}}]"#, "{\0\"\0", &nested];
    assert_eq!(App::new(LOGIN).statuses(bodies.map(|body| login(body.to_owned()))).await, [200, 429, 429, 429, 429]);
}

#[tokio::test]
async fn a_body_without_the_field_lacks_the_attribute() {
    let bodies = ["", "{}", r#"{"user": null}"#, r#"{"user": {"email": null}}"#, r#"{"email": "ann"}"#];
    assert_eq!(App::new(LOGIN).statuses(bodies.map(login)).await, [200; 5]);
}

#[tokio::test]
async fn a_price_or_a_block_cannot_be_dodged_by_an_unreadable_body() {
    let rules = [
        ("prices = [{ when = { path = '/chat', model = 'large' }, cost = 50 }]", 429),
        ("block = { path = '/chat', model = 'large' }", 403),
    ];
    for (rule, refused) in rules {
        let model = "attributes.model = { json = 'model', trust = 'client' }";
        let app = App::new(&format!("{rule}\n{model}\nlimits.api.rate = '10/min'"));
        let bodies = [r#"{"model": "small"}"#, r#"{"model": "large"}"#, r#"{"model": "large", "n": NaN}"#];
        assert_eq!(app.statuses(bodies.map(|body| post("/chat", body))).await, [200, refused, 400], "{rule}");
        assert_eq!(app.send(post("/other", "not JSON")).await.status, 200);
    }
}

#[tokio::test]
async fn a_body_that_breaks_off_reaches_the_app_as_broken() {
    let broken = stream::iter([Ok(ANN)]).chain(stream::iter([Err(io::Error::other("reset"))]));
    let reply = App::new(LOGIN).send(login(Body::from_stream(broken))).await;
    assert_eq!(reply.status, 400);
    assert!(String::from_utf8_lossy(&reply.body).contains("reset"));
}

#[tokio::test]
async fn an_unreadable_body_cannot_hide_an_account() {
    let app =
        App::new("attributes.id = { json = 'id', trust = 'accounts' }\nlimits.api = { per = 'id', rate = '1/s' }");
    assert_eq!(app.send(post("/", "id=k-1")).await.status, 400);
}
