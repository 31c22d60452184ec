//! An app behind the layer, on a clock that stands still, and requests to it.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::ConnectInfo;
use http::{HeaderMap, HeaderValue};
use serde_json::Value;
use sluicegate::http::{HttpLimiter, Incoming, RateLimitLayer};
use sluicegate::{Clock, Limiter, Request};
use tower::ServiceExt;
use tracing::field::Field;
use tracing::span;

/// A whole minute, in Unix seconds.
pub(crate) const NOW: u64 = 1_800_000_000;
pub(crate) const CLIENT: &str = "192.0.2.1";

pub(crate) struct App {
    pub(crate) http: HttpLimiter,
    pub(crate) router: Router,
    clock: Clock,
}

impl App {
    /// Answers any path with the request's body.
    pub(crate) fn new(policy: &str) -> Self {
        Self::with(policy, |layer| Router::new().fallback(async |body: Bytes| body).layer(layer))
    }

    pub(crate) fn with(policy: &str, router: impl FnOnce(RateLimitLayer) -> Router) -> Self {
        let clock = Clock::manual(NOW * 1000);
        let http = HttpLimiter::new(Limiter::with_clock(policy.parse().unwrap(), clock.clone()).unwrap()).unwrap();
        Self { router: router(http.clone().into()), http, clock }
    }

    pub(crate) fn pass_ms(&self, ms: u64) {
        self.clock.set(self.clock.now_ms() + ms);
    }

    /// The response, with its body still to be read.
    pub(crate) async fn start(&self, call: Call) -> http::Response<Body> {
        self.router.clone().oneshot(call.0).await.unwrap()
    }

    pub(crate) async fn send(&self, call: Call) -> Reply {
        let (parts, body) = self.start(call).await.into_parts();
        Reply { status: parts.status.as_u16(), headers: parts.headers, body: to_bytes(body, usize::MAX).await.unwrap() }
    }

    pub(crate) async fn statuses(&self, calls: impl IntoIterator<Item = Call>) -> Vec<u16> {
        let mut statuses = Vec::new();
        for call in calls {
            statuses.push(self.send(call).await.status);
        }
        statuses
    }

    /// What [`CLIENT`] has used of the first limit.
    pub(crate) async fn used(&self) -> u64 {
        self.http.limiter().usage(&Request::new().with("ip", CLIENT)).await.unwrap().limits().next().unwrap().used()
    }

    pub(crate) async fn until_used(&self, amount: u64) {
        let polling = async {
            while self.used().await != amount {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::time::timeout(test_servers::PATIENCE, polling).await.expect("the ticket to be settled");
    }

    /// What the front door finds for one attribute.
    pub(crate) async fn attribute(&self, name: &str, call: Call) -> Option<String> {
        let (parts, body) = call.0.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        let ConnectInfo::<SocketAddr>(peer) = parts.extensions.get().unwrap();
        let policy = self.http.policy();
        let request = policy.request(&Incoming::from_parts(&parts, peer.ip()).body(&body)).await.unwrap();
        request.get(name).map(str::to_owned)
    }
}

pub(crate) struct Call(pub(crate) http::Request<Body>);

pub(crate) fn call(method: &str, target: &str) -> Call {
    Call(http::Request::builder().method(method).uri(target).body(Body::empty()).unwrap()).peer(CLIENT)
}

pub(crate) fn get(target: &str) -> Call {
    call("GET", target)
}

pub(crate) fn post(target: &str, body: impl Into<Body>) -> Call {
    Call(call("POST", target).0.map(|_| body.into()))
}

impl Call {
    pub(crate) fn peer(mut self, address: &str) -> Self {
        self.0.extensions_mut().insert(ConnectInfo(SocketAddr::new(address.parse().unwrap(), 50_000)));
        self
    }

    pub(crate) fn header(mut self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        self.0.headers_mut().append(name, HeaderValue::from_bytes(value.as_ref()).unwrap());
        self
    }
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl Reply {
    /// A header that has one line at most.
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        assert!(self.headers.get_all(name).iter().count() <= 1, "{name} has several lines");
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// A header that must be a list in the canonical form of RFC 9651.
    pub(crate) fn list(&self, name: &str) -> &str {
        use sfv::FieldType;
        let text = self.header(name).unwrap();
        let list: sfv::List = sfv::Parser::new(text).parse().unwrap();
        assert_eq!(list.serialize().as_deref(), Some(text));
        text
    }

    /// The limit, remaining and reset of a family with this prefix.
    pub(crate) fn three(&self, prefix: &str) -> Option<[u64; 3]> {
        let number = |name| Some(self.header(&format!("{prefix}-{name}"))?.parse().unwrap());
        Some([number("limit")?, number("remaining")?, number("reset")?])
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

/// The warnings that this thread logs for as long as it is kept.
pub(crate) struct Log {
    lines: Arc<Lines>,
    _listening: (tracing::subscriber::DefaultGuard, tracing::Dispatch),
}

impl Log {
    pub(crate) fn start() -> Self {
        let lines = Arc::new(Lines::default());
        // With a lone subscriber, `tracing` lets whichever thread reaches an event first decide that nobody listens.
        let second = tracing::Dispatch::new(Lines::default());
        Self { _listening: (tracing::subscriber::set_default(lines.clone()), second), lines }
    }

    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.lines.0.lock().unwrap())
    }

    #[track_caller]
    pub(crate) fn assert_one(&self, parts: &[&str]) {
        let lines = self.take();
        assert!(lines.len() == 1 && parts.iter().all(|part| lines[0].contains(part)), "{lines:?}");
    }
}

#[derive(Default)]
struct Lines(Mutex<Vec<String>>);

impl tracing::Subscriber for Lines {
    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        *metadata.level() == tracing::Level::WARN
    }

    fn event(&self, event: &tracing::Event<'_>) {
        event.record(&mut |_: &Field, value: &dyn std::fmt::Debug| self.0.lock().unwrap().push(format!("{value:?}")));
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
