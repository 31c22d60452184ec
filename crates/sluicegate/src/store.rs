//! Where counters live. A store does two things: it decides charges, atomically, and it makes amendments.

mod amendment;
mod charge;
mod events;
#[cfg(feature = "redis")]
mod failover;
#[cfg(feature = "file")]
mod file;
mod key;
mod memory;
mod meter;
#[cfg(feature = "redis")]
mod redis;
mod turn;
mod verdict;

pub(crate) use self::amendment::{Amendment, Change, GrantOutcome, Outcome};
pub(crate) use self::charge::{Charge, Mode, Terms};
#[cfg(all(feature = "redis", feature = "webhook"))]
pub(crate) use self::events::Undelivered;
pub(crate) use self::events::{Entry, LocalLog, Mark, Position, Span};
#[cfg(feature = "redis")]
pub(crate) use self::events::{MAX_EVENTS, Marks};
#[cfg(feature = "redis")]
use self::failover::Failover;
#[cfg(feature = "file")]
pub(crate) use self::file::{FileStore, RecordChange};
pub(crate) use self::key::{Key, KeySeed, short};
pub(crate) use self::memory::{MemoryStats, MemoryStore};
pub(crate) use self::meter::{BookId, Bookmark, ClientLabels, Meter, Selection, Statement};
#[cfg(feature = "redis")]
pub(crate) use self::redis::ServerInfo;
#[cfg(feature = "redis")]
pub use self::redis::StoreReport;
#[cfg(feature = "redis")]
pub(crate) use self::redis::{Layout, Link, RedisStats};
pub(crate) use self::turn::{Banning, InstanceId, Place, Stance, Turn};
pub(crate) use self::verdict::{Case, DecidedBy, Verdict};
#[cfg(feature = "metrics")]
use crate::algorithm::Totals;
use crate::fingerprint::Secret;
use crate::policy::StoreSettings;
use crate::{Clock, Error};

#[cfg(not(feature = "file"))]
const NO_FILE_FEATURE: &str = "a file store needs the `file` feature of the sluicegate crate";

pub(crate) enum Store {
    Memory(MemoryStore),
    #[cfg(feature = "file")]
    File(FileStore),
    #[cfg(feature = "redis")]
    Redis(Failover),
}

impl Store {
    #[cfg_attr(not(any(feature = "file", feature = "redis")), expect(unused_variables))]
    pub(crate) fn open(settings: &StoreSettings, clock: &Clock) -> Result<Self, Error> {
        match (&settings.url, &settings.file) {
            (None, None) => Ok(Self::Memory(MemoryStore::new(settings.max_memory))),
            #[cfg(feature = "file")]
            (None, Some(path)) => FileStore::open(path, settings.max_memory, clock).map(Self::File),
            #[cfg(not(feature = "file"))]
            (None, Some(_)) => Err(Error::policy(NO_FILE_FEATURE)),
            #[cfg(feature = "redis")]
            (Some(_), _) => Failover::new(settings, clock.clone()).map(Self::Redis),
            #[cfg(not(feature = "redis"))]
            (Some(_), _) => Err(Error::policy("a Redis store needs the `redis` feature of the sluicegate crate")),
        }
    }

    /// What clients' values are fingerprinted with. A file keeps its own, so that its counters are found again.
    pub(crate) fn secret(&self) -> Result<Secret, Error> {
        #[cfg(feature = "file")]
        if let Some(file) = self.file() {
            return Ok(file.secret);
        }
        Secret::new()
    }

    /// Gives each of at most 32 cases its verdict. It never fails: what a store cannot answer, `on_failure` does.
    pub(crate) async fn decide(&self, mode: Mode, cases: &mut [impl Case], now: u64) {
        match self {
            Self::Memory(memory) => memory.decide(mode, cases, now),
            #[cfg(feature = "file")]
            Self::File(file) => file.memory.decide(mode, cases, now),
            #[cfg(feature = "redis")]
            Self::Redis(failover) => {
                let charges: std::sync::Arc<[_]> = cases.iter_mut().map(|case| case.open().0.clone()).collect();
                let verdicts = failover.decide(mode, &charges).await;
                cases.iter_mut().zip(verdicts).for_each(|(case, verdict)| *case.open().1 = verdict);
            }
        }
    }

    /// What the store's clock shows at `now`, as far as is known. By that, instances agree on which request came first.
    pub(crate) fn time_at(&self, now: u64) -> u64 {
        #[cfg(feature = "redis")]
        if let Self::Redis(failover) = self {
            return failover.time_at(now);
        }
        now
    }

