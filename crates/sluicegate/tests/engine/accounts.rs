//! Accounts that are set while running.

use std::time::{Duration, UNIX_EPOCH};

use sluicegate::{Account, ErrorKind, Request};
use test_servers::Redis;

use crate::{Fixture, START, on_both_stores};

const POLICY: &str = "
    attributes.api_key = { header = 'x-api-key', trust = 'accounts' }
    attributes.client = { first_of = ['tenant', 'ip'] }
    limits.api = { per = 'client', rate = { default = '2/min', pro = '5/min' } }
";
/// The SHA-256 of `abc`.
const ABC: &str = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

fn keyed(key: &str) -> Request<'_> {
    Request::new().with("ip", "192.0.2.1").with("api_key", key)
}

fn pro() -> Account {
    Account::new().with("tenant", "acme").with("tier", "pro")
}

impl Fixture {
    async fn capacity(&self, key: &str) -> u64 {
        self.limiter.peek(&keyed(key)).await.unwrap().limits().next().unwrap().limit()
    }

    async fn until_capacity(&self, key: &str, capacity: u64) {
        let polling = async {
            while self.capacity(key).await != capacity {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), polling).await.unwrap();
    }
}

#[tokio::test]
async fn a_key_leads_to_its_tenant_and_the_tenant_to_its_tier() {
    on_both_stores(POLICY, async |f| {
        let accounts = f.limiter.accounts();
        accounts.set("tenant", "acme", Account::new().with("tier", "pro")).await.unwrap();
        accounts.set("api_key", ABC, Account::new().with("Tenant", "acme")).await.unwrap();
        accounts.set("api_key", "k2", Account::new().with("tenant", "acme")).await.unwrap();
        assert_eq!(f.admitted(&keyed("abc"), 3).await + f.admitted(&keyed("k2"), 3).await, 5);

        assert!(accounts.delete("api_key", "abc").await.unwrap());
        assert!(!accounts.delete("api_key", "abc").await.unwrap());
        assert_eq!(f.admitted(&keyed("abc"), 3).await + f.admitted(&keyed("invented"), 3).await, 2);
    })
    .await;
}

#[tokio::test]
async fn an_accounts_own_rate_holds_until_it_expires() {
    on_both_stores(POLICY, async |f| {
        let trial =
            pro().rate("api", "50/min".parse().unwrap()).rates_expire(UNIX_EPOCH + Duration::from_millis(START + 1000));
        f.limiter.accounts().set("api_key", "k", trial.clone()).await.unwrap();
        assert_eq!((f.capacity("k").await, f.limiter.accounts().get("api_key", "k")), (50, Some(trial)));
        f.pass(1000);
        assert_eq!(f.capacity("k").await, 5);
    })
    .await;
}

#[tokio::test]
async fn a_quota_runs_from_the_billing_day_and_a_new_day_applies_after_the_period() {
    on_both_stores("limits.quota = { per = 'api_key', algorithm = 'fixed-window', rate = '9/month' }", async |f| {
        let hours_left = async |day| {
            f.limiter.accounts().set("api_key", "k", Account::new().billing_day(day).unwrap()).await.unwrap();
            f.check(&keyed("k")).await.limits().next().unwrap().reset().as_secs() / 3600
        };
        assert_eq!([hours_left("16").await, hours_left("20").await], [16, 16]);
        f.pass(16 * 3_600_000);
        assert_eq!(hours_left("2026-03-20").await, 4 * 24);
    })
    .await;
}

#[tokio::test]
async fn listings_page_and_mask_credentials() {
    let fixture = Fixture::new(POLICY, None).await;
    let accounts = fixture.limiter.accounts();
    for key in ["abc", "k2", "k3"] {
        accounts.set("api_key", key, pro()).await.unwrap();
    }
    let mut listed = accounts.list("api_key", None, 2).unwrap();
    listed.extend(accounts.list("api_key", Some(&listed[1].id), 2).unwrap());
    assert!(listed.len() == 3 && listed.is_sorted_by(|a, b| a.id < b.id));
    assert_eq!(listed.iter().find(|account| account.id == ABC).unwrap().label, ABC[..19]);
    assert!(!accounts.durable());
}

#[tokio::test]
async fn an_account_that_cannot_work_is_refused() {
    let fixture = Fixture::new(POLICY, None).await;
    let rate = |limit, rate: &str| pro().rate(limit, rate.parse().unwrap());
    for (attribute, value, account) in [
        ("client", "x", pro()),
        ("api_key", "", pro()),
        ("api_key", "k", rate("apj", "1/s")),
        ("api_key", "k", rate("api", "1/month")),
    ] {
        assert_eq!(
            fixture.limiter.accounts().set(attribute, value, account).await.unwrap_err().kind(),
            ErrorKind::Input
        );
    }
}

#[tokio::test]
async fn every_instance_follows_changes_and_keeps_them_while_redis_is_down() {
    let mut redis = Redis::start();
    let (writer, reader) = (Fixture::new(POLICY, Some(&redis)).await, Fixture::new(POLICY, Some(&redis)).await);
    for key in ["first", "second", "secret-key"] {
        writer.limiter.accounts().set("api_key", key, pro()).await.unwrap();
        reader.until_capacity(key, 5).await;
    }
    assert!(!redis.run::<Vec<String>>(&["HGETALL", "sg:1:{accounts}:records"]).concat().contains("secret-key"));

    // The reader's place in the stream is trimmed away, so it has to read everything again.
    writer.limiter.accounts().delete("api_key", "first").await.unwrap();
    redis.run::<()>(&["XTRIM", "sg:1:{accounts}:changes", "MAXLEN", "0"]);
    reader.until_capacity("first", 2).await;
    let newcomer = Fixture::new(POLICY, Some(&redis)).await;
    assert_eq!(newcomer.capacity("second").await, 5);

    redis.kill();
    assert_eq!(writer.limiter.accounts().set("api_key", "k", pro()).await.unwrap_err().kind(), ErrorKind::Store);
    assert_eq!(reader.limiter.accounts().get("api_key", "second"), Some(pro()));
}

#[tokio::test]
async fn accounts_outlive_a_change_of_partitions() {
    let redis = Redis::start();
    Fixture::new(POLICY, Some(&redis)).await.limiter.accounts().set("api_key", "k", pro()).await.unwrap();
    let repartitioned = format!("{}\npartitions = 7", crate::with_store(POLICY, Some(&redis)));
    assert_eq!(Fixture::new(&repartitioned, None).await.capacity("k").await, 5);
}
