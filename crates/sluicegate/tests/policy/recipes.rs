//! Each policy in `examples/recipes` does what its comments and `docs/recipes.md` say.

use std::time::Duration;

use futures_util::FutureExt;
use sluicegate::{Policy, Reason, Request, Settlement, Step};

use crate::support::{Engine, MINUTE, call, in_repository, refusers};

fn recipe(name: &str) -> Engine {
    let policy = Policy::from_file(in_repository(&format!("examples/recipes/{name}.toml"))).unwrap();
    assert_eq!(policy.warnings(), [""; 0]);
    Engine::new(policy)
}

/// How many of `tries` are admitted when they come `gap_ms` apart.
fn paced(engine: &Engine, request: &Request<'_>, tries: usize, gap_ms: u64) -> usize {
    (0..tries).inspect(|_| engine.advance(gap_ms)).filter(|_| engine.serve(request, 200).allowed()).count()
}

fn login(address: u32, name: &str) -> Request<'static> {
    call("POST", "/auth/login").with("ip", format!("198.51.100.{address}")).with("login", name.to_owned())
}

#[test]
fn plans_give_each_tenant_its_rate() {
    let engine = recipe("plans");
    let with_key = |key| call("GET", "/things").with("api_key", key);
    assert_eq!(engine.admitted(&with_key("demo-acme-web"), 60, 200), 50, "the burst");
    engine.advance(MINUTE);
    assert_eq!(paced(&engine, &with_key("demo-acme-web"), 700, 20), 600);
    assert_eq!(refusers(&engine.check(&with_key("demo-acme-batch"))), ["api"], "a second key brings nothing");
    assert_eq!(paced(&engine, &with_key("demo-hobby"), 100, 100), 60);
    assert_eq!(paced(&engine, &with_key("invented"), 100, 100), 20);

    assert_eq!(engine.capacities(&with_key("demo-globex")), "api 1200, burst 50");
    engine.set_time("2030-01-02T00:00:00Z");
    assert_eq!(engine.capacities(&with_key("demo-globex")), "api 600, burst 50");
}

#[test]
fn login_gives_a_hundred_parallel_guesses_five_tries_and_the_owner_gets_in() {
    let engine = recipe("login");
    let guesses = (0..100).filter(|_| engine.check(&login(1, "ann@example.com")).allowed());
    assert_eq!(guesses.count(), 5);
    assert_eq!(refusers(&engine.check(&login(1, " Ann@Example.com"))), ["login-pair"]);
    assert_eq!(engine.admitted(&login(2, "ann@example.com"), 200, 200), 200);
    assert_eq!(engine.check(&call("POST", "/auth/login")).reason(), Some(Reason::MissingAttribute));
}

#[test]
fn login_bans_an_address_that_tries_many_names() {
    let engine = recipe("login");
    assert_eq!((0..30).filter(|n| engine.serve(&login(1, &format!("name{n}")), 401).allowed()).count(), 20);
    assert_eq!(engine.check(&login(1, "other")).retry_after(), Some(Duration::from_secs(3600)));
}

#[test]
fn login_locks_the_owner_out_only_when_many_addresses_guess() {
    let engine = recipe("login");
    for _ in 0..120 {
        engine.admitted(&login(1, "ann"), 10, 401);
        assert!(engine.serve(&login(200, "ann"), 200).allowed());
        engine.advance(MINUTE);
    }
    assert_eq!((1..=30).map(|address| engine.admitted(&login(address, "bob"), 5, 401)).sum::<usize>(), 100);
    assert_eq!(refusers(&engine.check(&login(200, "bob"))), ["login-name"]);
    engine.advance(60 * MINUTE);
    assert!(engine.check(&login(200, "bob")).allowed());
}

#[test]
fn an_llm_budget_reserves_an_estimate_and_settles_the_true_cost() {
    let (engine, chat) = (recipe("llm-budget"), call("POST", "/v1/chat/completions").with("api_key", "demo-hobby"));
    let used = |tokens| Settlement::new().status(200).cost_in("tokens", tokens);
    let (first, second) = (engine.check(&chat), engine.check(&chat));
    let third = engine.check(&chat);
    assert_eq!(refusers(&third), ["streams"]);
    assert_eq!(third.limits().find(|limit| limit.name() == "tokens").unwrap().remaining(), 6000);

    engine.settle(&first, &Settlement::new().status(502));
    engine.settle(&second, &used(13_000));
    assert_eq!(engine.check(&chat).retry_after(), Some(Duration::from_secs(30)), "3,000 of debt and 2,000 to reserve");

    for _ in 0..4 {
        engine.advance(2 * MINUTE);
        engine.settle(&engine.check(&chat), &used(9000));
    }
    engine.advance(2 * MINUTE);
    assert_eq!(refusers(&engine.check(&chat)), ["daily-tokens"], "49,000 are used");
    engine.set_time("2027-01-11T00:00:00Z");
    assert!(engine.check(&chat).allowed());
}

