//! What RFC 9110 and 9112 ask of a gateway: `Host`, `Via` and interim responses.

use crate::support::Sluicegate;
use crate::wire::{OK, ROOMY, Wire, begin, proxy};

const HINTS: &str = "HTTP/1.1 103 Early Hints\r\nlink: </a.css>; rel=preload\r\nkeep-alive: timeout=5\r\n\r\n";

#[test]
fn every_form_of_a_valid_host_reaches_the_app() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY));
    for host in ["api.test", "API.test.:8080", "my_app:", "app2", "192.0.2.1:80", "[2001:db8::1]", "[::1]:8080"] {
        let mut client = Wire::connect(server.gate);
        client.send(format!("GET / HTTP/1.1\r\nhost: {host}\r\n\r\n"));
        assert_eq!(app.answer(200, "").header("host"), Some(host));
    }
}

#[test]
fn a_missing_or_invalid_host_is_400_and_costs_nothing() {
    let server = Sluicegate::with_rate("1/hour").start();
    let invalid = ["", "a b", "a/b", "user@a", "a:b", "a:1:2", "a?b", "a#b", "a\\b", "[::1", "[a]", "::1", ":80", "é"];
    let heads = invalid.map(|host| format!("GET / HTTP/1.1\r\nhost: {host}\r\n"));
    for head in heads.into_iter().chain(["GET / HTTP/1.1\r\n".into(), "GET http://a.test/ HTTP/1.1\r\n".into()]) {
        let mut client = Wire::connect(server.gate);
        client.send(format!("{head}\r\n"));
        assert_eq!(client.status(), 400, "{head}");
    }
    assert_eq!(server.get("/").send().status, 200);
}

#[test]
fn the_gate_adds_itself_to_via_with_the_version_that_it_was_sent() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY));
    for (rest, via) in [
        ("HTTP/1.1", "1.1 sluicegate"),
        ("HTTP/1.0", "1.0 sluicegate"),
        ("HTTP/1.1\r\nvia: 2 cdn\r\nvia: 1.1 edge", "2 cdn, 1.1 edge, 1.1 sluicegate"),
    ] {
        let mut client = Wire::connect(server.gate);
        client.send(format!("GET / {rest}\r\nhost: api.test\r\n\r\n"));
        assert_eq!(app.answer(200, "").header("via"), Some(via));
    }
}

#[test]
fn early_hints_reach_the_client_at_once_and_always_before_the_response() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY));
    let mut client = begin(&server, "/");
    let (mut app, _) = app.accept();
    app.send(HINTS);
    let hints = client.head();
    assert_eq!(hints.line, "HTTP/1.1 103 Early Hints");
    assert_eq!([hints.header("link"), hints.header("keep-alive")], [Some("</a.css>; rel=preload"), None]);

    app.send(format!("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 102 Processing\r\n\r\n{HINTS}{OK}"));
    assert_eq!([client.head().status(), client.head().status()], [102, 103]);
    assert_eq!(client.response().1, "ok");
}

#[test]
fn an_http_1_0_client_gets_no_interim_response() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY));
    let mut client = Wire::connect(server.gate);
    client.send("GET / HTTP/1.0\r\n\r\n");
    app.accept().0.send(format!("{HINTS}{OK}"));
    assert_eq!(client.status(), 200);
}
