//! Getting in: passwords, ACLs, databases, sockets and TLS.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use sluicegate::{Account, Limiter, Settlement};
use tempfile::TempDir;
use test_servers::{Cluster, Process, Redis, Sentinel, free_port, wait_until};

use crate::cluster::own_every_slot;
use crate::support::{ALGORITHMS, Instance, PATIENT, degraded, per_user, policy, user};

fn start(url: &str, store: &str) -> Instance {
    Instance::start(url, &format!("{PATIENT}\n{store}"), &per_user("5/hour", ""))
}

fn works(url: &str, store: &str) -> bool {
    !start(url, store).check(&user("a")).degraded()
}

#[test]
fn a_database_number_and_a_unix_socket_are_used() {
    let folder = TempDir::new().unwrap();
    let socket = folder.path().join("redis.sock").display().to_string();
    let redis = Redis::start_with(&["--unixsocket", &socket]);
    assert!(works(&format!("{}/3", redis.url()), ""));
    assert_eq!(start(&format!("redis+unix://{socket}?db=3"), "").used(&user("a")), [1]);
    assert_eq!(redis.run::<u64>(&["DBSIZE"]), 0);
}

#[test]
fn a_password_comes_from_the_url_or_the_environment() {
    // Cargo sets this variable for the tests that it runs.
    let redis = Redis::start_with(&["--requirepass", env!("CARGO_PKG_NAME")]);
    assert!(works(&format!("redis://:{}@{}", env!("CARGO_PKG_NAME"), redis.address()), ""));
    assert!(works(&redis.url(), "password_env = 'CARGO_PKG_NAME'"));
    assert!(start(&redis.url(), "").log().contains("store.password_env"));
}

#[test]
fn a_password_file_is_read_again_when_it_changes() {
    let (redis, folder) = (Redis::start_with(&["--requirepass", "new secret"]), TempDir::new().unwrap());
    let file = folder.path().join("password");
    fs::write(&file, "old secret\n").unwrap();
    let instance = start(&redis.url(), &format!("password_file = '{}'", file.display()));
    assert!(instance.check(&user("a")).degraded());
    fs::write(&file, "new secret\r\n").unwrap();
    instance.wait_for_redis();
}

#[test]
fn a_refused_password_is_in_no_log_even_if_redis_quotes_it() {
    for args in [&["--requirepass", "other"][..], &["--rename-command", "AUTH", ""]] {
        let redis = Redis::start_with(args);
        let instance = start(&format!("redis://:hunter2@{}", redis.address()), "");
        let error = instance.run(instance.limiter.ban("user", "a", Duration::from_secs(1))).unwrap_err();
        let seen = format!("{} {error:?} {:?} {:?}", instance.log(), instance.limiter, instance.limiter.policy());
        assert!(seen.contains("password was refused") && !seen.contains("hunter2"), "{seen}");
    }
}

