//! After an outage, Redis is told what it missed: all of it, and nothing twice.

use std::time::Duration;

use sluicegate::{Clock, Decision, Settlement};
use test_servers::{Cluster, Redis, Relay, wait_until};

use crate::support::{ALGORITHMS, Instance, PATIENT, admitted, degraded, per_user, user};

const HASTY: &str = "timeout = '300ms'";

fn quota(more: &str) -> String {
    per_user("100/month", &format!("algorithm = 'fixed-window'\n{more}"))
}

fn settle(instance: &Instance, decision: &Decision, cost: u64) -> Option<bool> {
    instance.run(instance.limiter.settle(decision.ticket().unwrap(), &Settlement::new().cost(cost))).ok()
}

/// Kills Redis, and waits until the instance knows, so that no call is in doubt.
fn kill(redis: &mut Redis, instance: &Instance) {
    redis.kill();
    instance.wait_for_log("Redis is unavailable");
}

#[test]
fn what_a_freeze_admitted_is_added_for_every_algorithm_even_the_calls_that_it_caught() {
    let redis = Redis::start();
    let limit = |name: &str| format!("[limits.{name}]\nper = 'user'\nrate = '100/365days'\nalgorithm = '{name}'\n");
    let instance = Instance::start(&redis.url(), HASTY, &ALGORITHMS.map(limit).concat());
    instance.wait_for_redis();
    redis.freeze();
    for _ in 0..2 {
        assert_eq!(degraded(&instance.burst((0..10).map(|_| user("a").cost(3)))), 10);
    }
    redis.thaw();
    instance.catch_up();
    assert_eq!(instance.used(&user("a")), [60; 4]);
}

#[test]
fn a_charge_whose_reply_came_late_counts_once_if_it_was_admitted_and_not_at_all_if_it_was_refused() {
    let redis = Redis::start();
    let relay = Relay::start(redis.port());
    let instance = Instance::start(&relay.url(), &format!("{HASTY}\ninstances = 10"), &quota(""));
    instance.wait_for_redis();
    relay.delay(Duration::from_millis(900));
    let decisions = instance.burst((0..30).map(|_| user("a").reserve()));
    relay.delay(Duration::ZERO);
    assert_eq!((admitted(&decisions), degraded(&decisions)), (10, 30));
    instance.wait_for_used(&user("a"), 10);
    instance.catch_up();

    assert_eq!(settle(&instance, decisions.iter().find(|decision| decision.allowed()).unwrap(), 6), Some(true));
    instance.catch_up();
    assert_eq!(instance.used(&user("a")), [15]);
}

#[test]
fn a_write_back_whose_reply_is_lost_is_sent_again_and_adds_nothing_more() {
    let redis = Redis::start();
    let relay = Relay::start(redis.port());
    let (instance, witness) = (
        Instance::start(&relay.url(), "timeout = '1s'", &quota("")),
        Instance::start(&redis.url(), PATIENT, &quota("")),
    );
    redis.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(admitted(&instance.burst((0..7).map(|_| user("a")))), 7);
    // The delay keeps the reply to the write-back under way until the connection is cut.
    relay.delay(Duration::from_millis(400));
    redis.run::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    witness.wait_for_used(&user("a"), 7);
    relay.cut();
    relay.delay(Duration::ZERO);
    instance.catch_up();
    assert_eq!(witness.used(&user("a")), [7]);
}

#[test]
fn what_has_stopped_counting_is_not_added() {
    let (mut redis, clock) = (Redis::start(), Clock::manual(0));
    let limit = |name: &str| format!("[limits.{name}]\nper = 'user'\nrate = '10/min'\nalgorithm = '{name}'\n");
    let store = format!("{PATIENT}\nclock = 'caller'");
    let instance = Instance::on_clock(&redis.url(), &store, &ALGORITHMS.map(limit).concat(), clock.clone());
    kill(&mut redis, &instance);
    for (time, cost) in [(0, 4), (50_000, 1), (100_000, 2)] {
        clock.set(time);
        assert!(instance.check(&user("a").cost(cost)).allowed() && instance.check(&user(time)).allowed());
    }
    clock.set(120_000 - 1);
    redis.restart();
    instance.catch_up();
    // A sliding window still counts a sliver of the one before it.
    assert_eq!([user("a"), user(0)].map(|request| instance.used(&request)), [[2, 3, 0, 2], [0, 1, 0, 0]]);
}

#[test]
fn slots_and_costs_that_were_settled_in_an_outage_reach_redis_after_it() {
    let redis = Redis::start();
    let limits = quota("") + "[limits.slots]\nper = 'user'\nconcurrency = 2\nlease = '10min'";
    let instance = Instance::start(&redis.url(), HASTY, &limits);
    instance.wait_for_redis();
    let before = [(); 2].map(|()| instance.check(&user("a").cost(10).reserve()));
    redis.freeze();
    assert_eq!([settle(&instance, &before[0], 1), settle(&instance, &before[1], 30)], [None, None]);
    let during = [(); 2].map(|()| instance.check(&user("a").cost(10).reserve()));
    assert_eq!(settle(&instance, &during[0], 3), Some(true));
    redis.thaw();
    instance.catch_up();
    assert_eq!(instance.used(&user("a")), [1 + 30 + 3 + 10, 0]);

    assert_eq!(settle(&instance, &during[1], 4), Some(true));
    instance.catch_up();
    assert_eq!(instance.used(&user("a")), [1 + 30 + 3 + 4, 0]);
}

#[test]
fn what_failed_open_and_what_was_recorded_are_added_too() {
    let mut redis = Redis::start();
    let limits = quota("on_failure = 'allow'") + "[limits.work]\nper = 'job'\nrate = '10/hour'";
    let instance = Instance::start(&redis.url(), PATIENT, &limits);
    kill(&mut redis, &instance);
    assert_eq!(admitted(&instance.burst((0..150).map(|_| user("a")))), 150);
    assert_eq!(settle(&instance, &instance.check(&user("a").reserve()), 0), Some(true));
    let job = sluicegate::Request::new().with("job", "j");
    instance.run(instance.limiter.record(&[job.clone().cost(25)])).unwrap();
    redis.restart();
    instance.catch_up();
    assert_eq!([instance.used(&user("a")), instance.used(&job)], [[150], [25]]);
}

#[test]
fn each_shard_of_a_cluster_is_told_when_it_is_back() {
    let cluster = Cluster::start();
    let instance = Instance::start(&cluster.url(), HASTY, &quota(""));
    cluster.nodes[..2].iter().for_each(Redis::freeze);
    let decisions = instance.burst((0..300).map(user));
    assert!(admitted(&decisions) == 300 && degraded(&decisions) > 150);
    let held = || {
        let decisions = (0..300).map(|n| instance.peek(&user(n)));
        decisions.filter(|own| !own.degraded()).map(|own| own.limits().next().unwrap().used()).sum::<u64>()
    };
    let before = held();
    cluster.nodes[0].thaw();
    wait_until("one more shard has its clients", || held() > before + 50);
    cluster.nodes[1].thaw();
    wait_until("every client is counted once", || held() == 300);
}

#[test]
fn a_write_back_needs_only_the_documented_acl() {
    let redis = Redis::start();
    redis.add_documented_user(&[]);
    let instance = Instance::start(&redis.url().replace("://", "://sluicegate:PASSWORD@"), HASTY, &quota(""));
    instance.wait_for_redis();
    redis.freeze();
    assert!(instance.check(&user("a").cost(5)).degraded());
    redis.thaw();
    instance.wait_for_used(&user("a"), 5);
}
