//! The short path from a request, through the policy and the store, to a decision.

mod admin;
mod attributes;
mod calendar;
mod client;
mod explain;
mod guard;
mod plan;
mod shortcut;

use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwap;

pub use self::client::Client;
pub use self::explain::Explanation;
pub use self::guard::Guard;
use self::plan::{Plan, Planner};
use crate::accounts::{Accounts, Directory, StoredAccounts};
use crate::metrics::Metrics;
use crate::store::{Basis, KeyMaker, MemoryStore, Op, Store, Verdict};
use crate::{Algorithm, Clock, Decision, Error, Policy, Request, Settlement, Ticket};

/// Decides requests by a [`Policy`]. Clones are cheap, and share everything.
///
/// With the memory store, every future here but [`wait`](Self::wait) is ready when first polled and needs no runtime.
#[derive(Clone)]
pub struct Limiter(Arc<Inner>);

struct Inner {
    planner: ArcSwap<Planner>,
    shared: Arc<Shared>,
    /// Whether the store is another limiter's, so that this one's policies have no say in it.
    is_guest: bool,
    guards: guard::Guards,
}

/// What outlasts a change of policy.
struct Shared {
    store: Store,
    keys: KeyMaker,
    accounts: StoredAccounts,
    clock: Clock,
    metrics: Metrics,
}

impl Limiter {
    /// Opens the policy's store and reads its account files.
    ///
    /// It does not wait for Redis, but connects in the background, on the tokio runtime that it is called in.
    pub fn new(policy: Policy) -> Result<Self, Error> {
        Self::with_clock(policy, Clock::system())
    }

    /// The same as [`new`](Self::new), on another clock.
    pub fn with_clock(policy: Policy, clock: Clock) -> Result<Self, Error> {
        let (store, keys) = Store::open(&policy.store, &clock)?;
        let accounts = StoredAccounts::open(&store);
        Self::on(policy, Arc::new(Shared { store, keys, accounts, clock, metrics: Metrics::default() }), false)
    }

    /// A limiter with another policy on this one's store and connection, whatever store that policy names.
    ///
    /// Of that policy's `[store]` table, only `on_failure` counts.
    pub fn sharing_store(&self, mut policy: Policy) -> Result<Self, Error> {
        policy.store = self.policy().store.clone();
        Self::on(policy, self.0.shared.clone(), true)
    }

    /// Waits for the first contact with Redis and for its accounts, or until it is clear that Redis is away.
    ///
    /// Call it before serving, so that the first requests meet their accounts' tiers.
    pub async fn ready(&self) {
        self.0.shared.store.ready().await;
        self.0.shared.accounts.ready().await;
    }

    /// Decides a request, and charges it to every limit that applies or to none.
    ///
    /// A store that fails gives a [degraded](Decision::degraded) decision by its deadline, not an error.
    pub async fn check(&self, request: &Request<'_>) -> Result<Decision, Error> {
        self.decide(Op::Charge, std::slice::from_ref(request)).await
    }