#[tokio::test]
async fn settings_that_cannot_work_are_errors_at_the_start() {
    let folder = TempDir::new().unwrap();
    let (notes, port) = (folder.path().join("notes.txt"), free_port());
    fs::write(&notes, "no certificate here").unwrap();
    for (scheme, store, words) in [
        ("redis", "password_env = 'SLUICEGATE_NO_SUCH_VARIABLE'".into(), "SLUICEGATE_NO_SUCH_VARIABLE is not set"),
        ("redis", format!("password_file = '{}'", folder.path().display()), "`store.password_file`: cannot use"),
        ("redis", format!("ca_file = '{}'", notes.display()), "start it with `rediss`"),
        ("rediss", format!("ca_file = '{}'", notes.display()), "no PEM certificate"),
    ] {
        let policy = policy(&format!("{scheme}://127.0.0.1:{port}"), &store, &per_user("5/min", ""));
        let error = Limiter::new(policy).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

/// Makes the user that the manual describes, with these rules too.
fn add_documented_user(redis: &Redis, more: &[&str]) {
    let manual = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/redis.md")).unwrap();
    let command = manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    redis.run::<()>(&command.split(' ').chain(more.iter().copied()).collect::<Vec<_>>());
}

#[test]
fn the_documented_acl_allows_everything_that_a_limiter_does() {
    let (node, cluster) = (Redis::start(), Cluster::start());
    add_documented_user(&node, &[]);
    cluster.nodes.iter().for_each(|node| add_documented_user(node, &["+cluster|slots", "+asking"]));
    let limit = |algorithm| {
        format!("[limits.{algorithm}]\nper = 'user'\nalgorithm = '{algorithm}'\nrate = '2/day'\nban = '1h'\n")
    };
    let limits = ALGORITHMS.map(limit).concat() + "[limits.jobs]\nper = 'user'\nconcurrency = 9";
    for url in [node.url(), cluster.url()].map(|url| url.replace("://", "://sluicegate:PASSWORD@")) {
        let [instance, other] = [(); 2].map(|()| Instance::start(&url, PATIENT, &limits));
        let (limiter, a) = (&instance.limiter, user("a").reserve());
        for cost in [0, 2] {
            let decision = instance.check(&a);
            assert!(instance.run(limiter.renew(decision.ticket().unwrap())).unwrap());
            assert!(instance.run(limiter.settle(decision.ticket().unwrap(), &Settlement::new().cost(cost))).unwrap());
        }
        assert_eq!(degraded(&instance.burst((0..20).map(|number| user(number % 3)))), 0);
        assert!(!instance.check(&a).allowed());
        instance.run(limiter.unban(&a)).unwrap();
        instance.run(limiter.reset(&a)).unwrap();
        instance.run(limiter.accounts().set("user", "c", Account::new().with("tier", "pro"))).unwrap();
        instance.run(limiter.ban("user", "b", Duration::from_secs(600))).unwrap();
        wait_until("the other instance has the ban", || !other.peek(&user("b")).allowed());
    }
    for redis in cluster.nodes.iter().chain([&node]) {
        assert_eq!(redis.run::<Vec<test_servers::redis::Value>>(&["ACL", "LOG"]), []);
    }
}

#[test]
fn sentinels_may_share_the_login_or_have_none() {
    let servers = Sentinel::start();
    add_documented_user(&servers.primary, &["+select"]);
    let url = servers.url().replace("://", "://sluicegate:PASSWORD@") + "/2";
    assert!(works(&url, ""));
    servers.sentinel.run::<()>(&[
        "ACL",
        "SETUSER",
        "sluicegate",
        "on",
        ">PASSWORD",
        "+sentinel|get-master-addr-by-name",
    ]);
    servers.sentinel.run::<()>(&["ACL", "SETUSER", "default", "off"]);
    assert!(works(&url, ""));
    assert!(!works(&servers.url(), ""));
}

/// Writes `NAME.crt` and `NAME.key`: a CA, or a certificate for 127.0.0.1 that `issuer` signs.
fn certify(folder: &Path, name: &str, issuer: Option<&str>) {
    let mut args = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt"
    );
    if let Some(issuer) = issuer {
        args += &format!(" -CA {issuer}.crt -CAkey {issuer}.key");
        args += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    }
    assert!(Process::spawn(Command::new("openssl").current_dir(folder).args(args.split(' '))).wait().success());
}

#[test]
fn tls_checks_a_private_ca_and_presents_a_client_certificate() {
    let folder = TempDir::new().unwrap();
    for (name, issuer) in [("ca", None), ("stranger", None), ("server", Some("ca")), ("client", Some("ca"))] {
        certify(folder.path(), name, issuer);
    }
    let (path, port) = (|file| folder.path().join(file).display().to_string(), free_port().to_string());
    let (certificate, key, ca) = (path("server.crt"), path("server.key"), path("ca.crt"));
    let tls = ["--tls-port", &port, "--tls-cert-file", &certificate, "--tls-key-file", &key, "--tls-ca-cert-file", &ca];
    let bus = free_port().to_string();
    let as_cluster = ["--cluster-enabled", "yes", "--cluster-port", &bus, "--tls-cluster", "yes"];
    let redis = Redis::start_with(&[&tls[..], &as_cluster].concat());
    own_every_slot(&redis);
    let url = format!("rediss://127.0.0.1:{port}");
    let client = format!("cert_file = '{}'\nkey_file = '{}'", path("client.crt"), path("client.key"));
    let trusting = |file| format!("ca_file = '{}'\n{client}", path(file));

    assert_eq!(degraded(&start(&url, &trusting("ca.crt")).burst((0..2000).map(user))), 0);
    assert!(works(&url.replace("rediss", "rediss+cluster"), &trusting("ca.crt")));
    assert!(!works(&url, &format!("ca_file = '{ca}'")), "no client certificate");
    assert!(start(&url, &trusting("stranger.crt")).log().contains("UnknownIssuer"));
    assert!(start(&url, &client).log().contains("store.ca_file"));
    assert!(!works(&url.replace("127.0.0.1", "localhost"), &trusting("ca.crt")), "the certificate has another name");
}
