//! The dashboard over several instances, and while their store is away, in a real browser.

use serde_json::{Value, json};
use sluicegate::{Clock, Limiter, Request};
use test_servers::{Cluster, Redis, wait_until};
use tokio::runtime::Runtime;

use crate::dashboard::open;
use crate::support::Sluicegate;

fn policy(url: &str, rate: u32) -> String {
    format!(
        "store = {{ url = '{url}', timeout = '10s' }}\n\
         limits.api = {{ per = 'user', rate = '{rate}/hour' }}\n\
         limits.pay = {{ per = 'user', rate = '5/hour', when = {{ path = '/pay' }}, on_failure = 'deny' }}"
    )
}

fn start(name: &str, policy: &str) -> Sluicegate {
    Sluicegate::with_policy(policy).env("SLUICEGATE_INSTANCE", name).start()
}

#[test]
fn one_instance_shows_what_another_refuses_and_what_an_outage_does_to_each_limit() {
    let mut redis = Redis::start();
    let [here, there] = ["web-1", "web-2"].map(|name| start(name, &policy(&redis.url(), 20)));
    assert_eq!(there.admits(&json!({"user": "ann"}), 25), 20);
    let browser = open(&here);
    browser.sees("#most-refused", "user=ann api 5");
    browser.sees("#traffic", "2 instances, since");
    browser.sees("#totals", "Requests 25");
    browser.sees("#instances", "web-1 (this one) Healthy sluicegate 0.");
    browser.sees("#instances [data-key=web-2]", "20 admitted, 5 refused");
    browser.click("#most-refused a");
    browser.sees("#verdict", "on web-2.");
    browser.back();

    std::fs::write(there.path("policy.toml"), policy(&redis.url(), 30)).unwrap();
    browser.sees("#notices", "The policy on web-2 differs");
    browser.sees("#instances li:first-child", "web-2 Policy differs");
    assert_eq!(browser.errors(), [] as [Value; 0]);

    let status = || here.admin("GET", "status", None).body;
    wait_until("it knows of the other instance", || status().contains("each of 2 instances"));
    redis.kill();
    assert_eq!(here.admits(&json!({"user": "bob"}), 25), 10);
    let share = "each of 2 instances admits its share of what was left: at most 10";
    browser.sees("#notices", &format!("api: {share}"));
    browser.sees("#notices", "pay: refuses every request");
    browser.sees("#traffic", "This instance only, since");
    browser.sees("#traffic", "The other instances could not be read");
    browser.submit("#query", "user=bob");
    browser.sees("[data-limit=api]", share);
    assert!(!browser.text("#client-limits").contains("of 20"));
}

#[test]
fn with_a_shard_lost_it_says_that_only_some_clients_are_affected() {
    let mut cluster = Cluster::start();
    let server = start("web-1", &policy(&cluster.url(), 20));
    let is_degraded = |user: &String| server.check(json!({"attributes": {"user": user}}))["degraded"] == true;
    let users = || (0..30).map(|n| format!("u{n}"));
    assert!(!users().any(|user| is_degraded(&user)));
    let browser = open(&server);
    browser.sees("#health", "Healthy");

    cluster.nodes[1].kill();
    let (lost, kept): (Vec<_>, Vec<_>) = users().partition(is_degraded);
    browser.sees("#health", "Partly degraded");
    browser.sees("#notices", "1 of Redis's 3 shards. Only the clients counted there are affected");
    browser.sees("#limits [data-key=pay]", "For clients on a lost shard: refuses every request.");
    browser.submit("#query", &format!("user={}", kept[0]));
    browser.sees("[data-limit=api]", "2 of 20 requests");
    browser.submit("#query", &format!("user={}", lost[0]));
    browser.sees("[data-limit=api]", "Without the store");
    browser.sees_verdict("Partly refused");
}

#[test]
fn of_a_hundred_instances_those_that_need_attention_come_first_and_the_rest_are_folded() {
    let (redis, runtime) = (Redis::start(), Runtime::new().unwrap());
    let server = start("web-1", &policy(&redis.url(), 20));
    let _context = runtime.enter();
    let app = |n| Limiter::new(policy(&redis.url(), if n % 40 == 0 { 30 } else { 20 }).parse().unwrap()).unwrap();
    let apps: Vec<_> = (1..100).map(app).collect();
    let admits = |app: &&Limiter| runtime.block_on(app.check(&Request::new().with("user", "ann"))).unwrap().allowed();
    assert!(apps.iter().filter(admits).count() <= 30);
    let browser = open(&server);
    browser.sees("#fleet", "100 running, 2 to look at");
    browser.sees("#traffic", "100 instances, since");
    browser.sees("#most-refused", "user=ann api");
    assert_eq!(browser.text("#instances .pill"), "Policy differs Policy differs Healthy");
    browser.click("#instances summary");
    browser.sees("#instances summary", "97 more, all healthy");
    assert_eq!(browser.text("#instances .pill").matches("Healthy").count(), 98);
    assert_eq!(browser.errors(), [] as [Value; 0]);
}

#[test]
fn with_a_long_poll_an_old_summary_gives_its_rate_and_only_a_click_asks_redis_again() {
    let (redis, runtime) = (Redis::start(), Runtime::new().unwrap());
    let server = start("web-1", &policy(&redis.url(), 20).replace("timeout", "poll = '5min', timeout"));
    let _context = runtime.enter();
    let earlier = Clock::manual(Clock::system().now_ms() - 30_000);
    let app = Limiter::with_clock(policy(&redis.url(), 20).parse().unwrap(), earlier).unwrap();
    (0..25).for_each(|_| drop(runtime.block_on(app.check(&Request::new().with("user", "ann")))));
    let told = || server.admin("GET", "fleet", None).json()["instances"][1]["refused"] == 5;
    wait_until("the app has told of its traffic", told);

    let browser = open(&server);
    browser.sees("#totals", "Admitted now 20/s Refused now 5/s");
    let reads = |route: &str| {
        let count =
            format!("performance.getEntriesByType('resource').filter((own) => own.name.endsWith('/{route}')).length");
        browser.evaluate(&count).as_u64().unwrap()
    };
    let reads_after_a_while = |route| {
        let so_far = reads("status");
        wait_until("the page has refreshed twice", || reads("status") >= so_far + 2);
        reads(route)
    };
    assert_eq!(reads_after_a_while("fleet"), 1);
    browser.click("#most-refused a");
    browser.sees("#verdict", "ann");
    assert_eq!(reads_after_a_while("usage"), 1);
    browser.click("nav a[href*=bans]");
    assert_eq!(reads_after_a_while("bans"), 1);
}
