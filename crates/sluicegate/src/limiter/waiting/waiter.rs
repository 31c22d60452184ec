//! One request, from its first decision to its last. It is told the time, and sets no timer itself.

use std::time::Duration;

use tokio::time::Instant;

use super::give_turns;
use super::prospect::{Patience, Prospect, Timing};
use crate::algorithm::Ahead;
use crate::limiter::lines::{Seat, Table, is_same_place};
use crate::limiter::{Asked, Limiter, Shared};
use crate::policy::names;
use crate::recorder::WaitEnd;
use crate::store::{Charge, Key, Mode, Place, Stance, Turn};
use crate::{Decision, Error, LimitDecision, Request};

/// The first in a line asks again this often before its turn, since a refund, a reset or a new plan may make room sooner.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// The same for a slot in Redis, which another instance can free at any moment without a word to this one.
const LOOK_FOR_SLOT: Duration = Duration::from_millis(20);
/// With many lines each asks less often, so that all of them together ask once in this time.
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);
/// Redis keeps an instance's places for this long after it should have asked again.
const LEASE_SLACK: Duration = Duration::from_secs(2);

/// A request that may wait. Dropping it leaves the line.
#[doc(hidden)]
pub struct Waiter {
    limiter: Limiter,
    patience: Patience,
    /// It is fixed on arrival, since the store's first answers can be taken up in any order.
    order: u64,
    seat: Option<Seat>,
    has_waited: bool,
    /// The longest that the first in a line may go without asking, as of the last time that it asked.
    longest_pause: Duration,
}

/// What came of asking.
#[doc(hidden)]
#[expect(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub enum Step {
    /// The request's one decision, which metrics and observers have heard of.
    Decided(Decision),
    /// It is in line.
    Waits {
        /// The wait for its turn or, if that cannot be known, until it gives up.
        turn: Duration,
        /// When to ask again, unless it is woken sooner.
        pause: Duration,
    },
}

/// Why a waiter asks the store. It is admitted if it fits, whatever the reason.
#[derive(Clone, Copy, PartialEq)]
enum Asking {
    ToStay,
    ToLeave,
    /// It is refused without having waited, and that starts a ban as any other refusal does.
    ToBeBanned,
}

impl Waiter {
    pub(super) fn new(limiter: Limiter, patience: Patience) -> Self {
        let shared = &limiter.0.shared;
        let order = shared.lines.next_order(shared.store.time_at(limiter.now_ms()));
        Self { limiter, patience, order, seat: None, has_waited: false, longest_pause: LOOK_AGAIN }
    }

    /// Has the request admitted if it is its turn, and otherwise keeps it in line or refuses it.
    pub async fn ask(&mut self, request: &Request<'_>, waited: Duration) -> Result<Step, Error> {
        let (limiter, requests, mut asking) = (self.limiter.clone(), std::slice::from_ref(request), Asking::ToStay);
        loop {
            let asked = limiter.ask(Mode::Charge, requests, |limits| self.take_turns(limits, asking)).await?;
            let decision = &asked.decision;
            if decision.allowed() {
                return Ok(self.conclude(requests, asked, waited, WaitEnd::Admitted));
            }
            let mut table = limiter.0.shared.lines.lock();
            let seat = self.seat.get_or_insert_with(|| limiter.0.shared.lines.seat(self.order));
            decision
                .limits
                .iter()
                .filter(|own| own.verdict.has_joined)
                .for_each(|own| _ = table.stand(seat, &own.charge));

            let until_stop = table.closes.map(|closes| closes.saturating_duration_since(Instant::now()));
            let prospect = Prospect::of(decision, Timing { patience: self.patience, waited, until_stop });
            let must_hold =
                prospect.as_ref().and_then(|own| own.slowest).filter(|_| self.patience == Patience::OfPolicy);
            let lacks_room =
                must_hold.is_some_and(|limit| !seat.is_held() && !table.hold(seat, client(&limiter, request, limit)));
            asking = match prospect.filter(|_| !lacks_room) {
                Some(prospect) if join(&limiter, &mut table, seat, &prospect, decision) => Asking::ToStay,
                Some(prospect) => {
                    self.has_waited = true;
                    let pause = self.pause(&table, &prospect);
                    return Ok(Step::Waits { turn: prospect.turn.unwrap_or(prospect.left), pause });
                }
                None if !seat.standing.is_empty() => Asking::ToLeave,
                None if self.is_due_a_ban(decision) => Asking::ToBeBanned,
                None => {
                    drop(table);
                    return Ok(self.conclude(
                        requests,
                        asked,
                        waited,
                        if lacks_room { WaitEnd::NoRoom } else { WaitEnd::Refused },
                    ));
                }
            };
        }
    }

    /// Resolves when it has become first in line, or something may have changed for it.
    pub(super) async fn woken(&self) {
        if let Some(seat) = &self.seat {
            seat.wake.notified().await;
        }
    }

