//! `on_disconnect = "hold"`, through the proxy.

use test_servers::{Redis, wait_until};

use crate::exactness::on_redis;
use crate::support::Sluicegate;
use crate::tickets::remaining;
use crate::wire::{CHUNKED, OK, Wire, begin, proxy};

const HOLD: &str = "limits.exports = { concurrency = 1, lease = '1h', on_disconnect = 'hold' }";

/// Hangs up, and waits until the gate has closed its end too.
pub(crate) fn leave(mut client: Wire) {
    client.socket().shutdown(std::net::Shutdown::Write).expect("an open socket");
    client.until_closed();
}

#[test]
fn a_client_that_stays_finds_its_slot_free_when_its_response_ends() {
    let (server, app) = proxy(Sluicegate::with_policy(HOLD));
    for _ in 0..3 {
        let mut client = begin(&server, "/");
        app.accept().0.send("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 2\r\n\r\nok");
        assert_eq!(client.response().1, "ok");
    }
}

#[test]
fn a_slot_outlasts_its_client_until_the_app_has_finished() {
    for has_begun in [false, true] {
        let (server, app) = proxy(Sluicegate::with_policy(HOLD));
        let mut client = begin(&server, "/");
        let (mut app, _) = app.accept();
        if has_begun {
            app.send(CHUNKED);
            client.head();
        }
        leave(client);
        if !has_begun {
            app.send(CHUNKED);
        }
        // More than the sockets hold, so the gate has read most of it.
        app.send_chunk(&"a".repeat(16 << 20));
        assert_eq!(server.get("/").send().status, 429);
        app.send_chunk("");
        wait_until("the slot is free", || remaining(&server) == 1);
    }
}

#[test]
fn an_app_that_never_finishes_loses_the_slot_after_ten_leases_or_the_upstream_timeout() {
    for (lease, timeout) in [("100ms", "1h"), ("1h", "1s")] {
        let launch = Sluicegate::with_policy(&HOLD.replace("1h", lease));
        let (server, app) = proxy(launch.args(["--upstream-timeout", timeout]));
        let client = begin(&server, "/");
        let (mut app, _) = app.accept();
        leave(client);
        assert_eq!(app.until_closed(), "");
        wait_until("the slot is free", || remaining(&server) == 1);
    }
}

#[test]
fn the_apps_cost_counts_though_its_client_has_left() {
    let tokens = "limits.tokens = { unit = 'tokens', rate = '1000/hour', cost_header = 'x-tokens' }";
    let (server, app) = proxy(Sluicegate::with_policy(&format!("{tokens}\n{HOLD}")));
    let client = begin(&server, "/");
    let (mut app, _) = app.accept();
    leave(client);
    app.send(OK.replace("content-length", "x-tokens: 900\r\ncontent-length"));
    wait_until("the cost is charged", || remaining(&server) == 100);
}

#[test]
fn a_stop_gives_back_a_slot_that_was_held_for_the_app() {
    let redis = Redis::start();
    let (mut holder, app) = proxy(on_redis(&redis, HOLD).args(["--drain-timeout", "100ms"]));
    let other = on_redis(&redis, HOLD).start();
    let (client, _app) = (begin(&holder, "/"), app.accept());
    leave(client);
    assert_eq!(remaining(&other), 0);
    holder.signal("TERM");
    assert!(holder.process.wait().success());
    assert_eq!(remaining(&other), 1);
}
