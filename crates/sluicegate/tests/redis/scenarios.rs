//! Faults under steady traffic. The tests hold their reports to the promises, and `bench/faults` prints them.

use std::thread;
use std::time::Duration;

use test_servers::{Cluster, Redis, Relay, Sentinel, wait_until};

use crate::traffic::{Replies, Report, Traffic};

pub(crate) fn freeze(timeout: Duration) -> Report {
    let redis = Redis::start();
    let traffic = Traffic::start(&redis.url(), timeout);
    redis.freeze();
    outlast_the_cache(&traffic);
    redis.thaw();
    traffic.finish(Replies::Arrive)
}

pub(crate) fn restart_with_data(timeout: Duration) -> Report {
    kill_and_restart(Redis::start_durable(), timeout)
}

pub(crate) fn restart_with_no_data(timeout: Duration) -> Report {
    kill_and_restart(Redis::start(), timeout)
}

fn kill_and_restart(mut redis: Redis, timeout: Duration) -> Report {
    let traffic = Traffic::start(&redis.url(), timeout);
    redis.kill();
    outlast_the_cache(&traffic);
    redis.restart();
    traffic.finish(Replies::AreLost)
}

pub(crate) fn lost_replies(timeout: Duration) -> Report {
    let redis = Redis::start();
    let relay = Relay::start(redis.port());
    let traffic = Traffic::start(&relay.url(), timeout);
    relay.lose_replies(true);
    outlast_the_cache(&traffic);
    relay.lose_replies(false);
    traffic.finish(Replies::NeverCome)
}

/// The connections close while the calls that lost their replies still have time to be sent again.
pub(crate) fn cut_connections(timeout: Duration) -> Report {
    let redis = Redis::start();
    let relay = Relay::start(redis.port());
    let traffic = Traffic::start(&relay.url(), timeout);
    relay.lose_replies(true);
    thread::sleep(timeout / 5);
    relay.lose_replies(false);
    relay.cut();
    traffic.finish(Replies::AreLost)
}

pub(crate) fn script_flush(timeout: Duration) -> Report {
    let redis = Redis::start();
    let traffic = Traffic::start(&redis.url(), timeout);
    for _ in 0..3 {
        redis.run::<()>(&["SCRIPT", "FLUSH"]);
        traffic.flow();
    }
    traffic.finish(Replies::Arrive)
}

pub(crate) fn full_memory(timeout: Duration) -> Report {
    let redis = Redis::start();
    let traffic = Traffic::start(&redis.url(), timeout);
    redis.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    outlast_the_cache(&traffic);
    redis.run::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    traffic.finish(Replies::Arrive)
}

pub(crate) fn sentinel_failover(timeout: Duration) -> Report {
    let mut servers = Sentinel::start();
    let traffic = Traffic::start(&servers.url(), timeout);
    replicate(&servers.primary);
    servers.primary.kill();
    wait_until("the replica is promoted", || servers.primary_port() == servers.replica.port());
    traffic.finish(Replies::AreLost)
}

pub(crate) fn cluster_primary_lost(timeout: Duration) -> Report {
    let mut cluster = Cluster::start_with_replicas();
    let traffic = Traffic::start(&cluster.url(), timeout);
    replicate(&cluster.nodes[0]);
    cluster.nodes[0].kill();
    wait_until("the replica is promoted", || cluster.nodes[3].info("role").as_deref() == Some("master"));
    traffic.finish(Replies::AreLost)
}

/// Every slot that has keys goes to the next shard, a key at a time.
pub(crate) fn resharding(timeout: Duration) -> Report {
    let cluster = Cluster::start();
    let traffic = Traffic::start(&cluster.url(), timeout);
    let keys = |(shard, node): (usize, &Redis)| {
        node.run::<Vec<String>>(&["KEYS", "*"]).into_iter().map(move |key| (key, shard))
    };
    let keys = cluster.nodes.iter().enumerate().flat_map(keys);
    let slots: std::collections::BTreeMap<_, _> = keys.map(|(key, shard)| (cluster.slot_of(&key), shard)).collect();
    for (&slot, &from) in &slots {
        cluster.begin_move(slot, from, (from + 1) % 3);
        cluster.move_keys(slot, from, (from + 1) % 3, 1);
    }
    traffic.flow();
    for (&slot, &from) in &slots {
        cluster.finish_move(slot, from, (from + 1) % 3);
    }
    traffic.finish(Replies::Arrive)
}

/// Refusals are remembered for a second, which would hide what a shorter outage admits.
fn outlast_the_cache(traffic: &Traffic) {
    (0..5).for_each(|_| traffic.flow());
}

/// Waits until the replica has all that the primary has now. It still lacks whatever comes just before the fault.
fn replicate(primary: &Redis) {
    let number = |text: &str| text.parse::<u64>().unwrap();
    let written = number(&primary.info("master_repl_offset").unwrap());
    wait_until("the replica has caught up", || {
        let replica = primary.info("slave0").unwrap_or_default();
        replica.split(',').find_map(|field| field.strip_prefix("offset=")).is_some_and(|at| number(at) >= written)
    });
}
