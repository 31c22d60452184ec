//! Holding a ticket for the life of a request.

use std::pin::pin;
use std::task::{Context, Waker};

use tokio::runtime::Handle;
use tokio::task::AbortHandle;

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
    renewing: Option<(Handle, AbortHandle)>,
}

impl Guard {
    pub(super) fn new(limiter: Limiter, ticket: Ticket) -> Self {
        let renewing = Handle::try_current().ok().map(|runtime| {
            let task = runtime.spawn(keep_open(limiter.clone(), ticket.clone())).abort_handle();
            (runtime, task)
        });
        Self { limiter, ticket: Some(ticket), settlement: Settlement::new(), renewing }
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
    pub async fn settle(mut self) -> Result<bool, Error> {
        let Some(ticket) = self.ticket.clone() else { return Ok(false) };
        let settled = self.limiter.settle(&ticket, &self.settlement).await;
        self.ticket = None;
        settled
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let runtime = self.renewing.take().map(|(runtime, task)| {
            task.abort();
            runtime
        });
        let Some(ticket) = self.ticket.take() else { return };
        let (limiter, settlement) = (self.limiter.clone(), std::mem::take(&mut self.settlement));
        // If the store does not answer, the lease runs out and the estimate stands.
        let settling = async move { drop(limiter.settle(&ticket, &settlement).await) };
        if self.limiter.0.shared.store.memory().is_some() {
            let _ = pin!(settling).poll(&mut Context::from_waker(Waker::noop()));
        } else if let Some(runtime) = runtime.or_else(|| Handle::try_current().ok()) {
            runtime.spawn(settling);
        }
    }
}

async fn keep_open(limiter: Limiter, ticket: Ticket) {
    // At a third of the lease, one renewal can fail and the next still be in time.
    let pause = ticket.lease() / 3;
    loop {
        tokio::time::sleep(pause).await;
        if let Ok(false) = limiter.renew(&ticket).await {
            return;
        }
    }
}
