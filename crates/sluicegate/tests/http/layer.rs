//! The layer's place in an app.

use std::convert::Infallible;
use std::net::SocketAddr;

use axum::extract::connect_info::MockConnectInfo;
use axum::middleware::{Next, from_fn};
use axum::{Extension, Router, routing};
use sluicegate::Decision;
use sluicegate::http::RateLimitLayer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tower::{ServiceBuilder, ServiceExt};

use crate::support::{App, Call, get};

const ONE: &str = "limits.api.rate = '1/min'";

fn without_peer() -> Call {
    Call(http::Request::default())
}

#[tokio::test]
async fn a_real_server_gives_the_layer_its_peer() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let service = App::new(ONE).router.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, service).into_future());

    let mut stream = TcpStream::connect(address).await.unwrap();
    let requests = "GET / HTTP/1.1\r\nhost: a\r\n\r\nGET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n";
    stream.write_all(requests.as_bytes()).await.unwrap();
    let mut replies = String::new();
    stream.read_to_string(&mut replies).await.unwrap();
    let statuses: Vec<_> = replies.lines().filter(|line| line.starts_with("HTTP/")).collect();
    assert_eq!(statuses, ["HTTP/1.1 200 OK", "HTTP/1.1 429 Too Many Requests"]);
    assert!(!replies.contains("chunked"), "{replies}");
}

#[tokio::test]
async fn a_missing_peer_address_is_a_loud_error() {
    let policies = [
        ONE,
        "attributes.client.first_of = ['user', 'ip']\nlimits.api = { per = 'client', rate = '1/min' }",
        "block.ip = '203.0.113.0/24'\nlimits.api = { per = [], rate = '1/min' }",
    ];
    for policy in policies {
        let reply = App::new(policy).send(without_peer()).await;
        assert_eq!(reply.status, 500, "{policy}");
        assert!(reply.json()["detail"].as_str().unwrap().contains("into_make_service_with_connect_info"));
    }
}

#[tokio::test]
async fn a_peer_address_can_come_another_way_or_not_be_needed() {
    let peer: SocketAddr = "192.0.2.1:1".parse().unwrap();
    let limited = |layer: RateLimitLayer| Router::new().fallback("").layer(layer);
    let apps = [
        App::with(ONE, |layer| limited(layer).layer(Extension(peer))),
        App::with(ONE, |layer| limited(layer).layer(MockConnectInfo(peer))),
        App::with(ONE, |layer| limited(layer.identify(|_, request| request.with("ip", "192.0.2.1")))),
        App::new("limits.api = { per = [], rate = '1/min' }"),
    ];
    for app in apps {
        assert_eq!(app.statuses([without_peer(), without_peer()]).await, [200, 429]);
    }
}

#[tokio::test]
async fn a_layer_on_one_route_leaves_the_others_alone() {
    let app =
        App::with(ONE, |layer| Router::new().route("/a", routing::get("").layer(layer)).route("/b", routing::get("")));
    assert_eq!(app.statuses(["/a", "/a", "/b", "/b"].map(get)).await, [200, 429, 200, 200]);
}

#[tokio::test]
async fn the_route_is_axums_and_the_path_is_whole_inside_a_nested_router() {
    let policy = "limits.api = { when = { path = '/v1/**' }, per = 'route', rate = '1/min' }";
    let routes = Router::new().route("/users/{id}", routing::get("")).route("/teams/{id}", routing::get(""));
    let app = App::with(policy, |layer| Router::new().nest("/v1", routes.layer(layer)));
    assert_eq!(app.statuses(["/v1/users/1", "/v1/users/2", "/v1/teams/1"].map(get)).await, [200, 429, 200]);
}