#[test]
fn a_monthly_quota_renews_on_the_billing_day() {
    let (engine, report) = (recipe("monthly-quota"), call("POST", "/reports").with("api_key", "demo-acme-web"));
    engine.set_time("2027-02-27T05:00:00Z");
    assert_eq!(engine.admitted(&report, 10, 500), 10);
    assert_eq!(engine.admitted(&report, 1010, 200), 1000);
    assert_eq!(engine.check(&report).retry_after(), Some(Duration::from_hours(24)), "February has no 31st");

    engine.set_time("2027-02-28T05:00:00Z");
    let renewed = engine.check(&report);
    let quota = renewed.limits().next().unwrap();
    assert_eq!((quota.remaining(), quota.reset()), (99_900, Duration::from_hours(31 * 24 - 1)), "clocks go forward");

    let no_billing_day = engine.check(&report.with("api_key", "demo-hobby"));
    assert_eq!(no_billing_day.limits().next().unwrap().reset(), Duration::from_hours(24));
}

#[test]
fn githubs_primary_limits_follow_the_caller() {
    let engine = recipe("github");
    let get = |path, token| call("GET", path).with("token", token);
    assert_eq!(engine.admitted(&get("/user", "invented"), 70, 200), 60);
    assert_eq!(engine.admitted(&get("/search/issues", "invented"), 40, 200), 10);
    assert_eq!(engine.admitted(&get("/search/code", "invented"), 1, 200), 0);

    assert_eq!(paced(&engine, &get("/user", "demo-laptop"), 5010, 100), 5000);
    assert_eq!(refusers(&engine.check(&get("/user", "demo-ci"))), ["core"]);
    assert_eq!(engine.admitted(&get("/search/issues", "demo-ci"), 40, 200), 30);
    assert_eq!(engine.admitted(&get("/search/code", "demo-ci"), 40, 200), 10);
    assert_eq!(paced(&engine, &get("/user", "demo-enterprise-app"), 15_010, 100), 15_000);
}

#[test]
fn githubs_secondary_limits_hold_back_bursts() {
    let by_user = |method, path| call(method, path).with("token", "demo-ci");
    assert_eq!(recipe("github").admitted(&by_user("GET", "/user"), 1000, 200), 900);
    assert_eq!(recipe("github").admitted(&by_user("PATCH", "/user"), 1000, 200), 180);

    let engine = recipe("github");
    assert_eq!((0..110).filter(|_| engine.check(&by_user("GET", "/user")).allowed()).count(), 100);

    let engine = recipe("github");
    engine.settle(&engine.check(&by_user("GET", "/user")), &Settlement::new().cost_in("cpu_ms", 90_000));
    assert_eq!(refusers(&engine.check(&by_user("GET", "/user"))), ["cpu"]);

    let (engine, comment) = (recipe("github"), by_user("POST", "/repos/a/b/issues/1/comments"));
    let each_minute = [(); 8].map(|()| {
        engine.advance(MINUTE);
        engine.admitted(&comment, 100, 201)
    });
    assert_eq!(each_minute, [80, 80, 80, 80, 80, 80, 20, 0]);
}

#[test]
fn smooth_bursts_passes_nine_spaces_out_four_and_refuses_the_rest() {
    let (engine, mut line) = (recipe("smooth-bursts"), Vec::new());
    let mut turn = |_| {
        line.push(engine.limiter.waiter());
        match line.last_mut()?.ask(&call("GET", "/"), Duration::ZERO).now_or_never()?.unwrap() {
            Step::Decided(decision) => decision.allowed().then_some(0),
            Step::Waits { turn, .. } => Some(turn.as_millis()),
        }
    };
    assert_eq!((0..20).filter_map(&mut turn).collect::<Vec<_>>(), [0, 0, 0, 0, 0, 0, 0, 0, 0, 200, 400, 600, 800]);
}

#[test]
fn vendor_holds_all_workers_together_to_each_of_its_limits() {
    let engine = recipe("vendor");
    assert_eq!(engine.admitted(&Request::new(), 20, 200), 10);
    assert_eq!(paced(&engine, &Request::new(), 500, 110), 290);
    engine.advance(2 * MINUTE);
    assert_eq!((0..9).filter(|_| engine.check(&Request::new()).allowed()).count(), 4);
}

#[test]
fn shed_free_turns_each_tier_away_at_its_own_load() {
    let engine = recipe("shed-free");
    let taken = |key| (0..200).filter(|_| engine.check(&call("GET", "/").with("api_key", key)).allowed()).count();
    assert_eq!(["invented", "demo-hobby", "demo-acme-web", "demo-hobby"].map(taken), [40, 20, 30, 0]);
}
