//! The app behind a gateway.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Json;
use bytes::Bytes;
use http::request::Parts;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

/// Describes each request in its reply. The headers `x-status` and `x-tokens` ask for a status and a reported cost,
/// and `x-reply-NAME` for a header.
pub(crate) struct App {
    pub(crate) port: u16,
    served: Arc<AtomicUsize>,
    runtime: Option<Runtime>,
}

impl App {
    pub(crate) fn start() -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let port = test_servers::free_port();
        let listener = runtime.block_on(TcpListener::bind(("127.0.0.1", port))).unwrap();
        let served = Arc::new(AtomicUsize::new(0));
        let count = served.clone();
        let describe = async move |head: Parts, body: Bytes| {
            count.fetch_add(usize::from(head.uri != "/healthz"), Ordering::SeqCst);
            let header = |name| head.headers.get(name).map(|value| value.to_str().unwrap().to_owned());
            let status: http::StatusCode = header("x-status").map_or(Default::default(), |text| text.parse().unwrap());
            let description = json!({
                "request": format!("{} {}", head.method, head.uri),
                "body_bytes": body.len(),
                "authorization": header("authorization"),
                "forwarded_for": header("x-forwarded-for"),
                "forwarded_proto": header("x-forwarded-proto"),
                "headers": format!("{:?}", head.headers),
            });
            let asked_for = head.headers.iter().filter_map(|(name, value)| {
                Some((name.as_str().strip_prefix("x-reply-")?.parse().unwrap(), value.clone()))
            });
            (
                status,
                asked_for.collect::<http::HeaderMap>(),
                [("x-tokens-used", header("x-tokens").unwrap_or("0".into()))],
                Json(description),
            )
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(describe)).into_future());
        Self { port, served, runtime: Some(runtime) }
    }

    /// How many requests have reached it, probes aside.
    pub(crate) fn served(&self) -> usize {
        self.served.load(Ordering::SeqCst)
    }

    pub(crate) fn stop(&mut self) {
        self.runtime = None;
    }
}
