//! The short path from a request, through the policy and the store, to a decision.

mod accounts;
#[cfg(feature = "metrics")]
#[cfg_attr(not(feature = "control"), allow(dead_code, reason = "only the control plane shows all of it"))]
mod activity;
mod admin;
mod amending;
mod attributes;
mod barred;
mod bound;
mod calendar;
mod client;
mod compiled;
mod dates;
mod embedding;
mod events;
mod explain;
#[cfg(feature = "metrics")]
#[cfg_attr(not(feature = "control"), allow(dead_code, reason = "only the control plane shows all of it"))]
mod fleet;
mod guard;
mod limit;
mod lines;
#[cfg(feature = "metrics")]
#[cfg_attr(not(feature = "control"), allow(dead_code, reason = "only the control plane asks by name"))]
mod look_up;
mod mistakes;
mod named;
mod observer;
mod opening;
mod plan;
mod prices;
mod report;
mod slots;
mod thresholds;
#[cfg(feature = "metrics")]
mod top;
mod waiting;

use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwap;

pub use self::accounts::Accounts;
pub use self::admin::{Grant, Granted, Pause};
pub use self::bound::BoundLimit;
pub use self::client::Client;
use self::compiled::CompiledPolicy;
pub use self::explain::Explanation;
pub use self::guard::Guard;
use self::guard::Guards;
use self::lines::Lines;
pub use self::observer::Observer;
use self::observer::Observers;
use self::plan::Plan;
pub use self::report::{Report, ReportQuery, ReportRow};
pub use self::waiting::{Step, Waiter};
#[cfg(feature = "control")]
pub(crate) use self::{
    activity::{Steps, Summary, Traffic},
    admin::{Cleared, Lifted, NO_ACCOUNT, Saved},
    fleet::{Fleet, Member},
    look_up::Sought,
    named::Named,
};
#[cfg(feature = "metrics")]
pub use self::{
    admin::{Ban, Bans},
    look_up::LookUp,
    top::{Top, TopClient},
};
use crate::accounts::{Directory, StoredAccounts};
use crate::events::Events;
use crate::fingerprint::Secret;
use crate::recorder::{Recorder, Timer};
use crate::store::{MemoryStore, Mode, Store};
use crate::{Clock, Decision, Error, LimitDecision, Policy, Request};

/// Decides requests by a [`Policy`]. Clones are cheap, and share everything.
///
/// With the memory store, every future here is ready when first polled and needs no runtime, unless its request
/// [waits](Self::wait).
/// With a file store, only [`flush`](Self::flush) and changes to accounts and bans wait for the disk.
#[derive(Clone)]
pub struct Limiter(Arc<Inner>);

struct Inner {
    compiled: ArcSwap<CompiledPolicy>,
    observers: Observers,
    shared: Arc<Shared>,
    /// Whether the store is another limiter's, so that this one's policies have no say in it.
    is_guest: bool,
    guards: Guards,
}

/// What outlasts a change of policy.
struct Shared {
    store: Store,
    secret: Secret,
    accounts: StoredAccounts,
    events: Events,
    clock: Clock,
    recorder: Recorder,
    lines: Lines,
    #[cfg(feature = "metrics")]
    activity: activity::Activity,
    #[cfg(feature = "redis")]
    board: Option<Arc<fleet::Board>>,
}

/// A decision that nobody has been told of yet.
struct Asked {
    compiled: Arc<CompiledPolicy>,
    decision: Decision,
    timer: Timer,
}

impl Limiter {
    /// Decides a request, and charges it to every limit that applies or to none.
    ///
    /// A store that fails gives a [degraded](Decision::degraded) decision by its deadline, not an error.
    pub async fn check(&self, request: &Request<'_>) -> Result<Decision, Error> {
        self.decide(Mode::Charge, std::slice::from_ref(request)).await
    }

