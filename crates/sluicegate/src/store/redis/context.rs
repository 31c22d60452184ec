//! What all of a store's tasks share: its settings, what they have learnt, and how often they may ask for more.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, Sleep};

use super::address::Redirect;
use super::connector::Connector;
use super::degradation::Degradation;
use super::grouping::{Grouping, KnownGrouping};
use super::layout::Layout;
use super::stats::Counters;
use crate::policy::{StoreSettings, StoreUrl, Topology};
use crate::{Clock, Error};

/// Each poll asks this many primaries on average, so that a large Cluster gets no more commands than a small one.
const PRIMARIES_PER_POLL: u32 = 4;

pub(super) struct Context {
    pub(super) runtime: Handle,
    pub(super) connector: Connector,
    pub(super) layout: Layout,
    pub(super) timeout: Duration,
    poll: Option<Duration>,
    /// The clock to use in place of Redis's.
    callers_clock: Option<Clock>,
    is_one_address: bool,
    pub(super) grouping: KnownGrouping,
    /// Whether slots are spread over several servers that we connect to.
    pub(super) sharded: AtomicBool,
    pub(super) primaries: AtomicU32,
    /// The most calls that one request has been split into.
    pub(super) most_calls: AtomicU32,
    /// Asks discovery to look again soon.
    pub(super) routes_in_doubt: Notify,
    /// Changes when a primary is back from an outage.
    pub(super) recovered: watch::Sender<()>,
    pub(super) counters: Counters,
    pub(super) degradation: Degradation,
}

impl Context {
    pub(super) fn new(
        url: &StoreUrl,
        settings: &StoreSettings,
        callers_clock: Option<Clock>,
        runtime: &Handle,
    ) -> Result<Self, Error> {
        let grouping = Grouping::implied_by(&url.topology);
        Ok(Self {
            runtime: runtime.clone(),
            connector: Connector::new(url, settings)?,
            layout: Layout::new(&settings.prefix, settings.partitions),
            timeout: settings.timeout,
            poll: settings.poll,
            callers_clock,
            is_one_address: grouping.is_none(),
            grouping: KnownGrouping::new(grouping),
            sharded: matches!(url.topology, Topology::Cluster(_)).into(),
            primaries: 1.into(),
            most_calls: 1.into(),
            routes_in_doubt: Notify::new(),
            recovered: watch::Sender::new(()),
            counters: Counters::new(),
            degradation: Degradation::default(),
        })
    }

    /// How long background work waits for an answer. Connecting takes up to seven round trips, where a decision takes one.
    pub(super) fn patience(&self) -> Duration {
        (8 * self.timeout).clamp(Duration::from_secs(1), Duration::from_secs(3)).max(self.timeout)
    }

    pub(super) fn callers_time(&self) -> Option<u64> {
        self.callers_clock.as_ref().map(Clock::now_ms)
    }

    /// The time between two questions to Redis: the `usual` one, unless `store.poll` is longer.
    pub(super) fn interval(&self, usual: Duration) -> Duration {
        usual.max(self.poll.unwrap_or_default())
    }

    /// The same, for a question that goes to every primary.
    pub(super) fn interval_for_each_primary(&self, usual: Duration) -> Duration {
        usual.max(self.poll.unwrap_or_default() * self.primaries.load(Relaxed).div_ceil(PRIMARIES_PER_POLL))
    }

    /// Waits for this long, unless an outage ends, after which Redis may have lost anything, or the store is dropped.
    pub(super) fn rest(&self, pause: Duration) -> impl Future<Output = ()> + use<> {
        let mut recovered = self.recovered.subscribe();
        async move {
            let _ = tokio::time::timeout(pause, recovered.changed()).await;
        }
    }

    /// On the store's own runtime, since a caller need not be on one.
    pub(super) fn sleep_until(&self, moment: Instant) -> Sleep {
        let _current = self.runtime.enter();
        tokio::time::sleep_until(moment)
    }

    /// Whether all calls go to the one address in the URL, behind which may be anything.
    pub(super) fn may_be_proxy(&self) -> bool {
        self.is_one_address && !self.sharded.load(Relaxed)
    }

    /// A URL for one node may turn out to lead to a Cluster, or to a service that keeps a Cluster's rules.
    pub(super) fn learn_from(&self, redirect: &Redirect) {
        self.grouping.narrow_to(Grouping::BySlot);
        if let Redirect::Moved(_) = redirect {
            self.sharded.store(true, Relaxed);
            self.routes_in_doubt.notify_one();
        }
    }
}
