//! Whether a server is worth waiting for. Only background probes close a breaker, never users' requests.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::failure::Failure;

/// Closed at first, so that early requests wait for the first connection.
pub(super) struct Breaker {
    /// The server, as logs name it.
    name: String,
    open: AtomicBool,
    tried: AtomicBool,
    /// The latest failure of each kind in this outage, the newest last.
    failures: Mutex<Vec<Failure>>,
}

impl Breaker {
    pub(super) fn new(name: String) -> Self {
        Self { name, open: false.into(), tried: false.into(), failures: Mutex::default() }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn is_open(&self) -> bool {
        self.open.load(Relaxed)
    }

    /// Whether the first attempt to reach the server has ended, in either way.
    pub(super) fn was_tried(&self) -> bool {
        self.tried.load(Relaxed)
    }

    pub(super) fn cause(&self) -> Option<String> {
        self.failures.lock().last().map(Failure::to_string)
    }

    /// Logs each kind of failure once in an outage.
    pub(super) fn open(&self, failure: &Failure) {
        let mut failures = self.failures.lock();
        if failures.is_empty() {
            tracing::warn!(redis = self.name, cause = %failure, "Redis is unavailable; limits follow `on_failure`");
        } else if failures.iter().all(|earlier| earlier.kind != failure.kind) {
            tracing::warn!(redis = self.name, cause = %failure, "Redis is still away, for another reason");
        }
        failures.retain(|earlier| earlier.kind != failure.kind);
        failures.push(failure.clone());
        self.open.store(true, Relaxed);
        self.tried.store(true, Relaxed);
    }

    pub(super) fn close(&self) {
        if !std::mem::take(&mut *self.failures.lock()).is_empty() {
            tracing::info!(redis = self.name, "Redis is back; limits are shared again");
        }
        self.open.store(false, Relaxed);
        self.tried.store(true, Relaxed);
    }
}
