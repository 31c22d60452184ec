//! Whether a server is worth waiting for. Only background probes close a breaker, never users' requests.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::fault::Fault;

/// Closed at first, so that early requests wait for the first connection.
pub(super) struct Breaker {
    /// The server, as logs name it.
    name: String,
    open: AtomicBool,
    tried: AtomicBool,
    cause: Mutex<Option<Fault>>,
}

impl Breaker {
    pub(super) fn new(name: String) -> Self {
        Self { name, open: false.into(), tried: false.into(), cause: Mutex::new(None) }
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
        self.cause.lock().as_ref().map(Fault::to_string)
    }

    /// Logs the first failure, and after that only one of another kind.
    pub(super) fn open(&self, fault: &Fault) {
        let before = self.cause.lock().replace(fault.clone());
        self.open.store(true, Relaxed);
        self.tried.store(true, Relaxed);
        match before {
            None => {
                tracing::warn!(redis = self.name, cause = %fault, "Redis is unavailable; limits follow `on_failure`")
            }
            Some(before) if before.kind == fault.kind => {}
            Some(_) => tracing::warn!(redis = self.name, cause = %fault, "Redis is still away, for another reason"),
        }
    }

    pub(super) fn close(&self) {
        if self.cause.lock().take().is_some() {
            tracing::info!(redis = self.name, "Redis is back; limits are shared again");
        }
        self.open.store(false, Relaxed);
        self.tried.store(true, Relaxed);
    }
}
