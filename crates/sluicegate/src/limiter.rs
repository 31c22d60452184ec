//! The short path from a request, through the policy and the store, to a decision.

mod account_changes;
mod accounts;
#[cfg(feature = "metrics")]
#[cfg_attr(not(feature = "control"), allow(dead_code, reason = "only the control plane shows all of it"))]
mod activity;
mod adjust;
mod admin;
mod attributes;
mod audit;
#[cfg(feature = "metrics")]
mod bans;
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
mod grant;
mod guard;
#[cfg(feature = "redis")]
mod late_changes;
mod limit;
mod lines;
mod loading;
#[cfg(feature = "metrics")]
#[cfg_attr(not(feature = "control"), allow(dead_code, reason = "only the control plane asks by name"))]
mod look_up;
mod mistakes;
mod named;
mod observer;
#[cfg(feature = "metrics")]
mod operator_bans;
mod pause;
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

#[cfg(feature = "control")]
pub(crate) use self::account_changes::{NO_ACCOUNT, Saved};
pub use self::accounts::Accounts;
use self::attributes::{Attributes, Scope};
pub use self::bound::BoundLimit;
pub use self::client::Client;
use self::compiled::CompiledPolicy;
pub use self::explain::Explanation;
pub use self::grant::{Grant, Granted};
pub use self::guard::Guard;
use self::guard::Guards;
use self::lines::Lines;
pub use self::observer::Observer;
use self::observer::Observers;
pub use self::pause::Pause;
use self::plan::Plan;
pub use self::report::{Report, ReportQuery, ReportRow};
pub use self::waiting::{Step, Waiter};
#[cfg(feature = "control")]
pub(crate) use self::{
    activity::{Steps, Summary, Traffic},
    admin::{Cleared, Lifted},
    fleet::{Fleet, Member},
    look_up::Sought,
    named::Named,
};
#[cfg(feature = "metrics")]
pub use self::{
    bans::{Ban, Bans},
    look_up::LookUp,
    top::{Top, TopClient},
};
use crate::accounts::{Directory, StoredAccounts};
use crate::bounds::MAX_CHARGES;
use crate::events::Events;
use crate::fingerprint::Secret;
use crate::recorder::{Recorder, Timer};
use crate::store::{Amendment, Change, MemoryStore, Mode, Outcome, Store};
use crate::{Clock, Decision, Error, LimitDecision, Policy, Request, Settlement, Ticket};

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

/// It runs before the store is dropped, so a file gets the last event.
impl Drop for Shared {
    fn drop(&mut self) {
        self.events.close();
    }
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
        let store = Store::open(&policy.store, &clock)?;
        let (secret, accounts) = (store.secret()?, StoredAccounts::open(&store));
        let (events, recorder) = (Events::open(&store, &policy.store, &clock), Recorder::default());
        let log = events.clone();
        store.watch_write_back(move |amendment, outcome| thresholds::after_amendment(&log, None, amendment, outcome));
        let shared = Arc::new(Shared {
            #[cfg(feature = "metrics")]
            activity: activity::Activity::default(),
            #[cfg(feature = "redis")]
            board: fleet::Board::on(&store).map(Arc::new),
            store,
            secret,
            accounts,
            events,
            clock,
            recorder,
            lines: Lines::new(u128::from_le_bytes(crate::random::bytes()?) as u64),
        });
        #[cfg(feature = "redis")]
        fleet::Board::start(&shared);
        Self::on(policy, shared, false)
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
    /// Decisions wait for the accounts by themselves. Call this before serving, so that the first requests need not.
    pub async fn ready(&self) {
        self.0.shared.store.ready().await;
        self.0.shared.accounts.ready().await;
    }

    /// Waits until all that has been counted is in the store's file. With another store it does nothing.
    ///
    /// Dropping the last clone of a limiter does the same, so call this before an exit that may leave one alive.
    pub async fn flush(&self) -> Result<(), Error> {
        self.0.shared.store.flush().await
    }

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

