//! Which address a request counts against.

use http::{HeaderName, HeaderValue};

use crate::support::{App, CLIENT, Call, Log, get};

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
    let log = Log::start();
    let calls = (0..5).map(|n| forwarded(format!("203.0.113.{n}")).peer("172.16.0.1"));
    assert_eq!(App::new(POLICY).statuses(calls).await, THREE_PASS);
    log.assert_one(&["172.16.0.1", "trusted_proxies"]);
}

#[cfg(feature = "metrics")]
#[tokio::test]
async fn each_request_that_an_untrusted_peer_forwards_is_counted() {
    let app = App::new(POLICY);
    app.statuses([forwarded(CLIENT), get("/"), forwarded("a").peer(CLIENT), forwarded("b").peer(CLIENT)]).await;
    assert!(app.http.limiter().metrics().contains("\nsluicegate_untrusted_forwards_total 2\n"));
}

#[tokio::test]
async fn an_entry_that_is_no_address_brings_one_warning() {
    let log = Log::start();
    assert_eq!(App::new(POLICY).statuses((0..5).map(|_| forwarded("unknown"))).await, THREE_PASS);
    log.assert_one(&["x-forwarded-for", "\"unknown\"", "no address"]);
}

#[tokio::test]
async fn a_proxy_that_does_not_send_the_named_header_brings_one_warning() {
    let (log, app) = (Log::start(), App::new(&format!("http.client_ip_header = 'X-Real-IP'\n{POLICY}")));
    assert_eq!(app.statuses((0..5).map(|n| forwarded(format!("203.0.113.{n}")))).await, THREE_PASS);
    log.assert_one(&["x-real-ip", "`client_ip_header`"]);
}

#[tokio::test]
async fn an_address_is_read_however_a_proxy_writes_it() {
    let cases = [
        ("x-forwarded-for", "2001:db8:a:1:2:3:4:5:50001", "2001:db8:a:1:2:3:4:5"),
        ("x-forwarded-for", "2001:db8::5:443", "2001:db8::5:443"),
        ("x-forwarded-for", "::ffff:198.51.100.7:443", "198.51.100.7"),
        ("x-forwarded-for", "\"[2001:db8::1%25eth0]:443\"", "2001:db8::1"),
        ("forwarded", "for=\"198.51.100.7:_hidden\"", "198.51.100.7"),
        ("cloudfront-viewer-address", "2001:db8:a:1:2:3:4:5:50001", "2001:db8:a:1:2:3:4:5"),
        ("cloudfront-viewer-address", "2001:db8::ff00:2:3:4:443", "2001:db8::ff00:2:3:4"),
        ("cloudfront-viewer-address", "[2001:db8::1]:443", "2001:db8::1"),
        ("cloudfront-viewer-address", "198.51.100.7:443", "198.51.100.7"),
    ];
    for (name, written, client) in cases {
        let app = App::new(&format!("http.client_ip_header = '{name}'\n{POLICY}"));
        assert_eq!(app.attribute("ip", get("/").peer("10.0.0.1").header(name, written)).await.unwrap(), client);
    }
}

/// The forms of 192.0.2.45 under NAT64, its local prefix, SIIT, the compatible form, 6to4 and Teredo.
const EMBEDDED: [&str; 6] = [
    "64:ff9b::192.0.2.45",
    "64:ff9b:1::c000:22d",
    "::ffff:0:192.0.2.45",
    "::192.0.2.45",
    "2002:c000:22d:ff00::1",
    "2001:0:4136:e378:8000:63bf:3fff:fdd2",
];

#[tokio::test]
async fn an_ipv4_client_inside_an_ipv6_address_has_its_own_counter() {
    let app = App::new("limits.api.rate = '1/min'");
    let neighbours = ["192.0.2.45", "64:ff9b::192.0.2.46", "64:ff9b::192.0.2.47", "::1"];
    assert_eq!(app.statuses(neighbours.map(|peer| get("/").peer(peer))).await, [200; 4]);
    assert_eq!(app.statuses(EMBEDDED.map(|peer| get("/").peer(peer))).await, [429; 6]);
}

#[tokio::test]
async fn an_embedded_address_can_be_blocked_but_earns_no_trust_or_exemption() {
    let calls = || EMBEDDED.map(|peer| get("/").peer(peer).header("x-forwarded-for", "192.0.2.9"));
    assert_eq!(App::new("block.ip = '192.0.2.0/24'").statuses(calls()).await, [403; 6]);
    let app = App::new("http.trusted_proxies = '192.0.2.0/24'\nexempt.ip = '192.0.2.0/24'\nlimits.api.rate = '0/s'");
    assert_eq!(app.statuses(calls()).await, [429; 6]);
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
