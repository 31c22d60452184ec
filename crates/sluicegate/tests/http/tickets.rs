//! Settling a request from its response: refunds, true costs and slots.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{Path, RawQuery};
use axum::{Extension, Router, routing};
use futures_util::future::join_all;
use futures_util::{FutureExt, stream};
use http::{HeaderMap, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use sluicegate::{LimitBuilder, Policy, Settlement};
use tokio::sync::Semaphore;

use crate::support::{App, get};

const LOGIN: &str = "limits.login = { rate = '5/15min', refund_on = ['2xx'] }";
const SLOT: &str = "limits.exports.concurrency = 1";
const HELD_SLOT: &str = "limits.exports = { concurrency = 1, on_disconnect = 'hold' }";
const TOKENS: &str = "
    prices = [{ when = { path = '/**' }, cost = { tokens = 100 } }]
    limits.tokens = { unit = 'tokens', rate = '1000/min', cost_header = 'x-tokens' }
";

fn answering(policy: &str, routes: Router) -> App {
    App::with(policy, |layer| routes.layer(layer))
}

fn with_status() -> Router {
    Router::new().route("/{status}", routing::get(async |Path(status)| StatusCode::from_u16(status).unwrap()))
}

fn streamed(frames: impl IntoIterator<Item = Frame<Bytes>, IntoIter: Send + 'static>) -> Body {
    Body::new(StreamBody::new(stream::iter(frames.into_iter().map(Ok::<_, Infallible>))))
}

async fn only_failures_count(app: App) {
    assert_eq!(app.statuses((0..4).map(|_| get("/401"))).await, [401; 4]);
    assert_eq!(app.statuses((0..20).map(|_| get("/200"))).await, [200; 20]);
    assert_eq!(app.statuses(["/401", "/200"].map(get)).await, [401, 429]);
}

#[tokio::test]
async fn only_failed_logins_count() {
    only_failures_count(answering(LOGIN, with_status())).await;
}

#[cfg(feature = "redis")]
#[tokio::test]
async fn a_refund_is_in_redis_before_the_client_has_its_response() {
    let redis = test_servers::Redis::start();
    let app = answering(&format!("store = {{ url = '{}', timeout = '10s' }}\n{LOGIN}", redis.url()), with_status());
    app.http.limiter().ready().await;
    only_failures_count(app).await;
}

#[tokio::test]
async fn a_hundred_parallel_guesses_get_five_tries() {
    let gate = Arc::new(Semaphore::new(0));
    let waiting = gate.clone();
    let guess = async move || waiting.acquire().await.map_or(StatusCode::UNAUTHORIZED, |_| StatusCode::OK);
    let app = answering(LOGIN, Router::new().fallback(guess));
    let mut guesses: Vec<_> = (0..100).map(|_| Box::pin(app.send(get("/")))).collect();
    guesses.retain_mut(|guess| guess.now_or_never().inspect(|reply| assert_eq!(reply.status, 429)).is_none());
    gate.close();
    assert_eq!(join_all(guesses).await.iter().map(|reply| reply.status).collect::<Vec<_>>(), [401; 5]);
}

#[tokio::test]
async fn a_cost_header_corrects_the_estimate_up_or_down() {
    let routes = Router::new().fallback(async |RawQuery(cost): RawQuery| [("x-tokens", cost.unwrap())]);
    let cases = [("30", 30), ("0", 0), ("2500", 2500), ("12.5", 13), ("-1", 100), ("NaN", 100), ("lots", 100)];
    for (cost, counted) in cases {
        let app = answering(TOKENS, routes.clone());
        app.send(get(&format!("/?{cost}"))).await;
        assert_eq!(app.used().await, counted, "{cost}");
    }
}

#[tokio::test]
async fn a_streamed_response_can_give_its_cost_in_a_trailer() {
    let trailers = HeaderMap::from_iter([("x-tokens".parse().unwrap(), 700.into())]);
    let handler = async move || streamed([Frame::data("text".into()), Frame::trailers(trailers)]);
    let refunding = "limits.api = { rate = '1000/min', refund_on = '5xx', cost_header = 'x-tokens' }";
    for (policy, estimate) in [(TOKENS, 100), (refunding, 1)] {
        let app = answering(policy, Router::new().fallback(handler.clone()));
        let response = app.start(get("/")).await;
        assert_eq!(app.used().await, estimate);
        assert_eq!(response.into_body().collect().await.unwrap().trailers().unwrap()["x-tokens"], "700");
        assert_eq!(app.used().await, 700);
    }
}

#[tokio::test]
async fn a_refund_does_not_wait_for_a_streamed_body() {
    let app = answering(LOGIN, Router::new().fallback(async || streamed([Frame::data("text".into())])));
    let _unread = app.start(get("/")).await;
    assert_eq!(app.used().await, 0);
}

#[tokio::test]
async fn a_handler_can_settle_what_the_closure_reserved() {
    let app = App::with("limits.tokens = { unit = 'tokens', rate = '1000/min' }", |layer| {
        let routes = Router::new().fallback(async || (Extension(Settlement::new().cost_in("tokens", 42)), "text"));
        routes.layer(layer.identify(|_, request| request.cost_in("tokens", 500).reserve()))
    });
    app.send(get("/")).await;
    assert_eq!(app.used().await, 42);
}

#[tokio::test]
async fn a_slot_is_held_until_the_body_ends() {
    let app =
        answering(SLOT, Router::new().fallback(async || streamed(["a", "b"].map(|text| Frame::data(text.into())))));
    let mut body = app.start(get("/")).await.into_body();
    body.frame().await.unwrap().unwrap();
    assert_eq!(app.send(get("/")).await.status, 429);
    while body.frame().await.is_some() {}
    assert_eq!(app.send(get("/")).await.status, 200);
}

#[tokio::test]
async fn a_slot_is_freed_when_the_client_goes_away() {
    let app = answering(SLOT, Router::new().route("/hang", routing::get(std::future::pending::<()>)).fallback("text"));
    let unread = app.start(get("/")).await;
    assert_eq!(app.used().await, 1);
    drop(unread);
    assert_eq!(app.used().await, 0);

    let mut unanswered = Box::pin(app.start(get("/hang")));
    assert!((&mut unanswered).now_or_never().is_none());
    assert_eq!(app.used().await, 1);
    drop(unanswered);
    assert_eq!(app.used().await, 0);
}

#[tokio::test]
async fn hanging_up_earns_no_refund() {
    let app = answering(LOGIN, Router::new().fallback(std::future::pending::<()>));
    assert!(app.start(get("/")).now_or_never().is_none());
    assert_eq!(app.used().await, 1);
}

#[tokio::test]
async fn a_held_slot_outlasts_its_client_until_the_handler_and_its_body_have_finished() {
    for leaves_in_body in [false, true] {
        let (steps, finished) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
        let (waiting, finishing) = (steps.clone(), finished.clone());
        let handler = async move || {
            waiting.acquire().await.unwrap().forget();
            Body::from_stream(stream::once(async move {
                waiting.acquire().await.unwrap().forget();
                finishing.add_permits(1);
                Ok::<_, Infallible>("done")
            }))
        };
        let app = answering(HELD_SLOT, Router::new().fallback(handler));
        steps.add_permits(leaves_in_body.into());
        assert_eq!(app.start(get("/")).now_or_never().is_some(), leaves_in_body);

        steps.add_permits((!leaves_in_body).into());
        while steps.available_permits() > 0 {
            tokio::task::yield_now().await;
        }
        assert_eq!(app.send(get("/")).await.status, 429);
        steps.add_permits(1);
        app.until_used(0).await;
        assert_eq!(finished.available_permits(), 1);
    }
}

#[tokio::test]
async fn a_held_slot_is_free_as_soon_as_its_response_has_been_read() {
    let routes = Router::new().route("/empty", routing::get(())).fallback("text");
    let app = answering(HELD_SLOT, routes);
    assert_eq!(app.statuses(["/", "/empty", "/"].map(get)).await, [200; 3]);
}

#[tokio::test]
async fn a_body_without_end_loses_its_held_slot_after_ten_leases() {
    let endless = async || Body::from_stream(stream::repeat(Ok::<_, Infallible>("more")));
    let policy = "limits.exports = { concurrency = 1, on_disconnect = 'hold', lease = '100ms' }";
    let app = answering(policy, Router::new().fallback(endless));
    drop(app.start(get("/")).await);
    assert_eq!(app.used().await, 1);
    app.until_used(0).await;
}

#[test]
fn on_disconnect_is_a_choice_of_two_and_needs_a_slot() {
    let error = |limit| Policy::builder().limit(limit).build().err().map(|error| error.to_string());
    assert_eq!(error(LimitBuilder::concurrency("a", 1).on_disconnect("release")), None);
    assert!(error(LimitBuilder::concurrency("a", 1).on_disconnect("keep")).unwrap().contains("hold"));
    assert!(error(LimitBuilder::new("a", "1/s").on_disconnect("hold")).unwrap().contains("goes with `concurrency`"));
}
