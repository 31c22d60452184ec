//! Whether a server is worth waiting for. Only background probes close a breaker, never users' requests.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::failure::{Causes, Failure};

/// Closed at first, so that early requests wait for the first connection.
pub(super) struct Breaker {
    /// The server, as logs name it.
    name: String,
    open: AtomicBool,
    tried: AtomicBool,
    /// Those of this outage.
    causes: Mutex<Causes>,
}

impl Breaker {
    pub(super) fn new(name: String) -> Self {
        Self { name, open: false.into(), tried: false.into(), causes: Mutex::default() }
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
        self.causes.lock().latest().map(Failure::to_string)
    }

    /// Logs each cause once in an outage. Says whether the outage begins here.
    pub(super) fn open(&self, failure: &Failure) -> bool {
        let is_news = self.causes.lock().add(failure);
        let begins = !self.is_open();
        if begins {
            tracing::warn!(redis = self.name, cause = %failure, "Redis is unavailable; limits follow `on_failure`");
        } else if is_news {
            tracing::warn!(redis = self.name, cause = %failure, "Redis is still away, for another reason");
        }
        self.open.store(true, Relaxed);
        self.tried.store(true, Relaxed);
        begins
    }

    /// Says whether an outage ends here.
    pub(super) fn close(&self) -> bool {
        let ends = std::mem::take(&mut *self.causes.lock()).latest().is_some();
        if ends {
            tracing::info!(redis = self.name, "Redis is back; limits are shared again");
        }
        self.open.store(false, Relaxed);
        self.tried.store(true, Relaxed);
        ends
    }
}
