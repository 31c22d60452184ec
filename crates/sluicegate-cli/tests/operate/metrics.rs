//! `/metrics` of a running server.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;
use test_servers::{Cluster, Redis, wait_until};

use crate::support::Sluicegate;
use crate::{assert_has, launch, succeeds};

#[test]
fn promtool_finds_no_fault_on_either_store_whatever_a_tier_is_called() {
    let redis = Redis::start();
    for url in ["memory".into(), redis.url()] {
        let policy = r#"limits.api = { rate = { default = "1/hour", 'a "b" \ é' = "2/hour" } }"#;
        let server = Sluicegate::with_policy(policy).args(["--store", &url]).start();
        server.get("/").send();
        let reply = server.control("GET", "/metrics").send();
        assert_eq!(reply.header("content-type"), Some("text/plain; version=0.0.4; charset=utf-8"));
        assert_has(&reply.body, r#"tier="a \"b\" \\ é""#);
        fs::write(server.path("metrics"), reply.body).unwrap();
        succeeds(
            Command::new("promtool").args(["check", "metrics"]).stdin(File::open(server.path("metrics")).unwrap()),
        );
    }
}

#[test]
fn an_outage_of_redis_and_its_end_both_show() {
    let mut redis = Redis::start();
    let server = launch(&redis.url()).start();
    let up = format!(r#"store_up{{primary="{}"}}"#, redis.address());
    assert_eq!(server.admits(&json!({"user": "ann"}), 3), 3);
    assert_eq!((server.metric(&up), server.metric("degraded_decisions_total")), (Some(1.0), Some(0.0)));
    assert!(server.metric("store_batch_size_sum") >= Some(3.0));
    assert!(server.metric("store_call_duration_seconds_sum") > Some(0.0));

    redis.kill();
    server.admits(&json!({"user": "bob"}), 9);
    wait_until("the breaker opens", || server.metric(&up) == Some(0.0));
    assert_eq!(server.metric("degraded_decisions_total"), Some(9.0));
    assert_eq!(server.metric("memory_keys"), Some(1.0));
    assert!(server.metric(r#"store_errors_total{kind="connection"}"#) > Some(0.0));
    assert_eq!(server.admin("GET", "status", None).json()["store"]["state"], "down");
    assert_eq!(["/healthz", "/readyz"].map(|probe| server.control("GET", probe).send().status), [200, 200]);

    redis.restart();
    wait_until("the breaker closes", || server.metric(&up) == Some(1.0));
}

#[test]
fn every_primary_of_a_cluster_is_polled() {
    let mut cluster = Cluster::start();
    cluster.nodes[1].run::<()>(&["CONFIG", "SET", "maxmemory", "64mb", "maxmemory-policy", "volatile-lru"]);
    let server = launch(&cluster.url()).start();
    (0..60).for_each(|user| assert_eq!(server.admits(&json!({"user": user}), 1), 1));

    for (index, node) in cluster.nodes.iter().enumerate() {
        let value = |name| server.metric(&format!(r#"redis_{name}{{primary="{}"}}"#, node.address()));
        wait_until("INFO shows the scripts", || value("script_seconds_total") > Some(0.0));
        assert!(value("script_calls_total") > Some(0.0) && value("memory_used_bytes") > Some(100_000.0));
        let expected = if index == 1 { [67_108_864.0, 1.0, 0.0] } else { [0.0; 3] };
        assert_eq!(["memory_max_bytes", "may_evict", "evicted_keys_total"].map(value), expected.map(Some));
    }
    cluster.nodes[2].kill();
    wait_until("one primary is down", || server.admin("GET", "status", None).json()["store"]["state"] == "partly-down");
}

#[test]
fn two_swaps_of_a_symlink_load_and_a_bad_third_shows_as_stale() {
    let folder = tempfile::tempdir().unwrap();
    let swap_to = |version: &str, rate: &str| {
        let at = |name: &str| folder.path().join(name);
        fs::create_dir(at(version)).unwrap();
        fs::write(at(version).join("policy.toml"), format!("limits.api.rate = '{rate}'")).unwrap();
        symlink(version, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
    };
    swap_to("..1", "1/hour");
    let policy = folder.path().join("policy.toml");
    symlink("..data/policy.toml", &policy).unwrap();
    let server = Sluicegate::serve().arg("--config").arg(policy).start();
    let reloads = |outcome| server.metric(&format!(r#"reloads_total{{outcome="{outcome}"}}"#)).unwrap();
    let client = json!({"ip": "192.0.2.1"});
    assert_eq!(server.admits(&client, 2), 1);

    for (version, rate, count) in [("..2", "2/hour", 1.0), ("..3", "3/hour", 2.0)] {
        swap_to(version, rate);
        wait_until("the policy reloads", || reloads("succeeded") == count);
        assert_eq!(server.admits(&client, 2), 1);
    }
    swap_to("..4", "fast");
    wait_until("the policy is stale", || server.metric("policy_stale") == Some(1.0));
    assert_eq!(reloads("failed"), 1.0);
    let status = server.admin("GET", "status", None).json();
    assert_has(status["reload_error"].as_str().unwrap(), "fast");
    assert_has(status["policy"]["limits"][0]["words"].as_str().unwrap(), "3 requests an hour");
    assert_eq!(server.metric(r#"limit_decisions_total{limit="api",tier="default",outcome="refused"}"#), Some(3.0));

    swap_to("..5", "4/hour");
    wait_until("the policy is mended", || server.metric("policy_stale") == Some(0.0));
}
