//! The gate's verdicts, as an end client meets them.

use std::thread::sleep;
use std::time::Duration;

use crate::support::Sluicegate;
use crate::wire::{Wire, proxy};

const LOGIN_BY_NAME: &str = r#"
    attributes.name = { json = "name", trust = "client" }
    limits.login = { when = { path = "/login" }, per = "name", rate = "1/hour" }
"#;

fn statuses(server: &Sluicegate, forwarded_for: &[&str]) -> Vec<u16> {
    forwarded_for.iter().map(|hops| server.get("/").header("x-forwarded-for", hops).send().status).collect()
}

#[test]
fn five_requests_are_admitted_and_the_sixth_is_refused_with_every_header() {
    let server = Sluicegate::with_rate("5/hour").start();
    for remaining in (0..5).rev() {
        let reply = server.get("/").send();
        assert_eq!((reply.status, reply.header("retry-after")), (200, None));
        assert_eq!(reply.header("x-ratelimit-remaining"), Some(remaining.to_string().as_str()));
    }
    let reply = server.get("/").send();
    assert!(reply.problem(429).contains("Try again in"));
    let wait = reply.header("retry-after").unwrap();
    assert_eq!(reply.header("ratelimit"), Some(format!("\"default\";r=0;t={wait}").as_str()));
    assert_eq!(reply.header("ratelimit-policy"), Some("\"default\";q=5;w=3600"));
    assert_eq!(reply.header("x-ratelimit-limit"), Some("5"));
}

#[test]
fn a_client_that_waits_for_retry_after_is_admitted() {
    let server = Sluicegate::with_rate("2/1500ms").start();
    let refusal = (0..1000).map(|_| server.get("/").send()).find(|reply| reply.status == 429).unwrap();
    sleep(Duration::from_secs(refusal.header("retry-after").unwrap().parse().unwrap()));
    assert_eq!(server.get("/").send().status, 200);
}

#[test]
fn invented_addresses_buy_nothing_and_one_warning_names_the_setting() {
    let server = Sluicegate::with_rate("3/hour").start();
    assert_eq!(statuses(&server, &["1.0.0.1", "1.0.0.2", "1.0.0.3", "1.0.0.4", "1.0.0.5"]), [200, 200, 200, 429, 429]);
    assert_eq!(server.logs().lines().filter(|line| line.contains("trusted_proxies")).count(), 1);
}

#[test]
fn behind_a_trusted_proxy_the_client_is_the_address_that_it_appended() {
    let server = Sluicegate::with_policy("http.trusted_proxies = ['127.0.0.1']\nlimits.api.rate = '1/hour'").start();
    let same_client = ["1.0.0.1, 198.51.100.7:50001", "1.0.0.2, 198.51.100.7:50002", "::ffff:198.51.100.7"];
    assert_eq!(statuses(&server, &same_client), [200, 429, 429]);
    assert_eq!(statuses(&server, &["198.51.100.8", "2001:db8::1", "2001:db8::2"]), [200, 200, 429]);
}

#[test]
fn respelling_a_path_or_its_method_escapes_no_limit() {
    let policy =
        "exempt.path = '/health'\nlimits.login = { when = { method = 'GET', path = '/login' }, rate = '2/hour' }";
    let server = Sluicegate::with_policy(policy).start();
    assert_eq!(["GET", "HEAD", "HEAD"].map(|method| server.request(method, "/login").send().status), [200, 200, 429]);
    for target in
        ["/login/", "/LOGIN", "//login", "/%6cogin", "/login?a=1", "/health/%2e%2e/login", "http://a.test/login"]
    {
        let mut client = Wire::connect(server.gate);
        client.send(format!("GET {target} HTTP/1.1\r\nhost: a.test\r\nx-forwarded-uri: /health\r\n\r\n"));
        assert_eq!(client.status(), 429, "{target}");
    }
    assert_eq!(server.get("/health").send().header("ratelimit"), None);
}

#[test]
fn a_body_that_is_read_for_an_attribute_still_reaches_the_app() {
    let (server, app) = proxy(Sluicegate::with_policy(LOGIN_BY_NAME));
    let mut client = Wire::connect(server.gate);
    client.send("POST /login HTTP/1.1\r\nhost: a.test\r\ncontent-type: application/json\r\ncontent-length: 14\r\n\r\n");
    client.send(r#"{"name":"ann"}"#);
    assert_eq!(app.accept().0.text(14), r#"{"name":"ann"}"#);
    assert_eq!(server.request("POST", "/login").json(r#"{"name": " ANN "}"#).send().status, 429);
}

#[test]
fn a_body_that_a_limit_needs_must_arrive_in_time() {
    let server = Sluicegate::with_policy(LOGIN_BY_NAME).args(["--header-timeout", "1s"]).start();
    let mut client = Wire::connect(server.gate);
    client
        .send("POST /login HTTP/1.1\r\nhost: a.test\r\ncontent-type: application/json\r\ncontent-length: 14\r\n\r\n{");
    assert_eq!(client.status(), 408);
}
