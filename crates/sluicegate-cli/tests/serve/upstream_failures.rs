//! An app that is down, slow or broken.

use std::thread::sleep;
use std::time::Duration;

use crate::support::Sluicegate;
use crate::wire::{App, CHUNKED, OK, ROOMY, Wire, begin, proxy};

const UPLOAD: &str = "POST / HTTP/1.1\r\nhost: api.test\r\ntransfer-encoding: chunked\r\n\r\n";

fn impatient(timeout: &str) -> (Sluicegate, App) {
    proxy(Sluicegate::with_rate(ROOMY).args(["--upstream-timeout", timeout]))
}

/// A server whose pool holds the app's end that is returned.
fn with_a_pooled_connection() -> (Sluicegate, App, Wire) {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY).args(["--workers", "1"]));
    let mut client = begin(&server, "/");
    let (mut pooled, _) = app.accept();
    pooled.send(OK);
    assert_eq!(client.status(), 200);
    (server, app, pooled)
}

#[test]
fn an_app_that_is_down_is_502_with_the_cause_in_the_log_and_not_in_the_reply() {
    let address = format!("127.0.0.1:{}", test_servers::free_port());
    let server = Sluicegate::with_rate("5/hour").args(["--upstream", &address]).start();
    let reply = server.get("/").send();
    assert!(!reply.problem(502).contains(&address));
    assert_eq!(reply.header("x-ratelimit-remaining"), Some("4"));
    server.wait_for_log("Connection refused");
}

#[test]
fn a_response_that_is_not_http_or_an_upgrade_that_nobody_asked_for_is_502() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY));
    for response in ["", "-ERR unknown command\r\n", "HTTP/1.1 101 X\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n"] {
        let mut client = begin(&server, "/");
        app.accept().0.send(response);
        assert_eq!(client.status(), 502, "{response}");
    }
}

#[test]
fn an_app_that_does_not_answer_is_504_and_is_hung_up_on() {
    let (server, app) = impatient("1s");
    let mut client = begin(&server, "/");
    let (mut app, _) = app.accept();
    assert_eq!(client.status(), 504);
    assert_eq!(app.until_closed(), "");
}

#[test]
fn an_upload_that_keeps_moving_may_outlast_the_timeout() {
    let (server, app) = impatient("2s");
    let mut client = Wire::connect(server.gate);
    client.send(UPLOAD);
    let (mut app, _) = app.accept();
    for _ in 0..30 {
        client.send_chunk("a");
        assert_eq!(app.chunk(), "a");
        sleep(Duration::from_millis(100));
    }
    client.send_chunk("");
    app.send(OK);
    assert_eq!(client.status(), 200);
}

#[test]
fn an_upload_that_stalls_or_is_malformed_is_the_clients_fault() {
    let (server, app) = impatient("1s");
    for (body, status) in [("1\r\na\r\n", 408), ("1\r\na\r\nnonsense\r\n", 400), ("1\r\na\r\n0\r\n\r\n", 504)] {
        let mut client = Wire::connect(server.gate);
        client.send(UPLOAD);
        let _app = app.accept();
        client.send(body);
        assert_eq!(client.status(), status, "{body}");
    }
}

#[test]
fn a_response_that_breaks_off_is_not_passed_off_as_whole() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY));
    let mut client = begin(&server, "/");
    let (mut app, _) = app.accept();
    app.send(format!("{CHUNKED}4\r\npart\r\n"));
    assert_eq!((client.head().status(), client.chunk()), (200, "part".into()));
    drop(app);
    assert_eq!(client.until_closed(), "");
}

#[test]
fn a_get_goes_again_if_the_app_closes_a_pooled_connection_on_it() {
    let (server, app, mut pooled) = with_a_pooled_connection();
    let mut client = begin(&server, "/again");
    pooled.head();
    drop(pooled);
    let again = app.answer(200, "");
    assert_eq!((again.line.as_str(), again.header("host")), ("GET /again HTTP/1.1", Some("api.test")));
    assert_eq!(client.response().0.header("x-ratelimit-remaining"), Some("998"));
}

#[test]
fn a_post_is_never_sent_twice() {
    let (server, app, mut pooled) = with_a_pooled_connection();
    let mut client = Wire::connect(server.gate);
    client.send("POST /pay HTTP/1.1\r\nhost: api.test\r\ncontent-length: 0\r\n\r\n");
    pooled.head();
    drop(pooled);
    assert_eq!(client.status(), 502);
    assert!(!app.was_called());
}

#[test]
fn the_app_is_hung_up_on_when_the_client_leaves() {
    let (server, app) = impatient("1h");
    let client = begin(&server, "/");
    let (mut app, _) = app.accept();
    drop(client);
    assert_eq!(app.until_closed(), "");
}

#[test]
fn an_app_that_refuses_an_upload_early_is_heard() {
    let (server, app) = proxy(Sluicegate::with_rate(ROOMY));
    let mut client = Wire::connect(server.gate);
    client.send(UPLOAD);
    app.answer(413, "");
    assert_eq!(client.status(), 413);
}
