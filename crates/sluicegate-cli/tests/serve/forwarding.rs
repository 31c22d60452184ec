//! What the app gets, and what the client gets back.

use std::thread;

use crate::support::Sluicegate;
use crate::wire::{CHUNKED, Head, OK, ROOMY, Wire, begin, proxy};

const BEHIND_A_BALANCER: &str = "http.trusted_proxies = ['127.0.0.1']\nlimits.api.rate = '1000/hour'";
const CLAIMS: &str = "x-forwarded-for: 198.51.100.1\r\nx-forwarded-for: 198.51.100.2\r\nx-forwarded-proto: https\r\n\
    x-forwarded-host: www.test\r\nforwarded: for=198.51.100.1\r\nx-real-ip: 198.51.100.1\r\nx_forwarded_for: 1.1.1.1\r\n";

fn as_the_app_sees(launch: crate::support::Launch, request: &str) -> Head {
    let (server, app) = proxy(launch);
    let mut client = Wire::connect(server.gate);
    client.send(request);
    app.answer(200, "")
}

#[test]
fn the_app_gets_the_request_as_it_was_sent_and_the_client_gets_its_response_with_our_headers() {
    let (server, app) = proxy(Sluicegate::with_rate("5/hour"));
    let mut client = Wire::connect(server.gate);
    client.send("PATCH //A/%2e%2e/b/?q=%41 HTTP/1.1\r\nHost: api.test\r\nX-Own: 1\r\nContent-Length: 5\r\n\r\nhello");

    let (mut app, request) = app.accept();
    assert_eq!(request.line, "PATCH //A/%2e%2e/b/?q=%41 HTTP/1.1");
    assert_eq!([request.header("host"), request.header("x-own")], [Some("api.test"), Some("1")]);
    assert_eq!(app.text(5), "hello");
    app.send("HTTP/1.0 201 Created\r\nratelimit: \"own\";r=7\r\nlocation: /b\r\ncontent-length: 4\r\n\r\ndone");

    let (response, body) = client.response();
    assert_eq!((response.line.as_str(), body.as_str()), ("HTTP/1.1 201 Created", "done"));
    assert_eq!(response.header("location"), Some("/b"));
    assert_eq!(response.header("ratelimit"), Some("\"own\";r=7, \"default\";r=4;t=3600"));
}

#[test]
fn a_refused_request_never_reaches_the_app() {
    let (server, app) = proxy(Sluicegate::with_rate("0/hour"));
    assert_eq!(server.get("/").send().status, 429);
    assert!(!app.was_called());
}

#[test]
fn what_an_untrusted_peer_claims_of_its_origin_is_replaced() {
    let seen =
        as_the_app_sees(Sluicegate::with_rate(ROOMY), &format!("GET / HTTP/1.1\r\nhost: api.test\r\n{CLAIMS}\r\n"));
    assert_eq!(seen.header("x-forwarded-for"), Some("127.0.0.1"));
    assert_eq!(seen.header("x-forwarded-proto"), Some("http"));
    assert_eq!(seen.header("x-forwarded-host"), Some("api.test"));
    assert_eq!(["forwarded", "x-real-ip", "x_forwarded_for"].map(|name| seen.header(name)), [None; 3]);
}

#[test]
fn what_a_trusted_proxy_says_is_kept_and_its_address_appended() {
    let request = format!("GET / HTTP/1.1\r\nhost: api.test\r\n{CLAIMS}\r\n");
    let seen = as_the_app_sees(Sluicegate::with_policy(BEHIND_A_BALANCER), &request);
    assert_eq!(seen.header("x-forwarded-for"), Some("198.51.100.1, 198.51.100.2, 127.0.0.1"));
    assert_eq!(seen.header("x-forwarded-proto"), Some("https"));
    assert_eq!(seen.header("x-forwarded-host"), Some("www.test"));
}

#[test]
fn hop_by_hop_headers_stop_at_the_gate_in_both_directions() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY));
    let mut client = Wire::connect(server.gate);
    client.send(
        "GET / HTTP/1.1\r\nhost: api.test\r\nconnection: X-Hop, host\r\nconnection: x-forwarded-for\r\nx-hop: 1\r\n\
         keep-alive: timeout=5\r\nproxy-authorization: Basic eA==\r\nte: gzip\r\n\r\n",
    );
    let (mut app, seen) = app.accept();
    assert_eq!(
        ["connection", "x-hop", "keep-alive", "proxy-authorization", "te"].map(|name| seen.header(name)),
        [None; 5]
    );
    assert_eq!([seen.header("host"), seen.header("x-forwarded-for")], [Some("api.test"), Some("127.0.0.1")]);

    app.send(
        "HTTP/1.1 200 OK\r\nconnection: close, x-hop\r\nx-hop: 1\r\nkeep-alive: timeout=5\r\ncontent-length: 0\r\n\r\n",
    );
    let (response, _) = client.response();
    assert_eq!(["connection", "x-hop", "keep-alive"].map(|name| response.header(name)), [None; 3]);
}

#[test]
fn an_absolute_target_becomes_a_path_and_names_the_host() {
    for (target, line) in [("http://real.test/a?b", "GET /a?b HTTP/1.1"), ("http://real.test?b", "GET /?b HTTP/1.1")] {
        let request = format!("GET {target} HTTP/1.1\r\nhost: other.test\r\n\r\n");
        let seen = as_the_app_sees(Sluicegate::with_rate(ROOMY), &request);
        assert_eq!((seen.line.as_str(), seen.header("host")), (line, Some("real.test")));
    }
}