#[tokio::test]
async fn the_closure_brings_the_apps_user_tier_and_cost_and_the_handler_sees_the_decision() {
    #[derive(Clone)]
    struct User(String);

    let authenticate = async |mut request: axum::extract::Request, next: Next| {
        let user = User(request.uri().query().unwrap().to_owned());
        request.extensions_mut().insert(user);
        next.run(request).await
    };
    let remaining =
        async |Extension(decision): Extension<Decision>| decision.limits().next().unwrap().remaining().to_string();
    let app = App::with("limits.api = { per = 'user', rate = { default = '5/min', pro = '50/min' } }", |layer| {
        let layer = layer.identify(|parts, request| {
            let User(name) = parts.extensions.get().unwrap();
            request.with("user", name).with("tier", if name == "ann" { "pro" } else { "free" }).cost(3)
        });
        let pass_on = from_fn(async |request: axum::extract::Request, next: Next| next.run(request).await);
        Router::new()
            .fallback(remaining)
            .layer(ServiceBuilder::new().layer(from_fn(authenticate)).layer(layer).layer(pass_on))
    });
    assert_eq!(app.send(get("/?ann")).await.body, "47");
    assert_eq!(app.send(get("/?bob")).await.body, "2");
    assert_eq!(app.statuses(["/?ann", "/?bob"].map(get)).await, [200, 429]);
}

#[tokio::test]
async fn a_new_policy_is_followed_and_usage_kept() {
    let app = App::new(ONE);
    assert_eq!(app.statuses([get("/"), get("/")]).await, [200, 429]);
    app.http.limiter().set_policy("http.headers = ['draft-6']\nlimits.api.rate = '3/min'".parse().unwrap()).unwrap();
    assert_eq!(app.send(get("/")).await.three("ratelimit"), Some([3, 1, 60]));
}

#[tokio::test]
async fn any_tower_service_can_be_limited_and_keeps_its_error() {
    let layer = RateLimitLayer::from(App::new("limits.api = { per = [], rate = '1/min' }").http);
    let failing = ServiceBuilder::new()
        .layer(layer)
        .service_fn(async |_: http::Request<()>| Err::<http::Response<String>, _>("down"));
    assert_eq!(failing.clone().oneshot(http::Request::new(())).await.unwrap_err(), "down");
    assert_eq!(failing.oneshot(http::Request::new(())).await.unwrap().status(), 429);
}

#[tokio::test]
async fn a_body_of_another_type_does_not_escape_a_limit_on_its_field() {
    let policy = "attributes.name = { json = 'name', trust = 'client' }\nlimits.a = { per = 'name', rate = '1/min' }";
    let service = ServiceBuilder::new().layer(RateLimitLayer::from(App::new(policy).http));
    let service = service.service_fn(async |request: http::Request<String>| {
        Ok::<_, Infallible>(http::Response::new(request.into_body()))
    });
    for status in [200, 429] {
        let request = http::Request::new(r#"{"name": "ann"}"#.to_owned());
        assert_eq!(service.clone().oneshot(request).await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn a_grpc_call_is_refused_in_headers_alone_with_a_wait_that_fits_32_bits() {
    let call = |content_type| get("/").header("content-type", content_type);
    for (rate, pushback) in [("1/min", "60000"), ("1/365d", "2147483647")] {
        let app = App::new(&format!("limits.'100%'.rate = '{rate}'"));
        assert_eq!(app.send(call("application/grpc")).await.header("grpc-status"), None);

        let refused = app.send(call("application/grpc+proto")).await;
        assert_eq!(
            (refused.status, refused.header("content-type"), refused.body.len()),
            (200, Some("application/grpc"), 0)
        );
        assert_eq!(
            [refused.header("grpc-status"), refused.header("grpc-retry-pushback-ms")],
            [Some("8"), Some(pushback)]
        );
        assert!(refused.header("grpc-message").unwrap().starts_with("The limit '100%25' has no room"));
        assert_eq!(app.send(call("application/grpc-web")).await.status, 429);
    }
}

#[tokio::test]
async fn a_grpc_call_that_cannot_be_decided_gets_the_cause() {
    let reply = App::new(ONE).send(without_peer().header("content-type", "application/grpc")).await;
    assert_eq!([reply.header("grpc-status"), reply.header("grpc-retry-pushback-ms")], [Some("13"), None]);
    assert!(reply.header("grpc-message").unwrap().contains("peer's address"));
}

#[tokio::test]
async fn max_wait_holds_a_request_until_its_turn_and_refuses_one_whose_turn_is_too_far_off() {
    let app = App::new("limits.api = { rate = '1/100ms', max_wait = '100ms' }");
    assert_eq!(app.send(get("/")).await.status, 200);
    let too_many = async {
        let reply = app.send(get("/")).await;
        app.pass_ms(100);
        reply
    };
    let (held, refused) = tokio::join!(biased; app.send(get("/")), too_many);
    assert_eq!((held.status, refused.status), (200, 429));
}
