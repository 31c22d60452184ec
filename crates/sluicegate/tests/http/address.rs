//! Which address a request counts against.

use std::sync::{Arc, Mutex};

use http::{HeaderName, HeaderValue};
use tracing::field::Field;
use tracing::span;

use crate::support::{App, CLIENT, Call, get};

const POLICY: &str = "http.trusted_proxies = ['10.0.0.0/8']\nlimits.api.rate = '3/min'";
const THREE_PASS: [u16; 5] = [200, 200, 200, 429, 429];

fn forwarded(chain: impl AsRef<[u8]>) -> Call {
    get("/").peer("10.0.0.1").header("x-forwarded-for", chain)
}

#[tokio::test]
async fn an_invented_forwarding_header_gets_no_new_counter() {
    let direct = (0..5).map(|n| get("/").header("x-forwarded-for", format!("203.0.113.{n}")));
    assert_eq!(App::new(POLICY).statuses(direct).await, THREE_PASS);
    let appended = (0..5).map(|n| forwarded(format!("203.0.113.{n}, {CLIENT}")));
    assert_eq!(App::new(POLICY).statuses(appended).await, THREE_PASS);
    let second_line = (0..5).map(|n| forwarded(format!("203.0.113.{n}")).header("x-forwarded-for", CLIENT));
    assert_eq!(App::new(POLICY).statuses(second_line).await, THREE_PASS);
}

#[tokio::test]
async fn the_walk_steps_left_only_past_trusted_hops() {
    let app = App::new(POLICY);
    let cases: [(&[u8], &str); 10] = [
        (b"203.0.113.9, 198.51.100.7, 10.0.0.2", "198.51.100.7"),
        (b"198.51.100.7:50001", "198.51.100.7"),
        (b"[2001:db8::1]:443", "2001:db8::1"),
        (b"::ffff:198.51.100.7, ::ffff:10.0.0.2", "198.51.100.7"),
        (b"198.51.100.7 ,, \t10.0.0.2,", "198.51.100.7"),
        (b"\xff\xfe\", 198.51.100.7", "198.51.100.7"),
        (b"10.0.0.3, 10.0.0.2", "10.0.0.3"),
        (b"203.0.113.9, unknown, 10.0.0.2", "10.0.0.2"),
        (b"203.0.113.9, unknown", "10.0.0.1"),
        (b"", "10.0.0.1"),
    ];
    for (chain, client) in cases {
        assert_eq!(app.attribute("ip", forwarded(chain)).await.unwrap(), client, "{}", chain.escape_ascii());
    }
}

#[tokio::test]
async fn the_header_that_the_policy_names_is_the_only_one_read() {
    let app = App::new(&format!("http.client_ip_header = 'CF-Connecting-IP'\n{POLICY}"));
    let call = || forwarded("203.0.113.9").header("cf-connecting-ip", "198.51.100.7");
    assert_eq!(app.attribute("ip", call()).await.unwrap(), "198.51.100.7");
    assert_eq!(app.attribute("ip", call().peer(CLIENT)).await.unwrap(), CLIENT);
    assert_eq!(app.attribute("ip", forwarded("203.0.113.9")).await.unwrap(), "10.0.0.1");

    let app = App::new(&format!("http.client_ip_header = 'Forwarded'\n{POLICY}"));
    let chain = r#"for="203.0.113.9, proto=https;For="[2001:db8::1]:4711", for=10.0.0.2;by=10.0.0.1"#;
    assert_eq!(app.attribute("ip", forwarded("").header("forwarded", chain)).await.unwrap(), "2001:db8::1");
}

#[tokio::test]
async fn ports_and_one_ipv6_network_are_one_client() {
    let ports = (0..5).map(|n| forwarded(format!("198.51.100.7:5000{n}")));
    assert_eq!(App::new(POLICY).statuses(ports).await, THREE_PASS);
    let network = (1..6).map(|n| get("/").peer(&format!("2001:db8:0:1::{n}")));
    assert_eq!(App::new(POLICY).statuses(network).await, THREE_PASS);
}

#[tokio::test]
async fn mapped_addresses_are_their_ipv4_clients() {
    let peers = ["::ffff:192.0.2.1", "::ffff:192.0.2.2", "192.0.2.1", "192.0.2.2"];
    let app = App::new("limits.api.rate = '1/min'");
    assert_eq!(app.statuses(peers.map(|peer| get("/").peer(peer))).await, [200, 200, 429, 429]);
    let call = forwarded("198.51.100.7").peer("::ffff:10.0.0.1");
    assert_eq!(App::new(POLICY).attribute("ip", call).await.unwrap(), "198.51.100.7");
}

#[tokio::test]
async fn an_untrusted_balancer_is_one_client_and_one_warning() {
    let log = Arc::new(Log::default());
    let _listening = tracing::subscriber::set_default(log.clone());
    // With a lone subscriber, `tracing` lets whichever thread reaches an event first decide that nobody listens.
    let _second = tracing::Dispatch::new(Log::default());
    let calls = (0..5).map(|n| forwarded(format!("203.0.113.{n}")).peer("172.16.0.1"));
    assert_eq!(App::new(POLICY).statuses(calls).await, THREE_PASS);
    let lines = log.0.lock().unwrap();
    assert_eq!(lines.len(), 1, "{lines:?}");
    assert!(lines[0].contains("172.16.0.1") && lines[0].contains("trusted_proxies"), "{lines:?}");
}

/// Collects warnings.
#[derive(Default)]
struct Log(Mutex<Vec<String>>);

impl tracing::Subscriber for Log {
    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        *metadata.level() == tracing::Level::WARN
    }

    fn event(&self, event: &tracing::Event<'_>) {
        event.record(&mut |_: &Field, value: &dyn std::fmt::Debug| self.0.lock().unwrap().push(format!("{value:?}")));
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[test]
fn nothing_that_a_client_writes_changes_the_address_that_its_proxy_adds() {
    let scraps =
        [",", ";", "\"", "[", "]", ":", "%", "=", " ", "\t", "for=", "10.0.0.2", "::ffff:", "é"].map(str::as_bytes);
    let (rng, proxy) = (&mut test_servers::seeded(1), "10.0.0.1".parse().unwrap());
    for (name, written, added) in [
        ("x-forwarded-for", "203.0.113.9:80, [2001:db8::1%eth0]:443, 10.0.0.3", "198.51.100.7"),
        ("forwarded", r#"for="[2001:db8::1]:443";by=a, proto=http;For=10.0.0.3"#, "for=198.51.100.7"),
    ] {
        let policy = App::new(&format!("http.client_ip_header = '{name}'\n{POLICY}")).http.policy();
        let client_in = |line: &[u8]| {
            let headers = [(HeaderName::from_static(name), HeaderValue::from_bytes(line).ok()?)];
            Some(policy.client_address(proxy, &headers.into_iter().collect()).to_string())
        };
        let mut moved = 0;
        for _ in 0..10_000 {
            let written = test_servers::damaged(rng, written.as_bytes(), &scraps);
            let Some(alone) = client_in(&written) else { continue };
            moved += usize::from(alone != "2001:db8::1");
            let line = [&written, b", ".as_slice(), added.as_bytes()].concat();
            assert_eq!(client_in(&line).unwrap(), "198.51.100.7", "{}", line.escape_ascii());
        }
        assert!((1000..9900).contains(&moved), "{moved}");
    }
}
