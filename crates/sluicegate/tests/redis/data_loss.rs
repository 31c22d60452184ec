//! A Redis that has lost its data is logged once by each instance, and one that has not never is.

use std::time::Duration;

use sluicegate::Account;
use test_servers::{Cluster, Redis, Sentinel, wait_until};

use crate::support::{Instance, PATIENT, calls, per_user, user};

const LOST: &str = "Redis has lost its data";

fn start(url: &str, more: &str) -> Instance {
    Instance::start(url, &format!("{PATIENT}\n{more}"), &per_user("100/hour", ""))
}

fn alarms(instance: &Instance) -> Vec<String> {
    instance.log().lines().filter(|line| line.contains(LOST)).map(String::from).collect()
}

/// Waits until a lone, idle instance has finished a whole look at this server's marker.
fn await_look(redis: &Redis) {
    let before = calls(redis, "set");
    wait_until("it has looked twice", || calls(redis, "set") >= before + 2);
}

fn add_records(instance: &Instance) {
    for name in ["a", "b", "c"] {
        instance.run(instance.limiter.accounts().set("user", name, Account::new())).unwrap();
    }
    for (name, ms) in [("eve", 3_600_000), ("lapsed", 1)] {
        instance.run(instance.limiter.ban("user", name, Duration::from_millis(ms))).unwrap();
    }
}

#[test]
fn each_instance_logs_each_flush_once_with_what_is_gone_under_the_smallest_acl() {
    let redis = Redis::start();
    redis.add_documented_user(&[]);
    let url = format!("redis://sluicegate:PASSWORD@{}", redis.address());
    let first = start(&url, "");
    add_records(&first);
    let instances = [first, start(&url, "")];
    redis.run::<()>(&["FLUSHALL"]);
    instances[0].run(instances[0].limiter.accounts().set("user", "later", Account::new())).unwrap();
    instances.iter().for_each(|instance| instance.wait_for_log("3 accounts and 1 ban are gone"));
    (0..2).for_each(|_| await_look(&redis));
    for instance in &instances {
        assert!(matches!(&alarms(instance)[..], [line] if line.contains("counters") && line.contains("appendonly")));
    }
    redis.run::<()>(&["FLUSHALL"]);
    instances.iter().for_each(|instance| instance.wait_for_log("1 account and 0 bans are gone"));
}

#[test]
fn a_restart_with_no_data_and_no_accounts_is_logged_without_waiting_for_a_poll() {
    let mut redis = Redis::start();
    let instance = start(&redis.url(), "poll = '1h'");
    redis.kill();
    instance.wait_for_log("Redis is unavailable");
    redis.restart();
    instance.wait_for_log("its counters start from zero, and no accounts or operators' bans were there");
}

#[test]
fn a_restart_with_the_data_is_no_alarm() {
    let mut redis = Redis::start();
    let instance = start(&redis.url(), "");
    redis.run::<()>(&["SAVE"]);
    redis.kill();
    instance.wait_for_log("Redis is unavailable");
    redis.restart();
    instance.wait_for_log("Redis is back");
    await_look(&redis);
    assert_eq!(alarms(&instance), [""; 0]);
}

#[test]
fn accounts_whose_stream_was_emptied_are_counted_and_dropped_too() {
    let redis = Redis::start();
    add_records(&start(&redis.url(), ""));
    redis.run::<()>(&["DEL", "sg:1:{accounts}:changes"]);
    let instance = start(&redis.url(), "");
    redis.run::<()>(&["FLUSHALL"]);
    instance.wait_for_log("3 accounts and 1 ban are gone");
    assert_eq!(instance.limiter.accounts().get("user", "a"), None);
}

#[test]
fn each_shard_of_a_cluster_is_named_and_only_one_takes_the_accounts_with_it() {
    let cluster = Cluster::start();
    let instance = start(&cluster.url(), "");
    add_records(&instance);
    for (number, node) in cluster.nodes.iter().enumerate() {
        let has_accounts = node.try_run::<()>(&["HLEN", "sg:1:{accounts}:records"]).is_ok();
        node.run::<()>(&["FLUSHALL"]);
        wait_until("it is logged", || alarms(&instance).len() == number + 1);
        let line = &alarms(&instance)[number];
        assert!(line.ends_with(&format!("redis=\"{}\"", node.address())), "{line}");
        assert_eq!(line.contains("3 accounts and 1 ban"), has_accounts, "{line}");
    }
}

#[test]
fn a_reshard_is_no_alarm_and_a_loss_after_it_is_one() {
    let cluster = Cluster::start();
    let instance = start(&cluster.url(), "");
    let marker = |node: &Redis| cluster.slot_of(&node.run::<Vec<String>>(&["KEYS", "*:marker"])[0]);
    let moves: Vec<_> =
        cluster.nodes.iter().enumerate().map(|(from, node)| (marker(node), from, (from + 1) % 3)).collect();
    for &(slot, from, to) in &moves {
        cluster.begin_move(slot, from, to);
        cluster.move_keys(slot, from, to, 100);
    }
    await_look(&cluster.nodes[0]);
    moves.iter().for_each(|&(slot, from, to)| cluster.finish_move(slot, from, to));
    (0..2).for_each(|_| await_look(&cluster.nodes[0]));
    assert_eq!(alarms(&instance), [""; 0]);

    cluster.nodes[0].run::<()>(&["FLUSHALL"]);
    instance.wait_for_log(LOST);
    await_look(&cluster.nodes[0]);
    assert_eq!(alarms(&instance).len(), 1);
}

#[test]
fn a_failover_with_the_data_is_no_alarm_and_nor_are_counters_that_expire() {
    let mut servers = Sentinel::start();
    let instance = Instance::start(&servers.url(), PATIENT, &per_user("5/s", ""));
    assert!(instance.check(&user("a")).allowed());
    wait_until("the replica has the marker", || !servers.replica.run::<Vec<String>>(&["KEYS", "*:marker"]).is_empty());
    assert_eq!(servers.replica.run::<i64>(&["TTL", "sg:1:{accounts}:marker"]), -1);
    servers.primary.kill();
    instance.wait_for_log("primaries have changed");
    await_look(&servers.replica);
    assert_eq!(alarms(&instance), [""; 0]);
}
