//! A distant Redis, and other ways to stay degraded while every connection is open.

use std::thread::sleep;
use std::time::Duration;

use sluicegate::Request;
use test_servers::{Redis, Relay, wait_until};

use crate::cluster::{enforcing_slots, member, two_limits};
use crate::support::{Instance, PATIENT, calls, degraded, per_user, user};

fn at_a_distance(redis: &Redis, round_trip_ms: u64) -> Relay {
    let relay = Relay::start(redis.port());
    relay.delay(Duration::from_millis(round_trip_ms));
    relay
}

/// Sends `count` requests, 10 ms apart so that each meets others in flight, and says how many were degraded.
fn degraded_in_a_stream(instance: &Instance, count: usize, request: fn(usize) -> Request<'static>) -> usize {
    let spawn = |number| {
        sleep(Duration::from_millis(10));
        let limiter = instance.limiter.clone();
        instance.runtime.spawn(async move { limiter.check(&request(number)).await.unwrap() })
    };
    let pending: Vec<_> = (0..count).map(spawn).collect();
    degraded(&pending.into_iter().map(|task| instance.run(task).unwrap()).collect::<Vec<_>>())
}

/// The line for `[store]` that the log recommends.
fn advised_timeout(instance: &Instance) -> String {
    let log = instance.log();
    format!("timeout = '{}'", log.split_once("store.timeout = \"").unwrap().1.split('"').next().unwrap())
}

#[track_caller]
#[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
fn assert_store_up(instance: &Instance, up: bool) {
    #[cfg(feature = "metrics")]
    {
        let metrics = instance.limiter.metrics();
        let series = metrics.lines().find(|line| line.starts_with("sluicegate_store_up")).unwrap();
        assert!(series.ends_with(if up { " 1" } else { " 0" }), "{series}");
    }
}

#[test]
fn a_round_trip_that_fits_the_timeout_only_once_degrades_nothing() {
    let redis = Redis::start();
    let relay = at_a_distance(&redis, 600);
    let instance = Instance::start(&relay.url(), "timeout = '850ms'", &per_user("5/hour", ""));
    instance.wait_for_redis();
    assert_eq!(degraded_in_a_stream(&instance, 250, user), 0);
}

#[test]
fn one_late_reply_from_a_distant_redis_is_no_outage() {
    let redis = Redis::start();
    let relay = at_a_distance(&redis, 600);
    let instance = Instance::start(&relay.url(), "timeout = '850ms'\npoll = '1h'", &per_user("5/hour", ""));
    instance.wait_for_redis();
    relay.delay(Duration::from_millis(950));
    assert!(instance.check(&user("a")).degraded());
    relay.delay(Duration::from_millis(600));
    assert!(!instance.check(&user("b")).degraded());
    assert_eq!(instance.log(), "");
}

#[test]
fn a_round_trip_past_the_timeout_is_logged_once_with_a_timeout_that_works() {
    let redis = Redis::start();
    let (relay, limits) = (at_a_distance(&redis, 150), per_user("5/hour", ""));
    let instance = Instance::start(&relay.url(), "", &limits);
    wait_until("it has tried several times", || calls(&redis, "evalsha") > 8);
    let log = instance.log();
    assert!(log.matches("a round trip takes").count() == 1 && !log.contains("Redis is back"), "{log}");
    assert_store_up(&instance, false);

    let cured = Instance::start(&relay.url(), &advised_timeout(&instance), &limits);
    cured.wait_for_redis();
    assert_eq!(degraded_in_a_stream(&cured, 50, user), 0);
}

#[test]
fn slots_that_take_too_long_in_turn_are_logged_once_with_a_timeout_that_works() {
    let redis = enforcing_slots();
    let relay = at_a_distance(&redis, 300);
    let instance = Instance::start(&relay.url(), "timeout = '550ms'", &two_limits(5, 10_000, ""));
    instance.wait_for_redis();
    assert!(degraded_in_a_stream(&instance, 300, member) > 250);
    assert_eq!(instance.log().matches("several slots").count(), 1);
    assert_store_up(&instance, false);

    // Most of these are refused by the second limit, and so take longest.
    let limits = two_limits(5, 10, "").replace("limits.tenant", "limits.small");
    let cured = Instance::start(&relay.url(), &advised_timeout(&instance), &limits);
    cured.wait_for_redis();
    assert_eq!(degraded_in_a_stream(&cured, 50, member), 0);
}

#[test]
fn calls_that_fail_while_probes_pass_are_logged_once_and_so_is_their_end() {
    let redis = Redis::start();
    let instance = Instance::start(&redis.url(), PATIENT, &per_user("1000000/hour", ""));
    redis.run::<()>(&["ACL", "SETUSER", "default", "-zadd"]);
    assert_eq!(degraded_in_a_stream(&instance, 300, user), 300);
    let log = instance.log();
    let lines: Vec<_> = log.lines().filter(|line| line.contains("decisions keep degrading")).collect();
    assert!(matches!(lines[..], [line] if line.contains("ACL")), "{log}");
    assert_store_up(&instance, false);

    redis.run::<()>(&["ACL", "SETUSER", "default", "+zadd"]);
    wait_until("it is over", || !instance.check(&user("a")).degraded() && instance.log().contains("no longer"));
    assert_store_up(&instance, true);
}

#[test]
fn a_slot_that_no_primary_serves_is_logged_with_its_cure() {
    let redis = enforcing_slots();
    redis.run::<()>(&["CONFIG", "SET", "cluster-require-full-coverage", "no"]);
    // Not the slot of the accounts, without which every decision would be degraded.
    redis.run::<()>(&["CLUSTER", "DELSLOTSRANGE", "8000", "12383"]);
    let instance = Instance::start(&format!("redis+cluster://{}", redis.address()), PATIENT, &per_user("5/hour", ""));
    assert!((30..150).contains(&degraded_in_a_stream(&instance, 300, user)));
    assert_eq!(instance.log().matches("--cluster fix").count(), 1);
    assert_store_up(&instance, false);
}
