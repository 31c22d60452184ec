//! What the server writes while it runs.

use std::fs::File;
use std::io::{BufRead, BufReader};

use serde_json::{Value, json};
use test_servers::{free_port, wait_for_port};

use crate::support::{Call, Sluicegate};
use crate::wire::Wire;

#[test]
fn a_flood_of_refusals_is_sampled_and_the_rest_are_counted_in_json() {
    let mut server = Sluicegate::with_rate("1/hour").args(["--log-format", "JSON"]).start();
    let mut client = Wire::connect(server.gate);
    for _ in 0..1001 {
        client.get("/");
        client.response();
    }
    server.signal("TERM");
    server.process.wait();

    let events: Vec<Value> = server.logs().lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    let refusals: Vec<_> = events.iter().filter(|event| event["message"] == "refused").collect();
    let left_out: u64 = events.iter().filter_map(|event| event["count"].as_u64()).sum();
    assert!(refusals.len() < 100);
    assert_eq!(refusals.len() as u64 + left_out, 1000);
    assert_eq!(
        ["limit", "client", "reason"].map(|field| &refusals[0][field]),
        ["default", "ip=127.0.0.1", "over-limit"]
    );
}

#[test]
fn a_clients_text_stays_on_its_line_and_its_key_is_masked() {
    let policy = r#"
        attributes.api_key = { header = "x-api-key", trust = "client" }
        limits.keys = { per = "api_key", rate = "0/hour" }
        limits.users = { per = "user", rate = "0/hour" }
    "#;
    let server = Sluicegate::with_policy(policy).args(["--log-level", "debug"]).start();
    assert_eq!(server.get("/?key=sk-live-1").header("x-api-key", "sk-live-1").send().status, 429);
    server.check(json!({"attributes": {"user": "a\nERROR forged \u{1b}[2J"}}));
    let logs = server.logs();
    assert!(logs.contains("api_key=sha256:") && logs.contains("limit=\"users\""), "{logs}");
    assert!(!logs.contains("sk-live-1") && !logs.contains("\nERROR") && !logs.contains('\u{1b}'), "{logs}");
}

#[test]
fn a_shadow_limit_logs_what_it_would_refuse() {
    let server = Sluicegate::with_policy("limits.trial = { rate = '1/hour', shadow = true }").start();
    assert_eq!([(); 2].map(|()| server.get("/").send().status), [200, 200]);
    assert_eq!(server.logs().matches("would have refused limit=\"trial\"").count(), 1);
}

#[test]
fn a_higher_level_leaves_refusals_out() {
    let server = Sluicegate::with_rate("0/hour").env("SLUICEGATE_LOG_LEVEL", "warn").start();
    assert_eq!(server.get("/").send().status, 429);
    assert!(!server.logs().contains("refused"));
}

#[test]
fn with_its_output_a_full_pipe_it_starts_refuses_answers_probes_and_stops() {
    let [gate, control] = [(); 2].map(|()| free_port());
    let launch =
        Sluicegate::with_rate("0/hour").args(["--listen", &gate.to_string(), "--control", &control.to_string()]);
    let full_pipe = "mkfifo pipe; exec 3<>pipe; dd if=/dev/zero of=pipe oflag=nonblock; exec >pipe 2>pipe";
    let (mut process, _folder) = launch.after_shell(full_pipe).spawn();
    wait_for_port(control);
    assert_eq!(Call::new("GET", &format!("http://127.0.0.1:{gate}/")).send().status, 429);
    assert_eq!(Call::new("GET", &format!("http://127.0.0.1:{control}/healthz")).send().status, 200);
    process.signal("TERM");
    assert!(process.wait().success());
}

#[test]
fn lines_that_a_stuck_reader_missed_are_counted_once_it_reads_again() {
    let launch = Sluicegate::with_policy("limits.api = { per = 'user', rate = '1/hour' }");
    let server = launch.args(["--log-format", "json"]).after_shell("mkfifo pipe; exec 2<>pipe").start();
    // An operator's actions are never sampled.
    let names = ('a'..='o').map(String::from).chain(["user".into()]);
    let reset = json!({"attributes": Value::from_iter(names.map(|name| (name, "u".repeat(250))))});
    for _ in 0..200 {
        assert_eq!(server.control("POST", "/v1/admin/reset").json(&reset).send().status, 200);
    }

    let mut written = 0;
    let mut lines = BufReader::new(File::open(server.path("pipe")).unwrap()).lines();
    let dropped = lines.find_map(|line| {
        let event: Value = serde_json::from_str(&line.unwrap()).unwrap();
        written += u64::from(event["message"] == "an operator reset a client");
        assert!(written < 200, "no line was dropped");
        event["count"].as_u64()
    });
    assert_eq!(dropped, Some(200 - written));
}
