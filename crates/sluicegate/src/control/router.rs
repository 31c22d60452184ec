//! Puts each group of routes behind its guard, and serves the OpenAPI document that they add up to.

use axum::Router;
use axum::extract::State;
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::get;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use serde_json::Value;

use super::problem::Problem;
use super::{Control, admin, dashboard, guard, openapi};

/// `others` are served beside the control plane, and `described` is their part of the document.
pub(super) fn build(control: Control, others: Router, described: &Value) -> Router {
    let (admin, admin_described) = admin::routes().finish(&control);
    let document = Bytes::from(format!("{:#}\n", openapi::document(control.exposure, [&admin_described, described])));

    Router::new()
        .route("/openapi.json", get(([(CONTENT_TYPE, "application/json")], document)))
        .route("/metrics", get(metrics).route_layer(from_fn_with_state(control.clone(), guard::metrics)))
        .merge(admin)
        .merge(dashboard::routes().layer(from_fn_with_state(control.clone(), guard::page)))
        .with_state(control)
        .merge(others)
        .method_not_allowed_fallback(async |method: Method| {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route takes no {method}; see the Allow header"))
        })
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them"))
}

async fn metrics(State(control): State<Control>) -> impl IntoResponse {
    let of_process = control.process.as_ref().map(|process| process.metrics()).unwrap_or_default();
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], control.limiter().metrics() + &of_process)
}
