//! Meters and grants through restarts.

use std::fs;

use sluicegate::{Grant, Limiter, Request};

use crate::{API_KEY, MINUTE, Place, START, check};

const DAY: u64 = 24 * 60 * MINUTE;
const POLICY: &str = "limits.quota = { per = 'api_key', algorithm = 'fixed-window', rate = '10/month', overage = 5 }";

fn client() -> Request<'static> {
    Request::new().with("api_key", API_KEY)
}

/// What the rate, credit and overage paid for in each row.
async fn paid(limiter: &Limiter, period: &str) -> Vec<[u64; 3]> {
    let (mut report, mut rows) = (limiter.report("quota", period).await.unwrap(), Vec::new());
    while let Some(row) = report.next_row().await.unwrap() {
        rows.push([row.included(), row.credit(), row.overage()]);
    }
    rows
}

async fn grant(limiter: &Limiter) -> (bool, u64) {
    let granted = limiter.grant(&client(), "quota", &Grant::new("inv_1", 20)).await.unwrap();
    (granted.made, granted.credit)
}

async fn fill(place: &Place) {
    let limiter = place.open(POLICY);
    assert!(check(&limiter, &client().cost(12)).allowed());
    assert_eq!(grant(&limiter).await, (true, 20));
    place.pass(20 * DAY);
    assert!(check(&limiter, &client().cost(13)).allowed());
}

async fn assert_filled(place: &Place) {
    place.clock.set(START + 20 * DAY);
    let limiter = place.open(POLICY);
    assert_eq!((paid(&limiter, "last").await, paid(&limiter, "current").await), (vec![[10, 0, 2]], vec![[10, 3, 0]]));
    assert_eq!(grant(&limiter).await, (false, 17));
    assert_eq!([23, 22].map(|cost| check(&limiter, &client().cost(cost)).allowed()), [false, true]);
}

#[tokio::test]
async fn a_restart_keeps_totals_credit_and_the_ids_of_grants() {
    let place = Place::new();
    fill(&place).await;
    assert!(!String::from_utf8_lossy(&fs::read(&place.file).unwrap()).contains("hunter2"));
    assert_filled(&place).await;
}

/// Never make `meters.db` again: a release has written such files.
#[tokio::test]
async fn a_released_file_with_meters_is_read() {
    let place = Place::new();
    fs::write(&place.file, include_bytes!("meters.db")).unwrap();
    assert_filled(&place).await;
}

#[tokio::test]
async fn a_grant_is_on_disk_when_its_call_returns() {
    let (place, after_crash) = (Place::new(), Place::new());
    let limiter = place.open(POLICY);
    grant(&limiter).await;
    fs::copy(&place.file, &after_crash.file).unwrap();
    assert_eq!(grant(&after_crash.open(POLICY)).await, (false, 20));
}
