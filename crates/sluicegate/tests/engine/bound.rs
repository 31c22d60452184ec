//! A handle bound to one limit.

use std::time::Duration;

use sluicegate::{Account, BoundLimit, ErrorKind, Request};

use crate::{ALGORITHMS, on_both_stores, one_limit, user};

async fn admitted(handle: &BoundLimit, key: &str, count: usize) -> usize {
    let mut admitted = 0;
    for _ in 0..count {
        admitted += usize::from(handle.admit(key).await.unwrap());
    }
    admitted
}

#[tokio::test]
async fn a_handle_and_check_share_their_counters_and_their_answers() {
    for algorithm in ALGORITHMS {
        on_both_stores(&one_limit(algorithm, "5/10s"), async |f| {
            let (handle, rng) = (f.limiter.bind("API").unwrap(), &mut test_servers::seeded(1));
            let mut refused = 0;
            for _ in 0..200 {
                f.pass(rng.u64(..1500));
                // `mixed` is asked in both ways by turns, and `plain` only ever through `check`.
                let expected = f.check(&user("plain")).await.allowed();
                let got = match rng.bool() {
                    true => handle.admit("mixed").await.unwrap(),
                    false => f.check(&user("mixed")).await.allowed(),
                };
                assert_eq!(got, expected, "{algorithm}");
                refused += usize::from(!got);
            }
            assert!((20..180).contains(&refused), "{algorithm}: {refused}");
        })
        .await;
    }
}

#[tokio::test]
async fn a_key_is_put_in_its_normal_form() {
    on_both_stores("limits.api.rate = '3/month'\nlimits.api.algorithm = 'fixed-window'", async |f| {
        assert_eq!(f.admitted(&Request::new().with("ip", "192.0.2.1"), 2).await, 2);
        assert_eq!(admitted(&f.limiter.bind("api").unwrap(), "[::ffff:192.0.2.1]:80", 3).await, 1);
    })
    .await;
}

#[tokio::test]
async fn accounts_choose_the_rate_and_an_operators_ban_refuses() {
    let policy = "limits.api = { per = 'user', rate = { default = '1/min', pro = '3/min', top = 'unlimited' } }";
    on_both_stores(policy, async |f| {
        let handle = f.limiter.bind("api").unwrap();
        for tier in ["pro", "top"] {
            f.limiter.accounts().set("user", tier, Account::new().with("tier", tier)).await.unwrap();
        }
        f.limiter.ban("user", "mallory", Duration::from_secs(60)).await.unwrap();
        for (key, expected) in [("anyone", 1), ("pro", 3), ("top", 9), ("mallory", 0)] {
            assert_eq!(admitted(&handle, key, 9).await, expected, "{key}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_handle_follows_the_policy_and_says_when_it_no_longer_can() {
    let limiter = sluicegate::Limiter::new("limits.api.rate = '1/min'".parse().unwrap()).unwrap();
    let (handle, change) = (limiter.bind("api").unwrap(), |policy: &str| limiter.set_policy(policy.parse().unwrap()));
    assert_eq!(admitted(&handle, "a", 9).await, 1);
    change("limits.first.rate = '9/min'\nlimits.api.rate = '3/min'").unwrap();
    assert_eq!(admitted(&handle, "a", 9).await, 2);
    change("limits.api = { rate = '3/min', shadow = true }").unwrap();
    assert_eq!(admitted(&handle, "a", 9).await, 9);
    assert_eq!(handle.admit(&"a".repeat(5000)).await.unwrap_err().kind(), ErrorKind::Input);

    for (policy, words) in [
        ("limits.other.rate = '1/min'", "no limit `api`"),
        ("limits.api.concurrency = 1", "use `check`"),
        ("limits.api = { rate = '1/min', ban = '1h' }", "use `check`"),
        ("limits.api = { rate = '1/min', per = ['ip', 'user'] }", "use `check`"),
    ] {
        change(policy).unwrap();
        for error in [handle.admit("a").await.unwrap_err(), limiter.bind("api").unwrap_err()] {
            assert!(error.to_string().contains(words), "{error}");
        }
    }
}
