//! Clients that are slow, idle or too many.

use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};

use test_servers::wait_until;

use crate::protocols::websocket;
use crate::support::Sluicegate;
use crate::wire::{CHUNKED, OK, ROOMY, Wire, begin, proxy};

const MORE_THAN_BUFFERS_HOLD: usize = 16 << 20;

#[test]
fn a_client_that_sends_nothing_is_closed_on_either_port() {
    let server = Sluicegate::with_rate(ROOMY).args(["--header-timeout", "200ms", "--idle-timeout", "1h"]).start();
    for port in [server.gate, server.control] {
        assert_eq!(Wire::connect(port).until_closed(), "");
    }
}

#[test]
fn a_client_that_trickles_its_headers_is_closed_even_after_a_good_request() {
    let server = Sluicegate::with_rate(ROOMY).args(["--header-timeout", "1s", "--idle-timeout", "1h"]).start();
    let mut client = begin(&server, "/");
    assert_eq!(client.status(), 200);
    let started = Instant::now();
    client.send("GET / HTTP/1.1\r\nx-slow: ");
    wait_until("the gate hangs up", || client.socket().write_all(b"a").is_err());
    assert!(started.elapsed() >= Duration::from_secs(1));
}

#[test]
fn an_idle_connection_outlasts_the_header_timeout_and_ends_at_its_own() {
    let server = Sluicegate::with_rate(ROOMY).args(["--header-timeout", "1s", "--idle-timeout", "3s"]).start();
    let started = Instant::now();
    let mut client = begin(&server, "/");
    assert_eq!(client.status(), 200);
    assert_eq!(client.until_closed(), "");
    assert!(started.elapsed() >= Duration::from_secs(3));
}

#[test]
fn a_slow_app_and_a_silent_websocket_outlast_the_connections_timeouts() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY).args(["--header-timeout", "1s", "--idle-timeout", "1s"]));
    let (mut chat, mut chat_app) = websocket(&server, &app);
    let mut client = begin(&server, "/");
    let (mut app, _) = app.accept();
    sleep(Duration::from_secs(2));
    app.send(OK);
    assert_eq!(client.status(), 200);
    chat.send("ping");
    assert_eq!(chat_app.text(4), "ping");
}

#[test]
fn a_response_on_which_nothing_moves_is_cut_off_at_both_ends() {
    let timeouts = ["--header-timeout", "1s", "--idle-timeout", "1s", "--upstream-timeout", "1s"];
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY).args(timeouts));
    let mut client = begin(&server, "/");
    let (mut app, _) = app.accept();
    app.send(CHUNKED);
    assert_eq!(client.head().status(), 200);
    assert_eq!((client.until_closed(), app.until_closed()), (String::new(), String::new()));
}

#[test]
fn past_the_cap_a_connection_waits_its_turn_and_the_probes_still_answer() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY).args(["--max-connections", "2"]));
    let (first, _first_app) = (begin(&server, "/1"), app.accept());
    let (_second, _second_app) = websocket(&server, &app);
    let mut third = begin(&server, "/3");
    server.wait_for_log("--max-connections");
    assert_eq!(server.control("GET", "/healthz").send().status, 200);
    assert!(!app.was_called());

    drop(first);
    assert_eq!(app.answer(200, "").line, "GET /3 HTTP/1.1");
    assert_eq!(third.status(), 200);
}

#[test]
fn at_the_cap_an_idle_connection_makes_way() {
    let flags = ["--max-connections", "1", "--header-timeout", "2s", "--idle-timeout", "1h"];
    let server = Sluicegate::with_rate(ROOMY).args(flags).start();
    let mut idle = begin(&server, "/");
    assert_eq!(idle.status(), 200);
    assert_eq!(server.get("/").send().status, 200);
    assert_eq!(idle.until_closed(), "");
}

#[test]
fn oversized_headers_are_431() {
    let server = Sluicegate::with_rate(ROOMY).start();
    assert_eq!(server.get("/").header("cookie", "a".repeat(60_000)).send().status, 200);
    let mut client = Wire::connect(server.gate);
    client.send(format!("GET / HTTP/1.1\r\ncookie: {}", "a".repeat(MORE_THAN_BUFFERS_HOLD)));
    assert_eq!(client.head().status(), 431);
}

#[test]
fn a_client_that_finishes_its_upload_before_it_reads_gets_its_refusal() {
    let server = Sluicegate::with_rate("0/hour").start();
    let mut client = Wire::connect(server.gate);
    client.send(format!("PUT / HTTP/1.1\r\nhost: a.test\r\ncontent-length: {MORE_THAN_BUFFERS_HOLD}\r\n\r\n"));
    client.send("a".repeat(MORE_THAN_BUFFERS_HOLD));
    let (response, _) = client.response();
    assert_eq!((response.status(), response.header("connection")), (429, Some("close")));
}

#[test]
fn a_connection_outlives_a_small_body_that_nobody_wanted() {
    let server = Sluicegate::with_rate("2/hour").start();
    let mut client = Wire::connect(server.gate);
    for status in [200, 200, 429, 429] {
        client.send("POST / HTTP/1.1\r\nhost: a.test\r\ncontent-length: 2\r\n\r\n");
        sleep(Duration::from_millis(20));
        client.send("hi");
        assert_eq!(client.status(), status);
    }
}

#[test]
fn pings_do_not_keep_an_idle_http2_connection() {
    const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    const GET: &[u8] = b"\0\0\x06\x01\x05\0\0\0\x01\x82\x86\x84\x01\x01a";
    const PING: &[u8] = b"\0\0\x08\x06\0\0\0\0\x0012345678";
    let timeouts = ["--header-timeout", "1s", "--idle-timeout", "1s", "--upstream-timeout", "1s"];
    let server = Sluicegate::with_rate("1/hour").args(timeouts).start();
    let mut client = Wire::connect(server.gate);
    client.send([PREFACE, GET].concat());
    wait_until("the gate hangs up", || client.socket().write_all(PING).is_err());
    assert_eq!(server.get("/").send().status, 429, "the request on it was admitted");
}
