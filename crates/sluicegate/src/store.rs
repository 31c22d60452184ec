//! Where counters live. A store has one operation: apply an [`Op`] to a list of charges, atomically.

mod charge;
#[cfg(feature = "redis")]
mod failover;
mod key;
mod memory;
#[cfg(feature = "redis")]
mod redis;

pub(crate) use self::charge::{Basis, Charge, Charges, Key, Op, Verdict, Verdicts};
#[cfg(feature = "redis")]
use self::failover::Failover;
pub(crate) use self::key::{KeyMaker, KeySeed, LimitId, Part, short};
pub(crate) use self::memory::{MemoryStats, MemoryStore};
#[cfg(all(feature = "redis", feature = "metrics"))]
pub(crate) use self::redis::ServerInfo;
#[cfg(feature = "redis")]
pub use self::redis::StoreReport;
#[cfg(feature = "redis")]
pub(crate) use self::redis::{Layout, Link, RedisStats};
use crate::policy::StoreSettings;
use crate::{Clock, Error};

pub(crate) enum Store {
    Memory(MemoryStore),
    #[cfg(feature = "redis")]
    Redis(Failover),
}

impl Store {
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub(crate) fn open(settings: &StoreSettings, clock: &Clock) -> Result<(Self, KeyMaker), Error> {
        match &settings.url {
            None => {
                let secret = u128::from_le_bytes(crate::random::bytes()?);
                Ok((Self::Memory(MemoryStore::new(settings.max_memory)), KeyMaker::Secret(secret)))
            }
            #[cfg(feature = "redis")]
            Some(_) => {
                let failover = Failover::new(settings, clock.clone())?;
                Ok((Self::Redis(failover), KeyMaker::Stable { partitions: settings.partitions }))
            }
            #[cfg(not(feature = "redis"))]
            Some(_) => Err(Error::policy("a Redis store needs the `redis` feature of the sluicegate crate")),
        }
    }

    /// Never fails: what a store cannot answer, each charge's `on_failure` does.
    #[inline]
    pub(crate) async fn apply(&self, op: Op, charges: &[Charge], now: u64) -> Verdicts {
        match self {
            Self::Memory(memory) => memory.apply(op, charges, now),
            #[cfg(feature = "redis")]
            Self::Redis(failover) => failover.apply(op, charges, now).await,
        }
    }

    pub(crate) async fn ready(&self) {
        #[cfg(feature = "redis")]
        if let Self::Redis(failover) = self {
            failover.ready().await;
        }
    }

    /// The counters in this process: for Redis, those kept while it is away.
    #[cfg_attr(not(feature = "metrics"), allow(dead_code, reason = "only metrics read it"))]
    pub(crate) fn stats(&self, now: u64) -> MemoryStats {
        match self {
            Self::Memory(memory) => memory.stats(now),
            #[cfg(feature = "redis")]
            Self::Redis(failover) => failover.local_stats(now),
        }
    }

    #[inline]
    pub(crate) fn memory(&self) -> Option<&MemoryStore> {
        match self {
            Self::Memory(memory) => Some(memory),
            #[cfg(feature = "redis")]
            Self::Redis(_) => None,
        }
    }

    /// Drops refusals that were remembered to spare the store.
    pub(crate) fn forget_refusals(&self) {
        #[cfg(feature = "redis")]
        if let Self::Redis(failover) = self {
            failover.forget_refusals();
        }
    }
}

#[cfg(feature = "redis")]
impl Store {
    #[cfg_attr(not(feature = "metrics"), allow(dead_code, reason = "only metrics read it"))]
    pub(crate) fn redis_stats(&self) -> Option<RedisStats> {
        self.failover().map(Failover::stats)
    }

    /// A way to run other commands on the store's Redis, and to name their keys.
    pub(crate) fn link(&self) -> Option<(Link, Layout)> {
        self.failover().map(|failover| (failover.link(), failover.layout().clone()))
    }

    fn failover(&self) -> Option<&Failover> {
        match self {
            Self::Memory(_) => None,
            Self::Redis(failover) => Some(failover),
        }
    }
}
