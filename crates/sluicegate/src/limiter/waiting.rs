//! Delaying a request until its turn, instead of refusing it.
//!
//! A [`Waiter`] asks as a check does, and if it is refused, takes a place in the [lines](super::lines) of the counters that
//! hold it back. It is charged only when it is admitted, by an ordinary decision.

mod prospect;
mod waiter;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use self::prospect::Patience;
pub use self::waiter::{Step, Waiter};
use super::Limiter;
use super::lines::Table;
use crate::algorithm::Ahead;
use crate::store::{Banning, Charge, Place, Turn};
use crate::{Decision, Error, LimitDecision, Request};

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/waiting.md")]
struct Guide;

impl Limiter {
    /// Waits until a request is admitted, for callers who pace their own work. It is refused only if it never can be,
    /// or if its turn is further off than a limit's `max_wait`.
    ///
    /// Requests that wait for a counter are admitted in order of arrival, on every instance, and waiting starts no ban.
    /// Dropping the future leaves the line, and costs nothing.
    pub async fn wait(&self, request: &Request<'_>) -> Result<Decision, Error> {
        see_through(Waiter::new(self.clone(), Patience::InCode(None)), request).await
    }

    /// The same as [`wait`](Self::wait), with `time` in place of any `max_wait`.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), sluicegate::Error> {
    /// # use std::time::Duration;
    /// let limiter = sluicegate::Limiter::new("limits.vendor = { per = [], rate = '1/min' }".parse()?)?;
    /// let request = sluicegate::Request::new();
    /// assert!(limiter.wait_at_most(&request, Duration::from_secs(5)).await?.allowed());
    /// let refusal = limiter.wait_at_most(&request, Duration::from_secs(5)).await?;
    /// assert!(refusal.retry_after() > Some(Duration::from_secs(5)));
    /// # Ok(()) }
    /// ```
    pub async fn wait_at_most(&self, request: &Request<'_>, time: Duration) -> Result<Decision, Error> {
        see_through(Waiter::new(self.clone(), Patience::InCode(Some(time))), request).await
    }

    /// The same as [`check`](Self::check), but a request waits for its turn under the limits that have a `max_wait`.
    ///
    /// The layer and the proxy decide by this.
    #[inline]
    pub async fn check_in_turn(&self, request: &Request<'_>) -> Result<Decision, Error> {
        let may_wait = self.0.compiled.load().has_max_wait;
        match may_wait {
            true => Box::pin(see_through(self.waiter(), request)).await,
            false => self.check(request).await,
        }
    }

    /// The steps of [`check_in_turn`](Self::check_in_turn), for a replay, which has its own time.
    #[doc(hidden)]
    pub fn waiter(&self) -> Waiter {
        Waiter::new(self.clone(), Patience::OfPolicy)
    }

    /// How many requests wait on this instance.
    #[cfg(feature = "metrics")]
    pub(crate) fn waiting(&self) -> usize {
        self.0.shared.lines.waiting()
    }

    /// Puts a request that does not wait behind all that do, if any may.
    #[inline(never)]
    pub(super) fn send_to_back(&self, limits: &mut [LimitDecision]) {
        let (lines, charges) = (&self.0.shared.lines, || limits.iter().map(|limit| &limit.charge));
        let may_have_line = self.0.shared.store.may_have_line(charges());
        if may_have_line || lines.waiting() > 0 {
            let table = lines.lock();
            if may_have_line || charges().any(|charge| table.has_line(charge.key)) {
                give_turns(&table, limits, u64::MAX, Banning::AsUsual, |_, _| None);
            }
        }
    }
}

/// Tells each charge who is ahead of a request with this `order`. A shadow and a charge with no rate wait for nobody.
fn give_turns(
    table: &Table,
    limits: &mut [LimitDecision],
    order: u64,
    banning: Banning,
    place_of: impl Fn(&Charge, &Ahead) -> Option<Place>,
) {
    let charges = limits.iter_mut().map(|limit| &mut limit.charge);
    for charge in charges.filter(|charge| !charge.terms.shadow && !charge.terms.is_unlimited) {
        let ahead = table.ahead(charge.key, order);
        let place = place_of(charge, &ahead);
        charge.turn = Some(Arc::new(Turn { ahead, place, banning }));
    }
}

async fn see_through(mut waiter: Waiter, request: &Request<'_>) -> Result<Decision, Error> {
    let began = Instant::now();
    let mut waited = Duration::ZERO;
    loop {
        match waiter.ask(request, waited).await? {
            Step::Decided(decision) => return Ok(decision),
            Step::Waits { pause, .. } => drop(timeout(pause, waiter.woken()).await),
        }
        waited = began.elapsed();
    }
}
