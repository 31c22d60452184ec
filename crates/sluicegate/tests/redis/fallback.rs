//! What `on_failure` does while Redis is away.

use sluicegate::{Clock, ErrorKind, Reason, Settlement};
use test_servers::{Redis, free_port, wait_until};

use crate::support::{ALGORITHMS, Instance, PATIENT, admitted, calls, degraded, per_user, user};

fn without_redis(store: &str, limits: &str) -> Instance {
    Instance::start(&format!("redis://127.0.0.1:{}", free_port()), store, limits)
}

fn admitted_of(instance: &Instance, count: usize) -> usize {
    let decisions = instance.burst((0..count).map(|_| user("a")));
    assert_eq!(degraded(&decisions), count);
    admitted(&decisions)
}

/// Returns when each of `instances` has had the answer to a heartbeat sent after now.
fn heartbeats(redis: &Redis, instances: usize) {
    let before = calls(redis, "zcard");
    wait_until("heartbeats have passed", || calls(redis, "zcard") >= before + 3 * instances);
}

#[test]
fn each_limit_fails_in_its_own_way() {
    let limit = |mode| format!("[limits.{mode}]\nper = '{mode}'\nrate = '1/hour'\non_failure = '{mode}'\n");
    let instance = without_redis("", &["allow", "deny", "local"].map(limit).concat());
    let reasons = |mode| [(); 2].map(|()| instance.check(&user("a").with(mode, "a")).reason());

    assert_eq!(reasons("allow"), [None, None]);
    assert_eq!(reasons("deny"), [Some(Reason::Unavailable); 2]);
    assert!(!instance.check(&user("a").with("local", "a").with("deny", "a")).allowed());
    assert_eq!(reasons("local"), [None, Some(Reason::OverLimit)], "the refusal above cost nothing");
}

#[test]
fn a_share_is_rounded_up_for_every_algorithm() {
    for algorithm in ALGORITHMS {
        let instance = without_redis("instances = 3", &per_user("100/365days", &format!("algorithm = '{algorithm}'")));
        assert_eq!(admitted_of(&instance, 100), 34, "{algorithm}");
    }
}

#[test]
fn ten_instances_find_each_other_and_take_a_tenth_each() {
    let mut redis = Redis::start();
    let instances = [(); 10].map(|()| Instance::start(&redis.url(), PATIENT, &per_user("100/hour", "")));
    heartbeats(&redis, 10);
    redis.kill();
    assert_eq!(instances.each_ref().map(|instance| admitted_of(instance, 100)), [10; 10]);
}

#[test]
fn an_instance_that_has_left_is_no_longer_counted() {
    let (mut redis, clock) = (Redis::start(), Clock::manual(1_000_000));
    let store = format!("{PATIENT}\nclock = 'caller'");
    let start = || Instance::on_clock(&redis.url(), &store, &per_user("100/hour", ""), clock.clone());
    drop(start());
    let survivor = start();
    clock.set(1_006_000);
    (0..2).for_each(|_| heartbeats(&redis, 1));
    redis.kill();
    assert_eq!(admitted_of(&survivor, 200), 100);
}

#[test]
fn an_unused_share_admits_any_cost_within_the_whole_limit() {
    for algorithm in ALGORITHMS {
        let limits = per_user("40000/365days", &format!("algorithm = '{algorithm}'"));
        let instance = without_redis("instances = 20", &limits);
        assert!(instance.check(&user("a").cost(3000)).allowed(), "{algorithm}");
        for cost in [3000, 1] {
            let decision = instance.check(&user("a").cost(cost));
            assert!(!decision.allowed() && decision.retry_after().is_some(), "{algorithm}");
        }
        assert_eq!(instance.check(&user("b").cost(40_001)).reason(), Some(Reason::NeverFits), "{algorithm}");
    }
}

#[test]
fn a_ticket_from_an_outage_settles_here_during_it_and_after() {
    let mut redis = Redis::start();
    redis.kill();
    let instance =
        Instance::on_clock(&redis.url(), PATIENT, "[limits.jobs]\nper = 'user'\nconcurrency = 1", Clock::manual(0));
    let settle = |ticket| instance.run(instance.limiter.settle(ticket, &Settlement::new())).unwrap();
    let first = instance.check(&user("a"));
    assert!(!instance.check(&user("a")).allowed());
    assert!(instance.run(instance.limiter.renew(first.ticket().unwrap())).unwrap());
    assert!(settle(first.ticket().unwrap()));

    let second = instance.check(&user("a"));
    redis.restart();
    instance.wait_for_redis();
    assert!(settle(second.ticket().unwrap()));
    assert!(!settle(second.ticket().unwrap()));
}

#[test]
fn a_settle_or_reset_that_redis_missed_is_an_error() {
    let mut redis = Redis::start();
    let instance = Instance::start(&redis.url(), PATIENT, &per_user("5/hour", ""));
    let decision = instance.check(&user("a").reserve());
    redis.kill();
    let settled = instance.run(instance.limiter.settle(decision.ticket().unwrap(), &Settlement::new()));
    assert_eq!(settled.unwrap_err().kind(), ErrorKind::Store);
    assert_eq!(instance.run(instance.limiter.reset(&user("a"))).unwrap_err().kind(), ErrorKind::Store);
}

#[test]
fn work_that_is_recorded_during_an_outage_counts_here() {
    let mut redis = Redis::start();
    let instance = Instance::start(&redis.url(), PATIENT, &per_user("10/hour", ""));
    redis.kill();
    instance.run(instance.limiter.record(&[user(0).cost(7)])).unwrap();
    assert_eq!(admitted(&instance.burst((0..10).map(|_| user(0)))), 3);
}
