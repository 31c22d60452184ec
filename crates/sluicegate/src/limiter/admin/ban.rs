//! Banning a client, and lifting its bans.

use std::time::Duration;

use serde::Serialize;
use smol_str::SmolStr;

use super::reset::Cleared;
use super::usage::{Counters, standing};
use crate::accounts::{Identity, Record};
use crate::bounds::MAX_WINDOW_MS;
use crate::events::Labels;
use crate::limiter::named::Named;
use crate::limiter::{Limiter, Shared};
use crate::store::Change;
use crate::{Error, Request};

/// A ban that was ended.
#[derive(Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
pub(crate) struct Lifted {
    /// Null for an operator's ban.
    limit: Option<SmolStr>,
    client: Labels,
}

impl Limiter {
    /// Refuses every request that has this value of an attribute, for up to 366 days, on every instance.
    pub async fn ban(&self, attribute: &str, value: &str, duration: Duration) -> Result<(), Error> {
        let identity = Identity::new(&self.policy(), attribute, value)?;
        let Ok(ms @ 1..=MAX_WINDOW_MS) = u64::try_from(duration.as_millis()) else {
            return Err(Error::input("a ban lasts from 1 ms to 366 days; for longer, use the policy's `block` list"));
        };
        let (Shared { store, accounts, .. }, now) = (&*self.0.shared, self.now_ms());
        self.write_and_log(identity, Record::Ban(Some(now + ms))).await?;
        accounts.prune_bans(store, now).await;
        Ok(())
    }

    /// Ends the bans on a client, by an operator or by a limit. Its usage stays, so a limit may ban it again.
    pub async fn unban(&self, client: &Request<'_>) -> Result<(), Error> {
        self.unban_named(&Named::literally(client), false).await.map(drop)
    }

    /// Says which bans there were. With `reset`, it clears the usage that earned them too, and says what that was.
    pub(crate) async fn unban_named(
        &self,
        client: &Named<'_>,
        reset: bool,
    ) -> Result<(Vec<Lifted>, Vec<Cleared>), Error> {
        let (Shared { store, accounts, .. }, policy) = (&*self.0.shared, self.policy());
        let counters =
            self.counters(client, |own, attributes| own.limit.ban_ms > 0 && own.missing(attributes).is_none()).await?;
        let mut cleared = Vec::new();
        // First, so that no request in between earns a new ban. What everyone has used is not one client's to clear.
        for own in counters.iter().filter(|own| reset && own.is_banned() && !own.client.is_empty()) {
            cleared.extend(self.reset_named(client, Some(own.fullest().name()), false).await?);
        }
        self.amend_all(&counters, Change::Unban).await?;
        let by_limit = |own: &Counters| Lifted { limit: Some(own.fullest().name().into()), client: own.client.clone() };
        let mut lifted: Vec<_> = counters.iter().filter(|own| own.is_banned()).map(by_limit).collect();

        let mut ban_end = None;
        for (name, value) in client.request.attributes() {
            let Ok(identity) = Identity::new(&policy, name, value) else { continue };
            let client = [(name, identity.label.clone())].into_iter().collect();
            if let Some(Record::Ban(Some(end))) = accounts.write(store, identity, Record::Ban(None)).await?
                && end > self.now_ms()
            {
                ban_end = ban_end.max(Some(end));
                lifted.push(Lifted { limit: None, client });
            }
        }
        let before = standing(&counters);
        if !lifted.is_empty() || before.degraded() {
            self.log_unban(&client.request, &before, ban_end).await;
        }
        Ok((lifted, cleared))
    }
}
