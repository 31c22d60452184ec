//! The control plane: the dashboard, the admin API and `/metrics`, for any [`Limiter`].
//!
//! [`Control::serve`] gives it a port of its own, and [`Control::router`] puts it inside an axum app. Either way the
//! commands of the `sluicegate` binary can talk to it.
//!
//! ```
//! use sluicegate::Limiter;
//! use sluicegate::control::Control;
//!
//! # #[tokio::main] async fn main() -> Result<(), sluicegate::Error> {
//! let limiter = Limiter::new(r#"limits.api = { per = "user", rate = "60/min" }"#.parse()?)?;
//! let serving = Control::new(limiter.clone())?.serve("127.0.0.1:0")?;
//! println!("the dashboard is at http://{}", serving.address());
//! # Ok(()) }
//! ```

#![cfg(feature = "control")]

mod admin;
#[doc(hidden)]
pub mod binary;
mod browser;
mod dashboard;
mod guard;
mod openapi;
mod problem;
mod router;
mod routes;
mod secret;
mod serve;
mod tokens;

use std::fmt;
use std::sync::{Arc, Once};

use jiff::Timestamp;
use serde_json::Value;
use tokio::runtime::Handle;

use self::admin::{Activity, Watcher};
use self::binary::Process;
use self::guard::Exposure;
pub use self::serve::Serving;
use self::tokens::Tokens;
use crate::{Error, Limiter};

/// The dashboard, the admin API and `/metrics` of one limiter, and who may use them.
///
/// Make one for a limiter, and clone it to serve it in two places. It counts top clients from when it is made.
#[derive(Clone)]
#[must_use]
pub struct Control {
    shared: Arc<Shared>,
    tokens: Tokens,
    hosts: Arc<[String]>,
    exposure: Exposure,
    process: Option<Arc<dyn Process>>,
}

struct Shared {
    limiter: Limiter,
    watcher: Watcher,
    started: Timestamp,
    sampling: Once,
}

impl Control {
    /// The control plane of `limiter`, with the token in `SLUICEGATE_ADMIN_TOKEN` if that is set.
    pub fn new(limiter: Limiter) -> Result<Self, Error> {
        let (tokens, watcher) = (Tokens::from_env()?, Watcher::default());
        limiter.observe(watcher.clone());
        let shared = Arc::new(Shared { limiter, watcher, started: Timestamp::now(), sampling: Once::new() });
        Ok(Self { shared, tokens, hosts: Arc::default(), exposure: Exposure::Unknown, process: None })
    }

    /// Adds a name by which browsers reach it through a proxy, such as `limits.example.com`.
    pub fn host(self, name: &str) -> Self {
        Self { hosts: self.hosts.iter().cloned().chain([name.into()]).collect(), ..self }
    }

    /// Says that the app which mounts the [router](Self::router) listens on loopback only, with no public proxy in
    /// front. It is then open until it has a token.
    pub fn on_loopback(self) -> Self {
        Self { exposure: Exposure::Loopback, ..self }
    }

    /// Says that the app lets only its operators reach the [router](Self::router). It is then open until it has a token.
    pub fn behind_own_auth(self) -> Self {
        Self { exposure: Exposure::BehindAuth, ..self }
    }

    /// The routes, to mount with `nest_service("/limits", router)`.
    ///
    /// They cannot know who can reach the app, so the admin API and `/metrics` are closed until there is a token, or
    /// the app says [`on_loopback`](Self::on_loopback) or [`behind_own_auth`](Self::behind_own_auth).
    ///
    /// `nest` works too, but axum then sends it `/limits` only, and not `/limits/`.
    pub fn router(self) -> axum::Router {
        self.warn_if_closed();
        router::build(self, axum::Router::new(), &Value::Null)
    }

    fn limiter(&self) -> &Limiter {
        &self.shared.limiter
    }

    fn activity(&self) -> &Activity {
        &self.shared.watcher.0
    }

    /// A router may be built before there is a runtime, so each admin call tries this too.
    fn start_sampling(&self) {
        if let Ok(runtime) = Handle::try_current() {
            self.shared.sampling.call_once(|| drop(runtime.spawn(admin::keep_sampling(Arc::downgrade(&self.shared)))));
        }
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").field("hosts", &self.hosts).field("exposure", &self.exposure).finish_non_exhaustive()
    }
}
