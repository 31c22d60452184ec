//! What the gate, the control port and the gRPC port share.

mod access;
pub(crate) mod listener;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use sluicegate::http::HttpLimiter;
use sluicegate::{Decision, Limiter, Observer, Request};
use tokio::sync::SetOnce;

pub(crate) use self::access::{Access, Tokens, is_loopback};
use self::listener::Bounds;
use crate::admin::Activity;
use crate::logging;

/// The running server. Clones are cheap, and share everything.
#[derive(Clone)]
pub(crate) struct Server(Arc<Inner>);

struct Inner {
    front: HttpLimiter,
    tokens: Tokens,
    bounds: Bounds,
    started: Timestamp,
    reloads: Mutex<Reloads>,
    draining: SetOnce<()>,
    cut_off: SetOnce<()>,
    watcher: Watcher,
}

/// How reloading the policy has gone since the start.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reloads {
    pub(crate) succeeded: u64,
    pub(crate) failed: u64,
    /// Why the files on disk are not in force. A reload that succeeds clears it.
    pub(crate) last_error: Option<String>,
}

/// Lets the operator see each decision, among the top clients and in the log.
#[derive(Clone, Default)]
struct Watcher(Arc<Activity>);

impl Observer for Watcher {
    fn decided(&self, limiter: &Limiter, requests: &[Request<'_>], decision: &Decision) {
        self.0.observe(limiter, requests, decision);
        logging::decision(limiter, requests, decision);
    }
}

impl Server {
    pub(crate) fn new(front: HttpLimiter, tokens: Tokens, bounds: Bounds) -> Self {
        let watcher = Watcher::default();
        front.limiter().observe(watcher.clone());
        Self(Arc::new(Inner {
            front,
            tokens,
            bounds,
            started: Timestamp::now(),
            reloads: Mutex::default(),
            draining: SetOnce::new(),
            cut_off: SetOnce::new(),
            watcher,
        }))
    }

    pub(crate) fn limiter(&self) -> &Limiter {
        self.0.front.limiter()
    }

    pub(crate) fn front(&self) -> &HttpLimiter {
        &self.0.front
    }

    pub(crate) fn bounds(&self) -> Bounds {
        self.0.bounds
    }

    pub(crate) fn tokens(&self) -> &Tokens {
        &self.0.tokens
    }

    pub(crate) fn started(&self) -> Timestamp {
        self.0.started
    }

    pub(crate) fn activity(&self) -> &Activity {
        &self.0.watcher.0
    }

    pub(crate) fn reloads(&self) -> Reloads {
        self.lock_reloads().clone()
    }

    pub(crate) fn record_reload(&self, outcome: Result<(), String>) {
        let mut reloads = self.lock_reloads();
        if outcome.is_ok() {
            reloads.succeeded += 1;
        } else {
            reloads.failed += 1;
        }
        reloads.last_error = outcome.err();
    }

    /// Whether it was told to stop. It goes on serving for the drain delay.
    pub(crate) fn is_draining(&self) -> bool {
        self.0.draining.initialized()
    }

    /// Resolves when it is told to stop.
    pub(crate) async fn draining(&self) {
        self.0.draining.wait().await;
    }

    pub(crate) fn start_draining(&self) {
        let _already = self.0.draining.set(());
    }

    /// Ends the drain: each closed port cuts off what it still has open.
    pub(crate) fn cut_off(&self) {
        let _already = self.0.cut_off.set(());
    }

    /// Lets the operator see a peek that a gateway acts on. The limiter tells its observers only of charges.
    pub(crate) fn observe_peek(&self, requests: &[Request<'_>], decision: &Decision) {
        self.0.watcher.decided(self.limiter(), requests, decision);
    }

    fn lock_reloads(&self) -> MutexGuard<'_, Reloads> {
        self.0.reloads.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
