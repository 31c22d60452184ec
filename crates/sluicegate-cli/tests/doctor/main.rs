//! `sluicegate doctor`, through the binary, against real servers that each have something wrong.
#![cfg(test)]

use std::fs;
use std::process::Command;
use std::time::Duration;

use test_servers::{Certificate, Cluster, Redis, Relay, Sentinel, ShardingProxy, TlsRedis, free_port};

/// A timeout that a crowded machine does not come near.
const PATIENT: &str = "timeout = '5s'\n";
const BY_KEY_AND_TENANT: &str = "[limits.a]\nper = 'key'\nrate = '1/s'\n[limits.b]\nper = 'tenant'\nrate = '1/s'";

#[derive(Debug)]
struct Report {
    code: Option<i32>,
    text: String,
}

fn run(prepare: impl FnOnce(&mut Command) -> &mut Command) -> Report {
    let output = prepare(Command::new(env!("CARGO_BIN_EXE_sluicegate")).arg("doctor").env_clear()).output().unwrap();
    Report { code: output.status.code(), text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap() }
}

/// `store` is lines for the `[store]` table.
fn with_policy(url: &str, store: &str) -> Report {
    let file = tempfile::NamedTempFile::with_suffix(".toml").unwrap();
    fs::write(&file, format!("[store]\nurl = '{url}'\n{store}\n{BY_KEY_AND_TENANT}")).unwrap();
    run(|doctor| doctor.arg("--config").arg(file.path()).env("SECRET", "hunter2"))
}

fn examine(url: &str) -> Report {
    with_policy(url, PATIENT)
}

fn as_documented_user(url: &str) -> String {
    url.replace("://", "://sluicegate:PASSWORD@")
}

impl Report {
    /// How many findings have this grade and topic, and say these words.
    fn count(&self, grade_and_topic: &str, words: &str) -> usize {
        let lines = self.text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        lines.filter(|line| line.starts_with(grade_and_topic) && line.contains(words)).count()
    }

    #[track_caller]
    fn assert(&self, code: i32, grade_and_topic: &str, words: &str) {
        assert!(self.code == Some(code) && self.count(grade_and_topic, words) == 1, "{:?}\n{}", self.code, self.text);
        assert!(!self.text.contains("hunter2") && !self.text.contains("PASSWORD"), "{}", self.text);
    }
}

#[test]
fn a_sound_redis_under_the_documented_acl_passes_and_is_left_as_it_was() {
    let redis = Redis::start_with(&["--appendonly", "yes"]);
    redis.add_documented_user(&[]);
    let url = as_documented_user(&redis.url());
    for report in [run(|doctor| doctor.args(["--store", &url])), run(|doctor| doctor.env("SLUICEGATE_STORE", &url))] {
        for topic in ["version", "login", "TLS", "ACL", "sharding", "eviction", "persistence", "round trip"] {
            report.assert(0, &format!("ok {topic}"), "");
        }
    }
    assert_eq!(redis.run::<u64>(&["DBSIZE"]), 0);
    assert_eq!(redis.run::<Vec<test_servers::redis::Value>>(&["ACL", "LOG"]), []);
}

#[test]
fn it_needs_a_store_and_memory_needs_no_check() {
    run(|doctor| doctor).assert(1, "error:", "--store");
    run(|doctor| doctor.args(["--store", "memory"])).assert(0, "ok store", "nothing to contact");
    run(|doctor| doctor.args(["--store", "http://:hunter2@host"])).assert(1, "error:", "no known scheme");
}

#[test]
fn what_keeps_it_from_connecting_is_named_and_the_rest_is_not_checked() {
    let redis = Redis::start_with(&["--requirepass", "other"]);
    for (url, store, topic, words) in [
        (format!("redis://:hunter2@127.0.0.1:{}", free_port()), "", "connection", "cannot connect"),
        (redis.url(), "", "login", "store.password_env"),
        (redis.url(), "password_env = 'SECRET'", "login", "was refused"),
        (redis.url(), "password_env = 'UNSET'", "settings", "UNSET is not set"),
    ] {
        let report = with_policy(&url, store);
        report.assert(1, &format!("FAIL {topic}"), words);
        report.assert(1, "not checked the rest", "");
    }
}

