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
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use self::binary::Process;
use self::browser::Hosts;
use self::guard::Exposure;
pub use self::serve::Serving;
use self::tokens::{Token, TokenFile, Tokens};
use crate::{Error, Limiter};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/control.md")]
struct Guide;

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
    started: Timestamp,
}

impl Control {
    /// The control plane of `limiter`, set up by the variables that the binary reads: `SLUICEGATE_ADMIN_TOKEN`,
    /// `SLUICEGATE_ADMIN_TOKEN_FILE` and `SLUICEGATE_CONTROL_HOST`. It fails if one of them cannot be used.
    pub fn new(limiter: Limiter) -> Result<Self, Error> {
        Self::with_hosts(limiter, Hosts::names_from_env()?.into())
    }

    /// Adds a token of 16 characters or more. The events of the changes that are made with it have `name` as their `who`.
    pub fn token(self, name: &str, token: &str) -> Result<Self, Error> {
        self.with_token(name, false, token)
    }

    /// Adds a token that can look at everything and change nothing.
    pub fn read_only_token(self, name: &str, token: &str) -> Result<Self, Error> {
        self.with_token(name, true, token)
    }

    /// Adds the tokens in a file: lines of `NAME TOKEN` and `NAME read-only TOKEN`, or one token alone.
    ///
    /// An edit takes effect within a second. While the file is missing, empty or broken, none of its tokens works.
    pub fn token_file(mut self, path: impl AsRef<Path>) -> Result<Self, Error> {
        self.tokens.files.push(TokenFile::open(path.as_ref())?);
        Ok(self)
    }

    /// Adds a name by which browsers reach it through a proxy, such as `limits.example.com`.
    pub fn host(self, name: &str) -> Result<Self, Error> {
        let name = Hosts::name(name).map_err(|advice| Error::input(format!("that is not a host; {advice}")))?;
        Ok(Self { hosts: self.hosts.iter().cloned().chain([name]).collect(), ..self })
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

    fn with_hosts(limiter: Limiter, hosts: Arc<[String]>) -> Result<Self, Error> {
        let tokens = Tokens::from_env()?;
        limiter.watch();
        let shared = Arc::new(Shared { limiter, started: Timestamp::now() });
        Ok(Self { shared, tokens, hosts, exposure: Exposure::Unknown, process: None })
    }

    fn with_token(mut self, name: &str, read_only: bool, token: &str) -> Result<Self, Error> {
        self.tokens.fixed.push(Token::new(Some(name), read_only, token).map_err(Error::input)?);
        Ok(self)
    }

    fn limiter(&self) -> &Limiter {
        &self.shared.limiter
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").field("hosts", &self.hosts).field("exposure", &self.exposure).finish_non_exhaustive()
    }
}
