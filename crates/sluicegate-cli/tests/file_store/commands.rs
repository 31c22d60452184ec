//! Start-up, and the commands that need no server.

use std::fs;

use crate::support::{Sluicegate, binary};
use crate::{Place, QUOTA};

const NOTE: &str = "is only in memory, so a restart forgets what was used under `quota`; to keep it, set the store";

/// Runs a command beside `p.toml`, and returns whether it succeeded and all that it printed.
fn run(place: &Place, policy: &str, command: &str) -> (bool, String) {
    fs::write(place.0.path().join("p.toml"), policy).unwrap();
    let output = binary().args(command.split(' ')).current_dir(&place.0).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn offline_commands_neither_make_nor_change_the_file_and_work_beside_a_server() {
    let (place, policy) = (Place::new(), format!("store.url = 'file:store.db'\n{QUOTA}"));
    fs::write(place.0.path().join("log.jsonl"), r#"{"at_ms": 1800000000000, "attributes": {"user": "ann"}}"#).unwrap();
    let run_all = |finding: &str| {
        for command in
            ["validate p.toml", "explain -c p.toml user=ann", "replay -c p.toml log.jsonl", "doctor -c p.toml"]
        {
            let before = fs::read(place.file()).ok();
            let (passed, text) = run(&place, &policy, command);
            assert!(passed && !text.contains("only in memory"), "{command}: {text}");
            assert!(!command.starts_with("doctor") || text.contains(finding), "{text}");
            assert!(fs::read(place.file()).ok() == before, "{command} wrote to the file");
        }
    };
    run_all("it holds nothing yet");
    let mut server = place.launch().start();
    server.charge("ann");
    assert_eq!(server.set_account("ann").status, 200);
    run_all("a limiter has it open");
    server.process.kill();
    run_all("it is sound; counters: 1, accounts and operators' bans: 1");
}

#[test]
fn a_file_that_is_in_use_or_damaged_stops_a_start_and_fails_the_doctor() {
    let place = Place::new();
    let mut server = place.launch().start();
    assert!(place.launch().fails().contains("store.db is in use by another process"));
    assert_eq!(server.stop(), Some(0));

    let half = fs::read(place.file()).map(|bytes| bytes[..bytes.len() / 2].to_vec()).unwrap();
    fs::write(place.file(), &half).unwrap();
    assert!(place.launch().fails().contains("store.db is damaged"));
    for (url, words) in [("file:store.db", "store.db is damaged"), ("file:nowhere/store.db", "make its folder first")] {
        let (passed, text) = run(&place, QUOTA, &format!("doctor --store {url}"));
        assert!(!passed && text.contains(words), "{text}");
    }
    assert!(fs::read(place.file()).unwrap() == half);
}

#[test]
fn a_start_says_once_that_a_quota_is_only_in_memory_and_a_reload_if_it_adds_one() {
    let server = Sluicegate::with_policy(QUOTA).start();
    server.wait_for_log(NOTE);
    server.signal("HUP");
    server.wait_for_log("reloaded the policy");
    fs::write(server.path("policy.toml"), format!("{QUOTA}\nlimits.daily.rate = '5/day'")).unwrap();
    server.wait_for_log("under `quota` and `daily`");
    assert_eq!(server.logs().matches("only in memory").count(), 2);

    let mut saved = Sluicegate::with_policy(QUOTA).args(["--store", "file:here.db"]).start();
    assert_eq!(saved.stop(), Some(0));
    assert!(saved.path("here.db").exists() && saved.logs().contains("store    file:here.db"));
    assert!(!saved.logs().contains("only in memory"));
}

#[test]
fn validate_notes_a_quota_in_memory_and_still_passes_a_strict_check() {
    for (limit, is_noted) in [
        ("rate = '5/24h'", true),
        ("rate = { default = '5/s', pro = '9/month' }, algorithm = 'fixed-window'", true),
        ("rate = '5/23h'", false),
        ("concurrency = 5, lease = '48h'", false),
    ] {
        let policy = format!("limits.quota = {{ {limit} }}\nattributes.tier.jwt = 'plan'\njwt.secret_env = 'UNSET'");
        let (passed, text) = run(&Place::new(), &policy, "validate --strict p.toml");
        assert!(passed && text.contains(&format!("note: a quota of a day or more {NOTE}")) == is_noted, "{text}");
    }
}
