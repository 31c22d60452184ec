//! The task that takes events to the receiver. Every instance with a webhook runs one.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::sleep;

use super::endpoint::{Endpoint, Failure};
use crate::Error;
use crate::events::{Event, Events, Log, POLL};
use crate::store::{Entry, Position};

/// How long the others wait for an instance that has gone silent.
const LEASE: Duration = Duration::from_secs(5);
/// The pause after a failure doubles from the first to the longest. That is short, since only one event is tried at a
/// time, and all the others wait behind it.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct Courier {
    events: Events,
    endpoint: Endpoint,
    /// What the receiver has taken, until the store has noted it.
    delivered: Option<Position>,
    pause: Duration,
}

impl Courier {
    pub(super) fn new(events: Events, endpoint: Endpoint) -> Self {
        Self { events, endpoint, delivered: None, pause: FIRST_PAUSE }
    }

    pub(super) async fn run(mut self) {
        let mut grown = self.events.watch();
        loop {
            grown.mark_unchanged();
            self.events.end_past_minute(self.events.0.clock.now_ms());
            let Ok(next) = self.claim(LEASE).await else {
                // The store reports its own outages.
                sleep(POLL).await;
                continue;
            };
            self.delivered = None;
            match next {
                Some(entry) => self.deliver(&entry).await,
                None => self.events.news(&mut grown).await,
            }
        }
    }

    async fn deliver(&mut self, entry: &Entry) {
        let Some(event) = Event::read(entry) else {
            self.delivered = Some(entry.position);
            // Without this, a run of such entries in memory would keep the thread.
            return tokio::task::yield_now().await;
        };
        let outcome = tokio::select! {
            outcome = self.endpoint.post(&event) => outcome,
            never = self.keep_lease() => match never {},
        };
        self.note(outcome.as_ref().err());
        let Err(failure) = outcome else {
            (self.delivered, self.pause) = (Some(entry.position), FIRST_PAUSE);
            return;
        };
        let pause = self.pause.max(failure.retry_after);
        self.pause = LONGEST_PAUSE.min(2 * self.pause);
        // The lease ends a little before the pause, which gives a turn to an instance that may have a better route.
        drop(self.claim(pause).await);
        sleep(pause.mul_f32(1.0 + fastrand::f32() / 4.0)).await;
    }

    async fn keep_lease(&self) -> Infallible {
        loop {
            sleep(LEASE / 3).await;
            drop(self.claim(LEASE).await);
        }
    }

    /// The next event to deliver, unless there is none or another instance has the lease.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    async fn claim(&self, lease: Duration) -> Result<Option<Entry>, Error> {
        let (backlog, has_lease) = match &self.events.0.log {
            Log::Local(log) => (log.undelivered(self.delivered), true),
            #[cfg(feature = "redis")]
            Log::Redis(log) => log.claim(self.delivered, lease).await?,
        };
        let stats = &mut *self.events.0.webhook.stats.lock();
        stats.waiting = backlog.as_ref().map_or(0, |backlog| backlog.count);
        stats.waiting_since = backlog.as_ref().map(|backlog| backlog.oldest.position.ms);
        let lost = backlog.as_ref().map_or(0, |backlog| backlog.lost);
        if lost > 0 && stats.lost == 0 {
            tracing::error!("the event log is full, and events are leaving it before the webhook has taken them");
        }
        stats.lost += lost;
        Ok(backlog.filter(|_| has_lease).map(|backlog| backlog.oldest))
    }

    /// Counts an attempt, and logs when they start to fail and when they work again.
    fn note(&self, failure: Option<&Failure>) {
        let stats = &mut *self.events.0.webhook.stats.lock();
        *(if failure.is_some() { &mut stats.failed } else { &mut stats.delivered }) += 1;
        let host = self.endpoint.host();
        match (std::mem::replace(&mut stats.is_failing, failure.is_some()), failure) {
            (false, Some(Failure { cause, .. })) => {
                tracing::warn!("the webhook at {host} fails: {cause}; events wait in the log, and it is tried again")
            }
            (true, None) => tracing::warn!("the webhook at {host} takes events again"),
            _ => {}
        }
    }
}
