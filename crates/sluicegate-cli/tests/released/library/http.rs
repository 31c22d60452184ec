//! Written against release 0.1.0, and never edited to pass: if it fails, mend the library.
//!
//! The tower layer, and the steps that a server without it takes.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::routing::post;
use axum::{Extension, Router};
use http::{HeaderMap, Response, StatusCode};
use http_body_util::BodyExt;
use serde_json::Value;
use sluicegate::http::{HttpLimiter, Incoming, RateLimitLayer, Rejection, ResponseBody};
use sluicegate::{Decision, Settlement};
use tower::{Layer, ServiceExt};

use super::{left, limiter, remaining, user};

const PROXY: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1));
const CLIENT: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));

const LOGIN: &str = "
    http = { trusted_proxies = '10.0.0.0/8', max_body = 100 }
    attributes.user = { json = 'email', trust = 'client' }
    limits.login = { when.path = '/login', per = 'user', rate = '2/min', refund_on = '5xx' }";
const CHAT: &str = "
    limits.api = { per = 'user', rate = '10/min' }
    limits.llm = { per = 'user', rate = '100/min', unit = 'tokens' }";
const EMAIL: &str = r#"{"email": "Ann"}"#;

async fn text(body: impl http_body::Body<Error: std::fmt::Debug>) -> String {
    String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap()
}

#[tokio::test]
async fn the_layer_identifies_settles_and_refuses() {
    let limiter = limiter(CHAT);
    let layer = RateLimitLayer::new(limiter.clone()).unwrap().identify(|parts, request| {
        request.with("user", parts.headers["x-user"].to_str().unwrap()).cost_in("tokens", 60).reserve()
    });
    let chat = async |Extension(decision): Extension<Decision>| {
        (Extension(Settlement::new().cost_in("tokens", 50)), format!("{:?}", remaining(&decision)))
    };
    let app = Router::new().route("/", post(chat)).layer(layer);
    let send = || {
        let request = http::Request::post("/").header("x-user", "ann");
        let request = request.extension(ConnectInfo(SocketAddr::new(CLIENT, 1)));
        app.clone().oneshot(request.body(Body::empty()).unwrap())
    };

    let admitted = send().await.unwrap();
    assert_eq!(admitted.headers()["x-ratelimit-remaining"], "9");
    assert_eq!(text(admitted.into_body()).await, "[9, 40]");
    assert_eq!(left(&limiter, &user("ann")).await, [9, 50]);

    let refused = send().await.unwrap();
    assert_eq!(refused.status(), StatusCode::TOO_MANY_REQUESTS);
    assert_eq!(refused.headers()["retry-after"], "60");
    assert_eq!(serde_json::from_str::<Value>(&text(refused.into_body()).await).unwrap()["reason"], "over-limit");
}

#[tokio::test]
async fn the_layer_wraps_any_service_and_follows_the_policy() {
    let http = HttpLimiter::new(limiter("limits.api.rate = '1/min'")).unwrap();
    let app = tower::service_fn(async |_: http::Request<String>| Ok::<_, ()>(Response::new(String::from("ok"))));
    let service = RateLimitLayer::from(http.clone()).layer(app);
    let status = async || {
        let request = http::Request::get("/").extension(SocketAddr::new(CLIENT, 1)).body(String::new());
        service.clone().oneshot(request.unwrap()).await.unwrap().status()
    };
    assert_eq!([status().await, status().await], [200, 429]);
    http.set_policy("limits.api.rate = '2/min'".parse().unwrap()).unwrap();
    assert_eq!([status().await, status().await], [200, 429]);
}

#[tokio::test]
async fn an_http_request_becomes_attributes() {
    let policy = HttpLimiter::new(limiter(LOGIN)).unwrap().policy();
    let request = http::Request::post("/login?a=1").header("x-forwarded-for", CLIENT.to_string());
    let (parts, ()) = request.body(()).unwrap().into_parts();
    assert!(policy.trusts(PROXY) && !policy.trusts(CLIENT));
    assert_eq!(policy.client_address(PROXY, &parts.headers), CLIENT);

    let incoming = Incoming::from_parts(&parts, PROXY).host("example.com").route("/{page}");
    assert_eq!(policy.body_limit(&incoming), Some(100));
    assert_eq!(policy.body_limit(&Incoming::new("GET", "/", &parts.headers, PROXY)), None);
    let body = policy.read_body(&incoming, Body::from(EMAIL)).await;
    let request = policy.request(&incoming.body(body.start())).await.unwrap();
    let values = ["ip", "method", "path", "host", "route"].map(|name| request.get(name).unwrap());
    assert_eq!(values, ["192.0.2.1", "POST", "/login", "example.com", "/{page}"]);
    assert!(request.get("user").unwrap().eq_ignore_ascii_case("ann"));
    drop(request);
    assert_eq!(text(body).await, EMAIL);

    let request = policy.request(&incoming.client(PROXY).body(EMAIL.as_bytes())).await.unwrap();
    assert_eq!(request.get("ip"), Some("10.0.0.1"));
}

#[tokio::test]
async fn a_server_writes_its_own_replies_and_settles() {
    let http = HttpLimiter::new(limiter(LOGIN)).unwrap();
    let (limiter, policy, login) = (http.limiter(), http.policy(), user("ann").with("path", "/login"));
    let guard = |decision: &Decision| limiter.guard(decision.ticket().unwrap().clone());

    let (decision, mut headers) = (limiter.check(&login).await.unwrap(), HeaderMap::new());
    policy.write_headers(&decision, &mut headers);
    assert_eq!(headers["ratelimit-policy"], r#""login";q=2;w=60"#);
    assert!(headers["ratelimit"].to_str().unwrap().starts_with(r#""login";r=1"#));
    let mut failed = guard(&decision);
    policy.record(&mut failed, StatusCode::BAD_GATEWAY, &headers);
    drop(failed);
    assert_eq!(left(limiter, &login).await, [2]);

    let decision = limiter.check(&login.clone().cost(2)).await.unwrap();
    let response = policy.finish(&decision, Some(guard(&decision)), Response::new(Body::from("ok"))).await;
    assert_eq!(response.headers()["x-ratelimit-remaining"], "0");
    assert_eq!(text(response.into_body()).await, "ok");

    let refusal = policy.refusal(&limiter.check(&login).await.unwrap());
    assert_eq!(refusal.status(), StatusCode::TOO_MANY_REQUESTS);
    assert_eq!(text(ResponseBody::<Body>::from(refusal.body().clone())).await, *refusal.body());
}

#[tokio::test]
async fn a_request_that_cannot_be_decided_is_rejected() {
    let http = HttpLimiter::new(limiter(LOGIN)).unwrap();
    let (policy, headers) = (http.policy(), HeaderMap::new());
    let too_long = Incoming::new("POST", "/login", &headers, CLIENT).body(&[b' '; 101]);
    let rejection = policy.request(&too_long).await.unwrap_err();
    assert_eq!([rejection.status(), policy.rejection(&rejection).status()], [413, 413]);
    let error = http.limiter().check(&user("ann").cost(u64::MAX)).await.unwrap_err();
    assert_eq!(Rejection::from(error).status(), 400);
}
