//! Stopping.

use std::net::TcpStream;

use test_servers::wait_until;

use crate::protocols::websocket;
use crate::support::Sluicegate;
use crate::wire::{OK, ROOMY, begin, proxy};

#[test]
fn sigterm_closes_the_port_and_idle_connections_and_lets_requests_in_flight_finish() {
    let (mut server, app) = proxy(Sluicegate::with_rate(ROOMY).args(["--drain-timeout", "1h"]));
    let mut idle = begin(&server, "/");
    app.answer(200, "");
    assert_eq!(idle.status(), 200);
    let mut busy = begin(&server, "/");
    let (mut app, _) = app.accept();

    server.signal("TERM");
    assert_eq!(idle.until_closed(), "");
    assert!(TcpStream::connect(server.gate).is_err());
    assert_eq!(server.control("GET", "/healthz").send().status, 200, "a failing probe would get it killed");
    app.send(OK);
    assert_eq!(busy.response().1, "ok");
    assert!(server.process.wait().success());
}

#[test]
fn during_the_delay_it_is_not_ready_but_serves_and_asks_clients_to_reconnect() {
    let mut server = Sluicegate::with_rate(ROOMY).args(["--drain-delay", "1h"]).start();
    assert_eq!(server.control("GET", "/readyz").send().status, 200);
    server.signal("TERM");
    wait_until("it is not ready", || server.control("GET", "/readyz").send().status == 503);
    assert_eq!(server.control("GET", "/healthz").send().status, 200);
    let (response, _) = begin(&server, "/").response();
    assert_eq!((response.status(), response.header("connection")), (200, Some("close")));

    server.signal("TERM");
    assert!(server.process.wait().success(), "a second signal stops it at once");
}

#[test]
fn ctrl_c_skips_the_delay() {
    let mut server = Sluicegate::with_rate(ROOMY).args(["--drain-delay", "1h"]).start();
    server.signal("INT");
    assert!(server.process.wait().success());
}

#[test]
fn what_outlasts_the_drain_timeout_is_cut_off() {
    let (mut server, app) = proxy(Sluicegate::with_rate(ROOMY).args(["--drain-timeout", "200ms"]));
    let (mut chat, _app) = websocket(&server, &app);
    server.signal("TERM");
    assert!(server.process.wait().success());
    assert_eq!(chat.until_closed(), "");
    assert!(server.logs().contains("--drain-timeout"));
}
