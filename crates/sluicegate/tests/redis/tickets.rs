//! Tickets on Redis: a client with many cannot make a script slow, and one that nobody took is closed.

use std::time::Duration;

use sluicegate::{Clock, Reason};
use test_servers::{Cluster, Redis, Relay, wait_until};

use crate::support::{Instance, PATIENT, admitted, per_user, user};

fn start(redis: &Redis, clock: &Clock) -> Instance {
    let limits = per_user("1000/hour", "algorithm = 'fixed-window'\nban = '1h'\nrefund_on = ['2xx']\nlease = '1min'");
    Instance::on_clock(&redis.url(), &format!("{PATIENT}\nclock = 'caller'"), &limits, clock.clone())
}

#[test]
fn open_tickets_are_added_up_only_while_they_are_few() {
    let redis = Redis::start();
    let instance = start(&redis, &Clock::manual(0));
    for (open, reason) in [(32, Reason::Banned), (33, Reason::OverLimit)] {
        assert_eq!(admitted(&instance.burst((0..open).map(|_| user(open)))), open);
        instance.run(instance.limiter.record(&[user(open).cost(2000)])).unwrap();
        assert_eq!(instance.check(&user(open)).reason(), Some(reason));
    }
}

#[test]
fn lapsed_tickets_are_cleared_a_few_at_a_time() {
    let (redis, clock) = (Redis::start(), Clock::manual(0));
    let instance = start(&redis, &clock);
    assert_eq!(admitted(&instance.burst((0..500).map(|_| user("a")))), 500);
    clock.set(120_000);
    assert!(instance.check(&user("a")).allowed());
    let holds: Vec<String> = redis.run(&["KEYS", "*:h"]);
    assert_eq!(redis.run::<u64>(&["ZCARD", &holds[0]]), 500 + 1 - 32);
}

#[test]
fn a_caller_who_leaves_while_redis_decides_keeps_no_slot_and_a_stop_waits_for_that() {
    let redis = Redis::start();
    let relay = Relay::start(redis.port());
    let limits = per_user("9/hour", "[limits.slots]\nper = 'user'\nconcurrency = 1\nlease = '1h'");
    let [near, far] = [redis.url(), relay.url()].map(|url| Instance::start(&url, PATIENT, &limits));
    relay.delay(Duration::from_millis(500));
    let limiter = far.limiter.clone();
    let caller = far.runtime.spawn(async move { limiter.check(&user("a")).await });
    wait_until("Redis has made the charges", || near.used(&user("a")) == [1, 1]);
    caller.abort();
    assert!(far.run(caller).unwrap_err().is_cancelled());
    assert_eq!(far.run(far.limiter.release_slots(Duration::from_secs(30))), 0);
    assert_eq!(near.used(&user("a")), [0, 0]);
}

#[test]
fn a_caller_who_leaves_between_the_shards_of_a_cluster_keeps_no_slot() {
    let cluster = Cluster::start();
    let limits = per_user("9/hour", "[limits.slots]\nper = []\nconcurrency = 99\nlease = '1h'");
    let instance = Instance::start(&cluster.url(), PATIENT, &limits);
    cluster.nodes.iter().for_each(Redis::freeze);
    for name in 0..20 {
        let leaving =
            async { tokio::time::timeout(Duration::from_millis(1), instance.limiter.check(&user(name))).await };
        assert!(instance.run(leaving).is_err());
    }
    cluster.nodes.iter().for_each(Redis::thaw);
    instance.catch_up();
    assert!((0..20).all(|name| instance.used(&user(name)) == [0, 0]));
}
