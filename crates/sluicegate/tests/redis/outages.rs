//! Each way that Redis fails, one request at a time.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use test_servers::{Redis, Relay, Sentinel, wait_until};

use crate::support::{Instance, PATIENT, degraded, per_user, user};

const HASTY: &str = "timeout = '500ms'";

fn start(url: &str, store: &str) -> Instance {
    let instance = Instance::start(url, store, &per_user("100/hour", ""));
    instance.wait_for_redis();
    instance
}

#[test]
fn a_silent_redis_is_waited_for_once_and_then_not_at_all() {
    let redis = Redis::start();
    let instance = start(&redis.url(), HASTY);
    redis.freeze();
    let began = Instant::now();
    assert_eq!(degraded(&instance.burst((0..100).map(user))), 100);
    assert!(began.elapsed() < Duration::from_secs(2));

    instance.wait_for_log("Redis is unavailable");
    assert!(instance.limiter.check(&user("a")).now_or_never().unwrap().unwrap().degraded());
    redis.thaw();
    instance.wait_for_log("Redis is back");
}

#[test]
fn a_redis_that_never_answered_holds_up_neither_the_start_nor_a_request() {
    let redis = Redis::start();
    redis.freeze();
    for url in
        [redis.url(), format!("redis+cluster://{}", redis.address()), format!("redis+sentinel://{}/a", redis.address())]
    {
        let began = Instant::now();
        let instance = Instance::start(&url, "", &per_user("5/min", ""));
        assert!(instance.check(&user("a")).degraded());
        assert!(began.elapsed() < Duration::from_secs(5), "{url}");
    }
}

#[test]
fn calls_that_run_after_a_freeze_write_nothing() {
    let redis = Redis::start();
    let instance = start(&redis.url(), &format!("{HASTY}\non_failure = 'deny'"));
    redis.freeze();
    assert_eq!(degraded(&instance.burst((0..50).map(|_| user("a")))), 50);
    let answered = Instant::now();
    wait_until("the deadline is well past", || answered.elapsed() > Duration::from_millis(500));
    redis.thaw();
    assert_eq!(instance.used(&user("a")), [0]);
    assert!(redis.run::<Vec<String>>(&["KEYS", "*:written:*"]).is_empty(), "nothing had to be taken back");
}

#[test]
fn starting_before_redis_serves_degraded_and_then_finds_it() {
    let mut redis = Redis::start();
    redis.kill();
    let instance = Instance::start(&redis.url(), PATIENT, &per_user("100/hour", ""));
    assert_eq!(degraded(&instance.burst((0..50).map(|_| user("a")))), 50);
    redis.restart();
    instance.wait_for_used(&user("a"), 50);

    let log = instance.log();
    assert_eq!((log.matches("Redis is unavailable").count(), log.matches("Redis is back").count()), (1, 1), "{log}");
    assert!(log.contains("cannot connect"), "{log}");
}

#[test]
fn a_call_whose_reply_is_lost_is_not_sent_again() {
    let redis = Redis::start();
    let relay = Relay::start(redis.port());
    let (instance, witness) = (start(&relay.url(), PATIENT), start(&redis.url(), PATIENT));
    relay.lose_replies(true);
    let limiter = instance.limiter.clone();
    let pending = instance.runtime.spawn(async move { limiter.check(&user("a")).await });
    wait_until("the script has run", || witness.used(&user("a")) == [1]);
    relay.lose_replies(false);
    relay.cut();
    assert!(instance.run(pending).unwrap().unwrap().degraded());
    assert_eq!(instance.used(&user("a")), [1]);
}

#[test]
fn a_primary_demoted_with_its_connections_open_is_left() {
    let (old, new) = (Redis::start(), Redis::start());
    let name = Relay::start(old.port());
    let instance = start(&name.url(), PATIENT);
    name.point_at(new.port());
    old.run::<()>(&["REPLICAOF", "127.0.0.1", &new.port().to_string()]);
    instance.wait_for_log("READONLY");
    instance.wait_for_redis();
    assert!(!instance.check(&user("a")).degraded());
    assert_eq!(start(&new.url(), PATIENT).used(&user("a")), [1]);
}

#[test]
fn a_planned_failover_is_followed_while_the_old_primary_still_takes_writes() {
    let servers = Sentinel::start();
    let instance = start(&servers.url(), PATIENT);
    servers.fail_over();
    instance.wait_for_log("primaries have changed");
    assert!(!instance.check(&user("a")).degraded());
    assert_eq!(start(&servers.replica.url(), PATIENT).used(&user("a")), [1]);
}

#[test]
fn losing_sentinels_loses_nothing() {
    let (mut servers, silent) = (Sentinel::start(), Redis::start());
    silent.freeze();
    let instance = start(&servers.url().replace("://", &format!("://{},", silent.address())), "timeout = '2s'");
    servers.sentinel.kill();
    instance.wait_for_log("keeping the known ones");
    assert!(!instance.check(&user("a")).degraded());
}

#[test]
fn a_wrong_name_or_topology_is_named_in_the_log() {
    let servers = Sentinel::start();
    let log_of = |url: String| Instance::start(&url, PATIENT, &per_user("5/min", "")).log();
    assert!(log_of(servers.url() + "-typo").contains("knows no primary named \"limits-typo\""));
    assert!(log_of(format!("redis+cluster://{}", servers.primary.address())).contains("cluster support disabled"));
}

#[test]
fn a_refusal_of_time_names_the_setting_that_avoids_it() {
    let redis = Redis::start();
    redis.run::<()>(&["ACL", "SETUSER", "default", "-time"]);
    let instance = Instance::start(&redis.url(), PATIENT, &per_user("5/min", ""));
    assert!(instance.check(&user("a")).degraded());
    let log = instance.log();
    assert!(log.contains("TIME") && log.contains("store.clock = \"caller\""), "{log}");

    let on_own_clock = Instance::start(&redis.url(), &format!("{PATIENT}\nclock = 'caller'"), &per_user("5/min", ""));
    assert!(!on_own_clock.check(&user("a")).degraded());
}

#[test]
fn full_memory_is_logged_once_with_its_cause() {
    let redis = Redis::start();
    let instance = start(&redis.url(), PATIENT);
    redis.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    let refusals = || redis.info("errorstat_OOM").map_or(0, |count| count["count=".len()..].parse().unwrap());
    wait_until("several probes have failed", || instance.check(&user("a")).degraded() && refusals() > 5);
    let log = instance.log();
    assert!(log.matches("OOM").count() == 1 && !log.contains("Redis is back"), "{log}");
}

#[test]
fn an_evicting_policy_is_reported_as_a_risk() {
    let redis = Redis::start_with(&["--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru"]);
    start(&redis.url(), PATIENT).wait_for_log("maxmemory-policy noeviction");
}

#[test]
fn an_error_on_one_key_degrades_only_its_call() {
    let redis = Redis::start();
    let instance = start(&redis.url(), PATIENT);
    assert!(instance.check(&user("a")).allowed());
    let keys: Vec<String> = redis.run(&["KEYS", "*:api:*"]);
    redis.run::<()>(&["SET", &keys[0], "not a log"]);
    assert!(instance.check(&user("a")).degraded());
    assert!(!instance.check(&user("b")).degraded());
    assert!(instance.log().contains("WRONGTYPE"));
}