    fn take_turns(&mut self, limits: &mut [LimitDecision], asking: Asking) {
        let Self { ref limiter, patience, order, has_waited, .. } = *self;
        let may_wait_for = |charge: &Charge| patience.time_for(Some(charge)).is_some();
        if patience == Patience::OfPolicy && self.seat.is_none() && !limits.iter().any(|own| may_wait_for(&own.charge))
        {
            return limiter.send_to_back(limits);
        }
        let Shared { lines, store, .. } = &*limiter.0.shared;
        let mut table = lines.lock();
        if let Some(seat) = &mut self.seat {
            // A new policy or tier can take it to other counters. It keeps its order there.
            let enforced = || limits.iter().map(|limit| &limit.charge).filter(|charge| !charge.terms.shadow);
            store.leave_lines(table.step_out(seat, |own| !enforced().any(|charge| is_same_place(own, charge))));
        }
        self.longest_pause = LOOK_AGAIN.max(BETWEEN_LOOKS * table.len() as u32);
        let lease_ms = (self.longest_pause + LEASE_SLACK).as_millis() as u64;
        let place = |charge: &Charge, ahead: &Ahead| {
            let stance = match (self.seat.as_ref().map(|seat| seat.stands_with(charge)), asking) {
                (None, _) if may_wait_for(charge) => Stance::Join { lease_ms },
                (None | Some(false), _) => Stance::Aside,
                // Before it has slept, an earlier request may have a place that this instance has yet to hear of.
                (Some(true), Asking::ToStay) => {
                    Stance::Stand { lease_ms, is_first_here: has_waited && ahead.is_empty() }
                }
                (Some(true), _) => Stance::Leave,
            };
            Some(Place { instance: lines.instance, order, stance })
        };
        give_turns(&table, limits, order, asking == Asking::ToBeBanned, place);
        if let Some(seat) = self.seat.as_mut().filter(|_| asking != Asking::ToStay) {
            // At once, so that the next to be refused is not told to wait for this one.
            table.step_out(seat, |_| true);
        }
    }

    fn pause(&self, table: &Table, prospect: &Prospect<'_>) -> Duration {
        let store = &self.limiter.0.shared.store;
        let is_remote_slot = store.memory().is_none() && prospect.slowest.is_some_and(|own| own.charge.counts_slots());
        let next_look = match prospect.turn {
            _ if !self.seat.as_ref().is_some_and(|seat| table.is_first(seat)) => return prospect.left,
            None if is_remote_slot => LOOK_FOR_SLOT.max(BETWEEN_LOOKS * table.len() as u32),
            turn => turn.unwrap_or(prospect.left),
        };
        next_look.min(self.longest_pause).min(prospect.left)
    }

    /// Whether it would have started a ban by now, had it been a plain check.
    fn is_due_a_ban(&self, decision: &Decision) -> bool {
        let was_spared = |LimitDecision { charge, verdict, .. }: &LimitDecision| {
            charge.terms.ban_ms > 0 && !charge.may_ban() && !verdict.fits() && !verdict.banned
        };
        self.patience == Patience::OfPolicy && !self.has_waited && decision.limits().any(was_spared)
    }

    /// The store has given up its places already, with its last decision.
    fn conclude(&mut self, requests: &[Request<'_>], asked: Asked, waited: Duration, end: WaitEnd) -> Step {
        let (Asked { compiled, mut decision, timer }, shared) = (asked, &self.limiter.0.shared);
        self.seat.take().into_iter().for_each(|seat| drop(shared.lines.leave(seat)));
        if self.has_waited || matches!(end, WaitEnd::NoRoom) {
            decision.waited_ms = waited.as_millis() as u64;
            shared.recorder.count_wait(end, waited);
        }
        Step::Decided(self.limiter.tell(&compiled, Mode::Charge, requests, decision, timer))
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let Some(seat) = self.seat.take() else { return };
        let shared = &self.limiter.0.shared;
        shared.store.leave_lines(shared.lines.leave(seat));
        shared.recorder.count_wait(WaitEnd::GaveUp, Duration::ZERO);
    }
}

/// Puts a seat in the lines that it is to stand in. It says whether to ask again at once: to tell Redis of a new place, or
/// because the answer left out an earlier request, which has taken its own place since.
fn join(limiter: &Limiter, table: &mut Table, seat: &mut Seat, prospect: &Prospect<'_>, decision: &Decision) -> bool {
    limiter.0.shared.store.leave_lines(table.step_out(seat, |place| prospect.leaves(place)));
    let new_places = prospect.lines(decision).filter(|charge| table.stand(seat, charge)).count();
    // With no counter to wait for, it is first in a line of its own.
    let own = Key { digest: u128::from(seat.order).to_le_bytes(), partition: 0 };
    table.sleep_on(seat, Some(prospect.slowest.map_or(own, |limit| limit.charge.key)));
    let is_overtaken = |LimitDecision { charge, verdict, .. }: &LimitDecision| {
        let is_further_back = |turn: &Turn| table.ahead(&charge.key, seat.order).count() > turn.ahead.count();
        !verdict.has_joined && charge.turn.as_deref().is_some_and(is_further_back)
    };
    new_places > 0 || decision.limits().any(is_overtaken)
}

/// Whose request it is: the counter's or, if everyone shares that, its address's.
fn client(limiter: &Limiter, request: &Request<'_>, limit: &LimitDecision) -> Option<u128> {
    if limit.charge.terms.per_count == 0 {
        let address = limiter.label(names::IP, request.get(names::IP)?);
        return Some(limiter.0.shared.secret.fingerprint(&address).bits());
    }
    Some(limit.counter_id())
}
