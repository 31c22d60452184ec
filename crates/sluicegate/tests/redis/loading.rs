//! Decisions that are asked for before the accounts in Redis have loaded.

use std::time::{Duration, Instant};

use sluicegate::{Account, Decision, ErrorKind, Limiter, Reason, Request};
use test_servers::{Cluster, Redis, Relay, Sentinel, wait_until};

use crate::support::{Instance, PATIENT, calls, policy, user};

const LIMITS: &str = "[limits.api]\nper = 'tenant'\nrate = { default = '2/hour', pro = '100/hour' }";
const RECORDS: &str = "sg:1:{accounts}:records";

/// Makes ann a user of a paying tenant, and bans eve.
fn fill(url: &str) -> Instance {
    let first = Instance::start(url, PATIENT, LIMITS);
    let account = Account::new().with("tenant", "acme").with("tier", "pro");
    first.run(first.limiter.accounts().set("user", "ann", account)).unwrap();
    first.run(first.limiter.ban("user", "eve", Duration::from_secs(3600))).unwrap();
    first
}

fn pad(redis: &Redis, pages: usize) {
    let script = "for n = 1, ARGV[1] * 1000 do
        redis.call('HSET', KEYS[1], string.format('account:user:%064x', n), '{\"label\":\"\",\"account\":{}}') end";
    redis.run::<()>(&["EVAL", script, "1", RECORDS, &pages.to_string()]);
}

/// A limiter that nobody has waited for, with the runtime and the log of `host`.
fn unready(host: &Instance, url: &str, store: &str) -> Limiter {
    let _runtime = host.runtime.enter();
    Limiter::new(policy(url, store, LIMITS)).unwrap()
}

fn capacity(decision: &Decision) -> (Option<u64>, bool) {
    (decision.limits().next().map(|limit| limit.limit()), decision.degraded())
}

#[test]
fn whatever_is_asked_first_meets_the_accounts_and_bans() {
    let redis = Redis::start();
    let host = fill(&redis.url());
    pad(&redis, 3);
    let (new, ann) = (|| unready(&host, &redis.url(), PATIENT), user("ann"));
    assert_eq!(capacity(&host.run(new().check(&ann)).unwrap()), (Some(100), false));
    assert_eq!(host.run(new().check(&user("eve"))).unwrap().reason(), Some(Reason::Banned));
    host.run(new().record(std::slice::from_ref(&ann))).unwrap();
    assert_eq!(host.run(new().usage(&ann)).unwrap().limits().map(|limit| limit.used()).collect::<Vec<_>>(), [2]);
    assert_eq!(host.run(new().reset(&ann)).unwrap(), ["api"]);

    host.run(host.limiter.ban("tenant", "globex", Duration::from_secs(3600))).unwrap();
    assert!(!host.run(new().bind("api").unwrap().admit("globex")).unwrap());
}

#[test]
fn a_decision_waits_for_a_load_that_outlasts_the_timeout() {
    let redis = Redis::start();
    let (host, relay) = (fill(&redis.url()), Relay::start(redis.port()));
    pad(&redis, 25);
    relay.delay(Duration::from_millis(100));
    let (limiter, began) = (unready(&host, &relay.url(), "timeout = '2s'"), Instant::now());
    assert_eq!(capacity(&host.run(limiter.check(&user("ann"))).unwrap()), (Some(100), false));
    assert!(began.elapsed() > Duration::from_secs(2));
}

#[test]
fn a_frozen_redis_costs_one_timeout_and_the_decision_and_the_log_say_so() {
    let (node, watched, cluster) = (Redis::start(), Sentinel::start(), Cluster::start());
    let home = cluster.nodes.iter().find(|node| node.try_run::<()>(&["HLEN", RECORDS]).is_ok()).unwrap();
    for (url, frozen) in [
        (node.url(), vec![&node]),
        (watched.url(), vec![&watched.sentinel]),
        (cluster.url(), cluster.nodes.iter().collect()),
        (cluster.url(), vec![home]),
    ] {
        let host = fill(&url);
        frozen.iter().for_each(|server| server.freeze());
        let (limiter, began) = (unready(&host, &url, "timeout = '1s'"), Instant::now());
        let decision = host.run(limiter.check(&user("ann").with("tenant", "acme"))).unwrap();
        assert!(began.elapsed() < Duration::from_millis(1900), "{url}: {:?}", began.elapsed());
        assert_eq!(capacity(&decision), (Some(2), true));
        // Without her account no limit applies to her, so no counter could have made this one degraded.
        assert_eq!(capacity(&host.run(limiter.check(&user("ann"))).unwrap()), (None, true));
        assert_eq!(host.run(limiter.reset(&user("ann"))).unwrap_err().kind(), ErrorKind::Store);
        assert!(host.log().contains("the accounts and bans in Redis are not loaded") && !limiter.accounts().loaded());

        frozen.iter().for_each(|server| server.thaw());
        wait_until("she has her tier", || {
            capacity(&host.run(limiter.peek(&user("ann"))).unwrap()) == (Some(100), false)
        });
        host.wait_for_log("the accounts and bans in Redis are loaded");
    }
}