    /// Decides up to 64 requests as one. A counter that several of them share is charged once, at the largest cost.
    pub async fn check_all(&self, requests: &[Request<'_>]) -> Result<Decision, Error> {
        self.decide(Op::Charge, requests).await
    }

    /// Says whether a request would be admitted, and where it stands, without charging it.
    pub async fn peek(&self, request: &Request<'_>) -> Result<Decision, Error> {
        self.decide(Op::Peek, std::slice::from_ref(request)).await
    }

    /// The same as [`peek`](Self::peek), for requests that are decided as one.
    pub async fn peek_all(&self, requests: &[Request<'_>]) -> Result<Decision, Error> {
        self.decide(Op::Peek, requests).await
    }

    /// Charges for work that is already done, even past the capacity, as debt. The requests count as one.
    ///
    /// While the store is away, limits that fall back to this instance count it here. For others it is an error, and
    /// trying again could charge twice.
    pub async fn record(&self, requests: &[Request<'_>]) -> Result<(), Error> {
        let mut plan = Plan::new(Op::Settle);
        self.0.planner.load().plan(&mut plan, requests, &self.0.shared, self.now_ms())?;
        plan.charges.retain(|charge| charge.rule.capacity > 0 && charge.rule.algorithm != Algorithm::Concurrency);
        plan.charges.iter_mut().for_each(|charge| charge.settled_cost = std::mem::take(&mut charge.cost));
        let recorded = self.amend(Op::Settle, &plan.charges).await;
        recorded.map(drop).map_err(|_| Error::store("the store did not answer, so the cost may not be recorded"))
    }

    /// Waits until a request is admitted, for callers who pace their own work. It is refused only if it never can be.
    ///
    /// Waiters are not served in order. Put a `tokio::time::timeout` around this to bound the wait.
    pub async fn wait(&self, request: &Request<'_>) -> Result<Decision, Error> {
        let mut op = Op::Peek;
        loop {
            // Peeking first keeps a patient caller from being banned.
            let decision = self.decide(op, std::slice::from_ref(request)).await?;
            op = match decision.retry_after() {
                Some(_) if decision.allowed() && op == Op::Peek => Op::Charge,
                Some(wait) if !decision.allowed() => {
                    // A refund, a reset or a new plan may make room sooner.
                    tokio::time::sleep(wait.min(std::time::Duration::from_secs(1))).await;
                    Op::Peek
                }
                _ => return Ok(decision),
            };
        }
    }

    /// Corrects a request's charges to what it really cost, and frees its slots.
    ///
    /// Returns `false`, changing nothing, if the ticket was settled before, has expired or is not genuine.
    pub async fn settle(&self, ticket: &Ticket, settlement: &Settlement) -> Result<bool, Error> {
        settlement.cost.check_bounds()?;
        self.amend(Op::Settle, &ticket.charges(settlement)).await
    }

    /// Keeps a ticket open for another [lease](Ticket::lease). Returns `false` if it was no longer open.
    pub async fn renew(&self, ticket: &Ticket) -> Result<bool, Error> {
        self.amend(Op::Renew, &ticket.charges(&Settlement::new())).await
    }

    /// Renews a ticket for as long as the guard lives, and settles it when the guard is dropped.
    pub fn guard(&self, ticket: Ticket) -> Guard {
        Guard::new(self.clone(), ticket)
    }

    /// The accounts, to read and change.
    pub fn accounts(&self) -> Accounts<'_> {
        Accounts(self)
    }

    /// The policy in force.
    pub fn policy(&self) -> Arc<Policy> {
        self.0.planner.load().policy.clone()
    }

    /// Puts another policy in force and reads its account files, keeping usage. On an error, nothing changes.
    pub fn set_policy(&self, mut policy: Policy) -> Result<(), Error> {
        if self.0.is_guest {
            policy.store = self.policy().store.clone();
        }
        let shared = &self.0.shared;
        let planner = match policy.store == self.policy().store {
            true => Planner::new(policy, shared),
            false => Err(Error::policy("a change to the `[store]` table takes a restart; the rest can change live")),
        };
        shared.metrics.reloaded(planner.is_ok());
        self.0.planner.store(Arc::new(planner?));
        shared.store.forget_refusals();
        Ok(())
    }

    pub(crate) fn with_directory<T>(&self, look: impl FnOnce(&Directory<'_>) -> T) -> T {
        look(&Directory::new(&self.0.planner.load().file_accounts, &self.0.shared.accounts))
    }

    pub(crate) fn now_ms(&self) -> u64 {
        self.0.shared.clock.now_ms()
    }

    pub(crate) fn stored_accounts(&self) -> &StoredAccounts {
        &self.0.shared.accounts
    }

    /// The parts that [`crate::metrics`] reads.
    #[cfg(feature = "metrics")]
    pub(crate) fn observed(&self) -> (&Metrics, &Store, &Clock) {
        let shared = &*self.0.shared;
        (&shared.metrics, &shared.store, &shared.clock)
    }

    fn on(policy: Policy, shared: Arc<Shared>, is_guest: bool) -> Result<Self, Error> {
        let planner = ArcSwap::from_pointee(Planner::new(policy, &shared)?);
        Ok(Self(Arc::new(Inner { planner, shared, is_guest, guards: guard::Guards::default() })))
    }

    /// Waiting for Redis is boxed, to keep the future of a decision in memory a few words long.
    #[inline]
    async fn decide(&self, op: Op, requests: &[Request<'_>]) -> Result<Decision, Error> {
        match self.0.shared.store.memory() {
            Some(memory) => self.decide_in_memory(memory, op, requests),
            None => Box::pin(self.decide_in_any_store(op, requests)).await,
        }
    }

    async fn decide_in_any_store(&self, op: Op, requests: &[Request<'_>]) -> Result<Decision, Error> {
        let (shared, planner) = (&*self.0.shared, self.0.planner.load_full());
        let (timer, now) = (shared.metrics.start(), shared.clock.now_ms());
        let mut plan = Plan::new(op);
        planner.plan(&mut plan, requests, shared, now)?;
        if !plan.charges.is_empty() {
            plan.conclude(&shared.store.apply(plan.op, &plan.charges, now).await);
        }
        if op == Op::Charge {
            planner.metrics.record(&plan.decision, timer);
        }
        Ok(plan.decision)
    }

    /// The same, with no waiting.
    fn decide_in_memory(&self, memory: &MemoryStore, op: Op, requests: &[Request<'_>]) -> Result<Decision, Error> {
        let (shared, planner) = (&*self.0.shared, self.0.planner.load());
        let (timer, now) = (shared.metrics.start(), shared.clock.now_ms());
        if let (Op::Charge, [request], Some(shortcut)) = (op, requests, &planner.shortcut)
            && let Some(terms) = shortcut.terms(&planner, shared, request)
        {
            let decision = terms.charge(memory, now);
            planner.metrics.record(&decision, timer);
            return Ok(decision);
        }
        let mut plan = Plan::new(op);
        planner.plan(&mut plan, requests, shared, now)?;
        plan.conclude(&memory.apply(plan.op, &plan.charges, now));
        if op == Op::Charge {
            planner.metrics.record(&plan.decision, timer);
        }
        Ok(plan.decision)
    }

    /// Applies an op that answers yes or no, and says whether any charge answered yes.
    async fn amend(&self, op: Op, charges: &[crate::store::Charge]) -> Result<bool, Error> {
        if charges.is_empty() {
            return Ok(false);
        }
        let verdicts = self.0.shared.store.apply(op, charges, self.now_ms()).await;
        if verdicts.iter().any(|verdict| matches!(verdict.basis, Basis::Uncounted | Basis::FailedClosed)) {
            return Err(Error::store("the store did not answer; it is safe to try again"));
        }
        Ok(verdicts.iter().any(Verdict::fits))
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").field("limits", &self.policy().limits.len()).finish_non_exhaustive()
    }
}