#[test]
fn each_rule_of_the_documented_acl_is_missed_by_name() {
    let redis = Redis::start();
    let url = as_documented_user(&redis.url());
    let manual = include_str!("../../../../docs/redis.md");
    let acl = manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    for rule in acl.split(' ').filter(|rule| rule.starts_with('+') && *rule != "+info") {
        redis.add_documented_user(&[&rule.replace('+', "-")]);
        examine(&url).assert(1, "FAIL ACL", &format!("add `{rule}` to"));
    }
    for keys in ["~other:*", "~sg:1:{[0-9]*"] {
        redis.add_documented_user(&["resetkeys", keys]);
        examine(&url).assert(1, "FAIL ACL", "add `~sg:*` to");
    }
    redis.add_documented_user(&["-time", "-info"]);
    let report = with_policy(&url, &format!("{PATIENT}clock = 'caller'"));
    report.assert(0, "ok ACL", "");
    report.assert(0, "not checked eviction", "+info");
}

#[test]
fn eviction_and_no_persistence_are_warnings_and_a_server_that_takes_no_writes_fails() {
    let redis = Redis::start_with(&["--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"]);
    let report = examine(&redis.url());
    report.assert(0, "warning eviction", "maxmemory-policy noeviction");
    report.assert(0, "warning persistence", "appendonly yes");

    redis.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    examine(&redis.url()).assert(1, "FAIL scripts", "raise Redis's `maxmemory`");
    let replica = Redis::start_with(&["--replicaof", "127.0.0.1", &redis.port().to_string()]);
    examine(&replica.url()).assert(1, "FAIL scripts", "point the URL at the primary");
}

#[test]
fn a_certificate_that_is_not_trusted_fails_and_one_that_is_not_checked_warns() {
    let certificate = Certificate::self_signed("IP:127.0.0.1");
    let server = TlsRedis::start(&certificate, &[]);
    examine(&server.url).assert(1, "FAIL TLS", "store.ca_file");
    with_policy(&server.url, &format!("{PATIENT}ca_file = '{}'", certificate.path())).assert(0, "ok TLS", "trusted");
    with_policy(&server.url, &format!("{PATIENT}tls_verify = false")).assert(0, "warning TLS", "tls_verify");
}

#[test]
fn every_primary_of_a_cluster_is_examined_from_any_url() {
    let cluster = Cluster::start();
    cluster.nodes.iter().for_each(|node| node.add_documented_user(&["+cluster|slots", "+asking"]));
    cluster.nodes[2].add_documented_user(&["-asking"]);
    for url in [cluster.url(), cluster.nodes[0].url()] {
        let report = examine(&as_documented_user(&url));
        report.assert(1, "FAIL ACL", "add `+asking` to");
        assert_eq!((report.count("primary", ""), report.count("ok ACL", "")), (3, 2), "{}", report.text);
    }
}

#[test]
fn sentinels_are_each_asked_with_their_own_login() {
    let servers = Sentinel::start();
    servers.sentinel.run::<()>(&["ACL", "SETUSER", "default", ">hunter2"]);
    examine(&servers.url()).assert(1, "FAIL Sentinel", "store.sentinel_password_env");

    let one_is_down = servers.url().replace("://", &format!("://127.0.0.1:{},", free_port()));
    let report = with_policy(&one_is_down, &format!("{PATIENT}sentinel_password_env = 'SECRET'"));
    report.assert(0, "warning Sentinel", "cannot connect");
    report.assert(0, "ok persistence", "replica");
}

#[test]
fn the_round_trips_of_a_policy_through_envoy_are_held_against_the_timeout() {
    let proxy = ShardingProxy::start(true);
    let relay = Relay::start(proxy.port());
    relay.delay(Duration::from_millis(80));
    let report = with_policy(&relay.url(), "");
    report.assert(1, "FAIL round trip", "up to 2 in turn");
    report.assert(1, "not checked shards", "");
    report.assert(1, "ok ACL", "");

    let advised = report.text.split_once("`store.").unwrap().1.split('`').next().unwrap();
    with_policy(&relay.url(), advised).assert(0, "ok sharding", "by slot");
}

#[test]
fn a_lost_shard_fails_through_envoy() {
    let mut proxy = ShardingProxy::start(true);
    proxy.shards[1].kill();
    let report = examine(&proxy.url());
    assert!(report.code == Some(1) && report.count("FAIL", "cannot reach one of its shards") > 0, "{}", report.text);
}
