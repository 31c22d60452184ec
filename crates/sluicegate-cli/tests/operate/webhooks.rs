//! Delivery to receivers that fail, and by instances that die. The npm package's tests verify the signatures.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use test_servers::{Cluster, Receiver, Redis, free_port, wait_until};

use crate::support::{self, Launch, Sluicegate};
use crate::{assert_has, succeeds};

pub(crate) const SECRET: &str = "whsec_c2x1aWNlZ2F0ZSB0ZXN0IHNlY3JldCwgbm90IHJlYWw=";
const FAILED: &str = r#"webhook_attempts_total{outcome="failed"}"#;

fn policy(store: &str, port: u16) -> String {
    format!(
        "store = {{ url = '{store}', timeout = '10s', max_memory = '8MiB' }}
         events = {{ webhook_url = 'http://127.0.0.1:{port}/hooks?token=hunter2', secret_env = 'HOOK' }}
         limits.api = {{ per = 'user', rate = '1/hour', ban = '2h' }}"
    )
}

fn launch(store: &str, port: u16) -> Launch {
    Sluicegate::with_policy(&policy(store, port)).env("HOOK", SECRET)
}

fn ban(server: &Sluicegate, users: std::ops::Range<u64>) {
    for user in users {
        let body = json!({"attributes": {"user": user}, "duration_ms": 60_000});
        assert_eq!(server.admin("POST", "ban", Some(body)).status, 200);
    }
}

fn taken(receiver: &Receiver) -> Vec<Value> {
    let posts = receiver.posts().into_iter().filter(|post| post.was_taken);
    posts.map(|post| serde_json::from_str(&post.body).unwrap()).collect()
}

/// Waits until the receiver has taken the whole log, and checks that it took each event once and in order.
#[track_caller]
fn assert_delivered(server: &Sluicegate, receiver: &Receiver) {
    let logged = server.events("");
    wait_until("the last is taken", || taken(receiver).last() == logged.last());
    wait_until("none waits", || server.metric("webhook_backlog") == Some(0.0));
    assert_eq!(taken(receiver), logged);
}

#[test]
fn a_dead_and_then_failing_receiver_loses_nothing_and_shows_in_the_metrics() {
    let redis = Redis::start();
    redis.add_documented_user(&[]);
    for store in ["memory", "file:store.db", &format!("redis://sluicegate:PASSWORD@{}", redis.address())] {
        let port = free_port();
        let server = launch(store, port).start();
        ban(&server, 0..5);
        wait_until("the metrics show it", || {
            let [backlog, lag, failed] =
                ["webhook_backlog", "webhook_lag_seconds", FAILED].map(|name| server.metric(name));
            backlog == Some(5.0) && lag > Some(0.0) && failed > Some(0.0)
        });
        let receiver = Receiver::start(port);
        receiver.answer(Some(500));
        wait_until("it is tried again", || !receiver.posts().is_empty());
        receiver.answer(Some(200));
        assert_delivered(&server, &receiver);

        assert_eq!(receiver.posts()[0].headers["webhook-id"], taken(&receiver)[0]["id"]);
        assert_eq!(["webhook_lag_seconds", "webhook_lost_total"].map(|name| server.metric(name)), [Some(0.0); 2]);
        server.wait_for_log("takes events again");
        assert_eq!(server.logs().matches(&format!("the webhook at 127.0.0.1:{port} fails: ")).count(), 1);
        assert!(!server.logs().contains("hunter2") && !server.logs().contains(&SECRET[6..]));
    }
}

#[test]
fn three_instances_on_a_cluster_deliver_each_event_once() {
    let (cluster, receiver) = (Cluster::start(), Receiver::start(0));
    let servers = [(); 3].map(|()| launch(&cluster.url(), receiver.port()).start());
    std::thread::scope(|scope| {
        for (server, first) in servers.iter().zip([0, 10, 20]) {
            scope.spawn(move || ban(server, first..first + 10));
        }
    });
    assert_delivered(&servers[0], &receiver);
    assert_eq!(taken(&receiver).len(), 30);
}

#[test]
fn an_instance_keeps_its_lease_while_the_receiver_is_slow_and_another_takes_over_when_it_dies() {
    let (redis, receiver) = (Redis::start(), Receiver::start(0));
    let mut first = launch(&redis.url(), receiver.port()).start();
    ban(&first, 0..2);
    assert_delivered(&first, &receiver);
    receiver.answer(None);
    ban(&first, 2..4);
    wait_until("a request hangs", || receiver.posts().len() == 3);
    receiver.answer(Some(200));

    let second = launch(&redis.url(), receiver.port()).start();
    assert_eq!(first.admits(&json!({"user": "ann"}), 1), 1);
    wait_until("the slow receiver shows", || second.metric("webhook_lag_seconds") > Some(6.5));
    assert_eq!((receiver.posts().len(), second.metric("webhook_backlog")), (3, Some(2.0)));
    first.process.kill();
    assert_delivered(&second, &receiver);
    assert_eq!(receiver.posts()[2].body, receiver.posts()[3].body);
}

