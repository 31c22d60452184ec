//! Holding decisions back until the stored accounts have been read once, for as long as Redis goes on answering.
//!
//! Any request could be an account's, or be banned, so all of them wait. Later readings hold nobody back: the copy from
//! before stays in force until the new one is whole.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use crate::Error;

/// Clients and balancers give up at about this time, so a longer wait would be an outage.
pub(super) const LONGEST_HOLD: Duration = Duration::from_secs(30);
/// The time between two probes of Redis while decisions wait.
const PROBE_PAUSE: Duration = Duration::from_millis(10);
/// No more causes than this are logged.
const MAX_CAUSES: usize = 8;

#[derive(Default)]
pub(super) struct FirstLoad {
    stage: watch::Sender<Stage>,
    /// Lets decisions skip the lock around the stage, which threads would contend for.
    is_done: AtomicBool,
    /// Told by each decision that begins to wait.
    awaited: Notify,
    logged: Mutex<Vec<String>>,
}

/// Decisions wait only in the first.
#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Reading,
    /// Until Redis sends another page.
    Interrupted,
    /// The reading may go on, but nobody waits for it again.
    GivenUp,
    Done,
}

impl FirstLoad {
    #[inline]
    pub(super) fn is_done(&self) -> bool {
        self.is_done.load(Ordering::Acquire)
    }

    /// Says whether the accounts are there. It needs no runtime.
    pub(super) async fn wait(&self) -> bool {
        if *self.stage.borrow() == Stage::Reading {
            self.awaited.notify_one();
            self.reading_is_over().await;
        }
        self.is_done()
    }

    /// Redis has sent a page of records.
    pub(super) fn advance(&self) {
        self.go(&[Stage::Interrupted], Stage::Reading);
    }

    pub(super) fn finish(&self) {
        if self.is_done() {
            return;
        }
        self.is_done.store(true, Ordering::Release);
        if self.go(&[Stage::Reading, Stage::Interrupted, Stage::GivenUp], Stage::Done) && !self.logged.lock().is_empty()
        {
            tracing::info!("the accounts and bans in Redis are loaded");
        }
    }

    pub(super) fn interrupt(&self, cause: &Error) {
        self.log(cause.to_string());
        self.go(&[Stage::Reading], Stage::Interrupted);
    }

    pub(super) fn give_up(&self) {
        self.go(&[Stage::Reading, Stage::Interrupted], Stage::GivenUp);
    }

    /// Lets waiting decisions go as soon as a probe fails, or once they have been held for `longest`.
    ///
    /// The reading's own commands are given several store timeouts, which is too long for a request to wait.
    pub(super) async fn guard<F: Future<Output = Result<(), Error>>>(&self, longest: Duration, probe: impl Fn() -> F) {
        loop {
            self.awaited.notified().await;
            let probing = async {
                while probe().await.inspect_err(|cause| self.interrupt(cause)).is_ok() {
                    sleep(PROBE_PAUSE).await;
                }
            };
            let held = async {
                tokio::select! {
                    biased;
                    () = self.reading_is_over() => {}
                    () = probing => {}
                }
            };
            if timeout(longest, held).await.is_err() {
                self.log(format!("reading them has taken over {} s, and goes on", longest.as_secs()));
                return self.give_up();
            }
        }
    }

    async fn reading_is_over(&self) {
        // It fails only once the sender is gone, and that is ours.
        let _ = self.stage.subscribe().wait_for(|stage| *stage != Stage::Reading).await;
    }

    fn go(&self, from: &[Stage], to: Stage) -> bool {
        self.stage.send_if_modified(|stage| {
            let may_go = from.contains(stage);
            if may_go {
                *stage = to;
            }
            may_go
        })
    }

    fn log(&self, cause: String) {
        let mut logged = self.logged.lock();
        if !self.is_done() && logged.len() < MAX_CAUSES && !logged.contains(&cause) {
            tracing::warn!(
                cause,
                "the accounts and bans in Redis are not loaded; until they are, decisions are degraded and ignore them"
            );
            logged.push(cause);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_reading_that_takes_too_long_holds_nobody_back_again() {
        let load = FirstLoad::default();
        let (loaded, ()) = tokio::join!(load.wait(), load.guard(Duration::from_millis(30), async || Ok(())));
        assert!(!loaded);
        load.advance();
        assert_eq!(futures_util::FutureExt::now_or_never(load.wait()), Some(false));
        load.finish();
        assert!(load.wait().await);
    }
}
