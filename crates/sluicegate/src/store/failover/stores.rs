//! One call: on Redis, or else here, in a way that lets Redis catch up later and never counts a cost twice.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::runtime::Handle;

use super::awaited::Awaited;
use super::groups;
use super::local::{Arrival, Local};
use super::refusals::Refusals;
use super::write_back::{Backlog, Watch};
use crate::Clock;
use crate::policy::OnFailure;
use crate::store::redis::{Answer, Fate, LateReply, Miss, RedisStore, Split};
use crate::store::{Amendment, Change, Charge, DecidedBy, Mode, Outcome, Verdict};

pub(super) struct Stores {
    pub(super) redis: RedisStore,
    pub(super) local: Local,
    pub(super) backlog: Backlog,
    pub(super) refusals: Option<Refusals>,
    pub(super) awaited: Awaited,
    /// How far Redis's clock was ahead of `clock` at the last heartbeat.
    pub(super) skew_ms: AtomicI64,
    pub(super) timeout: Duration,
    pub(super) clock: Clock,
    pub(super) runtime: Handle,
    pub(super) watch: OnceLock<Watch>,
    /// Each [errand](Self::run_errand) holds a clone.
    pub(super) errands: Arc<()>,
    /// A random start for [`new_id`](Self::new_id), and how many it has given.
    pub(super) ids: (u128, AtomicU64),
}

impl Stores {
    /// Decides in as many calls as it takes.
    pub(super) async fn decide(self: &Arc<Self>, mode: Mode, charges: &Arc<[Charge]>) -> Vec<Verdict> {
        let mut allowance = self.timeout;
        let split = match self.decide_whole(mode, charges, &mut allowance).await {
            Ok(verdicts) => return verdicts,
            Err(split) => split,
        };
        // In a task of its own, so that a caller who gives up leaves no request half charged.
        let (stores, owned) = (self.clone(), charges.clone());
        let in_groups = async move { groups::decide(&stores, mode, &owned, split, &mut allowance).await };
        let in_groups = self.runtime.spawn(in_groups).await;
        in_groups.unwrap_or_else(|_| self.local.decide(mode, charges, true, self.clock.now_ms()).0)
    }

    /// Decides in one call, on Redis or else here, unless Redis can take the charges only in groups.
    ///
    /// Waiting for Redis uses up the `allowance`.
    pub(super) async fn decide_whole(
        self: &Arc<Self>,
        mode: Mode,
        charges: &Arc<[Charge]>,
        allowance: &mut Duration,
    ) -> Result<Vec<Verdict>, Split> {
        let untold = self.local.untold(charges);
        let doubt = match self.redis.decide(mode, charges, allowance).await {
            Ok(verdicts) => {
                self.local.hear(charges, &verdicts, &untold, self.clock.now_ms());
                return Ok(verdicts);
            }
            Err(Miss::Split(split)) => return Err(split),
            Err(Miss::Unanswered(doubt)) => doubt.filter(|_| mode == Mode::Charge),
        };
        let (verdicts, costs) = self.local.decide(mode, charges, doubt.is_some(), self.clock.now_ms());
        if let Some(doubt) = doubt {
            self.resolve_later(doubt, costs, charges.clone(), Vec::new());
        }
        Ok(verdicts)
    }

    /// The same for amendments.
    pub(super) async fn amend_whole(
        self: &Arc<Self>,
        amendments: &[Amendment],
        allowance: &mut Duration,
    ) -> Result<Vec<Outcome>, Split> {
        let (outcomes, doubt) = match self.redis.amend(amendments, allowance).await {
            Ok(outcomes) => (outcomes, None),
            Err(Miss::Unanswered(doubt)) => (vec![Outcome::Unanswered; amendments.len()], doubt),
            Err(Miss::Split(split)) => return Err(split),
        };
        self.forget_refusals_of(amendments);
        let (now, mut costs, mut refunds) = (self.clock.now_ms(), Vec::new(), Vec::new());
        let conclude = |(amendment, on_redis): (&Amendment, Outcome)| {
            self.local.follow(amendment, on_redis, now);
            match (amendment.change, on_redis) {
                (_, Outcome::Done(_)) => {}
                (Change::Add { .. }, _) if amendment.on_failure == OnFailure::Local => {
                    costs.push(self.local.record(amendment, doubt.is_some(), now));
                    return Outcome::Done(None);
                }
                // A ticket from an outage has its hold here.
                (Change::Settle { .. } | Change::Renew { .. }, _) if self.local.amend(amendment, now).is_done() => {
                    return Outcome::Done(None);
                }
                // A hold is closed only once, so a settlement can be sent again even if it may have arrived.
                (Change::Settle { .. }, Outcome::Unanswered) => self.send_later(amendment.clone()),
                (Change::Refund { .. }, Outcome::Unanswered) => refunds.push(amendment.clone()),
                _ => {}
            }
            on_redis
        };
        let outcomes = amendments.iter().zip(outcomes).map(conclude).collect();
        match doubt {
            Some(doubt) => self.resolve_later(doubt, costs, [].into(), refunds),
            None => refunds.into_iter().for_each(|refund| self.send_later(refund)),
        }
        Ok(outcomes)
    }

