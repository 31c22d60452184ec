//! `store.poll`: few commands while idle, with recovery and the count of instances unharmed.

use std::thread::sleep;
use std::time::Duration;

use sluicegate::Clock;
use test_servers::{Cluster, Redis, Sentinel, wait_until};

use crate::support::{Instance, PATIENT, admitted, calls, per_user, user};

fn start(url: &str, poll: &str) -> Instance {
    Instance::start(url, &format!("{PATIENT}\npoll = '{poll}'"), &per_user("100/hour", ""))
}

/// What these servers have run, in scripts or not, but for what Sentinels, replicas and this test say to them.
fn commands(servers: &[&Redis]) -> usize {
    let of = |redis: &&Redis| {
        let stats: String = redis.run(&["INFO", "commandstats"]);
        let lines = stats.lines().filter_map(|line| line.strip_prefix("cmdstat_")?.split_once(":calls="));
        let ours = lines.filter(|(name, _)| !["ping", "publish", "replconf", "client|setinfo"].contains(name));
        ours.map(|(_, rest)| rest.split(',').next().unwrap().parse::<usize>().unwrap()).sum::<usize>()
    };
    servers.iter().map(of).sum()
}

#[test]
fn an_idle_instance_sends_under_thirty_commands_for_each_poll() {
    let (node, watched, cluster) = (Redis::start(), Sentinel::start(), Cluster::start());
    let stores = [
        (node.url(), vec![&node]),
        (watched.url(), vec![&watched.primary]),
        (cluster.url(), cluster.nodes.iter().collect()),
    ];
    let _instances = stores.each_ref().map(|(url, _)| start(url, "4s"));
    // From the middle of one pause to the middle of the next.
    sleep(Duration::from_secs(2));
    let before = stores.each_ref().map(|(_, servers)| commands(servers));
    // A Sentinel keeps only a total, which includes what this test sends to read it.
    let to_sentinel = || watched.sentinel.info("total_commands_processed").unwrap().parse::<usize>().unwrap();
    let (first, second) = (to_sentinel(), to_sentinel());
    sleep(Duration::from_secs(4));
    assert!(to_sentinel() - second <= (second - first) + 2);
    for ((url, servers), before) in stores.iter().zip(before) {
        let sent = commands(servers) - before - servers.len();
        assert!((1..30).contains(&sent), "{url}: {sent}");
    }
}

#[test]
fn recovery_does_not_wait_for_the_next_poll() {
    let mut redis = Redis::start();
    let instance = start(&redis.url(), "1h");
    redis.kill();
    instance.wait_for_log("Redis is unavailable");
    redis.restart();
    instance.wait_for_redis();
    wait_until("it is counted again", || redis.run::<u64>(&["ZCARD", "sg:1:{instances}:live"]) == 1);
}

#[test]
fn a_failover_is_followed_without_waiting_for_the_next_poll() {
    for is_planned in [true, false] {
        let mut servers = Sentinel::start();
        let instance = start(&servers.url(), "1h");
        if is_planned {
            servers.fail_over()
        } else {
            servers.primary.kill()
        }
        wait_until("it has moved", || {
            !instance.peek(&user("a")).degraded() && instance.log().contains("primaries have changed")
        });
        assert!(!is_planned || !instance.log().contains("READONLY"), "it left before the old primary was demoted");
    }
}

#[test]
fn an_idle_connection_that_redis_closes_costs_no_decision_and_no_probe() {
    let redis = Redis::start_with(&["--timeout", "1"]);
    let instance = start(&redis.url(), "1h");
    let probes = calls(&redis, "evalsha");
    sleep(Duration::from_secs(4));
    assert_eq!(calls(&redis, "evalsha"), probes);
    assert!(!instance.check(&user("a")).degraded());
    instance.run(instance.limiter.ban("user", "b", Duration::from_secs(600))).unwrap();
    assert_eq!(instance.log(), "");
}

#[test]
fn an_instance_that_polls_seldom_is_counted_until_its_next_poll_is_overdue() {
    for (now_ms, share) in [(1_060_000, 50), (1_070_000, 100)] {
        let (mut redis, clock) = (Redis::start(), Clock::manual(1_000_000));
        let start = |poll| {
            let store = format!("{PATIENT}\nclock = 'caller'\n{poll}");
            Instance::on_clock(&redis.url(), &store, &per_user("100/hour", ""), clock.clone())
        };
        drop(start("poll = '60s'"));
        clock.set(now_ms);
        let usual = start("");
        let lasts_ms: u64 = redis.run(&["PTTL", "sg:1:{instances}:live"]);
        assert!(lasts_ms <= 5000);
        redis.kill();
        assert_eq!(admitted(&usual.burst((0..200).map(|_| user("a")))), share);
    }
}

#[test]
fn a_frequent_heartbeat_does_not_shorten_the_life_of_a_rare_one() {
    let redis = Redis::start();
    let _instances = ["1h", "1s"].map(|poll| start(&redis.url(), poll));
    assert!(redis.run::<u64>(&["TTL", "sg:1:{instances}:live"]) > 3500);
}
