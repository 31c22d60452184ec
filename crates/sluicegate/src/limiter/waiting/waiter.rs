//! One request, from its first decision to its last. It is told the time, and sets no timer itself.

use std::time::Duration;

use super::give_turns;
use super::prospect::{Patience, Prospect, RefusedWaiter};
use crate::algorithm::Ahead;
use crate::limiter::lines::{Seat, Table, is_same_place};
use crate::limiter::{Asked, Limiter, Shared};
use crate::policy::names;
use crate::recorder::WaitEnd;
use crate::store::{Banning, Charge, DecidedBy, Mode, Place, Stance};
use crate::{Decision, Error, LimitDecision, Reason, Request};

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
    /// It has none if no limit lets it wait.
    seat: Option<Seat>,
    has_waited: bool,
    /// Whether its client was banned when it came. If not, it keeps its turn through any ban that another request earns.
    came_banned: Option<bool>,
    /// How often the first in a line can afford to ask, with as many lines as there were when it last did.
    pace: Duration,
}

/// What came of asking.
#[doc(hidden)]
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
enum Purpose {
    Stay,
    Leave,
    /// Its turn is too far off, and that starts a ban as any other refusal does.
    Ban,
}

/// What follows a refusal.
enum Next {
    Ask(Purpose),
    Sleep { turn: Duration, pause: Duration },
    End(WaitEnd),
}

impl Waiter {
    pub(super) fn new(limiter: Limiter, patience: Patience) -> Self {
        Self { limiter, patience, seat: None, has_waited: false, came_banned: None, pace: Duration::ZERO }
    }

    /// Has the request admitted if it is its turn, and otherwise keeps it in line or refuses it.
    pub async fn ask(&mut self, request: &Request<'_>, waited: Duration) -> Result<Step, Error> {
        let (limiter, requests, mut purpose) = (self.limiter.clone(), std::slice::from_ref(request), Purpose::Stay);
        loop {
            let asked = limiter.ask(Mode::Charge, requests, |limits| self.take_turns(limits, purpose)).await?;
            let Asked { compiled, decision, .. } = &asked;
            let next = if decision.allowed() {
                Next::End(WaitEnd::Admitted)
            } else {
                self.follow_earlier_arrivals().await;
                self.after(
                    RefusedWaiter { decision, policy: &compiled.policy, patience: self.patience, waited },
                    request,
                )
            };
            match next {
                Next::Ask(again) => purpose = again,
                Next::Sleep { turn, pause } => return Ok(Step::Waits { turn, pause }),
                Next::End(end) => return Ok(Step::Decided(self.conclude(requests, asked, waited, end))),
            }
        }
    }

    /// Resolves when it has become first in line, or something may have changed for it.
    pub(super) async fn woken(&self) {
        if let Some(seat) = &self.seat {
            seat.wake.notified().await;
        }
    }

    /// Tells the charges where the request stands, just before the store sees them.
    fn take_turns(&mut self, limits: &mut [LimitDecision], purpose: Purpose) {
        let Self { ref limiter, patience, has_waited, came_banned, .. } = *self;
        let Shared { lines, store, .. } = &*limiter.0.shared;
        let may_wait_for = |charge: &Charge| patience.time_for(Some(charge)).is_some();
        let charges = || limits.iter().map(|limit| &limit.charge).filter(|charge| !charge.terms.shadow);
        if patience == Patience::OfPolicy && self.seat.is_none() && !charges().any(may_wait_for) {
            return limiter.send_to_back(limits);
        }
        let (mut table, is_new) = (lines.lock(), self.seat.is_none());
        let seat = self.seat.get_or_insert_with(|| {
            let widest = charges().filter(|own| may_wait_for(own)).max_by_key(|own| own.rule.capacity);
            table.arrive(store.time_at(limiter.now_ms()), widest.map(|charge| charge.key))
        });
        // A new policy or tier can take it to other counters. It keeps its order there.
        store.leave_lines(table.step_out(seat, |own| !charges().any(|charge| is_same_place(own, charge))));

        self.pace = BETWEEN_LOOKS * table.len() as u32;
        let lease_ms = (LOOK_AGAIN.max(self.pace) + LEASE_SLACK).as_millis() as u64;
        let place = |charge: &Charge, ahead: &Ahead| {
            let stance = match purpose {
                _ if is_new && may_wait_for(charge) => Stance::Join { lease_ms },
                _ if !seat.stands_with(charge) => Stance::Aside,
                Purpose::Stay => Stance::Stand { lease_ms, is_first_here: has_waited && ahead.is_empty() },
                Purpose::Leave | Purpose::Ban => Stance::Leave,
            };
            Some(Place { instance: lines.instance, order: seat.order, stance })
        };
        let banning = match (purpose, came_banned) {
            (Purpose::Ban, _) => Banning::AsUsual,
            (Purpose::Stay, Some(false)) => Banning::Ignored,
            _ => Banning::NotStarted,
        };
        give_turns(&table, limits, seat.order, banning, place);
        if purpose != Purpose::Stay {
            table.step_out(seat, |_| true);
            table.sleep_on(seat, None);
        }
    }

