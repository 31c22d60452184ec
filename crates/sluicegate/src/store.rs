//! Where counters live. A store has one operation: apply an [`Op`] to a list of charges, atomically.

mod charge;
mod key;
mod memory;
#[cfg(feature = "redis")]
mod redis;

pub(crate) use self::charge::{Basis, Charge, Charges, Key, Op, Verdict, Verdicts};
pub(crate) use self::key::{KeyMaker, LimitId, Part, short};
pub(crate) use self::memory::{MemoryStats, MemoryStore};
use crate::policy::StoreSettings;
use crate::{Clock, Error};

pub(crate) enum Store {
    Memory(MemoryStore),
}

impl Store {
    pub(crate) fn open(settings: &StoreSettings, _clock: &Clock) -> Result<(Self, KeyMaker), Error> {
        match &settings.url {
            None => {
                let secret = u128::from_le_bytes(crate::ticket::random()?);
                Ok((Self::Memory(MemoryStore::new(settings.max_memory)), KeyMaker::Secret(secret)))
            }
            Some(_) => Err(Error::policy("a Redis store needs the `redis` feature of the sluicegate crate")),
        }
    }

    /// Never fails: what a store cannot answer, each charge's `on_failure` does.
    #[inline]
    pub(crate) async fn apply(&self, op: Op, charges: &[Charge], now: u64) -> Verdicts {
        match self {
            Self::Memory(memory) => memory.apply(op, charges, now),
        }
    }

    pub(crate) async fn ready(&self) {}

    pub(crate) fn stats(&self, now: u64) -> MemoryStats {
        match self {
            Self::Memory(memory) => memory.stats(now),
        }
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        matches!(self, Self::Memory(_))
    }

    /// Drops refusals that were remembered to spare the store.
    pub(crate) fn forget_refusals(&self) {}
}
