//! Several processes on one Redis.

use serde_json::json;
use test_servers::{Redis, wait_until};

use crate::support::{Launch, Sluicegate};
use crate::wire::Wire;

/// The long timeout keeps a loaded machine from degrading a decision.
pub(crate) fn on_redis(redis: &Redis, limits: &str) -> Launch {
    Sluicegate::with_policy(&format!("store.timeout = '30s'\n{limits}")).args(["--store", &redis.url()])
}

/// All 2,000 requests are written, on 500 connections, before any response is read.
fn three_processes_admit_exactly_500_of_2000(algorithm: &str) {
    let redis = Redis::start();
    let limits = format!("limits.api = {{ rate = '500/365d', algorithm = '{algorithm}' }}");
    let servers = [(); 3].map(|()| on_redis(&redis, &limits).args(["--header-timeout", "2m"]).start());
    let mut clients: Vec<_> = servers.iter().cycle().take(500).map(|server| Wire::connect(server.gate)).collect();
    for client in &mut clients {
        client.send("GET / HTTP/1.1\r\nhost: api.test\r\n\r\n".repeat(4));
    }

    let responses = clients.iter_mut().flat_map(|client| [(); 4].map(|()| client.response().0));
    let (admitted, refused): (Vec<_>, Vec<_>) = responses.partition(|response| response.status() == 200);
    assert_eq!((admitted.len(), refused.len()), (500, 1500));
    assert!(refused.iter().all(|response| response.status() == 429));
    let told = admitted.iter().filter_map(|response| response.header("x-ratelimit-remaining")?.parse().ok());
    let mut told: Vec<u32> = told.collect();
    told.sort_unstable();
    assert_eq!(told, (0..500).collect::<Vec<_>>(), "each admitted request has a place of its own");
}

#[test]
fn a_sliding_log_is_exact() {
    three_processes_admit_exactly_500_of_2000("sliding-log");
}

#[test]
fn a_sliding_window_is_exact() {
    three_processes_admit_exactly_500_of_2000("sliding-window");
}

#[test]
fn a_token_bucket_is_exact() {
    three_processes_admit_exactly_500_of_2000("token-bucket");
}

#[test]
fn a_fixed_window_is_exact() {
    three_processes_admit_exactly_500_of_2000("fixed-window");
}

#[test]
fn started_while_redis_is_frozen_it_serves_and_does_not_claim_to_have_its_accounts() {
    let redis = Redis::start();
    redis.freeze();
    let server = Sluicegate::with_rate("1/hour").args(["--store", &redis.url()]).start();
    let (plain, strict) = ("/readyz", "/readyz?require=accounts");
    let get = |path| server.control("GET", path).send();
    assert_eq!([plain, strict, "/readyz?require=acounts"].map(|path| get(path).status), [200, 503, 400]);
    assert!(get(plain).body.starts_with("degraded"));
    for path in ["/v1/admin/accounts", "/v1/admin/accounts/user", "/v1/admin/accounts/user/ann"] {
        assert_eq!(get(path).status, 503, "{path}");
    }
    assert_eq!(server.get("/").send().status, 200);
    wait_until("the log says why", || server.logs().contains("accounts and bans in Redis are not loaded"));

    redis.thaw();
    wait_until("it has its accounts", || get(strict).status == 200);
    assert_eq!(get("/v1/admin/accounts/user/ann").status, 404);
    redis.freeze();
    assert_eq!(server.check(json!({"attributes": {"ip": "192.0.2.1"}}))["degraded"], true);
    assert_eq!([plain, strict].map(|path| get(path).body), ["ready\n"; 2]);
}

#[test]
fn with_redis_down_it_starts_is_ready_and_limits_locally_and_prints_no_password() {
    let url = format!("redis://:hunter2@127.0.0.1:{}", test_servers::free_port());
    let server = Sluicegate::with_rate("1/hour").args(["--store", &url, "--log-level", "debug"]).start();
    assert_eq!(["/healthz", "/readyz"].map(|probe| server.control("GET", probe).send().status), [200, 200]);
    assert_eq!([(); 2].map(|()| server.get("/").send().status), [200, 429]);
    assert_eq!(server.check(json!({"attributes": {"ip": "192.0.2.1"}}))["degraded"], true);
    assert!(!server.logs().contains("hunter2"));
}
