//! The events that Redis does not have yet. They stay here through an outage.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::store::{MAX_EVENTS, Mark};

pub(in crate::events) struct Outbox {
    max_bytes: usize,
    state: Mutex<State>,
    filled: Notify,
    progress: watch::Sender<Progress>,
}

#[derive(Clone)]
pub(super) struct Unsent {
    /// From 1. By it, Redis knows an event that is sent again because the reply was lost.
    pub(super) number: u64,
    pub(super) text: Arc<str>,
    pub(super) at: u64,
    pub(super) mark: Option<Mark>,
    /// Whether it is this instance's part of a `refusals` event.
    pub(super) is_report: bool,
}

#[derive(Default)]
struct State {
    events: VecDeque<Unsent>,
    bytes: usize,
    last_number: u64,
    dropped: u64,
    is_overflowing: bool,
}

#[derive(Default)]
struct Progress {
    /// The number of the last event that Redis took.
    sent: u64,
    /// Whether waiting for more is useless for now.
    is_stuck: bool,
}

#[cfg(feature = "metrics")]
pub(crate) struct OutboxStats {
    pub(crate) unsent: usize,
    pub(crate) dropped: u64,
}

/// Lets go of whoever waits for the sending task, if its runtime shuts down first.
pub(in crate::events) struct Closing<'a>(&'a Outbox);

impl Outbox {
    pub(super) fn new(max_memory: usize) -> Self {
        let max_bytes = (max_memory / 16).max(1 << 20);
        Self { max_bytes, state: Mutex::default(), filled: Notify::new(), progress: watch::Sender::default() }
    }

    /// Says whether there was room. When there is none, the new event is the one to go: a threshold that is not marked
    /// is made again by the client's next request.
    pub(in crate::events) fn push(
        &self,
        mark: Option<Mark>,
        is_report: bool,
        at: u64,
        text: impl FnOnce() -> String,
    ) -> bool {
        let mut state = self.state.lock();
        if state.events.len() >= MAX_EVENTS || state.bytes >= self.max_bytes {
            state.dropped += 1;
            if !std::mem::replace(&mut state.is_overflowing, true) {
                tracing::warn!("too many events are waiting for Redis, so new ones are dropped until it takes them");
            }
            return false;
        }
        drop(state);
        let text = Arc::<str>::from(text());
        let state = &mut *self.state.lock();
        (state.last_number, state.bytes) = (state.last_number + 1, state.bytes + text.len());
        state.events.push_back(Unsent { number: state.last_number, text, at, mark, is_report });
        self.filled.notify_one();
        true
    }

    /// Waits until Redis has every event that is here now, or has failed to take some.
    pub(in crate::events) async fn sent(&self) {
        let last = self.state.lock().last_number;
        let _ = self.progress.subscribe().wait_for(|progress| progress.sent >= last || progress.is_stuck).await;
    }

    #[cfg(feature = "metrics")]
    pub(in crate::events) fn stats(&self) -> OutboxStats {
        let state = self.state.lock();
        OutboxStats { unsent: state.events.len(), dropped: state.dropped }
    }

    pub(in crate::events) fn close_on_drop(&self) -> Closing<'_> {
        Closing(self)
    }

    pub(super) async fn filled(&self) {
        self.filled.notified().await;
    }

    pub(super) fn oldest(&self, count: usize) -> Vec<Unsent> {
        self.state.lock().events.iter().take(count).cloned().collect()
    }

    pub(super) fn remove_through(&self, sent: u64) {
        let mut state = self.state.lock();
        while let Some(event) = state.events.pop_front_if(|event| event.number <= sent) {
            state.bytes -= event.text.len();
        }
        state.is_overflowing &= !state.events.is_empty();
        self.progress.send_replace(Progress { sent, is_stuck: false });
    }

    pub(super) fn note_failure(&self) {
        self.progress.send_modify(|progress| progress.is_stuck = true);
    }
}

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.note_failure();
    }
}
