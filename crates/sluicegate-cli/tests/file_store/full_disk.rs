//! A disk with no room, made by capping the size of the server's files.

use std::fs;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::{Value, json};
use test_servers::wait_until;

use crate::Place;
use crate::support::Sluicegate;

/// It leaves room for the server's log and the database's header, and none for a page.
const NO_ROOM: Option<u64> = Some(4096);

fn cap_files(server: &Sluicegate, bytes: Option<u64>) {
    let cap = Rlimit { current: bytes, ..getrlimit(Resource::Fsize) };
    prlimit(Pid::from_raw(server.process.id() as i32), Resource::Fsize, cap).unwrap();
}

fn health(server: &Sluicegate) -> Value {
    server.control("GET", "/v1/admin/status").send().json()["store"].take()
}

fn has_metric(server: &Sluicegate, line: &str) -> bool {
    server.control("GET", "/metrics").send().body.lines().any(|own| own == line)
}

#[test]
fn a_full_disk_is_reported_once_fails_account_calls_and_mends_itself() {
    let place = Place::new();
    let mut server = place.launch().start();
    assert_eq!(server.set_account("early").json()["durable"], true);
    cap_files(&server, NO_ROOM);
    server.charge("ann");
    wait_until("a write fails", || has_metric(&server, "sluicegate_file_up 0"));

    assert!(server.set_account("late").problem(503).contains("store.db cannot be written"));
    let ban = json!({"attributes": {"user": "bob"}, "duration_ms": 60_000});
    server.control("POST", "/v1/admin/ban").json(ban).send().problem(503);
    let decision = server.charge("bob");
    assert_eq!([&decision["allowed"], &decision["degraded"]], [true, false]);
    assert!(!server.has_account("late"));
    let store = health(&server);
    assert!(store["state"] == "down" && store["errors"].as_u64() >= Some(3), "{store}");
    assert!(store["primaries"][0]["failure"].as_str().unwrap().contains("File too large"), "{store}");
    assert!(place.launch().fails().contains("is in use"), "the lock is kept while the database is closed");

    cap_files(&server, None);
    server.wait_for_log("the store's file is written again");
    assert!(has_metric(&server, "sluicegate_file_up 1") && health(&server)["state"] == "up");
    assert_eq!(server.logs().matches("file cannot be written;").count(), 1, "{}", server.logs());
    server.process.kill();
    let server = place.launch().start();
    assert_eq!((server.used("ann"), server.used("bob")), (1, 1));
    assert_eq!((server.has_account("early"), server.has_account("late")), (true, false));
}

#[test]
fn a_stop_that_cannot_save_says_so_and_leaves_the_file_usable() {
    let place = Place::new();
    let mut server = place.launch().start();
    server.charge("ann");
    assert_eq!(server.stop(), Some(0));
    let mut server = place.launch().after_shell("ulimit -S -f 8").start();
    server.charge("ann");
    assert_eq!((server.used("ann"), server.stop()), (2, Some(1)));
    assert!(server.logs().contains("error: the last counts are lost"), "{}", server.logs());
    assert_eq!(place.launch().start().used("ann"), 1);
}

#[test]
fn a_first_start_with_no_room_leaves_no_half_of_a_file() {
    let place = Place::new();
    assert!(place.launch().after_shell("ulimit -S -f 8").fails().contains("File too large"));
    assert!(fs::read(place.file()).unwrap().is_empty());
    assert_eq!(place.launch().start().used("ann"), 0);
}