    /// Threads take up the store's first answers in any order. A request that went on before an earlier one would be told of
    /// a turn too soon, since that one has yet to join the line, or too late, since it has yet to leave.
    async fn follow_earlier_arrivals(&self) {
        let Some(seat) = &self.seat else { return };
        while self.limiter.0.shared.lines.lock().is_behind_arrival(seat) {
            seat.wake.notified().await;
        }
    }

    fn after(&mut self, refusal: RefusedWaiter<'_>, request: &Request<'_>) -> Next {
        let Self { ref limiter, patience, seat: Some(ref mut seat), .. } = *self else {
            return Next::End(WaitEnd::Refused);
        };
        let mut table = limiter.0.shared.lines.lock();
        self.came_banned.get_or_insert(refusal.decision.reason() == Some(Reason::Banned));
        for limit in refusal.decision.limits().filter(|limit| limit.verdict.has_joined) {
            table.stand(seat, &limit.charge);
        }

        let end = match refusal.prospect(seat.awaits(), table.until_stop()) {
            None => WaitEnd::Refused,
            Some(prospect)
                if patience == Patience::OfPolicy && !table.hold(seat, || client(limiter, request, &prospect)) =>
            {
                WaitEnd::NoRoom
            }
            // It asks again, to tell Redis of its places and to learn of all who are ahead.
            Some(prospect) if join(limiter, &mut table, seat, &prospect) => return Next::Ask(Purpose::Stay),
            Some(prospect) => {
                self.has_waited = true;
                let pause = if table.is_first(seat) { next_look(limiter, &prospect, self.pace) } else { prospect.left };
                return Next::Sleep { turn: prospect.turn.unwrap_or(prospect.left), pause };
            }
        };
        match end {
            _ if !seat.standing.is_empty() => Next::Ask(Purpose::Leave),
            _ if patience == Patience::OfPolicy && !self.has_waited && earns_ban(refusal) => Next::Ask(Purpose::Ban),
            end => Next::End(end),
        }
    }

    /// The store has given up its places already, with its last decision.
    fn conclude(&mut self, requests: &[Request<'_>], asked: Asked, waited: Duration, end: WaitEnd) -> Decision {
        let (Asked { compiled, mut decision, timer }, shared) = (asked, &self.limiter.0.shared);
        if let Some(seat) = self.seat.take() {
            shared.lines.lock().leave(seat);
        }
        if self.has_waited || matches!(end, WaitEnd::NoRoom) {
            decision.waited_ms = waited.as_millis() as u64;
            shared.recorder.count_wait(end, waited);
        }
        self.limiter.tell(&compiled, Mode::Charge, requests, decision, timer)
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let (Some(seat), shared) = (self.seat.take(), &self.limiter.0.shared) else { return };
        if seat.is_waiting() {
            shared.recorder.count_wait(WaitEnd::GaveUp, Duration::ZERO);
        }
        let places = shared.lines.lock().leave(seat);
        shared.store.leave_lines(places);
    }
}

/// Puts a seat in the lines that it is to stand in, and says whether it is new to waiting or to any of them.
fn join(limiter: &Limiter, table: &mut Table, seat: &mut Seat, prospect: &Prospect<'_>) -> bool {
    limiter.0.shared.store.leave_lines(table.step_out(seat, |place| prospect.leaves(place.key)));
    let new_places = prospect.lines().filter(|charge| table.stand(seat, charge)).count();
    let was_waiting = seat.is_waiting();
    table
        .wait_for(seat, prospect.awaited.map(|limit| (limit.charge.key, limit.verdict.decided_by == DecidedBy::Store)));
    new_places > 0 || !was_waiting
}

/// When the first in a line is to ask again.
fn next_look(limiter: &Limiter, prospect: &Prospect<'_>, pace: Duration) -> Duration {
    let awaits_slot = prospect.awaited.is_some_and(|limit| limit.charge.counts_slots());
    let soonest = if awaits_slot && limiter.0.shared.store.memory().is_none() { LOOK_FOR_SLOT } else { LOOK_AGAIN };
    soonest.max(pace).min(prospect.turn.unwrap_or(prospect.left))
}

/// Whether a limit held its ban back from a request whose turn is too far off. One that only a stop or a bound on held
/// requests turns away has done nothing wrong.
fn earns_ban(refusal: RefusedWaiter<'_>) -> bool {
    let was_spared = |LimitDecision { charge, verdict, .. }: &LimitDecision| {
        charge.terms.ban_ms > 0 && !charge.may_ban() && !verdict.fits() && !verdict.banned
    };
    refusal.decision.limits().any(was_spared) && refusal.prospect(None, Duration::MAX).is_none()
}

/// Whose request it is: the awaited counter's or, if everyone shares that, its address's.
fn client(limiter: &Limiter, request: &Request<'_>, prospect: &Prospect<'_>) -> Option<u128> {
    if prospect.is_shared() {
        let address = limiter.label(names::IP, request.get(names::IP)?);
        return Some(limiter.0.shared.secret.fingerprint(&address).bits());
    }
    prospect.awaited.map(LimitDecision::counter_id)
}
