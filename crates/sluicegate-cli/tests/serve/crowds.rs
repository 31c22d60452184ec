//! One client that wants every connection.

use std::net::SocketAddr;

use crate::protocols::websocket;
use crate::support::Sluicegate;
use crate::wire::{OK, ROOMY, Wire, begin, proxy};

/// No connection ends by itself while a test runs.
const PATIENT: [&str; 6] = ["--header-timeout", "1h", "--idle-timeout", "1h", "--upstream-timeout", "1h"];

fn begin_from(host: u8, port: SocketAddr, path: &str) -> Wire {
    let mut client = Wire::connect_from(host, port);
    client.get(path);
    client
}

#[test]
fn a_client_that_holds_every_connection_and_queues_for_more_keeps_nobody_out_of_either_port() {
    let server = Sluicegate::with_rate(ROOMY).args(PATIENT).args(["--max-connections", "4"]).start();
    for port in [server.gate, server.control] {
        let mut greedy: Vec<_> = (0..40).map(|_| Wire::connect_from(2, port)).collect();
        assert_eq!(begin_from(3, port, "/healthz").status(), 200);
        assert_eq!(greedy[0].until_closed(), "");
    }
}

#[test]
fn an_idle_connection_makes_way_before_a_busy_one_and_a_websocket_when_none_is_idle() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY).args(PATIENT).args(["--max-connections", "3"]));
    let (mut chat, mut chat_app) = websocket(&server, &app);
    let (mut busy, (mut busy_app, _)) = (begin(&server, "/"), app.accept());
    let mut idle = Wire::connect(server.gate);

    let _second = (begin_from(2, server.gate, "/"), app.accept());
    assert_eq!(idle.until_closed(), "");
    chat.send("ping");
    assert_eq!(chat_app.text(4), "ping");

    let _third = (begin_from(3, server.gate, "/"), app.accept());
    assert_eq!(chat.until_closed(), "");
    busy_app.send(OK);
    assert_eq!(busy.status(), 200);
}

#[test]
fn an_unlisted_balancer_has_every_connection_and_its_others_wait_their_turn() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY).args(PATIENT).args(["--max-connections", "10"]));
    let mut clients: Vec<_> = (0..30).map(|_| Wire::connect(server.gate)).collect();
    for client in &mut clients {
        client.send("GET / HTTP/1.1\r\nhost: api.test\r\nconnection: close\r\n\r\n");
    }
    for _ in 0..3 {
        let at_once: Vec<_> = (0..10).map(|_| app.accept().0).collect();
        assert!(!app.was_called());
        at_once.into_iter().for_each(|mut app| app.send("HTTP/1.1 204 X\r\nconnection: close\r\n\r\n"));
        clients.drain(..10).for_each(|mut client| assert_eq!(client.head().status(), 204));
    }
}

#[test]
fn a_trusted_proxy_never_makes_way() {
    let policy = "http.trusted_proxies = ['127.0.0.1']\nlimits.api.rate = '1000/hour'";
    let (server, app) = proxy(Sluicegate::with_policy(policy).args(PATIENT).args(["--max-connections", "2"]));
    let proxied = [(); 2].map(|()| (begin(&server, "/"), app.accept().0));
    let mut direct = begin_from(2, server.gate, "/");
    server.wait_for_log("--max-connections");
    let finished = proxied.map(|(mut client, mut app)| {
        app.send("HTTP/1.1 204 X\r\nconnection: close\r\n\r\n");
        assert_eq!(client.head().status(), 204);
        client
    });
    drop(finished);
    app.answer(200, "");
    assert_eq!(direct.status(), 200);
}

#[test]
fn under_a_low_limit_on_files_a_crowd_at_the_gate_leaves_some_for_others_and_the_log_names_the_limit() {
    let server = Sluicegate::with_rate(ROOMY).args(PATIENT).after_shell("ulimit -n 256").start();
    let _crowd: Vec<_> = (0..400).map(|_| Wire::connect(server.gate)).collect();
    assert_eq!(begin_from(2, server.gate, "/").status(), 200);
    assert_eq!(server.control("GET", "/healthz").send().status, 200);
    server.wait_for_log("raise the hard limit on open files");
}
