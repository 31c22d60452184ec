//! The delays that `max_wait` would have caused.

use serde_json::{Value, json};

use crate::{Folder, visits};

const POLICY: &str = "limits.api = { rate = '2/s', max_wait = '2s' }";

/// One address sends seven at once, and another comes while they wait.
fn log() -> String {
    visits("192.0.2.1", [0; 7]) + &visits("192.0.2.2", [1])
}

#[test]
fn the_summary_and_the_report_say_how_many_would_wait_and_for_how_long() {
    let folder = Folder::new(POLICY, log());
    let summary = folder.json("");
    assert_eq!(summary["delays"], json!({"requests": 4, "median_ms": 1000, "p99_ms": 2000, "max_ms": 2000}));
    assert_eq!((&summary["requests"], &summary["refused"]), (&8.into(), &1.into()));
    let sentence = "It would delay 4 requests (50.0%): half by up to 1 s, 99% by up to 2 s, the longest by 2 s.";
    assert!(folder.text("--html report.html").contains(sentence));
    assert!(folder.read("report.html").contains(sentence));
    assert!(Folder::new("limits.api.rate = '2/s'", log()).json("").get("delays").is_none());
}

#[test]
fn decisions_are_printed_in_the_logs_order() {
    let lines = Folder::new(POLICY, log()).text("--decisions");
    let gist = |line| {
        let decision: Value = serde_json::from_str(line).unwrap();
        (decision["waited_ms"].as_u64().unwrap_or(0), decision["retry_after_ms"].as_u64().unwrap())
    };
    let expected = [(0, 0), (0, 0), (1000, 0), (1000, 0), (2000, 0), (2000, 0), (0, 3000), (0, 0)];
    assert_eq!(lines.lines().map(gist).collect::<Vec<_>>(), expected);
}

#[test]
fn a_policy_that_waits_is_compared_with_one_that_does_not_either_way_round() {
    let plain = "limits.api.rate = '2/s'";
    for (policy, baseline, change) in [(POLICY, plain, "newly_admitted"), (plain, POLICY, "newly_refused")] {
        let summary = Folder::new(policy, log()).with("old.toml", baseline).json("--baseline old.toml");
        assert_eq!(summary["comparison"][change], 4, "{summary}");
    }
}
