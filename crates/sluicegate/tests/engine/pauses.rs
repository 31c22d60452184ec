//! A paused limit is a shadow, on every instance and for just so long.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use sluicegate::{Clock, ErrorKind, Limiter, Reason, Request, acting_as};
use test_servers::Redis;

use crate::{ALGORITHMS, Fixture, START, on_both_stores, one_limit, user};

const API: &str = "limits.Api = { per = 'user', rate = '1/hour' }";
const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn a_paused_limit_decides_as_a_shadow_does_and_ends_on_time() {
    let more = ["", "ban = '1h'", "on_missing = 'deny'"].map(|more| one_limit("sliding-log", "2/hour") + "\n" + more);
    let others = [
        "[limits.api]\nper = 'user'\nconcurrency = 1".to_owned(),
        one_limit("fixed-window", "2/hour") + "\nmetered = true",
        "[limits.api]\nper = 'user'\nrate = { default = '1/hour', pro = '2/hour' }".to_owned(),
    ];
    for policy in ALGORITHMS.map(|algorithm| one_limit(algorithm, "2/hour")).into_iter().chain(more).chain(others) {
        on_both_stores(&policy, async |f| {
            let (shadow, ann) =
                (Fixture::new(&format!("{policy}\nshadow = true"), None).await, user("ann").with("tier", "pro"));
            f.limiter.pause("api", MINUTE).await.unwrap();
            for request in [&ann, &ann, &ann, &Request::new()] {
                let [mut paused, mut expected] = [json!(f.check(request).await), json!(shadow.check(request).await)];
                (paused["ticket"], expected["ticket"]) = Default::default();
                assert_eq!((&paused["allowed"], &paused), (&json!(true), &expected), "{policy}");
            }
            f.pass(59_999);
            assert!(f.check(&ann).await.allowed());
            f.pass(1);
            assert_eq!((f.check(&ann).await.limits().count(), f.limiter.paused_until("api")), (1, None), "{policy}");
        })
        .await;
    }
}

#[tokio::test]
async fn a_limits_ban_waits_out_its_pause_and_an_operators_ban_holds() {
    on_both_stores("limits.api = { per = 'user', rate = '1/hour', ban = '1h' }", async |f| {
        assert_eq!(f.admitted(&user("eve"), 2).await, 1);
        f.limiter.ban("user", "mallory", MINUTE).await.unwrap();
        f.limiter.pause("api", MINUTE).await.unwrap();
        for (name, admitted) in [("eve", 3), ("ann", 3), ("mallory", 0)] {
            assert_eq!(f.admitted(&user(name), 3).await, admitted, "{name}");
        }
        f.limiter.resume("api").await.unwrap();
        for (name, reason) in [("eve", Reason::Banned), ("ann", Reason::OverLimit)] {
            assert_eq!(f.limiter.peek(&user(name)).await.unwrap().reason(), Some(reason));
        }
    })
    .await;
}

#[tokio::test]
async fn a_pause_outlasts_a_reload_and_reaches_bound_limits_guests_and_explanations() {
    on_both_stores(API, async |f| {
        let bound = f.limiter.bind("api").unwrap();
        assert_eq!([bound.admit("ann").await.unwrap(), bound.admit("ann").await.unwrap()], [true, false]);
        f.limiter.pause("API", MINUTE).await.unwrap();
        f.limiter.set_policy((*f.limiter.policy()).clone()).unwrap();
        assert!(bound.admit("ann").await.unwrap());
        let guest = f.limiter.sharing_store(API.parse().unwrap()).unwrap();
        assert!(guest.check(&user("ann")).await.unwrap().allowed());
        assert!(f.limiter.explain(&user("ann")).unwrap().to_string().contains("as a shadow while it is paused"));
        f.pass(60_000);
        assert!(!bound.admit("ann").await.unwrap());
    })
    .await;
}

#[tokio::test]
async fn each_call_says_whether_it_changed_anything_and_only_a_change_is_an_event() {
    on_both_stores(&format!("{API}\nlimits.trial = {{ rate = '1/hour', shadow = true }}"), async |f| {
        let (limiter, [one, two]) =
            (&f.limiter, ["2027-01-15T08:01:00Z", "2027-01-15T08:02:00Z"].map(|end| json!(end)));
        let outcomes = [
            (limiter.resume("api").await, json!(["Api", null, false])),
            (limiter.pause("trial", MINUTE).await, json!(["trial", null, false])),
            (acting_as("ann", limiter.pause("api", 2 * MINUTE)).await, json!(["Api", two, true])),
            (limiter.pause("api", MINUTE).await, json!(["Api", one, true])),
        ];
        for (outcome, expected) in outcomes {
            let pause = json!(outcome.unwrap());
            assert_eq!(json!([pause["limit"], pause["until"], pause["changed"]]), expected);
        }
        for wrong in [
            limiter.pause("apl", MINUTE).await,
            limiter.resume("apl").await,
            limiter.pause("api", Duration::ZERO).await,
            limiter.pause("api", Duration::MAX).await,
        ] {
            assert_eq!(wrong.unwrap_err().kind(), ErrorKind::Input);
        }
        assert_eq!(limiter.paused_until("api"), Some(UNIX_EPOCH + Duration::from_millis(START + 60_000)));
        assert!(limiter.resume("api").await.unwrap().changed);

        let [one, two] = [one, two].map(|end| json!({"paused_until": end}));
        let expected = json!([
            ["pause", "ann", "Api", null, two],
            ["pause", "app", "Api", two, one],
            ["resume", "app", "Api", one, null]
        ]);
        assert_eq!(f.fields("admin", &["action", "who", "limit", "before", "after"]).await, expected);

        limiter.pause("api", MINUTE).await.unwrap();
        f.pass(60_000);
        assert!(!limiter.resume("api").await.unwrap().changed);
    })
    .await;
}

#[tokio::test]
async fn another_instance_follows_a_pause_past_its_refusal_cache_and_through_an_outage() {
    let (mut redis, clock) = (Redis::start(), Clock::manual(START));
    redis.add_documented_user(&[]);
    let url = format!("redis://sluicegate:PASSWORD@{}", redis.address());
    let policy = format!("store = {{ url = '{url}', clock = 'caller', timeout = '2s', on_failure = 'deny' }}\n{API}");
    let open = async || {
        let limiter = Limiter::with_clock(policy.parse().unwrap(), clock.clone()).unwrap();
        limiter.ready().await;
        limiter
    };
    let (here, there) = (open().await, open().await);
    let admits = async |limiter: &Limiter| limiter.check(&user("ann")).await.unwrap().allowed();
    assert_eq!([admits(&there).await, admits(&there).await], [true, false]);
    assert!(here.pause("api", MINUTE).await.unwrap().durable);
    let following = async {
        while !admits(&there).await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(test_servers::PATIENCE, following).await.unwrap();
    assert!(admits(&open().await).await);
    // The first release takes this for a ban that was lifted, since its value is no number.
    let record = [format!("ban:PAUSE:api:{:064}", 0), r#"{"until":1800000060000}"#.into()];
    assert_eq!(redis.run::<Vec<String>>(&["HGETALL", "sg:1:{accounts}:records"]), record);

    redis.kill();
    assert!(admits(&there).await);
    assert_eq!(there.resume("api").await.unwrap_err().kind(), ErrorKind::Store);
    clock.set(START + 60_000);
    assert!(!admits(&there).await);
}
