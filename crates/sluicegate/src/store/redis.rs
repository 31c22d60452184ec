//! Counters in Redis: one node, a Cluster, or the primary that Sentinels name.
//!
//! An operation finds its [`Node`] in [`routes`], waits in that node's [`queue`], and leaves in a batch of its
//! [`session`]. What to do when Redis does not answer is the business of [`failover`](super::failover).

mod address;
mod book;
mod breaker;
mod connection;
mod connector;
mod context;
mod degradation;
mod discovery;
mod distance;
mod doctor;
mod failure;
mod grouping;
mod info;
mod job;
mod layout;
mod link;
mod node;
mod queue;
mod routes;
mod script;
mod server_clock;
mod session;
mod stats;
mod stopwatch;
mod tls;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::Instant;

use self::address::Redirect;
use self::context::Context;
use self::distance::Distance;
pub use self::doctor::StoreReport;
use self::failure::{Failure, FailureKind};
use self::job::{Delivery, Setback};
pub(super) use self::job::{Fate, LateReply};
pub(crate) use self::layout::Layout;
pub(crate) use self::link::Link;
use self::node::Node;
use self::routes::Routes;
pub(super) use self::script::Answer;
use self::script::Work;
pub(crate) use self::stats::RedisStats;
pub(crate) use self::stats::ServerInfo;
use super::{Amendment, Charge, Key, Mode, Outcome, Verdict};
use crate::policy::{StoreSettings, StoreUrl};
use crate::{Clock, Error};

/// Redirects past this many in a row are followed only after [`REDIRECT_PAUSE`], while the Cluster makes up its mind.
const EAGER_REDIRECTS: u32 = 4;
const REDIRECT_PAUSE: Duration = Duration::from_millis(5);
/// How long Redis remembers that [`RedisStore::amend_once`] has made some amendments.
pub(super) const ONCE_FOR: Duration = Duration::from_secs(3600);

/// Its tasks end when it is dropped.
pub(super) struct RedisStore {
    context: Arc<Context>,
    routes: Arc<Routes>,
    _tasks: JoinSet<()>,
}

/// Why an operation has no answer.
pub(super) enum Miss {
    /// It was not applied, unless there is a doubt about that.
    Unanswered(Option<LateReply>),
    /// It was not applied, and cannot be in one call.
    Split(Split),
}

/// How an operation must be divided.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Split {
    /// Its keys are in several slots.
    BySlot,
    /// They are not all in one place: their slot is moving, or a proxy ignores hash tags.
    ByKey,
}

impl RedisStore {
    /// Connects in the background.
    pub(super) fn open(
        url: &StoreUrl,
        settings: &StoreSettings,
        callers_clock: Option<Clock>,
        runtime: &Handle,
    ) -> Result<Self, Error> {
        let context = Arc::new(Context::new(url, settings, callers_clock, runtime)?);
        let routes = Arc::new(Routes::new(url, settings.partitions, context.clone()));
        let mut tasks = JoinSet::new();
        tasks.spawn_on(discovery::follow(url.topology.clone(), routes.clone()), runtime);
        tasks.spawn_on(info::poll(routes.clone()), runtime);
        tasks.spawn_on(degradation::watch(context.clone()), runtime);
        Ok(Self { context, routes, _tasks: tasks })
    }

    /// Decides atomically, or returns once waiting for Redis has used up the `allowance`.
    pub(super) async fn decide(
        &self,
        mode: Mode,
        charges: &Arc<[Charge]>,
        allowance: &mut Duration,
    ) -> Result<Vec<Verdict>, Miss> {
        match self.run(Work::Decide(mode, charges.clone()), allowance).await? {
            Some(Answer::Verdicts(verdicts)) => Ok(verdicts),
            _ => Ok(Vec::new()),
        }
    }

    /// The same for amendments.
    pub(super) async fn amend(&self, amendments: &[Amendment], allowance: &mut Duration) -> Result<Vec<Outcome>, Miss> {
        self.outcomes(Work::Amend(amendments.into()), allowance).await
    }

    /// Makes amendments of one [group](Self::group_of), unless a call with this `id` has.
    pub(super) async fn amend_once(&self, id: u128, amendments: &Arc<[Amendment]>) -> Result<Vec<Outcome>, Miss> {
        self.outcomes(Work::AmendOnce(id, amendments.clone()), &mut self.context.timeout.clone()).await
    }

    /// Counters of one group may share a call.
    pub(super) fn group_of(&self, key: &Key) -> u128 {
        self.context.grouping.in_force().group(key)
    }

