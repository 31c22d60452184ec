//! A price with `actual`, through the proxy.

use std::net::TcpStream;

use test_servers::{Redis, wait_until};

use crate::disconnects::leave;
use crate::exactness::on_redis;
use crate::support::Sluicegate;
use crate::tickets::remaining;
use crate::wire::{Wire, begin, proxy};

const TOKENS: &str = "
    prices = [{ when.path = '/v1/**', cost.tokens = 2000, actual.tokens = 'usage.total_tokens' }]
    limits.tokens = { unit = 'tokens', rate = '60000/hour' }
";
const USAGE: &str = r#""usage":{"total_tokens":9000}"#;

fn streaming(content_type: &str) -> String {
    format!(
        "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: {content_type}\r\ntransfer-encoding: chunked\r\n\r\n"
    )
}

fn end_with_usage(app: &mut Wire) {
    app.send_chunk(&format!("\n\ndata: {{{USAGE}}}\n\ndata: [DONE]\n\n"));
    app.send_chunk("");
}

#[test]
fn one_huge_prompt_spends_the_budget_on_every_store() {
    let redis = Redis::start();
    let on_file = Sluicegate::with_policy(TOKENS).args(["--store", "file:counts.db"]);
    for launch in [Sluicegate::with_policy(TOKENS), on_file, on_redis(&redis, TOKENS)] {
        let (server, app) = proxy(launch);
        let mut client = begin(&server, "/v1/chat");
        let body = r#"{"usage":{"total_tokens":100010}}"#;
        let head = format!("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
        app.accept().0.send(format!("{head}\r\n\r\n{body}"));
        assert_eq!(client.response().1, body);
        wait_until("the cost is charged", || remaining(&server) == 0);
        assert_eq!(server.get("/v1/chat").send().status, 429);
    }
}

#[test]
fn each_piece_reaches_the_client_before_the_next_is_sent() {
    let (server, app) = proxy(Sluicegate::with_policy(TOKENS));
    let mut client = begin(&server, "/v1/chat");
    let (mut app, _) = app.accept();
    app.send(streaming("text/event-stream"));
    client.head();
    for piece in ["d", "ata: {\"usage\":{\"total_to", "kens\":90", "00}}", "\n\n", ""] {
        assert_eq!(remaining(&server), 58_000);
        app.send_chunk(piece);
        assert_eq!(client.chunk(), piece);
    }
    assert_eq!(remaining(&server), 51_000);
}

#[test]
fn the_app_is_asked_for_plain_text_and_the_usage_however_the_request_is_framed() {
    let (server, app) = proxy(Sluicegate::with_policy(TOKENS));
    let start = "POST /v1/chat/completions HTTP/1.1\r\nhost: a.test\r\naccept-encoding: gzip\r\n\
                 accept_encoding: br\r\nconnection: accept-encoding\r\n";
    let framings = [
        "content-length: 15\r\n\r\n{\"stream\":true}",
        "transfer-encoding: chunked\r\n\r\n9\r\n{\"stream\"\r\n6\r\n:true}\r\n0\r\n\r\n",
        "transfer-encoding: chunked\r\ntrailer: a\r\n\r\nf\r\n{\"stream\":true}\r\n0\r\na: b\r\n\r\n",
    ];
    for framing in framings {
        let mut client = Wire::connect(server.gate);
        client.send(format!("{start}{framing}"));
        let (mut app, head) = app.accept();
        assert_eq!((head.header("accept-encoding"), head.header("accept_encoding")), (Some("identity"), None));
        let body = match head.header("content-length") {
            Some(length) => app.text(length.parse().expect("a length")),
            None => app.chunk(),
        };
        assert_eq!(body, r#"{"stream":true,"stream_options":{"include_usage":true}}"#);
    }
}

#[test]
fn a_client_that_hangs_up_pays_the_true_cost() {
    for has_begun in [false, true] {
        let (server, app) = proxy(Sluicegate::with_policy(TOKENS));
        let mut client = begin(&server, "/v1/chat");
        let (mut app, _) = app.accept();
        if has_begun {
            app.send(streaming("text/event-stream"));
            client.head();
        }
        leave(client);
        if !has_begun {
            app.send(streaming("text/event-stream"));
        }
        end_with_usage(&mut app);
        wait_until("the cost is charged", || remaining(&server) == 51_000);
    }
}

#[test]
fn a_stop_waits_for_the_cost_of_a_client_that_has_left() {
    let redis = Redis::start();
    let (mut server, app) = proxy(on_redis(&redis, TOKENS).args(["--drain-timeout", "1h"]));
    let client = begin(&server, "/v1/chat");
    let (mut app, _) = app.accept();
    leave(client);
    server.signal("TERM");
    wait_until("the port is closed", || TcpStream::connect(server.gate).is_err());
    app.send(streaming("text/event-stream"));
    end_with_usage(&mut app);
    assert!(server.process.wait().success());
    assert_eq!(remaining(&on_redis(&redis, TOKENS).start()), 51_000);
}

#[test]
fn a_client_that_stalls_until_it_is_cut_off_pays_the_true_cost() {
    let (server, app) =
        proxy(Sluicegate::with_policy(TOKENS).args(["--idle-timeout", "1s", "--upstream-timeout", "1s"]));
    let _client = begin(&server, "/v1/chat");
    let (mut app, _) = app.accept();
    app.send(streaming("text/event-stream"));
    // More than the sockets hold, so this waits until the gate has given up on the client.
    app.send_chunk(&":".repeat(32 << 20));
    end_with_usage(&mut app);
    wait_until("the cost is charged", || remaining(&server) == 51_000);
}

#[test]
fn a_route_without_actual_ends_at_the_app_when_its_client_leaves() {
    let (server, app) = proxy(Sluicegate::with_policy(TOKENS));
    let client = begin(&server, "/other");
    let (mut app, _) = app.accept();
    leave(client);
    assert_eq!(app.until_closed(), "");
}

#[cfg(target_os = "linux")]
#[test]
fn a_reply_of_100_mb_in_one_string_is_read_in_flat_memory() {
    let peak_kib = |server: &Sluicegate| -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.id())).expect("its status");
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("its peak");
        line.trim_end_matches("kB").trim().parse().expect("a number")
    };
    for (content_type, start) in [("application/json", "{\"text\":\""), ("text/event-stream", "data: {\"text\":\"")] {
        let (server, app) = proxy(Sluicegate::with_policy(TOKENS));
        let mut client = begin(&server, "/v1/chat");
        let (mut app, _) = app.accept();
        app.send(streaming(content_type));
        app.send_chunk(start);
        client.head();
        let before = peak_kib(&server);
        let reading = std::thread::spawn(move || while !client.chunk().is_empty() {});
        let megabyte = "a".repeat(1_000_000);
        (0..100).for_each(|_| app.send_chunk(&megabyte));
        app.send_chunk(&format!("\",{USAGE}}}"));
        app.send_chunk("");
        reading.join().expect("the whole reply");
        let growth = peak_kib(&server) - before;
        assert_eq!(remaining(&server), 51_000);
        assert!(growth < 20 << 10, "{content_type} took {growth} KiB");
    }
}
