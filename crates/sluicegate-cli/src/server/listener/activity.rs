//! Times a connection out by looking at it now and then, so that a request sets no timer and reads no clock.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use http::Version;
use tokio::sync::SetOnce;

use super::Bounds;
use super::hang_up::Unread;
use super::interim::Interim;

/// What has happened on one connection, or on one HTTP/2 stream.
#[derive(Default)]
pub(crate) struct Activity {
    in_flight: AtomicU32,
    /// A request has begun since the watchdog last looked.
    began: AtomicBool,
    /// A byte has gone either way since the watchdog last looked.
    moved: AtomicBool,
    /// The last bytes to move were ours, so the client owes us nothing.
    answered: AtomicBool,
    /// HTTP/2 sends frames between requests, which are not the start of one.
    multiplexed: AtomicBool,
    /// It was closed between requests, with nothing on its way to us.
    dismissed: AtomicBool,
    cut: SetOnce<()>,
    pub(crate) interim: Interim,
    pub(crate) unread: Unread,
}

/// A request, from its headers to the end of its response.
pub(crate) struct InFlight(Arc<Activity>);

impl Activity {
    pub(crate) fn begin(self: &Arc<Self>, version: Version) -> InFlight {
        self.in_flight.fetch_add(1, Relaxed);
        self.began.store(true, Relaxed);
        self.multiplexed.store(version == Version::HTTP_2, Relaxed);
        InFlight(self.clone())
    }

    /// Notes that the server, and not the end of an exchange, is closing the connection.
    pub(super) fn dismiss(&self) {
        self.dismissed.store(self.in_flight.load(Relaxed) == 0, Relaxed);
    }

    pub(super) fn is_dismissed(&self) -> bool {
        self.dismissed.load(Relaxed)
    }

    pub(super) fn is_multiplexed(&self) -> bool {
        self.multiplexed.load(Relaxed)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight.load(Relaxed) == 0
    }

    /// Notes bytes on a connection's socket.
    pub(super) fn record(&self, ours: bool) {
        self.note_progress();
        self.answered.store(ours, Relaxed);
    }

    /// Notes that part of a body has passed, in either direction.
    pub(crate) fn note_progress(&self) {
        self.moved.store(true, Relaxed);
    }

    /// Ends it at once, with whatever it has open towards the app.
    pub(super) fn cut(&self) {
        let _already = self.cut.set(());
    }

    /// Resolves when it has stalled, has to make way for another client, or has outlasted the drain.
    pub(crate) async fn cut_off(&self) {
        self.cut.wait().await;
    }

    /// For a stream: resolves once it has made no progress for `timeout`, late by a fifth of that at most.
    pub(super) async fn stalled(&self, timeout: Duration) {
        let mut quiet_looks = 0;
        while quiet_looks < 5 {
            tokio::time::sleep(timeout / 5).await;
            quiet_looks = if self.moved.swap(false, Relaxed) { 0 } else { quiet_looks + 1 };
        }
    }
}

impl InFlight {
    pub(super) fn connection(&self) -> &Activity {
        &self.0
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, Relaxed);
    }
}

pub(super) enum Finding {
    /// Close it politely.
    Spare,
    /// Cut it off.
    Stalled,
}

pub(super) struct Watchdog<'a> {
    activity: &'a Activity,
    bounds: Bounds,
    /// For how long no byte has moved, at least.
    quiet: Duration,
    /// For how long a request's headers have been awaited, at least.
    awaiting_head: Option<Duration>,
    was_idle: bool,
}

impl<'a> Watchdog<'a> {
    pub(super) fn new(activity: &'a Activity, bounds: Bounds) -> Self {
        Self { activity, bounds, quiet: Duration::ZERO, awaiting_head: Some(Duration::ZERO), was_idle: true }
    }

    /// Returns when the connection should close: never early, and late by a fifth of the shorter timeout at most.
    pub(super) async fn wait(&mut self, port_is_full: impl Fn() -> bool) -> Finding {
        let Bounds { header_timeout, idle_timeout, stall_timeout, .. } = self.bounds;
        let pause = header_timeout.min(idle_timeout) / 5;
        loop {
            tokio::time::sleep(pause).await;
            let Activity { in_flight, began, moved, answered, multiplexed, .. } = self.activity;
            let is_idle = in_flight.load(Relaxed) == 0;
            let was_idle = std::mem::replace(&mut self.was_idle, is_idle);
            let began = began.swap(false, Relaxed);
            // HTTP/2's pings must not keep a connection that has no use.
            let is_chatter = is_idle && was_idle && !began && multiplexed.load(Relaxed);
            self.quiet = if moved.swap(false, Relaxed) && !is_chatter { Duration::ZERO } else { self.quiet + pause };
            let head_has_started = is_idle && !answered.load(Relaxed) && !multiplexed.load(Relaxed);
            self.awaiting_head = match self.awaiting_head {
                Some(waited) if !began => Some(waited + pause),
                _ => head_has_started.then_some(Duration::ZERO),
            };
            // An idle one is first asked to go, and has a while to do so.
            let longest_quiet = if is_idle { stall_timeout + header_timeout } else { stall_timeout };
            if self.awaiting_head >= Some(header_timeout) || self.quiet >= longest_quiet {
                return Finding::Stalled;
            }
            let patience = if port_is_full() { pause } else { idle_timeout };
            if is_idle && self.awaiting_head.is_none() && self.quiet >= patience {
                return Finding::Spare;
            }
        }
    }
}
