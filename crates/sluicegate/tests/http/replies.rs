//! What a client is told.

use axum::Router;
use serde_json::json;
use sluicegate::http::RateLimitLayer;
use sluicegate::{Limiter, Request};

use crate::support::{App, NOW, Reply, get};

const TWO: &str = "limits.api.rate = '600/min'\nlimits.burst.rate = '2/5s'\n";

async fn nth_reply(policy: &str, n: usize) -> Reply {
    let app = App::new(policy);
    app.statuses((1..n).map(|_| get("/"))).await;
    app.send(get("/")).await
}

#[tokio::test]
async fn an_admitted_response_lists_every_limit_and_singles_out_the_tightest() {
    let reply = nth_reply(TWO, 1).await;
    assert_eq!(reply.list("ratelimit-policy"), r#""api";q=600;w=60, "burst";q=2;w=5"#);
    assert_eq!(reply.list("ratelimit"), r#""api";r=599;t=60, "burst";r=1;t=5"#);
    assert_eq!(reply.three("x-ratelimit"), Some([2, 1, NOW + 5]));
    assert_eq!(reply.header("retry-after"), None);
}

#[tokio::test]
async fn a_refusal_names_the_limit_and_gives_no_time_later_than_the_wait() {
    let app = App::new(TWO);
    for pause_ms in [2000, 500] {
        app.send(get("/")).await;
        app.pass_ms(pause_ms);
    }
    let reply = app.send(get("/")).await;
    assert_eq!((reply.status, reply.header("retry-after")), (429, Some("3")));
    assert_eq!(reply.list("ratelimit"), r#""api";r=598, "burst";r=0;t=3"#);
    assert_eq!(reply.three("x-ratelimit"), Some([2, 0, NOW + 5]));
    assert_eq!(reply.header("content-type"), Some("application/problem+json"));
    let problem = json!({
        "type": "https://iana.org/assignments/http-problem-types#quota-exceeded",
        "title": "Too Many Requests",
        "status": 429,
        "detail": "The limit 'burst' has no room for this request. Try again in 3 seconds.",
        "reason": "over-limit",
        "violated-policies": ["burst"],
        "retry_after": 3,
        "retry_after_ms": 2500,
    });
    assert_eq!(reply.json(), problem);
}

#[tokio::test]
async fn a_client_that_waits_for_retry_after_is_admitted() {
    let mut random = fastrand::Rng::with_seed(7);
    for algorithm in ["sliding-log", "sliding-window", "token-bucket", "fixed-window"] {
        let app = App::new(&format!("limits.a = {{ rate = '3/7300ms', algorithm = '{algorithm}' }}\n{TWO}"));
        let mut refusals = 0;
        for _ in 0..100 {
            app.pass_ms(random.u64(..1500));
            if let Some(seconds) = app.send(get("/")).await.header("retry-after") {
                refusals += 1;
                app.pass_ms(seconds.parse::<u64>().unwrap() * 1000);
                assert_eq!(app.send(get("/")).await.status, 200, "{algorithm}");
            }
        }
        assert!(refusals > 10, "{algorithm}");
    }
}

#[tokio::test]
async fn an_empty_bucket_gives_the_time_to_its_next_token() {
    let reply = nth_reply("limits.api = { rate = '60/min', algorithm = 'token-bucket' }", 60).await;
    assert_eq!((reply.status, reply.list("ratelimit")), (200, r#""api";r=0;t=1"#));
    assert_eq!(reply.three("x-ratelimit"), Some([60, 0, NOW + 60]));
}

#[tokio::test]
async fn t_is_the_first_second_in_which_more_is_left() {
    let (mut random, client) = (fastrand::Rng::with_seed(7), Request::new().with("ip", "192.0.2.1"));
    for algorithm in ["sliding-log", "sliding-window", "token-bucket", "fixed-window"] {
        let app = App::new(&format!("limits.a = {{ rate = '9/20s', algorithm = '{algorithm}' }}"));
        let left = async || app.http.limiter().peek(&client).await.unwrap().limits().next().unwrap().remaining();
        for _ in 0..50 {
            for _ in 0..random.usize(..5) {
                app.http.limiter().record(&[client.clone().cost(random.u64(1..3))]).await.unwrap();
                app.pass_ms(random.u64(..1500));
            }
            let (decision, mut headers) = (app.http.limiter().check(&client).await.unwrap(), http::HeaderMap::new());
            app.http.policy().write_headers(&decision, &mut headers);
            let (_, seconds) = headers["ratelimit"].to_str().unwrap().split_once(";t=").unwrap();
            let before = left().await;
            app.pass_ms((seconds.parse::<u64>().unwrap() - 1) * 1000);
            assert_eq!(left().await, before, "{algorithm}");
            app.pass_ms(1000);
            assert!(left().await > before, "{algorithm}");
        }
    }
}

#[tokio::test]
async fn a_refusal_by_a_hidden_limit_leaves_the_others_their_own_reset() {
    let reply = nth_reply("limits.a = { rate = '1/5s', headers = false }\nlimits.b.rate = '9/hour'", 2).await;
    assert_eq!((reply.header("retry-after"), reply.list("ratelimit")), (Some("5"), r#""b";r=8"#));
    assert_eq!(reply.three("x-ratelimit"), Some([9, 8, NOW + 3600]));
}

#[tokio::test]
async fn a_banned_client_whose_cost_never_fits_is_not_told_to_wait() {
    let app = App::new("prices = [{ when = { path = '/big' }, cost = 9 }]\nlimits.a.rate = '5/min'");
    app.http.limiter().ban("ip", "192.0.2.1", std::time::Duration::from_secs(1)).await.unwrap();
    for (path, reason, wait) in [("/big", "never-fits", None), ("/small", "banned", Some("1"))] {
        let reply = app.send(get(path)).await;
        assert_eq!((&reply.json()["reason"], reply.header("retry-after")), (&json!(reason), wait));
    }
}

#[tokio::test]
async fn a_wait_under_a_second_is_rounded_up() {
    let reply = nth_reply("limits.api.rate = '1/250ms'", 2).await;
    assert_eq!(reply.header("retry-after"), Some("1"));
    assert_eq!(reply.list("ratelimit-policy"), r#""api";q=1"#);
}

#[tokio::test]
async fn the_reset_time_does_not_move_while_the_app_works() {
    let app = App::new("limits.api = { rate = '5/min', algorithm = 'fixed-window' }");
    let decision = app.http.limiter().check(&Request::new().with("ip", "192.0.2.1")).await.unwrap();
    app.pass_ms(1500);
    let mut headers = http::HeaderMap::new();
    app.http.policy().write_headers(&decision, &mut headers);
    assert_eq!(headers["x-ratelimit-reset"], (NOW + 60).to_string());
}

#[tokio::test]
async fn other_units_slots_and_bursts_are_marked_and_the_x_fields_speak_of_requests() {
    let policy = r#"
        limits.tokens = { rate = "3/min", unit = "tokens" }
        limits.odd = { rate = "1000000000000/day", unit = 'é"' }
        limits.size = { rate = "9/min", unit = "content-bytes" }
        limits.slots = { concurrency = 2 }
        limits.upload = { rate = "100/hour", algorithm = "token-bucket", burst = 10 }
    "#;
    let reply = nth_reply(policy, 1).await;
    let policies = [
        r#""tokens";q=3;sluicegate-unit="tokens";w=60"#,
        r#""odd";q=1000000000000;sluicegate-unit="%C3%A9%22";w=86400"#,
        r#""size";q=9;qu="content-bytes";w=60"#,
        r#""slots";q=2;qu="concurrent-requests""#,
        r#""upload";q=10;w=360"#,
    ];
    assert_eq!(reply.list("ratelimit-policy"), policies.join(", "));
    assert!(reply.list("ratelimit").ends_with(r#""slots";r=1, "upload";r=9;t=36"#));
    assert_eq!(reply.three("x-ratelimit"), Some([10, 9, NOW + 36]));
}

#[tokio::test]
async fn a_refusal_is_json_whatever_a_limit_may_be_called() {
    let limit = |name: &str| format!("limits.{}.rate = '1/s'\n", json!(name));
    let characters = ('\0'..='\x7f').filter(|c| limit(&format!("a{c}b")).parse::<sluicegate::Policy>().is_ok());
    let name = format!("a{}b", String::from_iter(characters));
    assert!(name.len() > 80, "{name}");
    let problem = nth_reply(&(limit(&name) + &limit("other")), 2).await.json();
    assert_eq!(problem["violated-policies"], json!([name, "other"]));
    assert!(problem["detail"].as_str().unwrap().ends_with("Try again in 1 second."), "{problem}");
}

#[tokio::test]
async fn each_kind_of_refusal_has_its_status_type_and_wait() {
    let key = "attributes.key = { bearer = true, trust = 'client' }";
    let cases = [
        ("limits.a.rate = '0/min'", 429, "#quota-exceeded", None, "allows this client nothing"),
        (
            "prices = [{ when = { path = '/' }, cost = 9 }]\nlimits.a.rate = '5/min'",
            429,
            "#quota-exceeded",
            None,
            "costs more",
        ),
        ("limits.a = { rate = '1/min', ban = '1h' }", 429, "#abnormal-usage-detected", Some("3600"), "banned"),
        ("limits.a = { rate = '1/min', status = 503 }", 503, "#temporary-reduced-capacity", Some("60"), "no room"),
        ("block.ip = '192.0.2.0/24'\nlimits.a.rate = '1/min'", 403, "about:blank", None, "blocked"),
        (
            &format!("{key}\nlimits.a = {{ per = 'key', rate = '1/min', on_missing = 'deny' }}"),
            429,
            "about:blank",
            None,
            "lacks",
        ),
    ];
    for (policy, status, kind, wait, words) in cases {
        let reply = nth_reply(policy, 3).await;
        let problem = reply.json();
        assert_eq!((reply.status, reply.header("retry-after")), (status, wait), "{policy}");
        assert_eq!(reply.header("x-should-retry"), wait.is_none().then_some("false"), "{policy}");
        assert_eq!(problem["status"], status);
        assert!(problem["type"].as_str().unwrap().ends_with(kind), "{problem}");
        assert!(problem["detail"].as_str().unwrap().contains(words), "{problem}");
    }
}

#[cfg(feature = "redis")]
#[tokio::test]
async fn failing_closed_is_503_and_an_uncounted_limit_shows_no_numbers() {
    for (mode, status) in [("deny", 503), ("allow", 200)] {
        let url = format!("redis://127.0.0.1:{}", test_servers::free_port());
        let reply = nth_reply(&format!("store = {{ url = '{url}', on_failure = '{mode}' }}\n{TWO}"), 1).await;
        assert_eq!((reply.status, reply.header("ratelimit"), reply.three("x-ratelimit")), (status, None, None));
        assert_eq!(reply.header("retry-after").is_some(), status == 503);
    }
}

#[tokio::test]
async fn shadow_hidden_and_exempt_limits_leave_no_headers() {
    let policies = [
        "limits.a = { rate = '1/min', shadow = true }",
        "limits.a = { rate = '9/min', headers = false }",
        "exempt.path = '/'\nlimits.a.rate = '1/min'",
        "http.headers = []\nlimits.a.rate = '9/min'",
    ];
    for policy in policies {
        let reply = nth_reply(policy, 2).await;
        assert_eq!(reply.status, 200);
        assert!(!reply.headers.keys().any(|name| name.as_str().contains("ratelimit")), "{policy}");
    }
    assert_eq!(nth_reply("limits.a = { rate = '1/min', headers = false }", 2).await.header("retry-after"), Some("60"));
}

#[tokio::test]
async fn older_drafts_can_be_chosen() {
    let six = nth_reply(&format!("http.headers = ['draft-6']\n{TWO}"), 1).await;
    assert_eq!((six.three("ratelimit"), six.list("ratelimit-policy")), (Some([2, 1, 5]), "2;w=5"));
    assert_eq!((six.header("ratelimit"), six.three("x-ratelimit")), (None, None));

    let seven = nth_reply(&format!("http.headers = ['draft-7']\n{TWO}"), 1).await;
    assert_eq!(
        (seven.header("ratelimit").unwrap(), seven.list("ratelimit-policy")),
        ("limit=2, remaining=1, reset=5", "2;w=5")
    );
    assert!(sfv::Parser::new(seven.header("ratelimit").unwrap()).parse::<sfv::Dictionary>().is_ok());
}

#[tokio::test]
async fn a_refusal_can_have_its_own_body_and_cors_headers() {
    let policy = r#"
        http.refusal_body = '{"error": "slow down"}'
        http.refusal_headers = { access-control-allow-origin = "*", access-control-expose-headers = "retry-after" }
        limits.api.rate = "1/min"
    "#;
    let reply = nth_reply(policy, 2).await;
    assert_eq!((reply.json(), reply.header("content-type")), (json!({"error": "slow down"}), Some("application/json")));
    assert_eq!(reply.header("access-control-allow-origin"), Some("*"));
    assert_eq!(reply.header("access-control-expose-headers"), Some("retry-after"));
    assert_eq!(nth_reply(policy, 1).await.header("access-control-allow-origin"), None);
}

#[tokio::test]
async fn an_origins_lists_are_joined_and_the_tighter_x_fields_stand() {
    for (theirs, expected) in [("0", [7, 0, 99]), ("6", [2, 1, NOW + 5]), ("many", [2, 1, NOW + 5])] {
        let headers = axum::response::AppendHeaders([
            ("ratelimit", r#""one";r=5;t=9"#),
            ("ratelimit", r#""two";r=6"#),
            ("x-ratelimit-limit", "7"),
            ("x-ratelimit-remaining", theirs),
            ("x-ratelimit-reset", "99"),
        ]);
        let reply = App::with(TWO, |layer| Router::new().fallback((headers, "")).layer(layer)).send(get("/")).await;
        assert_eq!(reply.list("ratelimit"), r#""one";r=5;t=9, "two";r=6, "api";r=599;t=60, "burst";r=1;t=5"#);
        assert_eq!(reply.three("x-ratelimit"), Some(expected));
    }
}

#[tokio::test]
async fn an_inner_layers_refusal_stays_true_through_an_outer_one() {
    let clock = sluicegate::Clock::manual(NOW * 1000);
    let inner = RateLimitLayer::new(Limiter::with_clock("limits.inner.rate = '1/5s'".parse().unwrap(), clock).unwrap());
    let app =
        App::with("limits.outer.rate = '9/min'", |outer| Router::new().fallback("").layer(inner.unwrap()).layer(outer));
    app.send(get("/")).await;
    let reply = app.send(get("/")).await;
    assert_eq!((reply.status, reply.header("retry-after")), (429, Some("5")));
    assert_eq!(reply.list("ratelimit"), r#""inner";r=0;t=5, "outer";r=7"#);
    assert_eq!(reply.three("x-ratelimit"), Some([1, 0, NOW + 5]));
}
