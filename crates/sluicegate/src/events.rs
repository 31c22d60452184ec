//! The event log: what happened to whom, kept in the store. See `docs/events.md`.
//!
//! Nothing here makes a decision wait. An event goes straight into the log of a memory or file store, and into an outbox
//! for Redis.

pub(crate) mod actor;
mod detail;
mod event;
mod query;
#[cfg(feature = "redis")]
mod redis;
mod refusals;
mod times;
#[cfg_attr(not(feature = "webhook"), path = "events/no_webhook.rs")]
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use smol_str::SmolStr;
use tokio::sync::watch;

pub use self::actor::acting_as;
pub(crate) use self::detail::{Detail, Labels, Subject, Time, shortened};
pub use self::event::Event;
pub(crate) use self::query::EventPage;
pub use self::query::EventQuery;
#[cfg(feature = "redis")]
use self::redis::RedisLog;
pub(crate) use self::refusals::Refusal;
use self::refusals::{Minute, Refusals};
use self::webhook::Webhook;
use crate::policy::StoreSettings;
use crate::store::{Entry, LocalLog, Mark, Span, Store};
use crate::{Clock, Error};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/events.md")]
struct Guide;

/// How often a reader looks for news that nothing in this process announces, unless `store.poll` is longer.
const POLL: Duration = Duration::from_secs(1);

/// A handle on a store's event log. Clones are cheap.
#[derive(Clone)]
pub(crate) struct Events(Arc<Inner>);

struct Inner {
    log: Log,
    clock: Clock,
    refusals: Refusals,
    webhook: Webhook,
}

enum Log {
    Local(Arc<LocalLog>),
    #[cfg(feature = "redis")]
    Redis(Box<RedisLog>),
}

impl Events {
    #[cfg_attr(not(any(feature = "file", feature = "redis")), expect(unused_variables))]
    pub(crate) fn open(store: &Store, settings: &StoreSettings, clock: &Clock) -> Self {
        let on = |log| {
            Self(Arc::new(Inner { log, clock: clock.clone(), refusals: Refusals::default(), webhook: Webhook::new() }))
        };
        #[cfg(feature = "file")]
        if let Some(file) = store.file() {
            return on(Log::Local(file.events.clone()));
        }
        #[cfg(feature = "redis")]
        if let Some((link, layout)) = store.link() {
            let events = on(Log::Redis(Box::new(RedisLog::new(link, layout, settings.max_memory))));
            tokio::spawn(events.clone().keep_sending());
            return events;
        }
        on(Log::Local(Arc::new(LocalLog::new(settings.max_memory))))
    }

    /// Appends an admin change, made by whoever the calling task is [acting as](acting_as).
    pub(crate) fn admin(
        &self,
        action: &'static str,
        subject: Subject,
        former_account: Labels,
        limit: Option<&str>,
        before: Value,
        after: Value,
    ) {
        let detail = Detail::Admin {
            action,
            who: actor::current(),
            subject,
            former_account,
            limit: limit.map(Into::into),
            before,
            after,
        };
        let now = self.0.clock.now_ms();
        self.append(None, now, || detail);
    }

    /// Appends an event, unless one with this `id` was appended by any instance and is still remembered.
    ///
    /// The id is remembered until the Unix millisecond `until`. A repeat costs one look in a hash table, and does not
    /// call `build`, which must not itself append.
    #[inline]
    pub(crate) fn once(&self, id: [u8; 16], until: u64, build: impl FnOnce() -> Detail) {
        let marks = match &self.0.log {
            Log::Local(log) => &log.marks,
            #[cfg(feature = "redis")]
            Log::Redis(log) => &log.marks,
        };
        let mark = Mark { id, until };
        marks.once(mark, &self.0.clock, |now| self.append(Some(mark), now, build));
    }

    /// Counts a refusal towards its minute's event. `name` gives the limit and client that `id` stands for, and is
    /// seldom called.
    pub(crate) fn refused(&self, id: u64, refusal: Refusal, name: impl FnOnce() -> (Option<SmolStr>, Subject)) {
        self.end_past_minute(refusal.at);
        self.0.refusals.add(id, refusal, name);
    }