#[test]
fn a_freeze_in_the_middle_of_the_load_lets_those_who_wait_go() {
    let redis = Redis::start();
    let (host, relay) = (fill(&redis.url()), Relay::start(redis.port()));
    pad(&redis, 25);
    relay.delay(Duration::from_millis(50));
    let (scans, limiter) = (calls(&redis, "hscan"), unready(&host, &relay.url(), "timeout = '1s'\ninstances = 1"));
    let waiting = host.runtime.spawn(async move { limiter.check(&user("ann").with("tenant", "acme")).await });
    wait_until("the load is under way", || calls(&redis, "hscan") >= scans + 3);
    redis.freeze();
    let began = Instant::now();
    assert_eq!(capacity(&host.run(waiting).unwrap().unwrap()), (Some(2), true));
    assert!(began.elapsed() < Duration::from_millis(1900), "{:?}", began.elapsed());
}

#[test]
fn accounts_that_cannot_be_read_degrade_decisions_that_redis_still_counts() {
    let redis = Redis::start();
    let host = fill(&redis.url());
    redis.add_documented_user(&["-hscan"]);
    let limiter = unready(&host, &format!("redis://sluicegate:PASSWORD@{}", redis.address()), PATIENT);
    let acme = Request::new().with("tenant", "acme");
    assert_eq!(capacity(&host.run(limiter.check(&acme)).unwrap()), (Some(2), true));
    assert_eq!(host.used(&acme), [1]);
    assert!(host.log().lines().any(|line| line.contains("are not loaded") && line.contains("ACL")), "{}", host.log());
    #[cfg(feature = "metrics")]
    assert!(limiter.metrics().contains("sluicegate_degraded_decisions_total 1\n"));
}

#[test]
fn the_old_copy_serves_while_the_accounts_are_read_again() {
    let redis = Redis::start();
    let relay = Relay::start(redis.port());
    let instance = fill(&relay.url());
    pad(&redis, 25);
    relay.delay(Duration::from_millis(100));
    let (scans, listed) = (calls(&redis, "hscan"), || instance.limiter.accounts().list("user", None, 9).unwrap().len());
    redis.run::<()>(&["XTRIM", "sg:1:{accounts}:changes", "MAXLEN", "0"]);
    wait_until("it is reading them", || calls(&redis, "hscan") > scans);
    assert_eq!((capacity(&instance.check(&user("ann"))), listed()), ((Some(100), false), 1));
    wait_until("it has the new copy", || listed() == 9);
}

#[test]
fn a_runtime_that_shuts_down_leaves_nobody_waiting_for_accounts() {
    let redis = Redis::start();
    let (host, caller) = (fill(&redis.url()), fill(&redis.url()));
    redis.freeze();
    let limiter = unready(&host, &redis.url(), PATIENT);
    drop(host);
    assert!(caller.run(limiter.check(&user("ann"))).unwrap().degraded());
}

#[test]
fn a_cost_whose_payer_may_be_in_accounts_that_are_not_loaded_is_not_said_to_be_recorded() {
    let quota = "[limits.quota]\nper = 'tenant'\nalgorithm = 'fixed-window'\nrate = '5000/month'\nmetered = true";
    let beside_another = format!("[limits.own]\nper = 'user'\nrate = '5000/hour'\n{quota}");
    for (limits, used) in [(LIMITS, &[1001][..]), (&beside_another, &[1000, 1001])] {
        let redis = Redis::start();
        let (host, relay) = (fill(&redis.url()), Relay::start(redis.port()));
        relay.close_port();
        let instance = Instance::start(&relay.url(), "timeout = '1s'", limits);
        let record = |request| host.run(instance.limiter.record(&[request]));
        let error = record(user("ann").cost(1000)).unwrap_err();
        assert!(error.kind() == ErrorKind::Store && error.to_string().contains("safe to try again"), "{error}");
        // One that names its payer is counted here, and added later.
        record(Request::new().with("tenant", "acme")).unwrap();

        relay.open_port();
        wait_until("it has the accounts", || instance.limiter.accounts().loaded());
        record(user("ann").cost(1000)).unwrap();
        wait_until("each cost is counted once", || instance.used(&user("ann")) == used);
    }
}