    /// Whether another instance may have requests that wait for one of these counters.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub(crate) fn may_have_line<'a>(&self, charges: impl Iterator<Item = &'a Charge> + Clone) -> bool {
        #[cfg(feature = "redis")]
        if let Self::Redis(failover) = self {
            return failover.may_have_line(charges);
        }
        false
    }

    /// Gives up these charges' places, in the background. Only Redis keeps lines of its own.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub(crate) fn leave_lines(&self, charges: Vec<Charge>) {
        #[cfg(feature = "redis")]
        if let Some(failover) = self.failover().filter(|_| !charges.is_empty()) {
            failover.leave_lines(charges);
        }
    }

    /// One outcome for each amendment, in the same order.
    pub(crate) async fn amend(&self, amendments: &[Amendment], now: u64) -> Vec<Outcome> {
        match self {
            Self::Memory(memory) => amendments.iter().map(|amendment| memory.amend(amendment, now)).collect(),
            #[cfg(feature = "file")]
            Self::File(file) => amendments.iter().map(|amendment| file.memory.amend(amendment, now)).collect(),
            #[cfg(feature = "redis")]
            Self::Redis(failover) => failover.amend(amendments).await,
        }
    }

    /// The next few statements in a metered limit's book, and where to go on from unless they are the last.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub(crate) async fn read_book(
        &self,
        (limit, book): (&str, BookId),
        selection: Selection,
        from: &Bookmark,
    ) -> Result<(Vec<Statement>, Option<Bookmark>), Error> {
        match self {
            Self::Memory(memory) => Ok(memory.read_book(book, selection, from)),
            #[cfg(feature = "file")]
            Self::File(file) => Ok(file.memory.read_book(book, selection, from)),
            #[cfg(feature = "redis")]
            Self::Redis(failover) => failover.redis().read_book((limit, book), selection, from).await,
        }
    }

    /// The totals of a metered charge's client, in the period that ends at `end`.
    #[cfg(feature = "metrics")]
    pub(crate) async fn read_period(&self, charge: &Charge, end: u64) -> Result<Option<Totals>, Error> {
        let Some(meter) = &charge.meter else { return Ok(None) };
        let id = meter::PeriodId { digest: meter.digest, end, window_ms: meter.window_ms };
        #[cfg(feature = "redis")]
        if let Self::Redis(failover) = self {
            return failover.redis().read_period(charge, meter.book, id).await;
        }
        Ok(self.memory().and_then(|memory| memory.read_period(&charge.key, id)))
    }

    /// Why it does not answer, or does not save.
    #[cfg(feature = "metrics")]
    pub(crate) fn trouble(&self) -> Option<String> {
        #[cfg(feature = "file")]
        if let Some(failure) = self.file().and_then(|file| file.health().failure) {
            return Some(format!("its file cannot be written: {failure}"));
        }
        #[cfg(feature = "redis")]
        if let Some(stats) = self.redis_stats() {
            return stats
                .shards
                .into_iter()
                .find_map(|shard| Some(format!("Redis at {}: {}", shard.address, shard.failure?)));
        }
        None
    }

    /// What a limit is divided by while the store is away, if it can be.
    #[cfg(feature = "control")]
    pub(crate) fn instances(&self) -> Option<u32> {
        #[cfg(feature = "redis")]
        if let Some(stats) = self.redis_stats() {
            return Some(stats.instances);
        }
        None
    }

    /// Whether all of a client's meter is found by its key, which a proxy that ignores hash tags prevents.
    pub(crate) async fn check_books(&self) -> Result<(), Error> {
        self.ready().await;
        #[cfg(feature = "redis")]
        if let Self::Redis(failover) = self {
            return failover.redis().check_books();
        }
        Ok(())
    }

    /// Has `watch` hear of each meter that an outage's usage is added to afterwards.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub(crate) fn watch_write_back(&self, watch: impl Fn(&Amendment, Outcome) + Send + Sync + 'static) {
        #[cfg(feature = "redis")]
        if let Self::Redis(failover) = self {
            failover.watch_write_back(Box::new(watch));
        }
    }

    pub(crate) async fn ready(&self) {
        #[cfg(feature = "redis")]
        if let Self::Redis(failover) = self {
            failover.ready().await;
        }
    }

    /// Waits up to `timeout` for the store to catch up with what this instance has done, and says how many settlements
    /// it then still lacks.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub(crate) async fn catch_up(&self, timeout: std::time::Duration) -> usize {
        #[cfg(feature = "redis")]
        if let Self::Redis(failover) = self {
            let _ = tokio::time::timeout(timeout, failover.caught_up()).await;
            return failover.unsettled();
        }
        0
    }

    /// Waits until a file has all that was counted. The other stores have nothing to wait for.
    pub(crate) async fn flush(&self) -> Result<(), Error> {
        #[cfg(feature = "file")]
        if let Some(file) = self.file() {
            file.write(None).await?;
        }
        Ok(())
    }

    #[cfg(feature = "file")]
    pub(crate) fn file(&self) -> Option<&FileStore> {
        if let Self::File(file) = self { Some(file) } else { None }
    }

    /// The counters in this process: for Redis, those kept while it is away.
    #[cfg_attr(not(feature = "metrics"), allow(dead_code, reason = "only metrics read it"))]
    pub(crate) fn stats(&self, now: u64) -> MemoryStats {
        match self {
            Self::Memory(memory) => memory.stats(now),
            #[cfg(feature = "file")]
            Self::File(file) => file.memory.stats(now),
            #[cfg(feature = "redis")]
            Self::Redis(failover) => failover.local_stats(now),
        }
    }

    #[inline]
    pub(crate) fn memory(&self) -> Option<&MemoryStore> {
        match self {
            Self::Memory(memory) => Some(memory),
            #[cfg(feature = "file")]
            Self::File(file) => Some(&file.memory),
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
    pub(crate) fn redis_stats(&self) -> Option<RedisStats> {
        self.failover().map(Failover::stats)
    }

    /// A way to run other commands on the store's Redis, and to name their keys.
    pub(crate) fn link(&self) -> Option<(Link, Layout)> {
        self.failover().map(|failover| (failover.link(), failover.layout().clone()))
    }

    /// This instance's name among the heartbeats.
    pub(crate) fn instance_id(&self) -> Option<&str> {
        self.failover().map(|failover| failover.instance_id.as_str())
    }

    fn failover(&self) -> Option<&Failover> {
        if let Self::Redis(failover) = self { Some(failover) } else { None }
    }

    /// Says in words how a limiter would find a store's file, or `None` if one has it open.
    #[cfg_attr(not(feature = "file"), expect(unused_variables))]
    fn examine_file(path: &std::path::Path, settings: &StoreSettings) -> Result<Option<String>, Error> {
        #[cfg(feature = "file")]
        return FileStore::examine(path, settings.max_memory);
        #[cfg(not(feature = "file"))]
        Err(Error::policy(NO_FILE_FEATURE))
    }
}
