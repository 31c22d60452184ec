//! A sliding window over the whole API, and a token bucket on its upload route.
//!
//!     cargo run -p sluicegate --features tower --example uploads
//!     for n in 1 2 3 4; do curl -i -d hello localhost:3000/upload; done
//!
//! The fourth upload is refused, and costs nothing under the other limit.

use std::error::Error;
use std::net::SocketAddr;

use axum::Router;
use axum::body::Bytes;
use axum::routing::{get, post};
use sluicegate::http::RateLimitLayer;
use sluicegate::{Algorithm, LimitBuilder, Limiter, Policy};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app()?.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

pub(crate) fn app() -> Result<Router, sluicegate::Error> {
    let api = LimitBuilder::new("api", "100/min").algorithm(Algorithm::SlidingWindow);
    let upload = LimitBuilder::new("upload", "10/min").algorithm(Algorithm::TokenBucket).burst(3);
    let policy = Policy::builder().limit(api).limit(upload.when("path", ["/upload"])).build()?;

    Ok(Router::new()
        .route("/", get("hello\n"))
        .route("/upload", post(async |file: Bytes| format!("stored {} bytes\n", file.len())))
        .layer(RateLimitLayer::new(Limiter::new(policy)?)?))
}
