//! Listing the bans that operators have made.

use super::Limiter;
use crate::Error;
use crate::accounts::Identity;

impl Limiter {
    /// Those in force, each with its end, by attribute and digest. Other instances' latest are among them.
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
