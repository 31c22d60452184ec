//! The refusal cache. These tests set the time, so that a slow machine cannot age an entry.

use std::time::Duration;

use sluicegate::{Clock, Settlement};
use test_servers::Redis;

use crate::support::{Instance, PATIENT, admitted, per_user, user};

const START: u64 = 1_800_000_000_000;

fn start(store: &str, limits: &str) -> (Redis, Instance, Clock) {
    let (redis, clock) = (Redis::start(), Clock::manual(START));
    let store = format!("{PATIENT}\nclock = 'caller'\n{store}");
    let instance = Instance::on_clock(&redis.url(), &store, limits, clock.clone());
    (redis, instance, clock)
}

/// Uses up user `a`'s one request and has it refused. Then empties Redis, so that only the cache could refuse again.
fn refuse_and_flush(redis: &Redis, instance: &Instance) {
    assert!(instance.check(&user("a")).allowed());
    assert!(!instance.check(&user("a")).allowed());
    redis.run::<()>(&["FLUSHALL"]);
}

#[test]
fn a_refusal_is_reused_for_a_second_with_its_waits_aged() {
    let (redis, instance, clock) = start("", &per_user("1/min", ""));
    refuse_and_flush(&redis, &instance);
    clock.set(START + 999);
    let decision = instance.check(&user("a"));
    assert_eq!(decision.retry_after(), Some(Duration::from_millis(59_001)));
    assert_eq!(decision.limits().next().unwrap().reset(), Duration::from_millis(59_001));
    assert!(!decision.degraded());
    clock.set(START + 1000);
    assert!(instance.check(&user("a")).allowed());
}

#[test]
fn a_refusal_ends_at_its_retry_time() {
    let (_redis, instance, clock) = start("", &per_user("1/300ms", ""));
    assert_eq!(admitted(&instance.burst([user("a"), user("a")])), 1);
    clock.set(START + 299);
    assert_eq!(instance.check(&user("a")).retry_after(), Some(Duration::from_millis(1)));
    clock.set(START + 300);
    assert!(instance.check(&user("a")).allowed());
}

#[test]
fn waiting_for_a_remembered_refusal_on_redis_clock_is_enough() {
    let redis = Redis::start();
    let instance = Instance::start(&redis.url(), PATIENT, &per_user("1/40ms", ""));
    for _ in 0..10 {
        let refusals = std::iter::repeat_with(|| instance.check(&user("a"))).filter(|decision| !decision.allowed());
        std::thread::sleep(refusals.take(3).last().unwrap().retry_after().unwrap());
        assert!(instance.check(&user("a")).allowed());
    }
}

#[test]
fn the_cache_can_be_turned_off() {
    let (redis, instance, _) = start("refusal_cache = false", &per_user("1/min", ""));
    refuse_and_flush(&redis, &instance);
    assert!(instance.check(&user("a")).allowed());
}

#[test]
fn a_smaller_cost_or_a_better_tier_is_decided_afresh() {
    let (_redis, instance, _) = start("", "[limits.api]\nper = 'user'\nrate = { default = '3/min', pro = '9/min' }");
    assert_eq!(admitted(&instance.burst([user("a").cost(2), user("a").cost(2)])), 1);
    assert!(instance.check(&user("a").cost(1)).allowed());
    assert!(instance.check(&user("a").cost(2).with("tier", "pro")).allowed());
}

#[test]
fn a_refund_reset_or_reload_here_drops_the_refusal() {
    let (redis, instance, _) = start("", &per_user("1/min", "refund_on = ['5xx']"));
    let (limiter, a) = (&instance.limiter, user("a"));
    let first = instance.check(&a);
    assert!(!instance.check(&a).allowed());
    assert!(instance.run(limiter.settle(first.ticket().unwrap(), &Settlement::new().status(500))).unwrap());
    assert!(instance.check(&a).allowed());

    assert!(!instance.check(&a).allowed());
    instance.run(limiter.reset(&a)).unwrap();
    refuse_and_flush(&redis, &instance);

    assert!(!instance.check(&a).allowed());
    limiter.set_policy((*limiter.policy()).clone()).unwrap();
    assert!(instance.check(&a).allowed());
}

#[test]
fn settling_for_one_client_keeps_the_refusal_of_another() {
    let (redis, instance, _) = start("", &per_user("1/min", "refund_on = ['5xx']"));
    let other = instance.check(&user("b"));
    refuse_and_flush(&redis, &instance);
    instance.run(instance.limiter.settle(other.ticket().unwrap(), &Settlement::new())).unwrap();
    assert!(!instance.check(&user("a")).allowed());
}

#[test]
fn a_lack_of_slots_is_never_remembered() {
    let (redis, instance, _) = start("", "[limits.jobs]\nper = 'user'\nconcurrency = 1");
    refuse_and_flush(&redis, &instance);
    assert!(instance.check(&user("a")).allowed());
}
