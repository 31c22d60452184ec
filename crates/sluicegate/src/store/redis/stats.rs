//! What the Redis store has been doing, for metrics and the dashboard.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::failure::FailureKind;
use crate::histogram::{Buckets, Histogram};

const BATCH_SIZES: &[u64] = &[1, 2, 4, 8, 16, 32, 64, 128];
const LATENCIES_US: &[u64] = &[100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 1_000_000];

/// A snapshot. Counts run from the limiter's start.
pub(crate) struct RedisStats {
    /// One for each primary, or one for the URL itself until a primary has been found.
    pub(crate) shards: Vec<ShardStats>,
    /// What a limit is divided by while Redis is away.
    pub(crate) instances: u32,
    /// Every kind, always in the same order.
    pub(crate) errors: Vec<(&'static str, u64)>,
    /// Operations in each script call that was answered. Its count is the number of calls.
    pub(crate) batch_sizes: Buckets,
    /// Microseconds from sending each of those calls to reading its reply.
    pub(crate) latencies_us: Buckets,
    pub(crate) refusal_cache_hits: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct ShardStats {
    pub(crate) address: String,
    /// Why the breaker is open, or why decisions keep degrading while it is closed.
    pub(crate) failure: Option<String>,
    /// `None` until `INFO` has answered, which an ACL may never let it.
    pub(crate) server: Option<ServerInfo>,
}

/// From a primary's latest `INFO`.
#[derive(Clone, Debug, Default)]
pub(crate) struct ServerInfo {
    pub(crate) used_memory: u64,
    /// 0 for no cap.
    pub(crate) max_memory: u64,
    pub(crate) eviction_policy: String,
    pub(crate) evicted_keys: u64,
    /// Script calls from all of the server's clients, and the microseconds that they took.
    pub(crate) script_calls: u64,
    pub(crate) script_us: u64,
}

impl ServerInfo {
    pub(super) fn parse(info: &str) -> Self {
        let field = |name| info_field(info, name);
        let number = |name| field(name).and_then(|text| text.parse().ok()).unwrap_or(0);
        let scripts = |part: &str| {
            let of = |command| field(command)?.split(',').find_map(|pair| pair.strip_prefix(part)?.parse::<u64>().ok());
            ["cmdstat_eval", "cmdstat_evalsha"].into_iter().filter_map(of).sum()
        };
        Self {
            used_memory: number("used_memory"),
            max_memory: number("maxmemory"),
            eviction_policy: field("maxmemory_policy").unwrap_or_default().to_owned(),
            evicted_keys: number("evicted_keys"),
            script_calls: scripts("calls="),
            script_us: scripts("usec="),
        }
    }

    /// Whether Redis drops counters when it is full. They all have a TTL, so the `volatile` policies do too.
    pub(crate) fn may_evict(&self) -> bool {
        self.max_memory > 0 && !matches!(self.eviction_policy.as_str(), "noeviction" | "")
    }
}

/// One field of a reply to `INFO`.
pub(super) fn info_field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}

/// The live counts behind [`RedisStats`].
pub(super) struct Counters {
    errors: [AtomicU64; FailureKind::ALL.len()],
    answered: AtomicU64,
    batch_sizes: Histogram,
    latencies_us: Histogram,
}

impl Counters {
    pub(super) fn new() -> Self {
        let (batch_sizes, latencies_us) = (Histogram::new(BATCH_SIZES), Histogram::new(LATENCIES_US));
        Self { errors: Default::default(), answered: 0.into(), batch_sizes, latencies_us }
    }

    pub(super) fn error(&self, kind: FailureKind) {
        self.errors[kind as usize].fetch_add(1, Relaxed);
    }

    pub(super) fn call(&self, jobs: usize, latency: Duration) {
        self.answered.fetch_add(jobs as u64, Relaxed);
        self.batch_sizes.observe(jobs as u64);
        self.latencies_us.observe(latency.as_micros() as u64);
    }

    /// How many operations Redis has answered.
    pub(super) fn answered(&self) -> u64 {
        self.answered.load(Relaxed)
    }

    /// Leaves what the failover knows at rest.
    pub(super) fn snapshot(&self, shards: Vec<ShardStats>) -> RedisStats {
        RedisStats {
            shards,
            instances: 1,
            errors: FailureKind::ALL.map(|kind| (kind.name(), self.errors[kind as usize].load(Relaxed))).into(),
            batch_sizes: self.batch_sizes.read(),
            latencies_us: self.latencies_us.read(),
            refusal_cache_hits: 0,
        }
    }
}
