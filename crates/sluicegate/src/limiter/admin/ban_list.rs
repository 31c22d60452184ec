//! The bans in force, by operators and by limits.
//!
//! A limit's ban is kept beside its counter, where nothing lists it. So the event log says which clients were banned
//! lately, and the store says which of them still are.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use futures_util::future::join_all;
use serde::Serialize;

use crate::Error;
use crate::accounts::{Identity, parse_time};
use crate::clock::system_time;
use crate::events::{Labels, Time};
use crate::limiter::Limiter;
use crate::limiter::activity::Seen;
use crate::limiter::named::Named;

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
        let label = |own: Identity| [(own.attribute.as_str(), own.label)].into_iter().collect();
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

    /// Operators' bans in force, each with its end, by attribute and digest. Other instances' latest are among them.
    pub(crate) async fn operator_bans(&self) -> Result<Vec<(Identity, u64)>, Error> {
        self.0.shared.accounts.refresh().await?;
        let (policy, now, mut bans) = (self.policy(), self.now_ms(), Vec::<(Identity, u64)>::new());
        loop {
            let more = self.with_directory(|directory| directory.bans_after(bans.last().map(|(last, _)| last)));
            if more.is_empty() {
                break;
            }
            bans.extend(more);
        }
        let in_force = bans.into_iter().filter(|(_, end)| *end > now);
        Ok(in_force.map(|(identity, end)| (identity.shown_under(&policy), end)).collect())
    }

    /// The clients whose bans are not yet over by the log, each with the end, and why there may be more.
    pub(in crate::limiter) async fn logged_bans(&self) -> Result<(Vec<(Seen, u64)>, Option<&'static str>), Error> {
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

#[cfg(all(feature = "file", feature = "redis"))]
#[cfg(test)]
mod tests {
    use std::time::Duration;

    use test_servers::Redis;

    use crate::{Account, Clock, Limiter, Policy, Request};

    const RECORDS: &str = "sg:1:{accounts}:records";
    const HOUR: Duration = Duration::from_secs(3600);

    async fn open(store: &str, clock: &Clock) -> Limiter {
        let policy = Policy::from_toml("store.timeout = '30s'\nlimits.api = { per = 'user', rate = '9/min' }").unwrap();
        let limiter = Limiter::with_clock(policy.with_store(store).unwrap(), clock.clone()).unwrap();
        limiter.ready().await;
        limiter
    }

    async fn labels(limiter: &Limiter) -> Vec<String> {
        let bans = limiter.operator_bans().await.unwrap();
        let mut labels: Vec<_> = bans.iter().map(|(own, _)| format!("{}={}", own.attribute, own.label)).collect();
        labels.sort();
        labels
    }

    #[tokio::test]
    async fn bans_in_force_are_listed_with_their_labels_after_a_restart_too() {
        let (redis, folder) = (Redis::start(), tempfile::tempdir().unwrap());
        for store in ["memory".into(), format!("file:{}/db", folder.path().display()), redis.url()] {
            let clock = Clock::manual(1_800_000_000_000);
            let mut limiter = open(&store, &clock).await;
            for (attribute, value) in [("user", "ann"), ("user", "bo"), ("api_key", "abc")] {
                limiter.ban(attribute, value, HOUR).await.unwrap();
            }
            limiter.ban("user", "brief", Duration::from_millis(1)).await.unwrap();
            limiter.unban(&Request::new().with("user", "bo")).await.unwrap();
            clock.set(clock.now_ms() + 1);
            if store != "memory" {
                drop(limiter);
                limiter = open(&store, &clock).await;
            }
            assert_eq!(labels(&limiter).await, ["api_key=sha256:ba7816bf8f01", "user=ann"], "{store}");
            assert_eq!(limiter.operator_bans().await.unwrap()[0].1, 1_800_003_600_000);
        }
    }

    #[tokio::test]
    async fn a_ban_without_a_label_takes_its_accounts_and_no_label_outlasts_its_ban() {
        let (redis, clock) = (Redis::start(), Clock::manual(1_800_000_000_000));
        let fields = |start: &str| -> Vec<String> {
            redis.run::<Vec<String>>(&["HKEYS", RECORDS]).into_iter().filter(|own| own.starts_with(start)).collect()
        };
        let remove = |start| fields(start).iter().for_each(|field| redis.run(&["HDEL", RECORDS, field]));
        let limiter = open(&redis.url(), &clock).await;
        limiter.accounts().set("user", "ann", Account::new()).await.unwrap();
        for name in ["ann", "abc"] {
            limiter.ban("user", name, HOUR).await.unwrap();
        }
        // The first release writes no label, and lifts a ban without removing one.
        remove("ban:LABEL:");
        assert_eq!(labels(&open(&redis.url(), &clock).await).await, ["user=ann", "user=sha256:ba7816bf8f01"]);
        limiter.ban("team", "lifted", HOUR).await.unwrap();
        remove("ban:team:");

        let limiter = open(&redis.url(), &clock).await;
        limiter.ban("user", "over", HOUR).await.unwrap();
        clock.set(clock.now_ms() + 3_600_000);
        limiter.ban("user", "last", HOUR).await.unwrap();
        assert_eq!(fields("ban:").len(), 2);
        limiter.unban(&Request::new().with("user", "last")).await.unwrap();
        assert_eq!(fields("ban:"), [""; 0]);
    }

    #[tokio::test]
    async fn more_bans_than_one_step_are_all_listed() {
        let limiter = open("memory", &Clock::manual(1)).await;
        for number in 0..2100 {
            limiter.ban(["team", "user"][number % 2], &number.to_string(), HOUR).await.unwrap();
        }
        assert_eq!(labels(&limiter).await.into_iter().collect::<std::collections::BTreeSet<_>>().len(), 2100);
    }
}