#[test]
fn a_file_keeps_what_waits_through_a_crash_and_its_cursor_through_a_stop() {
    let (folder, receiver) = (TempDir::new().unwrap(), Receiver::start(0));
    let start = || launch(&format!("file:{}/store.db", folder.path().display()), receiver.port()).start();
    let mut server = start();
    receiver.answer(None);
    ban(&server, 0..3);
    wait_until("a request hangs", || !receiver.posts().is_empty());
    server.process.kill();
    receiver.answer(Some(200));
    for users in [3..4, 4..5] {
        let mut server = start();
        ban(&server, users);
        assert_delivered(&server, &receiver);
        server.signal("TERM");
        assert!(server.process.wait().success());
    }
    assert_eq!(taken(&receiver).len(), 5);
}

#[test]
fn events_that_leave_a_full_log_undelivered_are_counted_once() {
    let redis = Redis::start();
    for store in ["memory".into(), redis.url()] {
        let receiver = Receiver::start(0);
        receiver.answer(Some(503));
        let server = launch(&store, receiver.port()).start();
        let attributes: serde_json::Map<_, _> = (0..60).map(|n| (format!("a{n}"), "x".repeat(250).into())).collect();
        for user in 0..80 {
            server.admin("PUT", &format!("accounts/user/{user}"), Some(json!({"attributes": attributes})));
        }
        redis.run::<()>(&["XTRIM", "sg:1:{events}:log", "MAXLEN", "50"]);
        let lost = 80 - server.events("").len();
        wait_until("the loss shows", || lost > 0 && server.metric("webhook_lost_total") == Some(lost as f64));
        receiver.answer(Some(200));
        assert_delivered(&server, &receiver);
        assert_eq!(server.metric("webhook_lost_total"), Some(lost as f64));
    }
}

#[test]
fn a_reload_sends_what_waits_to_a_corrected_url() {
    let (server, receiver) = (launch("memory", free_port()).start(), Receiver::start(0));
    ban(&server, 0..3);
    fs::write(server.path("policy.toml"), policy("memory", receiver.port())).unwrap();
    assert_delivered(&server, &receiver);
}

#[test]
fn a_server_needs_a_sound_secret_and_the_offline_commands_neither_need_it_nor_deliver() {
    let receiver = Receiver::start(0);
    for (secret, problem) in
        [("", "HOOK is not set"), ("whsec_hunter2!", "HOOK does not hold `whsec_` and a secret in base64")]
    {
        let output = launch("memory", receiver.port()).env("HOOK", secret).fails();
        assert!(output.contains(problem) && !output.contains("hunter2"), "{output}");
    }
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("p.toml"), policy("memory", receiver.port())).unwrap();
    fs::write(
        folder.path().join("log.jsonl"),
        "{\"at_ms\": 1800000000000, \"attributes\": {\"user\": \"ann\"}}\n".repeat(3),
    )
    .unwrap();
    for command in ["validate p.toml", "explain -c p.toml user=ann", "replay -c p.toml log.jsonl"] {
        let output = succeeds(support::binary().args(command.split(' ')).current_dir(&folder));
        assert!(!output.contains("hunter2"), "{output}");
    }
    assert!(receiver.posts().is_empty());
}

#[test]
fn a_wrong_events_table_says_what_to_write_and_repeats_no_url() {
    let with_secret = |url| format!("webhook_url = '{url}'\nsecret_env = 'HOOK'");
    for (table, advice) in [
        ("webhook_url = 'https://example.com/hunter2'".into(), "add secret_env"),
        ("secret_env = 'HOOK'".into(), "add its `webhook_url`"),
        (with_secret("example.com/hunter2"), "write a URL such as"),
        (with_secret("ftp://example.com/hunter2"), "write a URL such as"),
        (with_secret("https://example.com:99999/hunter2"), "write a URL such as"),
        (with_secret("https://ann:hunter2@example.com/"), "without a user or password"),
    ] {
        let error = format!("limits.api.rate = '1/s'\n[events]\n{table}").parse::<sluicegate::Policy>().unwrap_err();
        assert_has(&error.to_string(), advice);
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}