    /// Undoes the charges of a request that was admitted, each where it was made.
    pub(super) async fn give_back(
        self: &Arc<Self>,
        charges: &[Charge],
        verdicts: &[Verdict],
        allowance: &mut Duration,
    ) {
        let mut on_redis = Vec::new();
        for (charge, verdict) in charges.iter().zip(verdicts).filter(|(_, verdict)| verdict.is_counted()) {
            for undo in Amendment::undoing(charge, verdict) {
                match verdict.decided_by {
                    DecidedBy::Store => on_redis.push(undo),
                    _ => drop(self.local.amend(&undo, self.clock.now_ms())),
                }
            }
        }
        groups::amend_any(self, &on_redis, allowance).await;
    }

    /// Gives up these charges' places. If Redis does not hear, they go when this instance next asks, or with its lease.
    pub(super) async fn leave_lines(self: &Arc<Self>, charges: impl IntoIterator<Item = Charge>) {
        let leaving = charges.into_iter().map(Charge::leaving).collect();
        self.decide(Mode::Peek, &leaving).await;
        self.forget_refusals_behind(&leaving);
    }

    /// Tidies up in the background after a caller who has left. A stop waits for it.
    pub(super) fn run_errand(&self, errand: impl Future<Output = ()> + Send + 'static) {
        let running = self.errands.clone();
        self.runtime.spawn(async move {
            errand.await;
            drop(running);
        });
    }

    pub(super) fn errands_running(&self) -> usize {
        Arc::strong_count(&self.errands) - 1
    }

    pub(super) fn forget_refusals_of(&self, amendments: &[Amendment]) {
        let changing = || amendments.iter().filter(|amendment| !matches!(amendment.change, Change::Renew { .. }));
        self.refusals.iter().for_each(|refusals| refusals.forget(changing().map(|amendment| &amendment.key)));
    }

    /// A request that leaves a line brings forward the turn of all behind it.
    pub(super) fn forget_refusals_behind(&self, charges: &[Charge]) {
        self.refusals.iter().for_each(|refusals| refusals.forget(charges.iter().map(|charge| &charge.key)));
    }

    /// A number that no instance has given before.
    pub(super) fn new_id(&self) -> u128 {
        self.ids.0 ^ u128::from(self.ids.1.fetch_add(1, Relaxed))
    }

    fn send_later(&self, amendment: Amendment) {
        self.backlog.push(amendment);
        self.local.owing.notify_one();
    }

    /// Waits for the late reply to a call that was decided here instead, at these `costs`.
    ///
    /// The client got this instance's answer and its ticket. So if Redis charged too, that is taken back. If it
    /// did not run, its `refunds` are still to be made.
    fn resolve_later(
        self: &Arc<Self>,
        doubt: LateReply,
        costs: Vec<Amendment>,
        charges: Arc<[Charge]>,
        refunds: Vec<Amendment>,
    ) {
        let stores = Arc::downgrade(self);
        self.runtime.spawn(async move {
            let (fate, stores) = (doubt.fate().await, stores.upgrade()?);
            let arrival = match fate {
                Fate::NotRun => {
                    refunds.into_iter().for_each(|refund| stores.send_later(refund));
                    Arrival::StillOwed
                }
                Fate::Ran(Answer::Outcomes(_)) => Arrival::Arrived,
                Fate::Ran(Answer::Verdicts(verdicts)) => {
                    let is_admitted = Verdict::admit(&verdicts, &charges);
                    let made = charges.iter().zip(&verdicts).filter(|(_, verdict)| is_admitted && verdict.is_counted());
                    let undoing = made.flat_map(|(charge, verdict)| Amendment::undoing(charge, verdict));
                    undoing.for_each(|undo| stores.send_later(undo));
                    Arrival::StillOwed
                }
                Fate::Unknown => Arrival::Unknown,
            };
            stores.local.end_doubt(&costs, arrival, stores.clock.now_ms());
            Some(())
        });
    }
}