#[test]
fn the_host_is_the_upstreams_own_if_asked_or_if_the_client_sent_none() {
    let launch = Sluicegate::with_rate(ROOMY).arg("--rewrite-host");
    let seen = as_the_app_sees(launch, "GET / HTTP/1.1\r\nhost: api.test\r\n\r\n");
    assert!(seen.header("host").unwrap().starts_with("127.0.0.1:"));
    assert_eq!(seen.header("x-forwarded-host"), Some("api.test"));

    let seen = as_the_app_sees(Sluicegate::with_rate(ROOMY), "GET / HTTP/1.0\r\n\r\n");
    assert!(seen.header("host").unwrap().starts_with("127.0.0.1:"));
}

#[test]
fn a_request_that_could_be_read_in_two_ways_is_turned_away() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY));
    for (request, status) in [
        ("GET / HTTP/1.1\r\nhost: a.test\r\nhost: b.test\r\n\r\n", 400),
        ("POST / HTTP/1.1\r\nhost: a.test\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\nab", 400),
        ("CONNECT a.test:443 HTTP/1.1\r\nhost: a.test\r\n\r\n", 501),
    ] {
        let mut client = Wire::connect(server.gate);
        client.send(request);
        assert_eq!(client.head().status(), status, "{request}");
    }
    assert!(!app.was_called());
}

#[test]
fn the_app_is_never_given_two_lengths_for_one_body() {
    let request =
        "POST / HTTP/1.1\r\nhost: a.test\r\ncontent-length: 3\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n";
    let seen = as_the_app_sees(Sluicegate::with_rate(ROOMY), request);
    assert_eq!([seen.header("content-length"), seen.header("transfer-encoding")], [None, Some("chunked")]);
}

#[test]
fn bodies_stream_both_ways_at_once() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY));
    let mut client = Wire::connect(server.gate);
    client.send("GET / HTTP/1.1\r\nhost: api.test\r\ntransfer-encoding: chunked\r\n\r\n");
    let (mut app, _) = app.accept();
    app.send(CHUNKED);
    assert_eq!(client.head().status(), 200);
    for text in ["one", "two", ""] {
        client.send_chunk(text);
        assert_eq!(app.chunk(), text);
        app.send_chunk(text);
        assert_eq!(client.chunk(), text);
    }
}

#[test]
fn large_bodies_arrive_whole() {
    let body: String = (0..2_000_000).map(|number| format!("{number} ")).collect();
    let length = body.len();
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY));
    let echo = thread::spawn(move || {
        let (mut app, _) = app.accept();
        let body = app.text(length);
        app.send(format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n{body}"));
    });
    let mut client = Wire::connect(server.gate);
    client.send(format!("PUT / HTTP/1.1\r\nhost: api.test\r\ncontent-length: {length}\r\n\r\n{body}"));
    assert!(client.response().1 == body);
    echo.join().unwrap();
}

#[test]
fn a_response_to_head_keeps_its_length_and_has_no_body() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY));
    let mut client = Wire::connect(server.gate);
    client.send("HEAD / HTTP/1.1\r\nhost: api.test\r\nconnection: close\r\n\r\n");
    app.accept().0.send("HTTP/1.1 200 OK\r\ncontent-length: 1234\r\n\r\n");
    assert_eq!(client.head().header("content-length"), Some("1234"));
    assert_eq!(client.until_closed(), "");
}

#[test]
fn an_http_1_0_client_gets_a_chunked_response_unchunked() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY));
    let mut client = Wire::connect(server.gate);
    client.send("GET / HTTP/1.0\r\n\r\n");
    app.accept().0.send(format!("{CHUNKED}2\r\nok\r\n0\r\n\r\n"));
    assert_eq!(client.head().header("transfer-encoding"), None);
    assert_eq!(client.until_closed(), "ok");
}

#[test]
fn a_client_that_expects_100_is_told_to_send_only_if_it_is_admitted() {
    let (server, app) = proxy(Sluicegate::with_rate("1/hour"));
    let request = "PUT / HTTP/1.1\r\nhost: api.test\r\nexpect: 100-continue\r\ncontent-length: 2\r\n\r\n";
    let mut client = Wire::connect(server.gate);
    client.send(request);
    assert_eq!(client.head().status(), 100);
    client.send("hi");
    let (mut app, _) = app.accept();
    assert_eq!(app.text(2), "hi");
    app.send(OK);
    assert_eq!(client.status(), 200);
    client.send(request);
    assert_eq!(client.status(), 429);
}

#[test]
fn clients_share_a_connection_to_the_app() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY).args(["--workers", "1"]));
    let mut client = begin(&server, "/0");
    let (mut connection, _) = app.accept();
    for number in 1..10 {
        connection.send(OK);
        assert_eq!(client.status(), 200);
        client = begin(&server, &format!("/{number}"));
        assert_eq!(connection.head().line, format!("GET /{number} HTTP/1.1"));
    }
    connection.send(OK);
    assert_eq!(connection.until_closed(), "", "an idle connection is dropped");
}

#[test]
fn a_header_that_the_limiter_did_not_read_as_a_key_cannot_be_one_for_the_app() {
    let policy =
        "attributes.key = { header = 'x-api-key', trust = 'client' }\nlimits.api = { per = 'key', rate = '9/s' }";
    let request = "GET / HTTP/1.1\r\nhost: a.test\r\nX_Api_Key: k\r\nx_own: 1\r\n\r\n";
    let seen = as_the_app_sees(Sluicegate::with_policy(policy), request);
    assert_eq!([seen.header("x_api_key"), seen.header("x_own")], [None, Some("1")]);
}
