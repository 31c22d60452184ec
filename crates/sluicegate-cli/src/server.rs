//! What the gate, the control port and the gRPC port share.

mod access;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;

pub(crate) use self::access::{Access, Tokens};

/// The running server. Clones are cheap, and share everything.
#[derive(Clone)]
pub(crate) struct Server(Arc<Inner>);

struct Inner {
    tokens: Tokens,
    started: Timestamp,
    reloads: Mutex<Reloads>,
    draining: AtomicBool,
}

/// How reloading the policy has gone since the start.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reloads {
    pub(crate) succeeded: u64,
    pub(crate) failed: u64,
    pub(crate) last_success: Option<Timestamp>,
    /// Why the files on disk are not in force. A reload that succeeds clears it.
    pub(crate) last_error: Option<String>,
}

impl Server {
    pub(crate) fn tokens(&self) -> &Tokens {
        &self.0.tokens
    }

    pub(crate) fn started(&self) -> Timestamp {
        self.0.started
    }

    pub(crate) fn reloads(&self) -> Reloads {
        self.lock_reloads().clone()
    }

    /// Whether it was told to stop. It goes on serving for the drain delay.
    pub(crate) fn is_draining(&self) -> bool {
        self.0.draining.load(Ordering::Relaxed)
    }

    fn lock_reloads(&self) -> MutexGuard<'_, Reloads> {
        self.0.reloads.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
