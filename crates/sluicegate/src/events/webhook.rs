//! Delivering the log to a webhook: in order, one event at a time, and at least once.
//!
//! The store keeps a cursor, which moves only when the receiver has taken an event. On Redis it also keeps a short lease,
//! so that one instance delivers, and another takes over if that one stops renewing it.

mod courier;
mod endpoint;

use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use self::courier::Courier;
use self::endpoint::Endpoint;
use super::{Events, Log};
use crate::Error;
use crate::policy::WebhookSettings;

/// The longest that a stop waits for the receiver.
const LAST_CHANCE: Duration = Duration::from_secs(2);

pub(super) struct Webhook {
    /// The one that the limiter was made in, since a reload may come from any thread.
    runtime: Option<Handle>,
    running: Mutex<Option<(WebhookSettings, AbortHandle)>>,
    stats: Mutex<WebhookStats>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct WebhookStats {
    /// Attempts by this instance.
    pub(crate) delivered: u64,
    pub(crate) failed: u64,
    /// Events that this instance found to have left the log undelivered.
    pub(crate) lost: u64,
    /// The events that wait, and when the oldest was appended, as this instance last saw.
    pub(crate) waiting: u64,
    pub(crate) waiting_since: Option<u64>,
    is_failing: bool,
}

impl Webhook {
    pub(super) fn new() -> Self {
        Self { runtime: Handle::try_current().ok(), running: Mutex::default(), stats: Mutex::default() }
    }

    pub(super) fn stop(&self) {
        self.running.lock().take().inspect(|(_, task)| task.abort());
    }
}

impl Events {
    /// Follows one limiter's policy `from` one webhook `to` another. On an error, nothing changes.
    pub(crate) fn change_webhook(
        &self,
        from: Option<&WebhookSettings>,
        to: Option<&WebhookSettings>,
    ) -> Result<(), Error> {
        let webhook = &self.0.webhook;
        let mut running = webhook.running.lock();
        let current = running.as_ref().map(|(settings, _)| settings);
        if from == to || current == to {
            return Ok(());
        }
        if current.is_some() && current != from {
            // It is that of another limiter on this store.
            let conflict =
                "limiters that share a store share its event log, so they must name the same webhook or none";
            return to.map_or(Ok(()), |_| Err(Error::policy(conflict)));
        }
        let start = |settings: &WebhookSettings| {
            let courier = Courier::new(self.clone(), Endpoint::new(settings)?);
            let runtime = webhook.runtime.clone().or_else(|| Handle::try_current().ok());
            let runtime =
                runtime.ok_or_else(|| Error::policy("a limiter with a webhook must be made inside a tokio runtime"))?;
            Ok::<_, Error>((settings.clone(), runtime.spawn(courier.run()).abort_handle()))
        };
        std::mem::replace(&mut *running, to.map(start).transpose()?).inspect(|(_, task)| task.abort());
        let stats = &mut *webhook.stats.lock();
        (stats.waiting, stats.waiting_since, stats.is_failing) = (0, None, false);
        Ok(())
    }

    #[cfg(feature = "metrics")]
    pub(crate) fn webhook_stats(&self) -> WebhookStats {
        *self.0.webhook.stats.lock()
    }

    /// Gives a working receiver a moment to take what waits in a log that no other instance could deliver.
    pub(super) async fn delivered(&self) {
        let webhook = &self.0.webhook;
        let is_under_way = || match &self.0.log {
            Log::Local(log) => {
                webhook.running.lock().is_some() && !webhook.stats.lock().is_failing && log.has_undelivered()
            }
            #[cfg(feature = "redis")]
            Log::Redis(_) => false,
        };
        let began = tokio::time::Instant::now();
        while is_under_way() && began.elapsed() < LAST_CHANCE {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}
