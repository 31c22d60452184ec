//! An outage continues the count: a share starts from what the instance last heard.

use sluicegate::{Reason, Request};
use test_servers::{Redis, wait_until};

use crate::support::{ALGORITHMS, Instance, PATIENT, admitted, per_user, user};

fn one_of(instances: u32, redis: &Redis, limits: &str) -> Instance {
    Instance::start(&redis.url(), &format!("timeout = '300ms'\ninstances = {instances}\nrefusal_cache = false"), limits)
}

fn admitted_of(instance: &Instance, count: usize, name: &str) -> usize {
    admitted(&instance.burst((0..count).map(|_| user(name))))
}

#[test]
fn a_spent_client_gets_nothing_and_one_with_forty_left_gets_its_share_of_forty() {
    let mut redis = Redis::start();
    let instances = ALGORITHMS.map(|algorithm| {
        let limits = per_user("100/365days", &format!("algorithm = '{algorithm}'"));
        let instance = Instance::start(&redis.url(), &format!("{PATIENT}\ninstances = 4"), &limits);
        assert!(instance.check(&user("spent").cost(100)).allowed() && instance.check(&user("busy").cost(60)).allowed());
        instance
    });
    redis.kill();
    for (instance, algorithm) in instances.iter().zip(ALGORITHMS) {
        assert_eq!(["spent", "busy", "new"].map(|name| admitted_of(instance, 50, name)), [0, 10, 25], "{algorithm}");
    }
}

#[test]
fn outage_after_outage_renews_nothing() {
    let redis = Redis::start();
    let instance = one_of(2, &redis, &per_user("100/month", "algorithm = 'fixed-window'"));
    wait_until("Redis admits it", || !instance.check(&user("a").cost(0)).degraded());
    let mut each = Vec::new();
    for is_heard_between in [false, false, true, true] {
        if is_heard_between {
            instance.used(&user("a"));
        }
        redis.freeze();
        each.push(admitted_of(&instance, 100, "a"));
        redis.thaw();
        instance.catch_up();
    }
    assert_eq!(each, [50, 0, 25, 13]);
    assert_eq!(instance.used(&user("a")), [88]);
}

#[test]
fn a_cost_larger_than_the_share_needs_a_whole_share_and_must_fit_what_was_left() {
    let mut redis = Redis::start();
    let instance = Instance::start(&redis.url(), &format!("{PATIENT}\ninstances = 5"), &per_user("1000/day", ""));
    assert!(instance.check(&user("a").cost(500)).allowed() && instance.check(&user("b").cost(2)).allowed());
    redis.kill();
    assert_eq!([1000, 500, 100].map(|cost| instance.check(&user("a").cost(cost)).allowed()), [false, false, true]);
    assert_eq!([999, 998].map(|cost| instance.check(&user("b").cost(cost)).allowed()), [false, true]);
}

#[test]
fn an_earned_ban_outlasts_its_window_in_an_outage_until_it_is_lifted() {
    let mut redis = Redis::start();
    let instance = one_of(1, &redis, &per_user("1/300ms", "ban = '1h'"));
    wait_until("it is banned", || instance.check(&user("a")).reason() == Some(Reason::Banned));
    wait_until("its window is over", || instance.used(&user("a")) == [0]);
    redis.kill();
    let decision = instance.check(&user("a"));
    assert!(decision.degraded() && decision.reason() == Some(Reason::Banned));
    assert!(decision.retry_after().unwrap().as_secs() > 3500);

    assert!(instance.run(instance.limiter.reset(&user("a"))).is_err(), "Redis has not been told");
    assert!(instance.check(&user("a")).allowed());
}

#[test]
fn a_flood_under_a_short_window_does_not_crowd_out_what_was_heard_of_quotas() {
    let mut redis = Redis::start();
    let limits = per_user("5/month", "algorithm = 'fixed-window'") + "[limits.flood]\nper = 'ip'\nrate = '5/15min'";
    let instance = Instance::start(&redis.url(), &format!("{PATIENT}\nmax_memory = '512KiB'"), &limits);
    assert_eq!(admitted(&instance.burst((0..100).map(|n| user(n).cost(5)))), 100);
    let address = |n: u32| Request::new().with("ip", std::net::Ipv4Addr::from_bits(n).to_string());
    assert_eq!(admitted(&instance.burst((0..6000).map(address))), 6000);
    redis.kill();
    assert_eq!(admitted(&instance.burst((0..100).map(user))), 0);
}

#[test]
fn a_share_that_is_evicted_in_an_outage_is_neither_renewed_nor_forgiven() {
    let mut redis = Redis::start();
    let limits = "[limits.api]\nper = 'user'\nrate = { default = '1/day', pro = '100/day' }";
    let instance = Instance::start(&redis.url(), &format!("{PATIENT}\nmax_memory = '1MiB'"), limits);
    let pro = |cost| user("pro").with("tier", "pro").cost(cost);
    assert!(instance.check(&pro(10)).allowed());
    redis.kill();
    instance.wait_for_log("Redis is unavailable");
    assert!(instance.check(&pro(5)).allowed());
    assert_eq!(admitted(&instance.burst((0..4000).map(user))), 4000);
    assert_eq!([86, 1].map(|cost| instance.check(&pro(cost)).allowed()), [false, true]);
    instance.burst((0..4000).map(user));
    redis.restart();
    instance.wait_for_used(&pro(1), 6);
}
