//! Certificates as hosts make them. Each refusal must name a setting that then works.

use test_servers::{Certificate, TlsRedis, free_port};

use crate::access::{start, works};
use crate::cluster::own_every_slot;
use crate::support::{degraded, user};

const LOOPBACK: &str = "IP:127.0.0.1";

fn trusting(certificate: &Certificate) -> String {
    format!("ca_file = '{}'\n", certificate.path())
}

#[track_caller]
fn assert_refused(url: &str, store: &str, advice: &str) {
    let instance = start(url, store);
    assert!(instance.check(&user("a")).degraded());
    assert!(instance.log().contains(advice));
}

#[test]
fn tls_checks_a_private_ca_and_presents_a_client_certificate() {
    let [ca, stranger] = [(); 2].map(|()| Certificate::self_signed(""));
    let [own, client] = [(); 2].map(|()| ca.issue(LOOPBACK));
    let (bus, ca_path) = (free_port().to_string(), ca.path());
    let of_clients = ["--tls-auth-clients", "yes", "--tls-ca-cert-file", &ca_path];
    let as_cluster = ["--cluster-enabled", "yes", "--cluster-port", &bus, "--tls-cluster", "yes"];
    let TlsRedis { redis, url } = TlsRedis::start(&own, &[&of_clients[..], &as_cluster].concat());
    own_every_slot(&redis);
    let client = format!("cert_file = '{}'\nkey_file = '{}'\n", client.path(), client.key_path());
    let both = trusting(&ca) + &client;

    assert_eq!(degraded(&start(&url, &both).burst((0..2000).map(user))), 0);
    assert!(works(&url.replace("rediss", "rediss+cluster"), &both));
    assert_refused(&url, &trusting(&ca), "store.cert_file");
    assert_refused(&url, &(trusting(&stranger) + &client), "UnknownIssuer");
    assert_refused(&url, &client, "store.ca_file");
    assert!(!works(&url.replace("127.0.0.1", "localhost"), &both), "the certificate has another name");
}

#[test]
fn a_self_signed_certificate_is_trusted_when_it_is_the_one_in_ca_file() {
    for names in [LOOPBACK, ""] {
        let [own, other] = [(); 2].map(|()| Certificate::self_signed(names));
        let server = TlsRedis::start(&own, &[]);
        assert!(works(&server.url, &trusting(&own)), "{names}");
        assert_refused(&server.url, &trusting(&other), "store.ca_file");
        assert_refused(&server.url, "", "store.ca_file");
    }
}

#[test]
fn the_name_to_verify_may_differ_from_the_address() {
    let (ca, self_signed) = (Certificate::self_signed(""), Certificate::self_signed("DNS:cache.example"));
    for (own, trusted) in [(&ca.issue("DNS:cache.example"), &ca), (&self_signed, &self_signed)] {
        let server = TlsRedis::start(own, &[]);
        let named = |name| format!("{}tls_server_name = '{name}'", trusting(trusted));
        assert_refused(&server.url, &trusting(trusted), "store.tls_server_name");
        assert!(works(&server.url, &named("cache.example")));
        assert_refused(&server.url, &named("other.example"), "cache.example");
    }
}

#[test]
fn checking_can_be_turned_off_with_a_warning() {
    let server = TlsRedis::start(&Certificate::self_signed("DNS:cache.example"), &[]);
    assert_refused(&server.url, "", "store.tls_verify = false");
    let instance = start(&server.url, "tls_verify = false");
    assert!(!instance.check(&user("a")).degraded());
    assert_eq!(instance.log().matches("`store.tls_verify` is false").count(), 1);
}

#[test]
fn a_plain_url_for_a_tls_port_is_told_to_use_rediss() {
    let server = TlsRedis::start(&Certificate::self_signed(LOOPBACK), &[]);
    assert_refused(&server.url.replace("rediss", "redis"), "", "`rediss`");
}
