//! Looking a client up, freeing it and banning it.

use std::time::Duration;

use sluicegate::{Reason, Request};

use crate::{Fixture, on_both_stores, user, wait_ms};

const POLICY: &str = "
    limits.api = { per = 'user', rate = { default = '2/min', pro = '100/hour' }, ban = '1h' }
    limits.upload = { per = 'user', rate = '5/min', when = { path = '/upload' } }
    limits.all = { per = [], rate = '1000/min' }
";

#[tokio::test]
async fn usage_covers_every_limit_and_a_reset_spares_what_everyone_shares() {
    on_both_stores(POLICY, async |f| {
        assert_eq!(f.admitted(&user("u").with("path", "/upload"), 3).await, 2);
        assert_eq!(f.admitted(&user("u").with("tier", "pro"), 1).await, 1);
        assert_eq!(f.used(&user("u")).await, [2, 2, 3]);
        assert_eq!(f.used(&user("u").with("tier", "pro")).await, [1, 2, 3]);

        assert_eq!(f.limiter.reset(&user("u")).await.unwrap(), ["api", "upload"]);
        assert_eq!(f.used(&user("u").with("tier", "pro")).await, [0, 0, 3]);
        assert!(f.check(&user("u")).await.allowed());

        f.limiter.reset_limit(&Request::new(), "ALL").await.unwrap();
        assert_eq!(f.used(&user("u")).await, [1, 0, 0]);
        let error = f.limiter.reset_limit(&Request::new(), "api").await.unwrap_err();
        assert_eq!(error.to_string(), "`api` counts by user; give the client's value of each");
    })
    .await;
}

#[tokio::test]
async fn an_operators_ban_refuses_until_it_ends_or_is_lifted() {
    on_both_stores(POLICY, async |f| {
        for name in ["a", "b"] {
            f.limiter.ban("user", name, Duration::from_secs(60)).await.unwrap();
        }
        let refusal = f.check(&user("a")).await;
        assert_eq!((refusal.reason(), wait_ms(&refusal)), (Some(Reason::Banned), Some(60_000)));
        f.limiter.unban(&user("a")).await.unwrap();
        assert_eq!((f.admitted(&user("a"), 1).await, f.admitted(&user("b"), 1).await), (1, 0));
        f.pass(59_999);
        assert_eq!(f.check(&user("b")).await.reason(), Some(Reason::Banned));
        f.pass(1);
        assert!(f.check(&user("b")).await.allowed());
    })
    .await;
}

#[tokio::test]
async fn unbanning_ends_a_limits_ban_and_keeps_usage() {
    on_both_stores(POLICY, async |f| {
        assert_eq!(f.admitted(&user("u"), 3).await, 2);
        let peek = f.limiter.peek(&user("u")).await.unwrap();
        assert_eq!((peek.reason(), wait_ms(&peek)), (Some(Reason::Banned), Some(3_600_000)));
        f.limiter.unban(&user("u")).await.unwrap();
        let peek = f.limiter.peek(&user("u")).await.unwrap();
        assert_eq!((peek.reason(), wait_ms(&peek)), (Some(Reason::OverLimit), Some(60_000)));
    })
    .await;
}

#[tokio::test]
async fn the_wait_for_a_short_ban_outlasts_a_limit_that_is_used_up() {
    on_both_stores("limits.api = { per = 'user', rate = '1/hour' }", async |f| {
        assert_eq!(f.admitted(&user("u"), 1).await, 1);
        f.limiter.ban("user", "u", Duration::from_secs(60)).await.unwrap();
        let refusal = f.check(&user("u")).await;
        assert_eq!((refusal.reason(), wait_ms(&refusal)), (Some(Reason::Banned), Some(3_600_000)));
    })
    .await;
}

#[tokio::test]
async fn a_limiter_on_anothers_store_can_change_its_policy() {
    on_both_stores(POLICY, async |f| {
        let guest = f.limiter.sharing_store("limits.login.rate = '1/min'".parse().unwrap()).unwrap();
        let guest = Fixture { limiter: guest, clock: f.clock.clone() };
        let client = Request::new().with("ip", "192.0.2.1");
        assert_eq!(guest.admitted(&client, 5).await, 1);

        guest.limiter.set_policy("limits.login.rate = '3/min'".parse().unwrap()).unwrap();
        assert_eq!(guest.admitted(&client, 5).await, 2);
        assert_eq!(guest.limiter.policy().describe_store(), f.limiter.policy().describe_store());
        // The host keeps its own policy, and its store has the guest's count.
        assert_eq!(f.admitted(&user("u"), 5).await, 2);
        f.limiter.set_policy((*guest.limiter.policy()).clone()).unwrap();
        assert_eq!(f.used(&client).await, [3]);
    })
    .await;
}

#[tokio::test]
async fn a_value_that_names_an_account_is_masked_wherever_it_is_read() {
    for source in ["basic = true", "json = 'id'", "header = 'x-id'"] {
        let policy = format!("attributes.customer = {{ {source}, trust = 'accounts' }}\n{POLICY}");
        let f = Fixture::new(&policy, None).await;
        // The start of the SHA-256 of `abc`.
        assert_eq!(f.limiter.label("customer", "abc"), "sha256:ba7816bf8f01", "{source}");
        assert_eq!(f.limiter.label("user", "abc"), "abc");
    }
}
