//! The bans in force, by operators and by limits.
//!
//! A limit's ban is kept beside its counter, where nothing lists it. So the event log says which clients were banned
//! lately, and the store says which of them still are.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use futures_util::future::join_all;
use serde::Serialize;

use super::Limiter;
use super::activity::Seen;
use super::named::Named;
use crate::Error;
use crate::accounts::parse_time;
use crate::clock::system_time;
use crate::events::{Labels, Time};

/// The most of the limits' bans that are listed.
const MAX_BY_LIMITS: usize = 1000;

/// The bans in force. See [`Limiter::bans`].
///
/// It serializes as the reply of `GET /v1/admin/bans`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema), schemars(description = "The bans in force."))]
#[non_exhaustive]
pub struct Bans {
    /// Operators' first, and then the newest first.
    pub bans: Vec<Ban>,
    /// Why there may be more, if there may.
    pub note: Option<String>,
}

/// One ban in force.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
pub struct Ban {
    client: Labels,
    /// What its accounts add.
    account: Labels,
    /// Null for an operator's ban.
    limit: Option<String>,
    until: Time,
}

impl Ban {
    /// The client's attributes and their values. Credentials are masked.
    pub fn client(&self) -> impl Iterator<Item = (&str, &str)> {
        self.client.iter()
    }

    /// The limit that made it, or `None` if an operator did.
    pub fn limit(&self) -> Option<&str> {
        self.limit.as_deref()
    }

    /// When it ends.
    pub fn until(&self) -> SystemTime {
        system_time(self.until.0)
    }
}

impl Limiter {
    /// The bans in force on every instance: all those by operators, and the newest thousand by this policy's limits.
    pub async fn bans(&self) -> Result<Bans, Error> {
        let ban =
            |client: Labels, limit, until| Ban { account: self.account_of(&client), client, limit, until: Time(until) };
        let by_operators = self.operator_bans().await?.into_iter();
        let label = |own: crate::accounts::Identity| [(own.attribute.as_str(), own.label)].into_iter().collect();
        let mut bans: Vec<_> = by_operators.map(|(own, until)| ban(label(own), None, until)).collect();

        let (logged, mut note) = self.logged_bans().await?;
        let checks: Vec<_> = logged.iter().map(|(seen, _)| self.is_still_banned(seen)).collect();
        for ((seen, until), is_banned) in logged.iter().zip(join_all(checks).await) {
            if is_banned.is_none() {
                note = Some("Part of the store does not answer, so some of these may have been lifted.");
            }
            if is_banned != Some(false) {
                bans.push(ban(self.labels_of(&seen.request()), seen.limit.as_deref().map(String::from), *until));
            }
        }
        Ok(Bans { bans, note: note.map(String::from) })
    }

    /// The clients whose bans are not yet over by the log, each with the end, and why there may be more.
    pub(super) async fn logged_bans(&self) -> Result<(Vec<(Seen, u64)>, Option<&'static str>), Error> {
        let (policy, longest @ 1..) = (self.policy(), self.0.shared.activity.longest_ban_ms.load(Relaxed)) else {
            return Ok((Vec::new(), None));
        };
        let (now, mut bans, mut listed) = (self.now_ms(), Vec::new(), BTreeSet::new());
        let take = |event: crate::Event| {
            let until = event.field("until").as_str().and_then(|text| parse_time(text).ok());
            let mut seen = serde_json::from_value::<Seen>(event.seen).ok();
            // A limit that everyone shares has banned everyone, whoever's request began it.
            let is_shared = |seen: &&mut Seen| {
                seen.limit.as_ref().and_then(|name| policy.limit(name)).is_some_and(|own| own.per().len() == 0)
            };
            seen.iter_mut().filter(is_shared).for_each(|seen| seen.named.clear());
            if let Some((seen, until)) = seen.zip(until)
                && listed.insert((seen.limit.clone(), seen.named.clone()))
                && until > now
            {
                bans.push((seen, until));
            }
            bans.len() <= MAX_BY_LIMITS
        };
        let is_whole = self.0.shared.events.back_to(now.saturating_sub(longest), "ban", take).await?;
        let note = match is_whole {
            _ if bans.len() > MAX_BY_LIMITS => Some("Only the newest 1,000 bans by limits were looked at."),
            false => Some("The event log is full, so a ban by a limit that is older than the log is not listed."),
            true => None,
        };
        bans.truncate(MAX_BY_LIMITS);
        Ok((bans, note))
    }

    /// `None` if the store could not say.
    async fn is_still_banned(&self, seen: &Seen) -> Option<bool> {
        let policy = self.policy();
        let limit = policy.limits.iter().find(|own| seen.limit.as_ref() == Some(&own.name) && !self.is_shadow(own));
        let Some(limit) = limit else { return Some(false) };
        match self.reset_named(&Named::of(seen), Some(&limit.name), true).await {
            Ok(found) => found.first().and_then(|own| own.used.map(|_| own.was_banned)),
            Err(error) => (error.kind() != crate::ErrorKind::Store).then_some(false),
        }
    }
}
