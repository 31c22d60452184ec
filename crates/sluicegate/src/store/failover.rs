//! Redis as a store that never fails. What Redis does not answer in time, each limit's `on_failure` does.
//!
//! A decision passes three layers. [`refusals`] answers a flood from memory, [`groups`] splits what no one call can
//! hold, and [`stores`] has [`local`] stand in for each call that Redis does not answer. [`write_back`] then tells
//! Redis what it missed, and [`unclaimed`] takes back what it did for a caller who has left.

mod awaited;
mod debts;
mod groups;
mod heard;
mod instances;
mod local;
mod refusals;
mod shares;
mod stores;
mod table;
mod unclaimed;
mod write_back;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout};

use self::instances::Instances;
use self::local::Local;
use self::refusals::Refusals;
use self::stores::Stores;
use self::write_back::{Backlog, Watch};
use super::redis::{Layout, Link, RedisStats, RedisStore};
use super::{Amendment, Charge, MemoryStats, Mode, Outcome, Stance, Verdict};
use crate::policy::{StoreClock, StoreSettings};
use crate::{Clock, Error};

/// Its background tasks end when it is dropped.
pub(crate) struct Failover {
    stores: Arc<Stores>,
    pub(super) instance_id: String,
    ready: watch::Receiver<bool>,
    upkeep: AbortHandle,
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
        let instance_id = instances.name.clone();
        let stores = Arc::new(Stores {
            redis,
            local: Local::new(settings),
            backlog: Backlog::new(settings.max_memory / 16),
            refusals: settings.refusal_cache.then(|| Refusals::new(settings.max_memory, callers_clock)),
            awaited: Default::default(),
            skew_ms: 0.into(),
            timeout: settings.timeout,
            clock,
            runtime,
            watch: std::sync::OnceLock::new(),
            errands: Arc::default(),
            ids: (u128::from_le_bytes(crate::random::bytes()?), 0.into()),
        });
        let (is_ready, ready) = watch::channel(false);
        let upkeep = stores.runtime.spawn(keep_up(stores.clone(), instances, is_ready)).abort_handle();
        Ok(Self { stores, instance_id, ready, upkeep })
    }

    pub(crate) async fn decide(&self, mode: Mode, charges: &Arc<[Charge]>) -> Vec<Verdict> {
        let stances = || charges.iter().filter_map(Charge::stance);
        if stances().any(|stance| matches!(stance, Stance::Stand { .. })) {
            self.stores.awaited.note(charges);
            return self.decide_afresh(mode, charges).await;
        }
        let Some(refusals) = self.stores.refusals.as_ref().filter(|_| mode == Mode::Charge) else {
            return self.decide_afresh(mode, charges).await;
        };
        let is_leaving = stances().any(|stance| stance == Stance::Leave);
        if is_leaving {
            self.stores.forget_refusals_behind(charges);
        }
        let asked = refusals.moment(Instant::now());
        if let Some(verdicts) = refusals.recall(charges, asked).filter(|_| !is_leaving) {
            return verdicts;
        }
        let verdicts = self.decide_afresh(mode, charges).await;
        refusals.remember(charges, &verdicts, asked);
        verdicts
    }

    pub(crate) fn time_at(&self, now: u64) -> u64 {
        now.saturating_add_signed(self.stores.skew_ms.load(Relaxed))
    }

    pub(crate) fn may_have_line<'a>(&self, charges: impl Iterator<Item = &'a Charge> + Clone) -> bool {
        charges.clone().any(|charge| charge.terms.max_wait.is_some())
            || self.stores.awaited.has_any(charges.map(|charge| charge.terms.limit.as_str()))
    }

    pub(crate) fn leave_lines(&self, charges: Vec<Charge>) {
        let stores = self.stores.clone();
        self.stores.run_errand(async move { stores.leave_lines(charges).await });
    }

    pub(crate) async fn amend(&self, amendments: &[Amendment]) -> Vec<Outcome> {
        let mut allowance = self.stores.timeout;
        let split = match self.stores.amend_whole(amendments, &mut allowance).await {
            Ok(outcomes) => return outcomes,
            Err(split) => split,
        };
        let (stores, owned) = (self.stores.clone(), amendments.to_vec());
        let task = self.stores.runtime.spawn(async move { groups::amend(&stores, &owned, split, allowance).await });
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

    /// How many settlements Redis has yet to answer, and errands that may end in one.
    pub(crate) fn unsettled(&self) -> usize {
        // In this order, since an errand leaves its settlement in the backlog before it ends.
        self.stores.errands_running() + self.stores.backlog.unsettled()
    }

    /// Waits until Redis has those, and, unless it is away, what was admitted without it.
    pub(crate) async fn caught_up(&self) {
        let Stores { redis, local, clock, .. } = &*self.stores;
        while self.unsettled() > 0 || (redis.is_healthy() && local.owes(clock.now_ms())) {
            sleep(Duration::from_millis(10)).await;
        }
    }

    pub(super) fn watch_write_back(&self, watch: Watch) {
        drop(self.stores.watch.set(watch));
    }

    pub(super) fn redis(&self) -> &RedisStore {
        &self.stores.redis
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
            instances: local.shares.instances(),
            refusal_cache_hits: refusals.as_ref().map_or(0, Refusals::hits),
            ..redis.stats()
        }
    }

    pub(crate) fn local_stats(&self, now: u64) -> MemoryStats {
        self.stores.local.stats(now)
    }

    async fn decide_afresh(&self, mode: Mode, charges: &Arc<[Charge]>) -> Vec<Verdict> {
        match mode == Mode::Charge && charges.iter().any(|charge| charge.hold.is_some() || charge.turn.is_some()) {
            true => unclaimed::charge(&self.stores, charges).await,
            false => self.stores.decide(mode, charges).await,
        }
    }
}

impl Drop for Failover {
    fn drop(&mut self) {
        self.upkeep.abort();
        if self.stores.local.owes(self.stores.clock.now_ms()) {
            tracing::warn!("stopping before Redis was told of all that was admitted without it; that usage is lost");
        }
    }
}

async fn keep_up(stores: Arc<Stores>, mut instances: Instances, ready: watch::Sender<bool>) {
    let Stores { redis, local, clock, .. } = &*stores;
    let first_contact = async {
        while !redis.was_tried() {
            sleep(Duration::from_millis(1)).await;
        }
        if redis.is_healthy() {
            local.shares.divide_among(instances.count(&stores).await);
        }
    };
    let _ = timeout(redis.patience(), first_contact).await;
    ready.send_replace(true);
    let count_instances = async {
        loop {
            instances.next_heartbeat().await;
            local.shares.divide_among(instances.count(&stores).await);
        }
    };
    let reclaim = async {
        loop {
            sleep(Duration::from_secs(1)).await;
            local.shares.stats(clock.now_ms());
        }
    };
    tokio::join!(count_instances, reclaim, write_back::run(&stores));
}
