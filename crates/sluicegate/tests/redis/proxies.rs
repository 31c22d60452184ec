//! One endpoint that hides several servers.

use std::time::Duration;

use sluicegate::Settlement;
use test_servers::{Redis, Relay, ShardingProxy, wait_until};

use crate::batching::race;
use crate::cluster::{member, two_limits};
use crate::support::{ALGORITHMS, Instance, PATIENT, admitted, calls, degraded, per_user, user};

/// Forty clients, in an order that gives each batch another first key.
fn scattered(number: usize) -> usize {
    number * 7 % 40
}

#[test]
fn limits_are_exact_through_envoy() {
    for hash_tags in [true, false] {
        let proxy = ShardingProxy::start(hash_tags);
        for algorithm in ALGORITHMS.map(|algorithm| format!("algorithm = '{algorithm}'")) {
            let decisions = race(&proxy.url(), &per_user("8/365days", &algorithm), 800, |n| user(scattered(n)));
            assert_eq!((admitted(&decisions), degraded(&decisions)), (320, 0), "{algorithm}, {hash_tags}");
        }
        assert!(proxy.shards.iter().all(|shard| shard.run::<u64>(&["DBSIZE"]) > 20), "both shards are in use");

        let decisions = race(&proxy.url(), &two_limits(9, 100, ""), 200, |n| member(100 + scattered(n)));
        assert_eq!((admitted(&decisions), degraded(&decisions)), (100, 0), "{hash_tags}");
    }
}

#[test]
fn tickets_and_bans_reach_other_instances_through_envoy() {
    for hash_tags in [true, false] {
        let proxy = ShardingProxy::start(hash_tags);
        // Where the account keys fall depends on their names, so try several.
        for prefix in ["a", "b", "c", "d"] {
            let (store, limits) = (format!("{PATIENT}\nprefix = '{prefix}'"), per_user("5/hour", ""));
            let [instance, other] = [(); 2].map(|()| Instance::start(&proxy.url(), &store, &limits));
            for (number, decision) in instance.burst((0..20).map(|n| user(n).reserve())).iter().enumerate() {
                let settlement = Settlement::new().cost(3);
                assert!(other.run(other.limiter.settle(decision.ticket().unwrap(), &settlement)).unwrap());
                assert_eq!(instance.used(&user(number)), [3]);
            }
            instance.run(instance.limiter.ban("user", "b", Duration::from_secs(600))).unwrap();
            wait_until("the other instance has the ban", || !other.peek(&user("b")).allowed());
        }
    }
}

#[test]
fn a_name_that_comes_to_lead_through_envoy_is_noticed() {
    let (redis, proxy) = (Redis::start(), ShardingProxy::start(true));
    let name = Relay::start(redis.port());
    let instance = Instance::start(&name.url(), PATIENT, &per_user("5/hour", ""));
    name.point_at(proxy.port());
    name.cut();
    wait_until("it groups its calls", || {
        instance.burst((0..500).map(user));
        instance.log().contains("grouping calls by slot")
    });
}

#[test]
fn one_server_under_the_documented_acl_takes_any_keys_in_one_call() {
    let redis = Redis::start();
    redis.add_documented_user(&[]);
    let url = redis.url().replace("://", "://sluicegate:PASSWORD@");
    let instance = Instance::start(&url, PATIENT, &two_limits(5, 1000, ""));
    let before = calls(&redis, "evalsha");
    assert_eq!(admitted(&instance.burst((0..60).map(member))), 60);
    assert!(calls(&redis, "evalsha") - before < 10);
    assert_eq!(redis.run::<Vec<String>>(&["KEYS", "*probe*"]), [""; 0]);
}

#[test]
fn a_shard_that_is_lost_is_named_as_the_cause_through_envoy() {
    let mut proxy = ShardingProxy::start(true);
    let instance = Instance::start(&proxy.url(), PATIENT, &per_user("5/hour", ""));
    proxy.shards[0].kill();
    assert!(degraded(&instance.burst((0..200).map(user))) > 0);
    instance.wait_for_log("cannot reach one of its shards");
    proxy.shards[0].restart();
    wait_until("every shard serves", || degraded(&instance.burst((0..200).map(user))) == 0);
}
