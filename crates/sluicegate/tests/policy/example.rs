//! A policy that uses most of the syntax at once, through the engine.

use std::time::Duration;

use sluicegate::{Reason, Request, Settlement};

use crate::support::{EXAMPLE, Engine, MINUTE, call, policy, refusers, with_accounts};

const ACCOUNTS: &str =
    "api_key,tenant,tier\nk-free,hobby,\nk-pro,acme,pro\nk-pro-2,acme,pro\nk-top,globex,enterprise\n";

fn engine() -> Engine {
    Engine::new(with_accounts(EXAMPLE, ACCOUNTS).1)
}

fn pro<'a>(method: &'a str, path: &'a str) -> Request<'a> {
    call(method, path).with("api_key", "k-pro")
}

#[test]
fn each_limit_is_said_in_words() {
    let expected = [
        "api: 60 requests a minute for each client (sliding log); pro: 600 a minute; enterprise: unlimited",
        "burst: 20 requests every 5 seconds for each client (sliding log), unless path is /api/upload; \
         pro: 200 every 5 seconds; enterprise: unlimited",
        "tokens: 40,000 tokens a minute for each tenant (token bucket), when path is /api/chat",
        "login: 5 requests every 15 minutes for each address (sliding log), when method is POST and path is \
         /auth/login; a 2xx response is not counted; going over brings a ban of 1 hour; refuses everything while the \
         store is down",
        "upload: 100 requests an hour, in bursts of up to 10, for each tenant and client (token bucket), when method \
         is POST and path is /api/upload or /api/files/{id}/**",
        "quota: 1,000,000 requests a month for each tenant (by the calendar in UTC); shadow only, so it never refuses",
        "exports: 2 requests at once for each tenant, when path is /api/export",
        "exempt when path is /healthz",
    ];
    assert_eq!(policy(EXAMPLE).describe(), expected);
}

#[test]
fn a_request_meets_the_limits_of_its_route_at_the_rates_of_its_account() {
    let engine = engine();
    let cases = [
        (call("GET", "/healthz"), ""),
        (call("GET", "/api/chat"), "api 60, burst 20"),
        (call("POST", "/auth/login"), "api 60, burst 20, login 5"),
        (call("GET", "/").with("api_key", "k-free"), "api 60, burst 20"),
        (call("GET", "/").with("api_key", "k-top"), ""),
        (pro("POST", "/api/chat"), "api 600, burst 200, tokens 40000"),
        (pro("POST", "/api/upload"), "api 600, upload 10"),
        (pro("POST", "/api/files/7/parts/1"), "api 600, burst 200, upload 10"),
        (pro("GET", "/api/files/7"), "api 600, burst 200"),
        (pro("GET", "/api/export"), "api 600, burst 200, exports 2"),
    ];
    for (request, expected) in cases {
        assert_eq!(engine.capacities(&request), expected, "{:?}", request.get("path"));
    }
}

#[test]
fn invented_keys_count_against_the_address() {
    let engine = engine();
    let admitted = (0..30).filter(|n| engine.check(&call("GET", "/").with("api_key", format!("k{n}"))).allowed());
    assert_eq!(admitted.count(), 20);
    assert!(engine.check(&call("GET", "/").with("user", "192.0.2.1")).allowed(), "a user is not the address it spells");
}

#[test]
fn a_tenants_keys_share_its_tokens_and_its_slots() {
    let engine = engine();
    assert!(engine.check(&pro("POST", "/api/chat").cost_in("tokens", 39_000)).allowed());
    let second = engine.check(&pro("POST", "/api/chat").with("api_key", "k-pro-2").cost_in("tokens", 3000));
    assert_eq!((refusers(&second), second.retry_after()), (vec!["tokens"], Some(Duration::from_secs(3))));

    let export = pro("GET", "/api/export");
    let running = [engine.check(&export), engine.check(&export.clone().with("api_key", "k-pro-2"))];
    assert_eq!(refusers(&engine.check(&export)), ["exports"]);
    engine.settle(&running[0], &Settlement::new());
    assert!(engine.check(&export).allowed());
}

#[test]
fn only_failed_logins_lead_to_a_ban() {
    let (engine, login) = (engine(), call("POST", "/auth/login"));
    assert_eq!(engine.admitted(&login, 10, 200), 10);
    assert_eq!(engine.admitted(&login, 10, 401), 5);
    engine.advance(59 * MINUTE);
    assert_eq!(engine.check(&login).reason(), Some(Reason::Banned));
    engine.advance(MINUTE);
    assert!(engine.check(&login).allowed());
}

#[test]
fn the_shadow_quota_reports_and_never_refuses() {
    let decision = engine().check(&call("GET", "/").with("api_key", "k-top").cost(1_000_001));
    assert!(decision.allowed());
    assert_eq!(decision.shadows().map(|limit| (limit.name(), limit.allowed())).collect::<Vec<_>>(), [("quota", false)]);
}
