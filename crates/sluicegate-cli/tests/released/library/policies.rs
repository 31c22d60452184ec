//! Written against release 0.1.0, and never edited to pass: if it fails, mend the library.
//!
//! Policies from text and from code, and what they say of themselves.

use serde_json::json;
use sluicegate::http::HttpLimiter;
use sluicegate::{Algorithm, ErrorKind, LimitBuilder, Limiter, Policy, PolicyBuilder, Rate, Request};

use super::{MINUTE, remaining, user};

#[test]
fn a_policy_describes_itself_whatever_it_was_read_from() {
    let toml = "limits.api = { per = 'user', rate = { default = '3/min', pro = 'unlimited' }, on_missing = 'deny' }";
    let json = r#"{"limits": {"api":
        {"per": "user", "rate": {"default": "3/min", "pro": "unlimited"}, "onMissing": "deny"}}}"#;
    for policy in [Policy::from_toml(toml), toml.parse(), Policy::from_json(json)].map(Result::unwrap) {
        assert_eq!((policy.limits().len(), policy.describe().len(), policy.files().count()), (1, 1, 0));
        let api = policy.limit("API").unwrap();
        assert_eq!((api.name(), api.unit(), api.algorithm()), ("api", "requests", Algorithm::SlidingLog));
        assert_eq!((api.rate(), api.is_shadow()), (Rate::new(3, MINUTE).unwrap(), false));
        assert_eq!(api.per().collect::<Vec<_>>(), ["user"]);
        assert_eq!(api.tiers().collect::<Vec<_>>(), [("pro", Rate::UNLIMITED)]);
        assert!(policy.describe()[0].contains(&api.to_string()));

        assert_eq!(policy.describe_store(), "memory");
        let shared = policy.with_store("redis://ann:secret@127.0.0.1:6380").unwrap();
        assert_eq!(shared.describe_store(), "redis://127.0.0.1:6380");
    }
}

#[test]
fn a_mistake_is_an_error_or_a_warning() {
    assert_eq!(Policy::from_toml("limits.api.rate = 'often'").unwrap_err().kind(), ErrorKind::Policy);
    let built = PolicyBuilder::default().limit(LimitBuilder::new("api", "often")).build();
    assert_eq!(built.unwrap_err().kind(), ErrorKind::Policy);
    let warnings = |text: &str| text.parse::<Policy>().unwrap().warnings();
    assert!(warnings("limits.api.rate = '3/min'").is_empty());
    assert!(!warnings("limits.api.rate = '3/min'\nlimits.unreachable.rate = '9/min'").is_empty());
}

#[test]
fn rates_and_algorithms_convert_to_and_from_text() {
    let rate: Rate = "1,000 per Minute".parse().unwrap();
    assert_eq!((rate.amount(), rate.window(), rate.to_string()), (Some(1000), Some(MINUTE), "1000/min".into()));
    assert_eq!((json!(rate), serde_json::from_value(json!("1000/min")).ok()), (json!("1000/min"), Some(rate)));
    assert_eq!((Rate::UNLIMITED.amount(), Rate::UNLIMITED.window()), (None, None));
    assert!(Rate::new(u64::MAX, MINUTE).is_err());

    assert_eq!(Algorithm::default(), Algorithm::SlidingLog);
    for (algorithm, name) in [
        (Algorithm::SlidingLog, "sliding-log"),
        (Algorithm::SlidingWindow, "sliding-window"),
        (Algorithm::TokenBucket, "token-bucket"),
        (Algorithm::FixedWindow, "fixed-window"),
        (Algorithm::Concurrency, "concurrency"),
    ] {
        assert_eq!((algorithm.name(), json!(algorithm)), (name, json!(name)));
        assert_eq!(serde_json::from_value(json!(name)).ok(), Some(algorithm));
    }
}

const WRITTEN: &str = "
    exempt.path = '/healthz'
    block.user = 'eve'
    [limits.api]
    per = 'user'
    algorithm = 'token-bucket'
    rate = { default = '1/min', pro = '2/min' }
    burst = { default = 3, pro = 4 }
    when.method = 'POST'
    unless.user = 'root'
    on_missing = 'deny'
    on_failure = 'allow'
    ban = '1h'
    refund_on = 404
    lease = '1min'
    status = 402
    headers = false
    [limits.quota]
    per = []
    algorithm = 'fixed-window'
    rate = '100/month'
    unit = 'tokens'
    time_zone = 'Europe/Berlin'
    cost_header = 'x-tokens'
    shadow = true
    [limits.slots]
    concurrency = 2";

#[tokio::test]
async fn the_builder_makes_the_policy_that_a_file_does() {
    let api = LimitBuilder::new("api", Rate::new(1, MINUTE).unwrap()).tier("pro", "2/min").per(["user"]);
    let api = api.algorithm(Algorithm::TokenBucket).burst(3).tier_burst("pro", 4);
    let api = api.when("method", ["POST"]).unless("user", vec![String::from("root")]);
    let api = api.on_missing("deny").on_failure("allow").ban("1h").refund_on([404]).lease("1min");
    let quota = LimitBuilder::new("quota", "100/month").algorithm(Algorithm::FixedWindow).global().unit("tokens");
    let built = Policy::builder()
        .store("memory")
        .trusted_proxies(["10.0.0.0/8"])
        .exempt("path", ["/healthz"])
        .block("user", ["eve"])
        .limit(api.status(402).headers(false))
        .limit(quota.time_zone("Europe/Berlin").cost_header("x-tokens").shadow(true))
        .limit(LimitBuilder::concurrency("slots", 2))
        .build()
        .unwrap();
    assert_eq!(built.describe(), WRITTEN.parse::<Policy>().unwrap().describe());

    let http = HttpLimiter::new(Limiter::new(built).unwrap()).unwrap();
    assert!(http.policy().trusts([10, 0, 0, 1].into()));
    let admitted = http.limiter().check(&user("ann").with("method", "POST").with("tier", "pro")).await.unwrap();
    assert_eq!((remaining(&admitted), admitted.ticket().unwrap().lease()), (vec![3], MINUTE));
    let refusal = http.policy().refusal(&http.limiter().check(&Request::new().with("method", "POST")).await.unwrap());
    assert_eq!((refusal.status().as_u16(), refusal.headers().get("ratelimit")), (402, None));
}
