//! What is promised of each fault under steady traffic.

use std::time::Duration;

use crate::scenarios;
use crate::traffic::{INSTANCES, INTERVAL, LIMIT, Report};

const TIMEOUT: Duration = Duration::from_millis(500);
/// For faults that must degrade nothing.
const PATIENT: Duration = Duration::from_secs(30);
/// What a loaded machine may add to a wait.
const SLACK: Duration = Duration::from_secs(1);

/// `renewed` is what a spent client gets because Redis has lost its count. The outage itself gives it nothing.
#[track_caller]
fn assert_outage(report: &Report, renewed: usize) {
    assert!((1..report.requests).contains(&report.degraded), "{report:?}");
    assert!(report.worst_wait < TIMEOUT + SLACK, "{report:?}");
    assert!(report.recovery < Duration::from_secs(2), "{report:?}");
    assert_eq!((report.beyond_limit, report.charged_twice, report.not_written_back), (renewed, 0, 0), "{report:?}");
    let sent_in_a_timeout = INSTANCES * TIMEOUT.div_duration_f64(INTERVAL) as usize;
    assert!(report.lost_in_doubt <= sent_in_a_timeout, "{report:?}");
}

/// An outage in which Redis keeps its data.
#[track_caller]
fn assert_count_kept(report: &Report) {
    assert_outage(report, 0);
    assert_eq!(report.forgotten, 0, "{report:?}");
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
fn a_freeze_renews_no_limit_and_loses_no_charge() {
    assert_count_kept(&scenarios::freeze(TIMEOUT));
}

#[test]
fn a_restart_with_its_data_keeps_the_count() {
    assert_count_kept(&scenarios::restart_with_data(TIMEOUT));
}

#[test]
fn a_restart_with_no_data_renews_a_limit_once() {
    let report = scenarios::restart_with_no_data(TIMEOUT);
    assert_outage(&report, LIMIT);
    assert!(report.forgotten > 0, "{report:?}");
}

#[test]
fn lost_replies_never_charge_twice() {
    assert_count_kept(&scenarios::lost_replies(TIMEOUT));
}

#[test]
fn a_cut_connection_never_charges_twice() {
    assert_count_kept(&scenarios::cut_connections(TIMEOUT));
}

#[test]
fn full_memory_is_an_outage_that_ends_when_there_is_room() {
    assert_count_kept(&scenarios::full_memory(TIMEOUT));
}

#[test]
fn a_sentinel_failover_is_followed() {
    assert_outage(&scenarios::sentinel_failover(TIMEOUT), 0);
}

#[test]
fn a_cluster_replica_is_found_when_it_takes_over() {
    assert_outage(&scenarios::cluster_primary_lost(TIMEOUT), 0);
}

#[test]
fn flushing_scripts_goes_unnoticed() {
    assert_unnoticed(&scenarios::script_flush(PATIENT));
}

#[test]
fn resharding_goes_unnoticed() {
    assert_unnoticed(&scenarios::resharding(PATIENT));
}
