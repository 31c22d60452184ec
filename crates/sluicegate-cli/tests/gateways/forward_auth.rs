//! The forward-auth routes, asked directly.

use std::fs;

use crate::stack::policy;
use crate::support::{Call, Sluicegate};

const DIALECTS: [&str; 3] = ["nginx", "traefik", "caddy"];

fn login<'a>(server: &'a Sluicegate, dialect: &str) -> Call<'a> {
    let call = server.control("GET", &format!("/v1/forward-auth/{dialect}")).header("x-forwarded-method", "POST");
    call.header("x-forwarded-uri", "/login").header("x-forwarded-for", "198.51.100.7")
}

#[test]
fn the_dialects_share_counters_and_only_nginx_gets_403() {
    let server = Sluicegate::with_policy(&policy("")).start();
    assert_eq!(DIALECTS.map(|dialect| login(&server, dialect).send().status), [200; 3]);
    let replies = DIALECTS.map(|dialect| login(&server, dialect).send());
    assert_eq!(replies.each_ref().map(|reply| reply.status), [403, 429, 429]);
    assert!(replies.iter().all(|reply| reply.header("retry-after").is_some()));
    assert_eq!((replies[0].header("x-sluicegate-status"), replies[0].body.as_str()), (Some("429"), ""));
}

#[test]
fn an_unlisted_gateway_is_told_the_setting_and_charges_nothing() {
    let server = Sluicegate::with_rate("1/min").start();
    for dialect in DIALECTS {
        assert!(login(&server, dialect).send().problem(500).contains(r#"trusted_proxies = ["127.0.0.1"]"#));
    }
    for ip in ["127.0.0.1", "198.51.100.7"] {
        assert_eq!(server.check(serde_json::json!({"attributes": {"ip": ip}}))["allowed"], true);
    }
}

#[test]
fn a_check_that_does_not_describe_its_request_is_told_what_to_send() {
    let server = Sluicegate::with_policy(&policy("")).start();
    let check = || server.control("GET", "/v1/forward-auth/nginx").header("x-original-uri", "/healthz");
    assert!(check().header("x-forwarded-method", "GET").send().problem(400).contains("X-Forwarded-Uri"));
    assert!(check().header("x-forwarded-uri", "/").send().problem(400).contains("X-Forwarded-Method"));
}

#[test]
fn a_token_is_needed_once_it_is_set() {
    let server = Sluicegate::with_policy(&policy("")).env("SLUICEGATE_API_TOKEN", "secret").start();
    for dialect in DIALECTS {
        assert_eq!(login(&server, dialect).bearer("the-clients").send().status, 401);
        assert_eq!(
            login(&server, dialect).bearer("the-clients").header("x-sluicegate-token", "secret").send().status,
            200
        );
    }
}

#[test]
fn what_a_check_cannot_see_is_logged_once_each_across_reloads() {
    let first = policy("[attributes]\nemail = { json = 'email', trust = 'client' }\n[limits.one]\nconcurrency = 1\n");
    let server = Sluicegate::with_policy(&first).start();
    assert_eq!(login(&server, "caddy").send().status, 200);
    fs::write(server.path("policy.toml"), first + "[limits.two]\nconcurrency = 1").unwrap();
    server.signal("HUP");
    test_servers::wait_until("the new limit is named", || {
        login(&server, "caddy").send();
        server.logs().contains("`two` is skipped")
    });
    let log = server.logs();
    assert_eq!(["`one` is skipped", "never sees the body"].map(|line| log.matches(line).count()), [1, 1], "{log}");
}

#[test]
fn a_check_says_once_that_it_cannot_read_a_true_cost_and_turns_nothing_away_for_it() {
    let price = "[[prices]]\nwhen.path = '/login'\ncost = 1\nper_byte.requests = 1\nactual.requests = 'usage.total'\n";
    let server = Sluicegate::with_policy(&policy(price)).start();
    assert_eq!(DIALECTS.map(|own| login(&server, own).header("content-encoding", "gzip").send().status), [200; 3]);
    server.wait_for_log("`per_byte` and `actual` cannot work");
    assert_eq!(server.logs().matches("cannot work").count(), 1);
}

#[test]
fn no_answer_to_a_check_may_be_cached() {
    let server = Sluicegate::with_policy(&policy("")).start();
    let admitted = DIALECTS.map(|dialect| login(&server, dialect).send());
    let refused = DIALECTS.map(|dialect| login(&server, dialect).send());
    let malformed = server.control("GET", "/v1/forward-auth/caddy").send();
    for reply in admitted.iter().chain(&refused).chain([&malformed]) {
        assert_eq!(reply.header("cache-control"), Some("no-store"), "{reply:?}");
    }
}

#[test]
fn no_answer_of_a_gate_without_an_upstream_may_be_cached() {
    let server = Sluicegate::with_rate("1/hour").start();
    let replies = [(); 2].map(|()| server.get("/").send());
    let seen = replies.each_ref().map(|reply| (reply.status, reply.header("cache-control")));
    assert_eq!(seen, [(200, Some("no-store")), (429, Some("no-store"))]);
}
