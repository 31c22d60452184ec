//! Stands in for `webhook.rs` without the `webhook` feature.

use super::Events;
use crate::Error;
use crate::policy::WebhookSettings;

pub(super) struct Webhook;

impl Webhook {
    pub(super) fn new() -> Self {
        Self
    }

    pub(super) fn stop(&self) {}
}

impl Events {
    pub(crate) fn change_webhook(
        &self,
        _: Option<&WebhookSettings>,
        to: Option<&WebhookSettings>,
    ) -> Result<(), Error> {
        to.map_or(Ok(()), |_| Err(Error::policy("a webhook needs the `webhook` feature of the sluicegate crate")))
    }

    pub(super) async fn delivered(&self) {}
}
