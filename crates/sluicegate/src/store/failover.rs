//! Redis as a store that never fails. What Redis does not answer in time, each limit's `on_failure` does.
//!
//! A decision passes three layers. [`refusals`] answers a flood from memory, [`groups`] splits what no one call can
//! hold, and [`local`] stands in for each call that Redis does not answer.

mod groups;
mod instances;
mod local;
mod refusals;

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout};

use self::instances::Instances;
use self::local::Local;
use self::refusals::Refusals;
use super::redis::{Layout, Link, Miss, RedisStats, RedisStore, Split};
use super::{Amendment, Charge, MemoryStats, Mode, Outcome, Verdict};
use crate::policy::{StoreClock, StoreSettings};
use crate::{Clock, Error};

/// Its background tasks end when it is dropped.
pub(crate) struct Failover {
    stores: Arc<Stores>,
    ready: watch::Receiver<bool>,
    upkeep: AbortHandle,
}

struct Stores {
    redis: RedisStore,
    local: Local,
    refusals: Option<Refusals>,
    timeout: Duration,
    clock: Clock,
    runtime: Handle,
}

/// When an operation began, on the limiter's clock, and when it must end.
#[derive(Clone, Copy)]
struct Span {
    now: u64,
    deadline: Instant,
}

impl Failover {
    /// Does not wait for Redis.
    pub(crate) fn new(settings: &StoreSettings, clock: Clock) -> Result<Self, Error> {
        let url = settings.url.as_ref().ok_or_else(|| Error::policy("a Redis store needs `store.url`"))?;
        let runtime = Handle::try_current()
            .map_err(|_| Error::policy("a limiter with a Redis store must be made inside a tokio runtime"))?;
        let callers_clock = (settings.clock == StoreClock::Caller).then(|| clock.clone());
        let redis = RedisStore::open(url, settings, callers_clock.clone(), &runtime)?;
        let instances = Instances::new(&redis, callers_clock.clone())?;
        let stores = Arc::new(Stores {
            redis,
            local: Local::new(settings),
            refusals: settings.refusal_cache.then(|| Refusals::new(settings.max_memory, callers_clock)),
            timeout: settings.timeout,
            clock,
            runtime,
        });
        let (is_ready, ready) = watch::channel(false);
        let upkeep = stores.runtime.spawn(stores.clone().keep_up(instances, is_ready)).abort_handle();
        Ok(Self { stores, ready, upkeep })
    }

    pub(crate) async fn decide(&self, mode: Mode, charges: &Arc<[Charge]>, now: u64) -> Vec<Verdict> {
        let began = Instant::now();
        let span = Span { now, deadline: began + self.stores.timeout };
        let Some(refusals) = self.stores.refusals.as_ref().filter(|_| mode == Mode::Charge) else {
            return self.decide_afresh(mode, charges, span).await;
        };
        let asked = refusals.moment(began);
        if let Some(verdicts) = refusals.recall(charges, asked) {
            return verdicts;
        }
        let verdicts = self.decide_afresh(mode, charges, span).await;
        refusals.remember(charges, &verdicts, asked);
        verdicts
    }

    pub(crate) async fn amend(&self, amendments: &[Amendment], now: u64) -> Vec<Outcome> {
        let span = Span { now, deadline: Instant::now() + self.stores.timeout };
        let split = match self.stores.amend_whole(amendments, span).await {
            Ok(outcomes) => return outcomes,
            Err(split) => split,
        };
        let (stores, owned) = (self.stores.clone(), amendments.to_vec());
        let task = self.stores.runtime.spawn(async move { groups::amend(&stores, &owned, split, span).await });
        task.await.unwrap_or_else(|_| vec![Outcome::Unanswered; amendments.len()])
    }

    pub(crate) fn forget_refusals(&self) {
        self.stores.refusals.iter().for_each(Refusals::forget_all);
    }

    /// Waits until Redis has answered or failed, for no longer than a connection may take.
    pub(crate) async fn ready(&self) {
        // An error says that the runtime has shut down, which leaves nothing to wait for.
        let _ = self.ready.clone().wait_for(|ready| *ready).await;
    }

    pub(crate) fn link(&self) -> Link {
        self.stores.redis.link()
    }

    pub(crate) fn layout(&self) -> &Layout {
        self.stores.redis.layout()
    }

    pub(crate) fn stats(&self) -> RedisStats {
        let Stores { redis, local, refusals, .. } = &*self.stores;
        RedisStats {
            instances: local.instances(),
            refusal_cache_hits: refusals.as_ref().map_or(0, Refusals::hits),
            ..redis.stats()
        }
    }

    pub(crate) fn local_stats(&self, now: u64) -> MemoryStats {
        self.stores.local.stats(now)
    }

    async fn decide_afresh(&self, mode: Mode, charges: &Arc<[Charge]>, span: Span) -> Vec<Verdict> {
        let split = match self.stores.decide_whole(mode, charges, span).await {
            Ok(verdicts) => return verdicts,
            Err(split) => split,
        };
        // In a task of its own, so that a caller who gives up leaves no request half charged.
        let (stores, owned) = (self.stores.clone(), charges.clone());
        let task = self.stores.runtime.spawn(async move { groups::decide(&stores, mode, &owned, split, span).await });
        task.await.unwrap_or_else(|_| self.stores.local.decide(mode, charges, span.now))
    }
}

impl Drop for Failover {
    fn drop(&mut self) {
        self.upkeep.abort();
    }
}

impl Stores {
    /// Decides in one call, on Redis or else here, unless Redis can take the charges only in groups.
    async fn decide_whole(&self, mode: Mode, charges: &Arc<[Charge]>, span: Span) -> Result<Vec<Verdict>, Split> {
        match self.redis.decide(mode, charges, span.deadline).await {
            Ok(verdicts) => Ok(verdicts),
            Err(Miss::Unanswered) => Ok(self.local.decide(mode, charges, span.now)),
            Err(Miss::Split(split)) => Err(split),
        }
    }

    /// The same for amendments.
    async fn amend_whole(&self, amendments: &[Amendment], span: Span) -> Result<Vec<Outcome>, Split> {
        let outcomes = match self.redis.amend(amendments, span.deadline).await {
            Ok(outcomes) => outcomes,
            Err(Miss::Unanswered) => vec![Outcome::Unanswered; amendments.len()],
            Err(Miss::Split(split)) => return Err(split),
        };
        self.refusals.iter().for_each(|refusals| refusals.forget(amendments));
        Ok(amendments.iter().zip(outcomes).map(|(one, outcome)| self.local.follow(one, outcome, span.now)).collect())
    }

    async fn keep_up(self: Arc<Self>, mut instances: Instances, ready: watch::Sender<bool>) {
        let first_contact = async {
            while !self.redis.was_tried() {
                sleep(Duration::from_millis(1)).await;
            }
            if self.redis.is_healthy() {
                self.local.share_among(instances.count().await);
            }
        };
        let _ = timeout(self.redis.patience(), first_contact).await;
        ready.send_replace(true);
        let count_instances = async {
            loop {
                instances.next_heartbeat().await;
                self.local.share_among(instances.count().await);
            }
        };
        let drop_stale_counts = async {
            loop {
                sleep(Duration::from_secs(1)).await;
                self.local.drop_if_stale(self.redis.is_healthy(), self.clock.now_ms());
            }
        };
        tokio::join!(count_instances, drop_stale_counts);
    }
}