    async fn outcomes(&self, work: Work, allowance: &mut Duration) -> Result<Vec<Outcome>, Miss> {
        match self.run(work, allowance).await? {
            Some(Answer::Outcomes(outcomes)) => Ok(outcomes),
            _ => Ok(Vec::new()),
        }
    }

    /// Work with no keys needs no call, and has no answer.
    async fn run(&self, work: Work, allowance: &mut Duration) -> Result<Option<Answer>, Miss> {
        let Some(partition) = work.keys().next().map(|key| key.partition) else { return Ok(None) };
        let slot = self.context.layout.slot(partition);
        let (mut redirected, mut delivery, mut redirects) = (None::<Arc<Node>>, Delivery::Batched, 0);
        let mut grouping = self.context.grouping.found();
        loop {
            if let Some(grouping) = grouping
                && let Some(split) = grouping.split(&work)
            {
                self.context.most_calls.fetch_max(grouping.calls(&work) as u32, Relaxed);
                return Err(Miss::Split(split));
            }
            let node = match redirected {
                Some(node) => node,
                None => self.routes.owner(slot, allowance).await.ok_or_else(|| self.unserved())?,
            };
            let missed = |failure: Option<Failure>, left: Duration, doubt| {
                // An open breaker has already logged the outage.
                if !node.server.breaker.is_open() {
                    let cause = || failure.unwrap_or_else(|| self.why_late(&node, left, redirects));
                    self.context.degradation.miss(Some(node.server.breaker.name()), cause);
                }
                Miss::Unanswered(doubt)
            };
            let redirect = match node.submit(work.clone(), allowance, delivery).await {
                Ok(answer) => return Ok(Some(answer)),
                Err(Setback::Redirected(redirect)) => redirect,
                Err(Setback::NotRun(failure)) => return Err(missed(failure, *allowance, None)),
                Err(Setback::InDoubt(failure, doubt)) => return Err(missed(failure, *allowance, Some(doubt))),
            };
            grouping = Some(self.context.grouping.in_force());
            (redirected, delivery) = match redirect {
                Redirect::Moved(address) => (Some(self.routes.node_at(address, partition)), Delivery::Batched),
                Redirect::Ask(address) => (Some(self.routes.node_at(address, partition)), Delivery::AfterAsking),
                Redirect::TryAgain if delivery != Delivery::Batched && work.len() > 1 => {
                    return Err(Miss::Split(Split::ByKey));
                }
                Redirect::TryAgain => (None, Delivery::Alone),
                Redirect::CrossSlot => (None, Delivery::Batched),
            };
            redirects += 1;
            if redirects > EAGER_REDIRECTS {
                let pause = REDIRECT_PAUSE.min(*allowance);
                *allowance -= pause;
                self.context.sleep_until(Instant::now() + pause).await;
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

    /// Whether the primary that has this counter is worth waiting for.
    pub(super) fn is_up_for(&self, key: &Key) -> bool {
        self.routes.is_up(self.context.layout.slot(key.partition))
    }

    pub(super) fn is_any_up(&self) -> bool {
        self.routes.is_any_up()
    }

    /// How long background work waits for an answer.
    pub(super) fn patience(&self) -> Duration {
        self.context.patience()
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

    fn unserved(&self) -> Miss {
        if self.routes.has_primaries() {
            self.context.degradation.miss(None, Failure::unserved_slot);
        }
        Miss::Unanswered(None)
    }

    /// Why an operation got no answer from a server that answers probes.
    fn why_late(&self, node: &Node, left: Duration, redirects: u32) -> Failure {
        let distance =
            Distance { round_trip: node.server.round_trip.get(), calls: self.context.most_calls.load(Relaxed) };
        if !left.is_zero() {
            Failure::connection("connections are closed in the middle of a call")
                .with_cure("look for what closes them, in the logs of Redis and of any proxy before it")
        } else if redirects > EAGER_REDIRECTS {
            Failure::new(FailureKind::Unavailable, "a slot is half moved")
                .with_cure("let the resharding finish, or finish it with `redis-cli --cluster fix`")
        } else if distance.safe_timeout() > self.context.timeout {
            distance.too_far_for(self.context.timeout)
        } else {
            Failure::new(FailureKind::Timeout, "Redis is often too busy to answer in time")
                .with_cure("look in its SLOWLOG, give it more CPU or more shards, or raise `store.timeout`")
        }
    }
}
