//! Holding a ticket for the life of a request, and giving its slots back when the process stops.

use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};

use super::Limiter;
use crate::{Error, Settlement, Ticket};

/// Keeps a ticket open while a request runs, and settles it when dropped. See [`Limiter::guard`].
///
/// Renewing needs a tokio runtime. Without one, a request that outlasts its lease loses its slot.
#[derive(Debug)]
#[must_use = "dropping a guard settles its ticket at once"]
pub struct Guard {
    limiter: Limiter,
    ticket: Option<Ticket>,
    settlement: Settlement,
    keeping: Option<(Handle, AbortHandle)>,
}

/// What one limiter's guards share.
#[derive(Default)]
pub(super) struct Guards {
    /// Announces a stop. Each task that a stop must wait for holds a receiver.
    stop: watch::Sender<()>,
}

impl Guard {
    pub(super) fn new(limiter: Limiter, ticket: Ticket) -> Self {
        let keeping = Handle::try_current().ok().map(|runtime| {
            let task =
                runtime.spawn(keep(limiter.clone(), ticket.clone(), limiter.0.guards.stop.subscribe())).abort_handle();
            (runtime, task)
        });
        Self { limiter, ticket: Some(ticket), settlement: Settlement::new(), keeping }
    }

    /// Records the response's HTTP status, for `refund_on`.
    pub fn set_status(&mut self, status: u16) {
        self.settlement = std::mem::take(&mut self.settlement).status(status);
    }

    /// Records what the request really cost in `unit`. A cost past the bound of 10^12 counts as that bound.
    pub fn set_cost(&mut self, unit: &str, amount: u64) {
        self.settlement.cost.set(unit, amount.min(crate::bounds::MAX_AMOUNT));
    }

    /// `None` once it is settled.
    pub(crate) fn ticket(&self) -> Option<&Ticket> {
        self.ticket.as_ref()
    }

    /// Settles now, and waits for the store to answer as [`Limiter::settle`] does.
    pub async fn settle(mut self) -> Result<bool, Error> {
        let Some(ticket) = self.ticket.clone() else { return Ok(false) };
        let settled = self.limiter.settle(&ticket, &self.settlement).await;
        self.ticket = None;
        settled
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            let (limiter, settlement) = (self.limiter.clone(), std::mem::take(&mut self.settlement));
            if limiter.0.shared.store.memory().is_some() {
                let _ = pin!(limiter.settle(&ticket, &settlement)).poll(&mut Context::from_waker(Waker::noop()));
            } else if let Some(runtime) =
                self.keeping.as_ref().map(|(runtime, _)| runtime.clone()).or_else(|| Handle::try_current().ok())
            {
                let awaited = limiter.0.guards.stop.subscribe();
                runtime.spawn(async move {
                    // What the store does not answer is sent again when it is back.
                    let _ = limiter.settle(&ticket, &settlement).await;
                    drop(awaited);
                });
            }
        }
        // Last, so that a stop which waits for this ticket sees no gap between the two tasks.
        self.keeping.iter().for_each(|(_, task)| task.abort());
    }
}

impl Limiter {
    /// Gives back the `concurrency` slots of this limiter's [guards](Guard), for a process that is about to exit.
    ///
    /// Call it once no more requests arrive. It also waits for the guards that were dropped to finish settling, and for
    /// Redis to be told of the last events and of an outage that has just ended. It returns how many slots and other settlements the store
    /// had not answered for within `timeout`. Those expire with their lease.
    pub async fn release_slots(&self, timeout: Duration) -> usize {
        let (stop, began) = (&self.0.guards.stop, Instant::now());
        stop.send_replace(());
        let _ = tokio::time::timeout(timeout, stop.closed()).await;
        let unsettled = self.0.shared.store.catch_up(timeout.saturating_sub(began.elapsed())).await;
        let _ = tokio::time::timeout(timeout.saturating_sub(began.elapsed()), self.0.shared.events.finish()).await;
        #[cfg(feature = "redis")]
        let _ = tokio::time::timeout(timeout.saturating_sub(began.elapsed()), self.publish()).await;
        unsettled + stop.receiver_count()
    }
}

/// Renews a ticket until its guard ends this task, and gives its slots back if the limiter stops first.
async fn keep(limiter: Limiter, ticket: Ticket, mut stop: watch::Receiver<()>) {
    let freeing = async {
        let _ = stop.changed().await;
        if let Some(slots) = ticket.slots() {
            // Boxed, so that every guard does not carry it.
            let _ = Box::pin(limiter.settle(&slots, &Settlement::new())).await;
        }
        drop(stop);
    };
    tokio::join!(renew(&limiter, &ticket), freeing);
}

async fn renew(limiter: &Limiter, ticket: &Ticket) {
    // At a third of the lease, one renewal can fail and the next still be in time.
    let pause = ticket.lease() / 3;
    loop {
        sleep(pause).await;
        if let Ok(false) = limiter.renew(ticket).await {
            return;
        }
    }
}