    /// Charges for work that is already done, even past the capacity, as debt. The requests count as one.
    ///
    /// While the store is away, limits that fall back to this instance count it here and add it later. For others it is
    /// an error, and trying again could charge twice.
    ///
    /// Until the accounts in Redis have [loaded](Accounts::loaded), the payer may be unknown. So if nothing would be counted,
    /// or a request lacks a metered limit's `per` attribute, that is an error, and it is safe to try again.
    pub async fn record(&self, requests: &[Request<'_>]) -> Result<(), Error> {
        let has_accounts = self.await_accounts().await;
        let mut plan = Plan::new(Mode::Peek, self.now_ms());
        self.plan(&self.0.compiled.load(), requests, &mut plan)?;
        let charges = plan.decision.limits.iter().map(|limit| &limit.charge);
        let counted =
            charges.filter(|charge| (charge.rule.capacity > 0 || charge.meter.is_some()) && !charge.counts_slots());
        let added: Vec<_> =
            counted.map(|charge| Amendment::of(charge, Change::Add { cost: charge.cost, until: None })).collect();
        if !has_accounts && (added.is_empty() || requests.iter().any(|request| self.misses_a_meter(request))) {
            return Err(loading::not_loaded());
        }
        let recorded = self.amend(&added).await;
        recorded.map(drop).map_err(|_| Error::store("the store did not answer, so the cost may not be recorded"))
    }

    /// Corrects a request's charges to what it really cost, and frees its slots.
    ///
    /// Returns `false`, changing nothing, if the ticket was settled before, has expired or is not genuine. If Redis does
    /// not answer, that is an error, and this limiter sends the settlement again when Redis is back.
    pub async fn settle(&self, ticket: &Ticket, settlement: &Settlement) -> Result<bool, Error> {
        settlement.cost.check_bounds()?;
        self.0.compiled.load().mistakes.examine_cost(&settlement.cost);
        self.amend(&ticket.to_settle(settlement)).await
    }

    /// Keeps a ticket open for another [lease](Ticket::lease). Returns `false` if it was no longer open.
    pub async fn renew(&self, ticket: &Ticket) -> Result<bool, Error> {
        self.amend(&ticket.to_renew()).await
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
        self.0.compiled.load().policy.clone()
    }

    /// Puts another policy in force and reads its account files, keeping usage. On an error, nothing changes.
    pub fn set_policy(&self, mut policy: Policy) -> Result<(), Error> {
        if self.0.is_guest {
            policy.store = self.policy().store.clone();
        }
        let shared = &self.0.shared;
        let compiled = match policy.store == self.policy().store {
            true => CompiledPolicy::new(policy, shared),
            false => Err(Error::policy("a change to the `[store]` table takes a restart; the rest can change live")),
        };
        let compiled = compiled.and_then(|new| {
            shared.events.change_webhook(self.policy().webhook.as_ref(), new.policy.webhook.as_ref()).map(|()| new)
        });
        shared.recorder.reloaded(compiled.is_ok());
        let before = self.0.compiled.swap(Arc::new(compiled?));
        if let Some(note) =
            self.policy().restart_note().filter(|note| Some(note) != before.policy.restart_note().as_ref())
        {
            tracing::warn!("{note}");
        }
        before.warn_of_meters_left_by(&self.0.compiled.load());
        shared.store.forget_refusals();
        shared.lines.wake_all();
        Ok(())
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

    fn on(policy: Policy, shared: Arc<Shared>, is_guest: bool) -> Result<Self, Error> {
        let compiled = CompiledPolicy::new(policy, &shared)?;
        shared.events.change_webhook(None, compiled.policy.webhook.as_ref())?;
        compiled.policy.restart_note().inspect(|note| tracing::warn!("{note}"));
        let inner = Arc::new(Inner {
            compiled: ArcSwap::from_pointee(compiled),
            observers: Observers::default(),
            shared,
            is_guest,
            guards: Guards::default(),
        });
        #[cfg(feature = "redis")]
        inner.shared.accounts.witnesses.add(Arc::<Inner>::downgrade(&inner));
        Ok(Self(inner))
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

    /// Whether the request lacks an attribute that a metered limit counts by.
    fn misses_a_meter(&self, request: &Request<'_>) -> bool {
        let misses = self.with_attributes(request, Scope::Needed, |compiled, attributes| {
            compiled.limits.iter().any(|own| own.limit.metering.is_some() && own.missing(attributes).is_some())
        });
        misses.unwrap_or(false)
    }

    /// Says whether any of them changed something.
    async fn amend(&self, amendments: &[Amendment]) -> Result<bool, Error> {
        Ok(self.outcomes_of(amendments).await?.into_iter().any(Outcome::is_done))
    }

    async fn outcomes_of(&self, amendments: &[Amendment]) -> Result<Vec<Outcome>, Error> {
        let (Shared { store, events, lines, .. }, mut outcomes) = (&*self.0.shared, Vec::new());
        for amendments in amendments.chunks(MAX_CHARGES) {
            for (amendment, outcome) in amendments.iter().zip(store.amend(amendments, self.now_ms()).await) {
                thresholds::after_amendment(events, Some(self), amendment, outcome);
                outcomes.push(outcome);
            }
            lines.wake_first(amendments.iter().map(|amendment| &amendment.key));
            if outcomes.contains(&Outcome::Unanswered) {
                return Err(Error::store("the store did not answer; it is safe to try again"));
            }
        }
        Ok(outcomes)
    }

    fn with_directory<T>(&self, look: impl FnOnce(&Directory<'_>) -> T) -> T {
        look(&Directory::new(&self.0.compiled.load().file_accounts, &self.0.shared.accounts))
    }

    /// Looks at a request as the policy sees it.
    fn with_attributes<T>(
        &self,
        request: &Request<'_>,
        scope: Scope,
        look: impl FnOnce(&CompiledPolicy, &Attributes<'_>) -> T,
    ) -> Result<T, Error> {
        let compiled = self.0.compiled.load();
        compiled.check_input(request)?;
        let directory = Directory::new(&compiled.file_accounts, &self.0.shared.accounts);
        let mut attributes = Attributes::new(&compiled, request);
        attributes.resolve(&directory, scope);
        Ok(look(&compiled, &attributes))
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").field("limits", &self.policy().limits.len()).finish_non_exhaustive()
    }
}
