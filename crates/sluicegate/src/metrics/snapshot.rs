//! The main figures as values, for a dashboard or a health page.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Limiter;
use crate::recorder::Sums;
use crate::store::Store;

/// What a limiter has decided since it was made, and how its store is.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// Of all requests.
    pub requests: Counts,
    /// By the limit's name. Under a shadow limit, `refused` is what it would have refused.
    pub limits: BTreeMap<String, Counts>,
    /// The store's health.
    pub store: StoreHealth,
}

/// Requests by outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// Those admitted.
    pub admitted: u64,
    /// Those refused.
    pub refused: u64,
}

/// Whether the store answers, and how full it is. It serializes as `store` in the reply of `GET /v1/admin/status`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
pub struct StoreHealth {
    /// `memory`, `file:` and a path, or the URL without its user and password.
    name: String,
    state: State,
    errors: u64,
    primaries: Vec<Primary>,
    /// The counters in this process.
    memory: Memory,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema), schemars(inline))]
#[serde(rename_all = "kebab-case")]
enum State {
    Up,
    PartlyDown,
    Down,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
struct Primary {
    address: String,
    up: bool,
    /// Why it is not up.
    failure: Option<String>,
    used_bytes: Option<u64>,
    max_bytes: Option<u64>,
    /// Whether it drops counters when it is full.
    evicts: bool,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
struct Memory {
    keys: usize,
    bytes: usize,
    max_bytes: usize,
    evictions: usize,
}

impl Limiter {
    /// The main figures of [`metrics`](Self::metrics), as values. It does not wait for the store.
    pub fn snapshot(&self) -> Snapshot {
        let (Sums { requests, limits, .. }, counts) =
            (self.observed().0.sums(), |[admitted, refused]: [u64; 2]| Counts { admitted, refused });
        let limits = limits.into_iter().map(|(name, own)| (name.into(), counts(own))).collect();
        Snapshot { requests: counts(requests), limits, store: StoreHealth::of(self) }
    }
}

impl StoreHealth {
    /// Whether all of the store answers. While it does not, some decisions are [degraded](crate::Decision::degraded),
    /// or with a file store, counts are not being saved.
    pub fn is_up(&self) -> bool {
        self.state == State::Up
    }

    fn of(limiter: &Limiter) -> Self {
        let (policy, (_, store, clock)) = (limiter.policy(), limiter.observed());
        let memory = store.stats(clock.now_ms());
        let (errors, primaries) = remote(store);
        let state = match primaries.iter().filter(|primary| !primary.up).count() {
            0 => State::Up,
            down if down < primaries.len() => State::PartlyDown,
            _ => State::Down,
        };
        let max_bytes = policy.store.max_memory;
        let memory = Memory { keys: memory.keys, bytes: memory.bytes, max_bytes, evictions: memory.evictions };
        Self { name: policy.describe_store(), state, errors, primaries, memory }
    }
}

/// The count of errors, and the primaries. The memory store has neither, and a file stands as the one primary.
#[cfg_attr(not(any(feature = "file", feature = "redis")), expect(unused_variables))]
fn remote(store: &Store) -> (u64, Vec<Primary>) {
    #[cfg(feature = "file")]
    if let Some(health) = store.file().map(crate::store::FileStore::health) {
        let (address, up, failure) = (health.path.display().to_string(), health.failure.is_none(), health.failure);
        return (
            health.errors,
            vec![Primary { address, up, failure, used_bytes: None, max_bytes: None, evicts: false }],
        );
    }
    #[cfg(feature = "redis")]
    if let Some(stats) = store.redis_stats() {
        let primaries = stats.shards.into_iter().map(|shard| Primary {
            address: shard.address,
            up: shard.failure.is_none(),
            failure: shard.failure,
            used_bytes: shard.server.as_ref().map(|info| info.used_memory),
            max_bytes: shard.server.as_ref().map(|info| info.max_memory).filter(|cap| *cap > 0),
            evicts: shard.server.is_some_and(|info| info.may_evict()),
        });
        return (stats.errors.iter().map(|(_, count)| count).sum(), primaries.collect());
    }
    (0, Vec::new())
}
