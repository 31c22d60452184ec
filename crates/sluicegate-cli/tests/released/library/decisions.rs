//! Written against release 0.1.0, and never edited to pass: if it fails, mend the library.
//!
//! Requests, their decisions, and what an operator does about them.

use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use serde_json::json;
use sluicegate::{Algorithm, Clock, ErrorKind, Limiter, Policy, Rate, Reason, Request};
use test_servers::Redis;

use super::{MINUTE, START_MS, left, limiter, remaining, user};

const API: &str = "limits.api = { per = 'user', rate = '3/min' }";

#[tokio::test]
async fn a_decision_says_where_the_client_stands() {
    let limiter = limiter(&format!("{API}\nlimits.trial = {{ per = 'user', rate = '1/min', shadow = true }}"));
    let admitted = limiter.check(&user("ann").cost(2)).await.unwrap();
    assert!(admitted.allowed() && !admitted.degraded());
    assert_eq!((admitted.reason(), admitted.retry_after(), admitted.ticket()), (None, Some(Duration::ZERO), None));
    assert_eq!(admitted.shadows().map(|limit| (limit.name(), limit.allowed())).collect::<Vec<_>>(), [("trial", false)]);

    let refused = limiter.check(&user("ann").cost(2)).await.unwrap();
    assert_eq!((refused.allowed(), refused.reason()), (false, Some(Reason::OverLimit)));
    assert_eq!(refused.retry_after(), Some(MINUTE));
    assert!(refused == refused.clone() && refused != admitted);

    let api = refused.limits().next().unwrap();
    assert_eq!((api.name(), api.unit(), api.algorithm()), ("api", "requests", Algorithm::SlidingLog));
    assert_eq!((api.allowed(), api.reason(), api.retry_after()), (false, Some(Reason::OverLimit), Some(MINUTE)));
    assert_eq!([api.limit(), api.amount(), api.used(), api.remaining(), api.cost()], [3, 3, 2, 1, 2]);
    assert_eq!((api.window(), api.reset()), (Some(MINUTE), MINUTE));

    let reply = json!(refused);
    let fields = ["allowed", "retry_after_ms", "degraded", "reason"].map(|name| &reply[name]);
    assert_eq!(json!(fields), json!([false, 60_000, false, "over-limit"]));
    let fields = ["name", "allowed", "limit", "remaining", "reset_ms"].map(|name| &reply["limits"][0][name]);
    assert_eq!(json!(fields), json!(["api", false, 3, 1, 60_000]));
}

#[test]
fn each_algorithm_decides_in_memory_with_no_runtime() {
    let waits = [("sliding-log", 60), ("sliding-window", 90), ("token-bucket", 30), ("fixed-window", 60)];
    for (algorithm, seconds) in waits {
        let clock = Clock::manual(START_MS);
        let policy = format!("limits.api = {{ per = 'user', rate = '2/min', algorithm = '{algorithm}' }}");
        let limiter = Limiter::with_clock(policy.parse().unwrap(), clock.clone()).unwrap();
        let check = || limiter.check(&user("ann")).now_or_never().unwrap().unwrap();
        assert!(check().allowed() && check().allowed());
        assert_eq!(check().retry_after(), Some(Duration::from_secs(seconds)), "{algorithm}");
        clock.set(clock.now_ms() + seconds * 1000);
        assert!(check().allowed(), "{algorithm}");
    }
}

#[test]
fn the_system_clock_tells_unix_time() {
    let now_ms = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    for clock in [Clock::system(), Clock::default()] {
        assert!(clock.now_ms().abs_diff(now_ms()) < 60_000);
    }
}

#[tokio::test]
async fn a_refusal_has_its_reason_and_bad_input_is_an_error() {
    let limiter = limiter("block.user = 'eve'\nlimits.api = { per = 'user', rate = '3/min', on_missing = 'deny' }");
    limiter.ban("user", "bob", MINUTE).await.unwrap();
    for (request, reason, name, wait) in [
        (user("eve"), Reason::Blocked, "blocked", None),
        (user("bob"), Reason::Banned, "banned", Some(MINUTE)),
        (user("ann").cost(4), Reason::NeverFits, "never-fits", None),
        (Request::new(), Reason::MissingAttribute, "missing-attribute", None),
    ] {
        let decision = limiter.check(&request).await.unwrap();
        assert_eq!((decision.reason(), json!(reason), decision.retry_after()), (Some(reason), json!(name), wait));
    }
    limiter.unban(&user("bob")).await.unwrap();
    assert!(limiter.check(&user("bob")).await.unwrap().allowed());
    assert_eq!(limiter.check(&user("ann").cost(u64::MAX)).await.unwrap_err().kind(), ErrorKind::Input);
}

