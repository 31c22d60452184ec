//! Counters in Redis: one node, a Cluster, or the primary that Sentinels name.
//!
//! An operation finds its [`Node`] in [`routes`], waits in that node's [`queue`], and leaves in a batch of its
//! [`session`]. What to do when Redis does not answer is the business of [`failover`](super::failover).

mod address;
mod breaker;
mod connection;
mod connector;
mod discovery;
mod failure;
mod layout;
mod link;
mod node;
mod queue;
mod routes;
mod script;
mod server_clock;
mod session;
#[cfg_attr(not(feature = "metrics"), allow(dead_code, reason = "only metrics read it"))]
mod stats;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, Sleep};

use self::address::Redirect;
use self::connector::Connector;
pub(crate) use self::layout::Layout;
pub(crate) use self::link::Link;
use self::node::Node;
use self::queue::Delivery;
use self::routes::Routes;
use self::stats::Counters;
pub(crate) use self::stats::RedisStats;
#[cfg(feature = "metrics")]
pub(crate) use self::stats::ServerInfo;
use super::{Charge, Op, Verdicts};
use crate::policy::{StoreSettings, StoreUrl, Topology};
use crate::{Clock, Error};

/// Redirects past this many in a row are followed only after [`REDIRECT_PAUSE`], while the Cluster makes up its mind.
const EAGER_REDIRECTS: u32 = 4;
const REDIRECT_PAUSE: Duration = Duration::from_millis(5);

/// Its tasks end when it is dropped.
pub(super) struct RedisStore {
    context: Arc<Context>,
    routes: Arc<Routes>,
    _tasks: JoinSet<()>,
}

/// Why an operation has no verdicts.
pub(super) enum Miss {
    /// It may or may not have been applied.
    Unanswered,
    /// It was not applied, and cannot be in one call: its keys are in several slots.
    SplitBySlot,
    /// The same, because their slot is moving and they are not all in one place.
    SplitByKey,
}

/// What all of a store's tasks share.
struct Context {
    runtime: Handle,
    connector: Connector,
    layout: Layout,
    timeout: Duration,
    /// The clock to use in place of Redis's.
    callers_clock: Option<Clock>,
    /// Whether a call may hold the keys of only one slot.
    by_slot: AtomicBool,
    /// Whether slots are spread over several servers.
    sharded: AtomicBool,
    /// Asks discovery to look again soon.
    routes_in_doubt: Notify,
    counters: Counters,
}

impl RedisStore {
    /// Connects in the background.
    pub(super) fn open(
        url: &StoreUrl,
        settings: &StoreSettings,
        callers_clock: Option<Clock>,
        runtime: &Handle,
    ) -> Result<Self, Error> {
        let is_cluster = matches!(url.topology, Topology::Cluster(_));
        let context = Arc::new(Context {
            runtime: runtime.clone(),
            connector: Connector::new(url, settings)?,
            layout: Layout::new(&settings.prefix, settings.partitions),
            timeout: settings.timeout,
            callers_clock,
            by_slot: is_cluster.into(),
            sharded: is_cluster.into(),
            routes_in_doubt: Notify::new(),
            counters: Counters::new(),
        });
        let routes = Arc::new(Routes::new(url, settings.partitions, context.clone()));
        let mut tasks = JoinSet::new();
        tasks.spawn_on(discovery::follow(url.topology.clone(), routes.clone()), runtime);
        tasks.spawn_on(link::poll_info(routes.clone()), runtime);
        Ok(Self { context, routes, _tasks: tasks })
    }

    /// Applies an operation atomically, or returns by the deadline.
    pub(super) async fn apply(&self, op: Op, charges: &[Charge], deadline: Instant) -> Result<Verdicts, Miss> {
        let Some(partition) = charges.first().map(|charge| charge.key.partition) else { return Ok(Verdicts::new()) };
        let slot = self.context.layout.slot(partition);
        let (mut redirected, mut delivery, mut redirects) = (None::<Arc<Node>>, Delivery::Batched, 0);
        loop {
            if self.context.by_slot.load(Relaxed) && charges.iter().any(|charge| charge.key.partition != partition) {
                return Err(Miss::SplitBySlot);
            }
            let node = match redirected {
                Some(node) => node,
                None => self.routes.owner(slot, deadline).await.ok_or(Miss::Unanswered)?,
            };
            let redirect = match node.submit(op, charges, deadline, delivery).await.ok_or(Miss::Unanswered)? {
                Ok(verdicts) => return Ok(verdicts),
                Err(redirect) => redirect,
            };
            (redirected, delivery) = match redirect {
                Redirect::Moved(address) => (Some(self.routes.node_at(address, partition)), Delivery::Batched),
                Redirect::Ask(address) => (Some(self.routes.node_at(address, partition)), Delivery::AfterAsking),
                Redirect::TryAgain if delivery != Delivery::Batched && charges.len() > 1 => {
                    return Err(Miss::SplitByKey);
                }
                Redirect::TryAgain => (None, Delivery::Alone),
                Redirect::CrossSlot => (None, Delivery::Batched),
            };
            redirects += 1;
            if redirects > EAGER_REDIRECTS {
                self.context.sleep_until(deadline.min(Instant::now() + REDIRECT_PAUSE)).await;
            }
        }
    }

    /// Whether every primary has been found, and has either answered or failed once.
    pub(super) fn was_tried(&self) -> bool {
        self.routes.all_breakers(breaker::Breaker::was_tried)
    }

    pub(super) fn is_healthy(&self) -> bool {
        self.routes.is_healthy()
    }

    pub(super) fn link(&self) -> Link {
        Link::new(&self.routes)
    }

    pub(super) fn layout(&self) -> &Layout {
        &self.context.layout
    }

    pub(super) fn stats(&self) -> RedisStats {
        self.context.counters.snapshot(self.routes.shards())
    }
}

impl Context {
    /// How long background work waits for an answer. A handshake may well need more than a decision is given.
    fn patience(&self) -> Duration {
        self.timeout.max(Duration::from_secs(1))
    }

    fn callers_time(&self) -> Option<u64> {
        self.callers_clock.as_ref().map(Clock::now_ms)
    }

    /// On the store's own runtime, since a caller need not be on one.
    fn sleep_until(&self, moment: Instant) -> Sleep {
        let _current = self.runtime.enter();
        tokio::time::sleep_until(moment)
    }

    /// A URL for one node may turn out to lead to a Cluster, or to a service that keeps a Cluster's rules.
    fn learn_from(&self, redirect: &Redirect) {
        if !self.by_slot.swap(true, Relaxed) {
            tracing::info!("this Redis keeps each call within one slot; grouping calls by slot from now on");
        }
        if let Redirect::Moved(_) = redirect {
            self.sharded.store(true, Relaxed);
            self.routes_in_doubt.notify_one();
        }
    }
}
