//! `sluicegate explain`.

use serde_json::{Value, json};

use crate::{Outcome, run};

const POLICY: &str = "
    exempt.path = '/healthz'
    http.trusted_proxies = '10.0.4.0/24'
    accounts.files = 'keys.csv'
    [attributes]
    api_key = { header = 'x-api-key', trust = 'accounts' }
    login = { body = 'email', trust = 'client' }
    client = { first_of = ['tenant', 'ip'] }
    [limits]
    api = { per = 'client', rate = { default = '60/min', pro = '600/min' } }
    login = { per = 'login', rate = '5/hour', when = { method = 'POST', path = '/login' } }";

fn explain(args: &[&str]) -> Outcome {
    let files = [("p.toml", POLICY), ("keys.csv", "api_key,tenant,tier\nhunter2,acme,pro")];
    let outcome = run(&files, &[&["explain", "--config", "p.toml"], args].concat());
    assert!(!outcome.out.contains("hunter2") && !outcome.err.contains("hunter2"), "{}{}", outcome.out, outcome.err);
    outcome
}

#[track_caller]
fn assert_says(args: &[&str], lines: &[&str]) {
    let outcome = explain(args);
    for line in lines {
        assert!(outcome.out.contains(line), "no `{line}` in:\n{}{}", outcome.out, outcome.err);
    }
}

#[test]
fn an_http_request_is_read_as_the_gate_reads_it() {
    assert_says(
        &["https://Example.com/Things/?a=1", "-H", "X-Api-Key: hunter2"],
        &[
            "host = example.com\n",
            "path = /things\n",
            "tier = pro (from the account of its api_key)",
            "Limits that apply\n  api: 600/min for tenant=acme",
            "Limits that do not\n  login: `when` does not match its method or path",
        ],
    );
    assert_says(&["-H", "x-api-key: invented"], &["api_key is ignored", "api: 60/min for ip=192.0.2.1"]);
    assert_says(&["/login", "-d", r#"{"email": "Ann@x.org"}"#], &["login: 5/hour for login=ann@x.org"]);
    assert_says(&["/login", "-d", "email=Ann%40x.org"], &["login: 5/hour for login=ann@x.org"]);
    assert_says(&["/login", "-d", "name=ann"], &["login: it has no login"]);
    assert_says(&["get", "/healthz"], &["it is exempt"]);
}

#[test]
fn a_forwarded_address_counts_only_from_a_trusted_peer() {
    for (peer, client) in [("10.0.4.7", "ip=203.0.113.9"), ("10.0.5.7", "ip=10.0.5.7")] {
        assert_says(&["--peer", peer, "-H", "X-Forwarded-For: 203.0.113.9"], &[client]);
    }
    assert!(explain(&["-H", "X-Forwarded-For: 203.0.113.9"]).err.contains("add it to `trusted_proxies`"));
}

#[test]
fn attributes_describe_a_request_alone_or_add_to_an_http_one() {
    assert_says(&["api_key=hunter2"], &["api: 600/min for tenant=acme"]);
    assert_says(&["tier=pro"], &["api: it has no client"]);
    assert_says(&["POST", "/login", "tier=pro", "login=a=b"], &["600/min for ip=192.0.2.1", "for login=a=b"]);
}

#[test]
fn json_says_which_limits_apply() {
    let explanation: Value = serde_json::from_str(&explain(&["--json", "tenant=acme"]).out).unwrap();
    let limits = explanation["limits"].as_array().unwrap().iter().map(|limit| [&limit["name"], &limit["applies"]]);
    assert_eq!(json!(limits.collect::<Vec<_>>()), json!([["api", true], ["login", false]]));
}

#[test]
fn a_request_that_cannot_be_read_says_what_to_write() {
    let cases: [(&[_], _); 4] = [
        (&["GET", "hunter2"], "word 2 of the request; write a method, one /path or URL, or NAME=VALUE"),
        (&["example.com/a?key=hunter2"], "word 1"),
        (&["-H", "hunter2"], "-H 'Name: value'"),
        (&["-H", "x-api-key: hunter2", "-H", "x-api-key: other"], "the gate would answer 400"),
    ];
    for (args, advice) in cases {
        let outcome = explain(args);
        assert!(outcome.code == Some(1) && outcome.err.contains(advice), "{}", outcome.err);
    }
}