#[tokio::test]
async fn a_request_carries_attributes_costs_and_rates() {
    let mut request = Request::default().with("User", String::from("ann"));
    request.set("tier", "pro");
    let request = request.into_owned();
    assert_eq!((request.get("user"), request.get("tenant")), (Some("ann"), None));
    assert_eq!(request.attributes().collect::<Vec<_>>(), [("user", "ann"), ("tier", "pro")]);

    let limiter = limiter(&format!("{API}\nlimits.llm = {{ per = 'user', unit = 'tokens', rate = '100/min' }}"));
    let priced = request.cost_in("tokens", 30).rate("api", Rate::new(10, MINUTE).unwrap());
    assert_eq!(remaining(&limiter.check(&priced).await.unwrap()), [9, 70]);
    let body = json!({"attributes": {"user": "bob"}, "cost": {"tokens": 30}, "rates": {"api": "10/min"}});
    assert_eq!(remaining(&limiter.check(&serde_json::from_value(body).unwrap()).await.unwrap()), [9, 70]);
}

#[tokio::test]
async fn requests_are_peeked_at_grouped_recorded_and_reset() {
    let (limiter, both) = (limiter(API), [user("ann"), user("bob").cost(2)]);
    assert!(limiter.peek(&both[0]).await.unwrap().allowed() && limiter.peek_all(&both).await.unwrap().allowed());
    let decision = limiter.check_all(&both).await.unwrap();
    let met = |index| decision.limits().find(|limit| limit.applies_to(index)).map(|limit| limit.remaining());
    assert_eq!([0, 1, 2].map(met), [Some(2), Some(1), None]);

    limiter.record(&both[1..]).await.unwrap();
    assert_eq!(limiter.usage(&both[1]).await.unwrap().limits().next().unwrap().used(), 4);
    assert_eq!(limiter.reset(&both[0]).await.unwrap(), ["api"]);
    limiter.reset_limit(&both[1], "api").await.unwrap();
    assert_eq!([left(&limiter, &both[0]).await, left(&limiter, &both[1]).await], [[3], [3]]);
}

#[tokio::test]
async fn waiting_ends_in_admission_unless_the_request_never_fits() {
    let limiter = Limiter::new("limits.vendor = { per = [], rate = '1/20ms' }".parse().unwrap()).unwrap();
    for _ in 0..3 {
        assert!(limiter.wait(&Request::new()).await.unwrap().allowed());
    }
    assert_eq!(limiter.wait(&Request::new().cost(2)).await.unwrap().reason(), Some(Reason::NeverFits));
}

#[tokio::test]
async fn clones_new_policies_and_limiters_on_one_store_keep_the_usage() {
    let limiter = limiter(API);
    assert_eq!(remaining(&limiter.clone().check(&user("ann")).await.unwrap()), [2]);
    assert_eq!(left(&limiter.sharing_store(API.parse().unwrap()).unwrap(), &user("ann")).await, [2]);
    limiter.set_policy(API.replace('3', "5").parse().unwrap()).unwrap();
    assert_eq!(limiter.policy().limit("api").unwrap().rate().amount(), Some(5));
    assert_eq!(left(&limiter, &user("ann")).await, [4]);
}

#[tokio::test]
async fn decisions_are_explained_and_counted() {
    let limiter = limiter(API);
    let explanation = limiter.explain(&user("ann")).unwrap();
    assert!(explanation.attributes().any(|name| name == "user") && explanation.to_string().contains("api"));
    assert_eq!(json!(explanation)["limits"][0]["applies"], true);

    for _ in 0..4 {
        let _ = limiter.check(&user("ann")).await.unwrap();
    }
    let snapshot = limiter.snapshot();
    assert_eq!((snapshot.requests.admitted, snapshot.requests.refused), (3, 1));
    assert!(snapshot.limits["api"] == snapshot.requests && snapshot.store.is_up());
    assert_eq!(json!(snapshot)["limits"]["api"]["admitted"], 3);
    assert!(limiter.metrics().contains("sluicegate_decisions_total{outcome=\"refused\"} 1\n"));
}

#[tokio::test]
async fn limiters_share_a_redis_and_degrade_without_it() {
    let mut redis = Redis::start();
    let policy: Policy = format!("store = {{ timeout = '10s', on_failure = 'deny' }}\n{API}").parse().unwrap();
    let [one, other] = [(); 2].map(|()| Limiter::new(policy.clone().with_store(&redis.url()).unwrap()).unwrap());
    for (limiter, expected) in [(&one, 2), (&other, 1)] {
        limiter.ready().await;
        assert_eq!(remaining(&limiter.check(&user("ann")).await.unwrap()), [expected]);
    }
    assert!(one.accounts().durable());

    redis.kill();
    let decision = one.check(&user("bob")).await.unwrap();
    assert_eq!((decision.degraded(), decision.reason()), (true, Some(Reason::Unavailable)));
    assert_eq!(one.reset(&user("ann")).await.unwrap_err().kind(), ErrorKind::Store);
}
