//! Holding a ticket for the life of a request, and giving its slots back when the process stops.

use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::Limiter;
use crate::{Error, Settlement, Ticket};

/// How many tickets give their slots back at a time. Thousands at once would all miss the store's deadline.
const FREED_AT_ONCE: usize = 128;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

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
pub(super) struct Guards {
    /// Announces a stop. Each task that a stop must wait for holds a receiver.
    stop: watch::Sender<()>,
    turns: Semaphore,
}

impl Default for Guards {
    fn default() -> Self {
        Self { stop: watch::Sender::new(()), turns: Semaphore::new(FREED_AT_ONCE) }
    }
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

    /// Settles now, and waits for the store to answer as [`Limiter::settle`] does.
    ///
    /// After an error, the slots are still given back in the background once the store answers.
    pub async fn settle(mut self) -> Result<bool, Error> {
        let Some(ticket) = self.ticket.clone() else { return Ok(false) };
        let settled = self.limiter.settle(&ticket, &self.settlement).await;
        self.ticket = if settled.is_ok() { None } else { ticket.slots() };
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
                    // If the store does not answer, the estimate stands.
                    if limiter.settle(&ticket, &settlement).await.is_err() {
                        free_slots(&limiter, &ticket).await;
                    }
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
    /// Call it once no more requests arrive. It also waits for the guards that were dropped to finish settling. It
    /// returns how many tickets the store had not answered for within `timeout`; their slots expire with their lease.
    pub async fn release_slots(&self, timeout: Duration) -> usize {
        let stop = &self.0.guards.stop;
        stop.send_replace(());
        let _ = tokio::time::timeout(timeout, stop.closed()).await;
        stop.receiver_count()
    }
}

/// Renews a ticket until its guard ends this task, and gives its slots back if the limiter stops first.
async fn keep(limiter: Limiter, ticket: Ticket, mut stop: watch::Receiver<()>) {
    let freeing = async {
        let _ = stop.changed().await;
        // Boxed, so that every guard does not carry it.
        Box::pin(free_slots(&limiter, &ticket)).await;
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

/// Tries until the store answers, or until the lease has freed the slots anyway.
async fn free_slots(limiter: &Limiter, ticket: &Ticket) {
    let Some(slots) = ticket.slots() else { return };
    let trying = async {
        let _turn = limiter.0.guards.turns.acquire().await;
        while limiter.settle(&slots, &Settlement::new()).await.is_err() {
            sleep(RETRY_PAUSE).await;
        }
    };
    let _ = tokio::time::timeout(slots.lease(), trying).await;
}