    /// Decides up to 64 requests as one. A counter that several of them share is charged once, at the largest cost.
    pub async fn check_all(&self, requests: &[Request<'_>]) -> Result<Decision, Error> {
        self.decide(Mode::Charge, requests).await
    }

    /// Says whether a request would be admitted, and where it stands, without charging it.
    pub async fn peek(&self, request: &Request<'_>) -> Result<Decision, Error> {
        self.decide(Mode::Peek, std::slice::from_ref(request)).await
    }

    /// The same as [`peek`](Self::peek), for requests that are decided as one.
    pub async fn peek_all(&self, requests: &[Request<'_>]) -> Result<Decision, Error> {
        self.decide(Mode::Peek, requests).await
    }

    /// Every request takes the same three steps: plan its charges, have the store decide them, and tell who observes.
    ///
    /// The steps are written twice, because only Redis makes them wait. Keeping what they need across a wait would make
    /// a decision in memory a large future, and a slow one.
    #[inline]
    async fn decide(&self, mode: Mode, requests: &[Request<'_>]) -> Result<Decision, Error> {
        match self.0.shared.store.memory() {
            Some(memory) => self.decide_at_once(memory, mode, requests),
            None => Box::pin(self.decide_in_time(mode, requests)).await,
        }
    }

    fn decide_at_once(&self, memory: &MemoryStore, mode: Mode, requests: &[Request<'_>]) -> Result<Decision, Error> {
        let (timer, compiled) = (self.0.shared.recorder.start(), self.0.compiled.load());
        let mut plan = Plan::new(mode, self.now_ms());
        self.plan(&compiled, requests, &mut plan)?;
        if self.0.shared.lines.waiting() > 0 {
            self.send_to_back(&mut plan.decision.limits);
        }
        memory.decide(plan.mode, &mut plan.decision.limits, plan.decision.at_ms);
        Ok(self.tell(&compiled, mode, requests, plan.conclude(), timer))
    }

    async fn decide_in_time(&self, mode: Mode, requests: &[Request<'_>]) -> Result<Decision, Error> {
        let Asked { compiled, decision, timer } = self.ask(mode, requests, |limits| self.send_to_back(limits)).await?;
        Ok(self.tell(&compiled, mode, requests, decision, timer))
    }

    /// The first two steps. Between them, `take_turns` says where the charges stand among those that wait.
    async fn ask(
        &self,
        mode: Mode,
        requests: &[Request<'_>],
        take_turns: impl FnOnce(&mut [LimitDecision]),
    ) -> Result<Asked, Error> {
        let (timer, has_accounts) = (self.0.shared.recorder.start(), self.await_accounts().await);
        let compiled = self.0.compiled.load_full();
        let mut plan = Plan::new(mode, self.now_ms());
        plan.decision.lacks_accounts = !has_accounts;
        self.plan(&compiled, requests, &mut plan)?;
        take_turns(&mut plan.decision.limits);
        self.0.shared.store.decide(plan.mode, &mut plan.decision.limits, plan.decision.at_ms).await;
        Ok(Asked { decision: plan.conclude(), compiled, timer })
    }

    #[inline(always)]
    fn plan(&self, compiled: &CompiledPolicy, requests: &[Request<'_>], plan: &mut Plan) -> Result<(), Error> {
        plan.fill(compiled, &Directory::new(&compiled.file_accounts, &self.0.shared.accounts), requests)
    }

    /// The one place from which metrics and observers hear of a decision. They do not hear of a peek.
    #[inline(always)]
    fn tell(
        &self,
        compiled: &CompiledPolicy,
        mode: Mode,
        requests: &[Request<'_>],
        decision: Decision,
        timer: Timer,
    ) -> Decision {
        if mode == Mode::Charge {
            #[cfg(feature = "metrics")]
            if self.0.shared.activity.is_watched() {
                self.note_activity(compiled, requests, &decision);
            }
            compiled.recorder.record(&decision, timer);
            if !decision.allowed() {
                self.note_refusal(requests, &decision);
            }
            if compiled.has_thresholds {
                thresholds::after_decision(self, &decision);
            }
            self.0.observers.iter().for_each(|observer| observer.decided(self, requests, &decision));
        }
        decision
    }

    /// Waits until all that has been counted is in the store's file. With another store it does nothing.
    ///
    /// Dropping the last clone of a limiter does the same, so call this before an exit that may leave one alive.
    pub async fn flush(&self) -> Result<(), Error> {
        self.0.shared.store.flush().await
    }

    /// The accounts, to read and change.
    pub fn accounts(&self) -> Accounts<'_> {
        Accounts(self)
    }

    /// The policy in force.
    pub fn policy(&self) -> Arc<Policy> {
        self.0.compiled.load().policy.clone()
    }

    #[inline]
    pub(crate) fn now_ms(&self) -> u64 {
        self.0.shared.clock.now_ms()
    }

    /// The parts that [`crate::metrics`] reads.
    #[cfg(feature = "metrics")]
    pub(crate) fn observed(&self) -> (&Recorder, &Store, &Clock) {
        let shared = &*self.0.shared;
        (&shared.recorder, &shared.store, &shared.clock)
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").field("limits", &self.policy().limits.len()).finish_non_exhaustive()
    }
}
