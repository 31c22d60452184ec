//! Changing the policy and its account files under a running server.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;
use test_servers::wait_until;

use crate::support::Sluicegate;
use crate::wire::Wire;

const PLANS: &str = r#"
    accounts.files = ["accounts.csv"]
    attributes.api_key = { header = "x-api-key", trust = "accounts" }
    limits.api = { per = "api_key", rate = { default = "1/hour", pro = "9/hour" } }
"#;

fn rate(amount: u32) -> String {
    format!("limits.api.rate = '{amount}/hour'")
}

fn capacity(server: &Sluicegate) -> Value {
    server.check(json!({"attributes": {"ip": "127.0.0.1", "api_key": "k1"}, "peek": true}))["limits"][0]["limit"].take()
}

fn write(server: &Sluicegate, name: &str, text: &str) {
    fs::write(server.path(name), text).expect("a file in the test's folder");
}

#[test]
fn a_changed_policy_comes_into_force_and_keeps_usage() {
    let server = Sluicegate::with_policy(&rate(2)).start();
    assert_eq!([(); 3].map(|()| server.get("/").send().status), [200, 200, 429]);
    write(&server, "policy.toml", &rate(3));
    wait_until("the new rate is in force", || capacity(&server) == 3);
    assert_eq!([(); 2].map(|()| server.get("/").send().status), [200, 429]);
}

#[test]
fn two_symlink_swaps_load_and_an_invalid_third_leaves_the_last_good_policy() {
    let volume = TempDir::new().unwrap();
    let at = |name: &str| volume.path().join(name);
    // As the kubelet does it: a new folder, then an atomic rename of the link to it.
    let publish = |version: &str, policy: &str| {
        fs::create_dir(at(version)).unwrap();
        fs::write(at(version).join("policy.toml"), policy).unwrap();
        symlink(version, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
    };
    publish("..1", &rate(1));
    symlink("..data/policy.toml", at("policy.toml")).unwrap();
    let server = Sluicegate::serve().arg("--config").arg(at("policy.toml")).start();
    for amount in [2, 3] {
        publish(&format!("..{amount}"), &rate(amount));
        wait_until("the swap is in force", || capacity(&server) == amount);
    }

    publish("..4", "\nlimits.api.rate = 'fast'");
    server.wait_for_log("the last good policy stays in force");
    assert!(server.logs().contains("policy.toml, line 2"), "{}", server.logs());
    assert_eq!(capacity(&server), 3);
    publish("..5", &rate(5));
    wait_until("the mended policy is in force", || capacity(&server) == 5);
    assert_eq!(server.logs().matches("cannot reload").count(), 1);
}

#[test]
fn a_policy_that_is_emptied_removed_or_moved_to_another_store_changes_nothing() {
    let server = Sluicegate::with_policy(&rate(2)).start();
    let fails = |count| {
        wait_until("the reload fails", || server.logs().matches("cannot reload").count() == count);
        assert_eq!(capacity(&server), 2);
    };
    write(&server, "policy.toml", "");
    fails(1);
    fs::remove_file(server.path("policy.toml")).unwrap();
    fails(2);
    write(&server, "policy.toml", &format!("{}\nstore.max_memory = '8MiB'", rate(3)));
    fails(3);
    assert!(server.logs().contains("takes a restart"));
}

#[test]
fn an_upgrade_in_an_account_file_frees_a_refused_client_whatever_the_files_size() {
    let many: String = (0..60_000).map(|number| format!("another-key-{number},free\n")).collect();
    for others in ["", &many] {
        let accounts = |tier| format!("api_key,tier\nk1,{tier}\n{others}");
        let server = Sluicegate::with_policy(PLANS).file("accounts.csv", accounts("low")).start();
        let status = || server.get("/").header("x-api-key", "k1").send().status;
        assert_eq!([status(), status()], [200, 429]);
        write(&server, "accounts.csv", &accounts("pro"));
        wait_until("the upgrade is in force", || status() == 200);
    }
}

#[test]
fn a_policy_that_names_a_missing_account_file_loads_once_the_file_is_there() {
    let server = Sluicegate::with_policy(&rate(2)).start();
    write(&server, "policy.toml", PLANS);
    server.wait_for_log("cannot reload");
    write(&server, "accounts.csv", "api_key,tier\nk1,pro\n");
    wait_until("both files are in force", || capacity(&server) == 9);
}

#[test]
fn flags_still_beat_the_file_after_a_reload() {
    let server = Sluicegate::with_policy(&rate(2)).args(["--rate", "7/hour"]).start();
    write(&server, "policy.toml", &rate(3));
    server.wait_for_log("reloaded");
    assert_eq!(capacity(&server), 7);
}

#[test]
fn sighup_reloads_and_no_request_is_dropped_or_miscounted_meanwhile() {
    let server = Sluicegate::with_policy(&rate(1_000_000)).start();
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut client = Wire::connect(server.gate);
            for sent in (1..100_000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                client.get("/");
                assert_eq!(client.response().0.header("x-ratelimit-remaining"), Some(&*(1_000_000 - sent).to_string()));
            }
        });
        for count in 1..=10 {
            server.signal("HUP");
            wait_until("it has reloaded", || server.logs().matches("reloaded").count() == count);
        }
        is_done.store(true, Ordering::Relaxed);
    });
}
