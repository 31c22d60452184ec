//! The control port: its groups of routes, the guard of each, and the OpenAPI document that they add up to.

mod browser;
mod decisions;
mod readiness;
mod routes;

use std::net::SocketAddr;

use axum::Router;
use axum::extract::Request;
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use self::browser::Hosts;
pub(crate) use self::routes::Routes;
use crate::problem::{self, Problem};
use crate::server::Server;
use crate::{admin, dashboard, forward_auth};

/// For a port bound to `address`. On loopback, `names` are what it answers to besides `localhost`.
pub(crate) fn router(server: &Server, address: SocketAddr, names: &[String]) -> Router {
    let mut document = json!({});
    let mut mount = |routes: Routes, token: Option<&str>| routes.describe_in(&mut document, &guard_described(token));
    let open = mount(probes(), None).merge(mount(admin::open_routes(), None));
    let decisions = mount(decisions::routes(), Some("apiToken"));
    let gateways = mount(forward_auth::routes(), Some("apiToken"));
    let admin = [admin::routes(), admin::event_routes(), admin::billing_routes()];
    let admin = admin.into_iter().fold(Router::new(), |all, routes| all.merge(mount(routes, Some("adminToken"))));
    document["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    let document = Bytes::from(format!("{document:#}\n"));

    let hosts = Hosts::new(address, names);
    let (deciders, operators) = (server.tokens().decisions(address), server.tokens().admin(address));
    let decisions = guard(decisions, hosts.clone(), Hosts::check_origin);
    let decisions = guard(decisions.merge(gateways), deciders, |access, request| access.check(request.headers()));
    let admin = admin.layer(middleware::from_fn(admin::as_caller));
    let admin = guard(admin, (hosts.clone(), operators), |(hosts, access), request| {
        hosts.check_host(request)?;
        hosts.check_origin(request)?;
        access.check(request.headers())?;
        let has_body = [Method::POST, Method::PUT, Method::PATCH].contains(request.method());
        if has_body { problem::require_json(request.headers()) } else { Ok(()) }
    });

    open.merge(decisions)
        .merge(admin)
        .merge(guard(dashboard::routes(), hosts, Hosts::check_host))
        .method_not_allowed_fallback(async |method: Method| {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route takes no {method}; see the Allow header"))
        })
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them"))
        .layer(axum::Extension(Document(document)))
        .with_state(server.clone())
}

#[derive(Clone)]
struct Document(Bytes);

/// These never ask the store: the gate serves without it, so its loss is no reason to restart or remove an instance.
fn probes() -> Routes {
    Routes::new(include_str!("control/openapi.json"))
        .operation("health", async || "ok\n")
        .operation("readiness", readiness::answer)
        .operation("openapi", async |axum::Extension(Document(document))| {
            ([(CONTENT_TYPE, "application/json")], document)
        })
}

/// Lets a request reach `routes` only if `check` passes it.
fn guard<S>(routes: Router<Server>, state: S, check: fn(&S, &Request) -> Result<(), Problem>) -> Router<Server>
where
    S: Clone + Send + Sync + 'static,
{
    routes.layer(middleware::from_fn(move |request: Request, next: Next| {
        let verdict = check(&state, &request);
        async move {
            match verdict {
                Ok(()) => next.run(request).await,
                Err(problem) => problem.into_response(),
            }
        }
    }))
}

/// What a guard adds to the description of each operation behind it.
fn guard_described(token: Option<&str>) -> Value {
    let Some(token) = token else { return json!({"security": []}) };
    json!({
        "security": [{token: []}, {"tokenHeader": []}, {}],
        "responses": {
            "401": {"$ref": "#/components/responses/Unauthorized"},
            "403": {"$ref": "#/components/responses/Forbidden"},
        },
    })
}
