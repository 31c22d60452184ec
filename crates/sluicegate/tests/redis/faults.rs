//! What is promised of each fault under steady traffic.

use std::time::Duration;

use crate::scenarios;
use crate::traffic::{LIMIT, Report};

const TIMEOUT: Duration = Duration::from_millis(500);
/// For faults that must degrade nothing.
const PATIENT: Duration = Duration::from_secs(30);
/// What a loaded machine may add to a wait.
const SLACK: Duration = Duration::from_secs(1);

#[track_caller]
fn assert_outage(report: &Report, most_beyond_limit: usize) {
    assert!((1..report.requests).contains(&report.degraded), "{report:?}");
    assert!(report.worst_wait < TIMEOUT + SLACK, "{report:?}");
    assert!(report.recovery < Duration::from_secs(2), "{report:?}");
    assert!(report.beyond_limit <= most_beyond_limit, "{report:?}");
    assert_eq!(report.charged_twice, 0, "{report:?}");
}

#[track_caller]
fn assert_unnoticed(report: &Report) {
    assert_eq!(
        (report.degraded, report.beyond_limit, report.charged_twice, report.forgotten),
        (0, 0, 0, 0),
        "{report:?}"
    );
}

#[test]
fn a_freeze_admits_one_more_limit_at_most_and_loses_no_count() {
    let report = scenarios::freeze(TIMEOUT);
    assert_outage(&report, LIMIT);
    assert_eq!(report.forgotten, 0);
}

#[test]
fn a_restart_with_no_data_admits_two_more_limits_at_most() {
    assert_outage(&scenarios::kill_and_restart(TIMEOUT), 2 * LIMIT);
}

#[test]
fn lost_replies_never_charge_twice() {
    assert_outage(&scenarios::lost_replies(TIMEOUT), LIMIT);
}

#[test]
fn full_memory_is_an_outage_that_ends_when_there_is_room() {
    assert_outage(&scenarios::full_memory(TIMEOUT), LIMIT);
}

#[test]
fn a_sentinel_failover_is_followed() {
    assert_outage(&scenarios::sentinel_failover(TIMEOUT), LIMIT);
}

#[test]
fn a_cluster_replica_is_found_when_it_takes_over() {
    assert_outage(&scenarios::cluster_primary_lost(TIMEOUT), LIMIT);
}

#[test]
fn flushing_scripts_goes_unnoticed() {
    assert_unnoticed(&scenarios::script_flush(PATIENT));
}

#[test]
fn resharding_goes_unnoticed() {
    assert_unnoticed(&scenarios::resharding(PATIENT));
}