    /// For a process that is about to exit: appends the refusals of the minute so far, and sees the last events off.
    pub(crate) async fn finish(&self) {
        self.end_minute();
        self.sent().await;
        #[cfg(feature = "redis")]
        if let Log::Redis(log) = &self.0.log {
            log.gather_now(self.0.clock.now_ms()).await;
        }
        self.delivered().await;
    }

    /// For a store that is about to be dropped.
    pub(crate) fn close(&self) {
        self.end_minute();
        self.0.webhook.stop();
    }

    #[cfg(all(feature = "metrics", feature = "redis"))]
    pub(crate) fn outbox_stats(&self) -> Option<redis::OutboxStats> {
        if let Log::Redis(log) = &self.0.log { Some(log.outbox.stats()) } else { None }
    }

    /// Waits until Redis has the events that were appended so far, or has failed to take them.
    pub(crate) async fn sent(&self) {
        #[cfg(feature = "redis")]
        if let Log::Redis(log) = &self.0.log {
            log.outbox.sent().await;
        }
    }

    /// Changes when this instance has added to the log.
    pub(crate) fn watch(&self) -> watch::Receiver<()> {
        match &self.0.log {
            Log::Local(log) => log.grown.subscribe(),
            #[cfg(feature = "redis")]
            Log::Redis(log) => log.grown.subscribe(),
        }
    }

    /// Waits until the log may have grown.
    pub(crate) async fn news(&self, watch: &mut watch::Receiver<()>) {
        let poll = async {
            match &self.0.log {
                Log::Local(_) => tokio::time::sleep(POLL).await,
                #[cfg(feature = "redis")]
                Log::Redis(log) => log.link.next_poll(POLL, true).await,
            }
        };
        tokio::select! {
            _ = watch.changed() => {}
            () = poll => {}
        }
    }

    async fn read(&self, span: Span, count: usize) -> Result<Vec<Entry>, Error> {
        self.end_past_minute(self.0.clock.now_ms());
        self.sent().await;
        match &self.0.log {
            Log::Local(log) => Ok(log.read(span, count)),
            #[cfg(feature = "redis")]
            Log::Redis(log) => {
                log.gather_if_late(self.0.clock.now_ms()).await;
                log.read(span, count).await
            }
        }
    }

    /// The memory store has no task to watch the clock, so whoever refuses or reads after a minute's end does this.
    #[inline]
    fn end_past_minute(&self, now: u64) {
        if self.0.refusals.is_over(now) {
            self.append_refusals(self.0.refusals.take_if_over(now));
        }
    }

    fn end_minute(&self) {
        self.append_refusals(self.0.refusals.take());
    }

    /// On Redis they are a report, which is added up with those of the other instances.
    fn append_refusals(&self, minute: Option<Minute>) {
        let Some(minute) = minute else { return };
        let at = minute.period_end.0.min(self.0.clock.now_ms());
        #[cfg(feature = "redis")]
        if let Log::Redis(log) = &self.0.log {
            log.outbox.push(None, true, at, || serde_json::to_string(&minute).expect("text keys make JSON"));
            return;
        }
        self.append(None, at, || Detail::Refusals(minute.listed()));
    }

    /// Says whether there was room for it.
    #[cold]
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    fn append(&self, mark: Option<Mark>, at: u64, build: impl FnOnce() -> Detail) -> bool {
        match &self.0.log {
            Log::Local(log) => {
                log.append(build().into_text(at), self.0.clock.now_ms());
                true
            }
            #[cfg(feature = "redis")]
            Log::Redis(log) => log.outbox.push(mark, false, at, || build().into_text(at)),
        }
    }

    /// Empties the outbox into Redis until the store is dropped.
    #[cfg(feature = "redis")]
    async fn keep_sending(self) {
        let Log::Redis(log) = &self.0.log else { return };
        let _closing = log.outbox.close_on_drop();
        while !log.link.is_closed() {
            self.end_past_minute(self.0.clock.now_ms());
            log.send_outbox(&self.0.clock).await;
            log.gather_when_due(self.0.clock.now_ms()).await;
        }
    }
}
