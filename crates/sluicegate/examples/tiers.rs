//! Free and paid tiers from the app's own authentication, and a stricter limit on failed logins.
//!
//!     cargo run -p sluicegate --features tower --example tiers
//!     curl -i localhost:3000/ -H 'authorization: Bearer demo-paid'    # or demo-free, or no header
//!     for n in 1 2 3 4; do curl -i -d wrong localhost:3000/login; done

use std::error::Error;
use std::net::SocketAddr;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::map_request;
use axum::routing::{get, post};
use axum::{Extension, Router};
use sluicegate::http::RateLimitLayer;
use sluicegate::{Decision, Limiter};

const POLICY: &str = r#"
    [attributes]
    client = { first_of = ["user", "ip"] }

    [limits.api]
    per = "client"
    rate = { default = "10/min", free = "60/min", paid = "600/min" }

    [limits.login]
    when = { method = "POST", path = "/login" }
    rate = "3/15min"
    refund_on = ["2xx"]
"#;

#[derive(Clone)]
struct User {
    id: &'static str,
    plan: &'static str,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app()?.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

pub(crate) fn app() -> Result<Router, sluicegate::Error> {
    let limits = RateLimitLayer::new(Limiter::new(POLICY.parse()?)?)?;
    let limits = limits.identify(|parts, request| match parts.extensions.get::<User>() {
        Some(user) => request.with("user", user.id).with("tier", user.plan),
        None => request,
    });
    // The layer added last runs first.
    Ok(Router::new()
        .route("/", get(standing))
        .route("/login", post(login))
        .layer(limits)
        .layer(map_request(authenticate)))
}

/// Stands in for a session store.
async fn authenticate(mut request: Request) -> Request {
    let user = match request.headers().get(AUTHORIZATION).map(|value| value.as_bytes()) {
        Some(b"Bearer demo-free") => User { id: "u1", plan: "free" },
        Some(b"Bearer demo-paid") => User { id: "u2", plan: "paid" },
        _ => return request,
    };
    request.extensions_mut().insert(user);
    request
}

async fn standing(Extension(decision): Extension<Decision>) -> String {
    decision
        .limits()
        .map(|limit| format!("{}: {} of {} left\n", limit.name(), limit.remaining(), limit.limit()))
        .collect()
}

async fn login(password: String) -> StatusCode {
    if password == "demo" { StatusCode::OK } else { StatusCode::UNAUTHORIZED }
}
