//! Attributes from a body that is JSON or a form, whichever the client sends.

use crate::support::{App, Call, Log, post};

const LOGIN: &str = "
    attributes.name = { body = 'user.email', trust = 'client' }
    limits.login = { when.path = '/login', per = 'name', rate = '1/min' }";
const FORM: &str = "application/x-www-form-urlencoded";
const JSON: &str = "application/json";
const MULTIPART: &str = "multipart/form-data; boundary=XX";
const ANN: &str = r#"{"user": {"email": "ann@x.org"}}"#;

fn login(content_type: &str, body: &str) -> Call {
    post("/login", body.to_owned()).header("content-type", content_type)
}

/// Each part is what follows `form-data; ` in its head, and its content.
fn multipart(parts: &[(&str, &str)]) -> String {
    let part =
        |(head, content): &(&str, &str)| format!("--XX\r\nContent-Disposition: form-data; {head}\r\n\r\n{content}\r\n");
    parts.iter().map(part).collect::<String>() + "--XX--\r\n"
}

#[tokio::test]
async fn a_name_has_one_counter_however_it_is_sent() {
    let app = App::new(LOGIN);
    let form = "user%5Bemail%5D=ann%40x.org&password=a";
    assert_eq!(app.send(login(FORM, form)).await.body, form);
    let upload = [("name=photo; filename=\"a;b.png\"", "&user.email=x"), ("name=\"user[email]\"", "ann@x.org")];
    let same = [
        login(JSON, ANN),
        login(FORM, ANN),
        login(FORM, "a=1&User.Email=+ANN@x.org"),
        login(FORM, "[user][email]=ann@x.org"),
        login(FORM, "a=1;user_email=ann@x.org"),
        login(&format!("{FORM}; charset=ISO-8859-1"), form),
        login("text/plain", form),
        login(MULTIPART, &multipart(&upload)),
        login("Multipart/Form-Data; Boundary=\"XX\"", &multipart(&upload)),
        post("/login?user[email]=ann@x.org", ""),
    ];
    assert_eq!(app.statuses(same).await, [429; 10]);
    assert_eq!(app.send(login(FORM, "user[email]=bob@x.org")).await.status, 200);
}

#[tokio::test]
async fn a_body_without_the_field_lacks_the_attribute() {
    let other = multipart(&[("name=a", "1")]);
    for (kind, body) in [(FORM, ""), (FORM, "email=a&user[email_2]=b"), (JSON, "{}"), (MULTIPART, &other)] {
        assert_eq!(App::new(LOGIN).attribute("name", login(kind, body)).await, None, "{body}");
    }
}

#[tokio::test]
async fn a_request_that_can_be_read_as_two_names_is_turned_away() {
    let both_ways = r#"{"user": {"email": "ann@x.org"}, "a": "&user[email]=bob&"}"#;
    let calls = [
        login(FORM, both_ways),
        login(JSON, both_ways).header("content-type", FORM),
        login(FORM, "user[email]=ann&user.email=bob"),
        login(FORM, "user[email]=ann&a=1;user[email]=bob"),
        login(MULTIPART, &multipart(&[("name=user.email", "ann"), ("name=user.email", "bob")])),
        post("/login?user[email]=bob", ANN),
    ];
    assert_eq!(App::new(LOGIN).statuses(calls).await, [400; 6]);
    assert_eq!(App::new(LOGIN).attribute("name", login(JSON, both_ways)).await.unwrap(), "ann@x.org");
}

#[tokio::test]
async fn a_body_that_cannot_be_read_is_turned_away_and_charged_to_nobody() {
    let app = App::new(LOGIN);
    let part = |head| multipart(&[(head, "ann")]);
    let calls = [
        login(FORM, "user[email][]=ann"),
        login(FORM, r#"{"user": {"email": "ann"}, "n": NaN, "a": "&user[email]=bob&"}"#),
        login(FORM, "{\0\"\0"),
        login(FORM, "user[email]=bob").header("content-encoding", "br"),
        login(&format!("{JSON}; charset=utf-7"), ANN),
        login(&format!("{FORM}; charset=iso-8859-1"), "user[email]=ren%E9"),
        login("text/xml", "<user><email>ann</email></user>"),
        login("multipart/form-data", &part("name=user.email")),
        login(MULTIPART, &part("name=user.email").replace("\r\n", "\n")),
        login(MULTIPART, &part("name=a; name=user.email")),
        login(MULTIPART, &part("name=a; name*=utf-8''user.email")),
        login(MULTIPART, &part("name=\"user.\\email\"")),
        login(MULTIPART, &part("name=user.email\r\nContent-Transfer-Encoding: base64")),
    ];
    assert_eq!(app.statuses(calls).await, [400; 13]);
    assert_eq!(app.send(login(FORM, &"a".repeat(20_000))).await.status, 413);
    assert_eq!(app.statuses([post("/other", "<a/>"), login(JSON, ANN)]).await, [200, 200]);
}

#[tokio::test]
async fn failed_form_logins_lock_out_nobody_else_and_a_form_brings_no_more_guesses() {
    let recipe = include_str!("../../../../examples/recipes/login.toml");
    for policy in [recipe.to_owned(), recipe.replace("{ body =", "{ json =")] {
        let app = App::with(&policy, |layer| axum::Router::new().fallback(http::StatusCode::UNAUTHORIZED).layer(layer));
        let from = |n: u8, body: String| post("/auth/login", body).peer(&format!("198.51.100.{n}"));
        let users = (0..=100).map(|n| from(n, format!("email=user{n}")).header("content-type", FORM));
        assert_eq!(app.statuses(users).await, [401; 101]);
        assert_eq!(app.statuses((0..100).map(|n| from(n, r#"{"email": "ann"}"#.into()))).await, [401; 100]);
        let more = ["email=ann", r#"{"email": ["ann"]}"#].map(|body| from(200, body.into()));
        assert_eq!(app.statuses(more).await, [429, 400]);
    }
}

#[tokio::test]
async fn the_counter_that_unreadable_json_shares_is_named_once_with_the_cure() {
    let (log, app) = (Log::start(), App::new(&LOGIN.replace("body =", "json =")));
    assert_eq!(app.statuses([login(JSON, "{"), login(JSON, "["), login(JSON, ANN)]).await, [200, 429, 200]);
    log.assert_one(&["`name`", "share one counter", "`body`"]);
}
