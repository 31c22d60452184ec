//! Counting where it is easy to go wrong.

use std::time::Duration;

use sluicegate::{ErrorKind, Limiter, Reason, Request};
use test_servers::Redis;

use crate::{ALGORITHMS, Fixture, on_both_stores, one_limit, user, wait_ms, with_store};

#[tokio::test]
async fn twenty_requests_in_one_millisecond_get_five() {
    for algorithm in ALGORITHMS {
        on_both_stores(&one_limit(algorithm, "5/min"), async |f| assert_eq!(f.admitted(&user("u"), 20).await, 5)).await;
    }
}

#[test]
fn threads_admit_exactly_the_limit() {
    use futures_util::FutureExt;
    let policy = "limits.a = { per = 'user', rate = '5000/day' }\nlimits.b = { per = [], rate = '7000/day' }";
    let limiter = Limiter::new(policy.parse().unwrap()).unwrap();
    let run =
        |name| (0..4000).filter(|_| limiter.check(&user(name)).now_or_never().unwrap().unwrap().allowed()).count();
    let admitted = std::thread::scope(|scope| {
        ["a", "a", "b", "b"].map(|name| scope.spawn(|| run(name))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(admitted.iter().sum::<usize>(), 7000);
    assert!(admitted[0] + admitted[1] <= 5000 && admitted[2] + admitted[3] <= 5000);
}

#[tokio::test]
async fn a_large_cost_is_one_entry_of_a_log() {
    let redis = Redis::start();
    let fixture = Fixture::new(&one_limit("sliding-log", "50000/min"), Some(&redis)).await;
    assert_eq!(fixture.admitted(&user("u").cost(9000), 9).await, 5);
    let key = redis.run::<Vec<String>>(&["KEYS", "*:api:*"]).remove(0);
    assert_eq!(redis.run::<u64>(&["ZCARD", &key]), 1);
}

#[tokio::test]
async fn a_bad_request_is_an_input_error_and_charges_nothing() {
    for cost in ["-1", "1.5", "1e30", "1000000000001", "\"3\"", "{\"tokens\": -1}"] {
        let error = serde_json::from_str::<Request>(&format!("{{\"cost\": {cost}}}")).unwrap_err();
        assert!(error.to_string().contains("a whole number from 0 to 10^12"), "{error}");
    }
    let fixture = Fixture::new(&one_limit("sliding-log", "5/min"), None).await;
    let crowded = (0..64).fold(user("u"), |request, n| request.with(format!("a{n}"), "x"));
    let unknown_limit = user("u").rate("other", "1/s".parse().unwrap());
    for request in [user("u").cost(u64::MAX), user("u").with("note", "x".repeat(4097)), crowded, unknown_limit] {
        assert_eq!(fixture.limiter.check(&request).await.unwrap_err().kind(), ErrorKind::Input);
    }
    assert_eq!(fixture.used(&user("u")).await, [0]);
}

#[tokio::test]
async fn keys_expire_when_nothing_of_them_is_used() {
    let redis = Redis::start();
    for algorithm in ALGORITHMS {
        for rate in ["5/365d", "1000000000/30d", "5/1hour"] {
            let policy = with_store(&one_limit(algorithm, rate), Some(&redis)).replace("'caller'", "'redis'");
            let limiter = Limiter::new(policy.parse().unwrap()).unwrap();
            redis.run::<()>(&["FLUSHALL"]);
            let now = || redis.run::<(u128, u128)>(&["TIME"]);
            let (before, request) = (now(), user("u").cost(rate[..rate.find('/').unwrap()].parse().unwrap()));
            let reset = limiter.check(&request).await.unwrap().limits().next().unwrap().reset().as_millis();
            let [before, after] = [before, now()].map(|(seconds, micros)| seconds * 1000 + micros / 1000);
            let key = redis.run::<Vec<String>>(&["KEYS", "*:api:*"]).remove(0);
            let expiry = redis.run::<u128>(&["PEXPIRETIME", &key]);
            assert!((before + reset..=after + reset).contains(&expiry), "{algorithm} {rate}");
        }
    }
}

#[tokio::test]
async fn instances_with_different_clocks_share_one_limit() {
    let redis = Redis::start();
    let policy = with_store(&one_limit("token-bucket", "5/hour"), Some(&redis)).replace("'caller'", "'redis'");
    let mut admitted = 0;
    for skew in [0, 2000, 7_200_000] {
        let fixture = Fixture::new(&policy, None).await;
        fixture.pass(skew);
        admitted += fixture.admitted(&user("u"), 5).await;
    }
    assert_eq!(admitted, 5);
}

#[tokio::test]
async fn versions_that_differ_in_a_limits_algorithm_run_side_by_side() {
    let redis = Redis::start();
    for algorithm in ALGORITHMS {
        assert_eq!(Fixture::new(&one_limit(algorithm, "2/min"), Some(&redis)).await.admitted(&user("u"), 3).await, 2);
    }
}

#[tokio::test]
async fn a_new_policy_keeps_usage() {
    let redis = Redis::start();
    for redis in [None, Some(&redis)] {
        let fixture = Fixture::new(&one_limit("sliding-log", "2/min"), redis).await;
        assert_eq!(fixture.admitted(&user("u"), 3).await, 2);
        fixture.limiter.set_policy(with_store(&one_limit("sliding-log", "5/min"), redis).parse().unwrap()).unwrap();
        assert_eq!(fixture.admitted(&user("u"), 9).await, 3);
    }
}

#[tokio::test]
async fn requests_decided_as_one_charge_a_shared_counter_once_at_the_largest_cost() {
    on_both_stores(
        "limits.user = { per = 'user', rate = '10/min' }\nlimits.all = { per = [], rate = '10/min' }",
        async |f| {
            let decision = f.limiter.check_all(&[user("a").cost(2), user("b").cost(3)]).await.unwrap();
            let limits: Vec<_> =
                decision.limits().map(|limit| (limit.name(), limit.used(), limit.applies_to(0))).collect();
            assert_eq!(limits, [("user", 2, true), ("user", 3, false), ("all", 3, true)]);
        },
    )
    .await;
}

#[tokio::test]
async fn a_missing_attribute_skips_shares_or_denies() {
    for (mode, admitted, reason) in
        [("skip", 5, None), ("shared", 2, Some(Reason::OverLimit)), ("deny", 0, Some(Reason::MissingAttribute))]
    {
        on_both_stores(&format!("{}\non_missing = '{mode}'", one_limit("sliding-log", "2/min")), async |f| {
            assert_eq!(f.admitted(&Request::new(), 5).await, admitted);
            assert_eq!(f.check(&Request::new()).await.reason(), reason);
        })
        .await;
    }
}

#[tokio::test]
async fn a_shadow_counts_what_is_admitted_and_refuses_nothing() {
    let policy = "limits.real = { per = 'user', rate = '3/min' }\nlimits.trial = { per = 'user', rate = '1/min', shadow = true }";
    on_both_stores(policy, async |f| {
        assert!(!f.check(&user("u").cost(4)).await.allowed());
        assert!(f.check(&user("u")).await.shadows().all(|shadow| shadow.allowed() && shadow.used() == 1));
        let second = f.check(&user("u")).await;
        assert_eq!((wait_ms(&second), second.limits().count()), (Some(0), 1));
        assert_eq!(second.shadows().map(|shadow| (shadow.allowed(), shadow.used())).collect::<Vec<_>>(), [(false, 1)]);
    })
    .await;
}

#[tokio::test]
async fn wait_paces_a_caller_and_gives_up_only_on_what_never_fits() {
    let limiter = Limiter::new(format!("{}\nban = '1h'", one_limit("sliding-log", "1/40ms")).parse().unwrap()).unwrap();
    let start = std::time::Instant::now();
    for _ in 0..4 {
        assert!(limiter.wait(&user("u")).await.unwrap().allowed());
    }
    assert!(start.elapsed() >= Duration::from_millis(119));
    assert_eq!(limiter.wait(&user("u").cost(2)).await.unwrap().reason(), Some(Reason::NeverFits));
}
