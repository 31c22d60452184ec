//! Slots, refunds and true costs, through the proxy.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;
use test_servers::{Redis, wait_until};

use crate::exactness::on_redis;
use crate::protocols::websocket;
use crate::streams::Stack;
use crate::support::Sluicegate;
use crate::wire::{CHUNKED, begin, proxy};

const ONE_SLOT: &str = "limits.exports = { concurrency = 1, lease = '1h' }";
const TOKENS: &str = r#"
    prices = [{ when = { path = "/chat" }, cost = { tokens = 100 } }]
    limits.tokens = { unit = "tokens", rate = "1000/hour", cost_header = "x-tokens" }
"#;

/// What the test's own address has left under the first limit.
pub(crate) fn remaining(server: &Sluicegate) -> u64 {
    let decision = server.check(json!({"attributes": {"ip": "127.0.0.1"}, "cost": 0, "peek": true}));
    assert_eq!(decision["degraded"], false);
    decision["limits"][0]["remaining"].as_u64().expect("a limit")
}

#[test]
fn a_slot_is_held_until_the_response_body_ends() {
    let (server, app) = proxy(Sluicegate::with_policy(ONE_SLOT));
    let mut client = begin(&server, "/");
    let (mut app, _) = app.accept();
    app.send(format!("{CHUNKED}4\r\npart\r\n"));
    assert_eq!((client.head().status(), client.chunk()), (200, "part".into()));
    assert_eq!(server.get("/").send().status, 429);
    app.send_chunk("");
    assert_eq!(client.chunk(), "");
    assert_eq!(remaining(&server), 1);
}

#[test]
fn a_slot_is_freed_when_either_side_leaves_before_or_during_the_response() {
    let (server, app) = proxy(Sluicegate::with_policy(ONE_SLOT));
    for (has_begun, client_leaves) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut client = begin(&server, "/");
        let (mut app, _) = app.accept();
        if has_begun {
            app.send(CHUNKED);
            client.head();
        }
        assert_eq!(remaining(&server), 0);
        drop(if client_leaves { client } else { app });
        wait_until("the slot is free", || remaining(&server) == 1);
    }
}

#[test]
fn a_websocket_holds_its_slot_until_it_closes() {
    let (server, app) = proxy(Sluicegate::with_policy(ONE_SLOT));
    let ends = websocket(&server, &app);
    assert_eq!(server.get("/").send().status, 429);
    drop(ends);
    wait_until("the slot is free", || remaining(&server) == 1);
}

#[test]
fn a_slot_is_renewed_while_its_holder_lives_and_expires_after_sigkill() {
    let redis = Redis::start();
    let limits = "limits.exports = { concurrency = 1, lease = '3s' }";
    let (mut holder, app) = proxy(on_redis(&redis, limits));
    let other = on_redis(&redis, limits).start();
    let _request = (begin(&holder, "/"), app.accept());
    sleep(Duration::from_secs(4));
    assert_eq!(remaining(&other), 0);
    holder.process.kill();
    wait_until("the slot expires", || remaining(&other) == 1);
}

#[test]
fn requests_that_the_drain_cuts_off_give_their_slots_back() {
    let redis = Redis::start();
    let limits = "limits.exports = { concurrency = 2, lease = '1h' }";
    let (mut holder, app) = proxy(on_redis(&redis, limits).args(["--drain-timeout", "0s"]));
    let other = on_redis(&redis, limits).start();
    let _requests = (begin(&holder, "/"), app.accept(), websocket(&holder, &app));
    assert_eq!(remaining(&other), 0);
    holder.signal("TERM");
    assert!(holder.process.wait().success());
    wait_until("the slots are free", || remaining(&other) == 2);
}

#[test]
fn a_stop_gives_back_thousands_of_slots() {
    let redis = Redis::start();
    let limits = "limits.exports = { concurrency = 6000, lease = '1h' }";
    let mut holder = Stack::start(on_redis(&redis, limits).args(["--drain-timeout", "0s", "--upstream-http2"]));
    let other = on_redis(&redis, limits).start();
    let mut clients = [(); 30].map(|()| holder.connect(1000));
    clients.iter_mut().for_each(|client| holder.leave_unread(client, "/silent", 200));
    wait_until("every slot is taken", || remaining(&other) == 0);
    holder.server.signal("TERM");
    assert!(holder.server.process.wait().success());
    assert_eq!(remaining(&other), 6000);
}

#[test]
fn a_stop_waits_for_redis_to_take_a_slot_back_and_says_so_if_it_never_does() {
    for comes_back in [true, false] {
        let redis = Redis::start();
        let launch = Sluicegate::with_policy(&format!("store.timeout = '1s'\n{ONE_SLOT}"));
        let (mut holder, app) = proxy(launch.args(["--store", &redis.url(), "--drain-timeout", "0s"]));
        let _request = (begin(&holder, "/"), app.accept());
        redis.freeze();
        holder.signal("TERM");
        if comes_back {
            wait_until("the first try fails", || {
                holder.logs().matches("WARN").count() > 1 || holder.process.exited().is_some()
            });
            redis.thaw();
        }
        assert!(holder.process.wait().success());
        assert_eq!(holder.logs().contains("expire with their `lease` unsettled=1"), !comes_back);
        if comes_back {
            assert_eq!(remaining(&on_redis(&redis, ONE_SLOT).start()), 1);
        }
    }
}

#[test]
fn the_apps_header_settles_the_true_cost_up_or_down() {
    let (server, app) = proxy(Sluicegate::with_policy(TOKENS));
    for (header, left) in [("x-tokens: 30\r\n", 970), ("", 870), ("x-tokens: many\r\n", 770), ("x-tokens: 5000\r\n", 0)]
    {
        let mut client = begin(&server, "/chat");
        app.answer(200, header);
        assert_eq!((client.status(), remaining(&server)), (200, left), "{header}");
    }
    assert_eq!(server.get("/chat").send().status, 429);
}

#[test]
fn a_streamed_response_may_give_its_cost_in_a_trailer() {
    let (server, app) = proxy(Sluicegate::with_policy(TOKENS));
    let mut client = begin(&server, "/chat");
    app.accept().0.send(format!("{CHUNKED}2\r\nhi\r\n0\r\nx-tokens: 7\r\n\r\n"));
    client.head();
    assert_eq!([client.chunk(), client.chunk()], ["hi", ""]);
    assert_eq!(remaining(&server), 993);
}

#[test]
fn only_failed_logins_count_and_a_hundred_parallel_guesses_get_five_tries() {
    let (server, app) = proxy(Sluicegate::with_policy("limits.login = { rate = '5/hour', refund_on = ['2xx'] }"));
    for _ in 0..8 {
        let mut client = begin(&server, "/login");
        app.answer(204, "");
        assert_eq!(client.head().status(), 204);
    }
    let mut guesses: Vec<_> = (0..100).map(|_| begin(&server, "/login")).collect();
    for _ in 0..5 {
        app.answer(401, "");
    }
    assert_eq!(guesses.iter_mut().map(|guess| guess.status()).filter(|status| *status == 429).count(), 95);
}

#[test]
fn the_gates_own_502_is_refunded_like_the_apps() {
    let (server, app) = proxy(Sluicegate::with_policy("limits.api = { rate = '5/hour', refund_on = ['5xx'] }"));
    let mut client = begin(&server, "/");
    drop(app.accept());
    assert_eq!((client.status(), remaining(&server)), (502, 5));
}
