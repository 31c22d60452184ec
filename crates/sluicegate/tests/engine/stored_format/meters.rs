//! The same for meters, and `meters.json`.

use sluicegate::Grant;

use super::*;

const DAY: u64 = 86_400_000;
const POLICY: &str = "[limits.quota]
per = ['tenant', 'api_key']
algorithm = 'fixed-window'
rate = '10/month'
overage = 100
notify_at = '80%'
lease = '1h'";

fn released() -> State {
    serde_json::from_str(include_str!("meters.json")).unwrap()
}

fn acme() -> Request<'static> {
    Request::new().with("tenant", "acme").with("api_key", "k-1")
}

/// The sums of the rate, credit and overage in each row of a report by day.
async fn days(f: &Fixture, period: &str) -> Result<Vec<[u64; 3]>, sluicegate::Error> {
    let (mut report, mut rows) = (f.limiter.report("quota", period).await?.by_day(), Vec::new());
    while let Some(row) = report.next_row().await? {
        rows.push([row.included(), row.credit(), row.overage()]);
    }
    Ok(rows)
}

#[tokio::test]
async fn this_version_writes_meters_as_released() {
    let redis = Redis::start();
    let f = Fixture::new(POLICY, Some(&redis)).await;
    assert_eq!(f.admitted(&acme().cost(6), 2).await, 2);
    f.pass(DAY);
    let brief = Grant::new("brief", 20).expires(UNIX_EPOCH + Duration::from_millis(START + 30 * DAY));
    for grant in [Grant::new("lasting", 50), brief] {
        f.limiter.grant(&acme(), "quota", &grant).await.unwrap();
    }
    assert_eq!(f.admitted(&acme().cost(5), 1).await, 1);
    f.pass(19 * DAY);
    let written = capture(&redis, f.check(&acme().cost(14).reserve()).await.ticket().unwrap().to_string());
    assert_eq!(without_random_parts(written), without_random_parts(released()));
}

#[tokio::test]
async fn this_version_reads_meters_as_released() {
    let (redis, state) = (Redis::start(), released());
    restore(&redis, &state, |value| value);
    let f = Fixture::new(POLICY, Some(&redis)).await;
    f.pass(20 * DAY);
    assert!(f.limiter.settle(&state.ticket.parse().unwrap(), &Settlement::new().cost(11)).await.unwrap());
    assert_eq!(days(&f, "last").await.unwrap(), [[10, 0, 2], [0, 5, 0]]);
    assert_eq!(days(&f, "current").await.unwrap(), [[10, 1, 0]]);
    let again = f.limiter.grant(&acme(), "quota", &Grant::new("lasting", 50)).await.unwrap();
    assert_eq!((again.made, again.credit), (false, 64));
}

#[tokio::test]
async fn a_damaged_meter_or_ticket_degrades_no_decision() {
    let (redis, state, rng) = (Redis::start(), released(), &mut test_servers::seeded(1));
    let (f, mut reported) = (Fixture::new(POLICY, Some(&redis)).await, 0);
    for _ in 0..150 {
        restore(&redis, &state, |value| perhaps_damaged(rng, value));
        f.clock.set(START + 20 * DAY);
        let altered = String::from_utf8_lossy(&perhaps_damaged(rng, state.ticket.replace('A', "B").into())).parse();
        for ticket in altered.into_iter().chain(state.ticket.parse()) {
            f.limiter.settle(&ticket, &Settlement::new().cost(3)).await.unwrap();
        }
        for (days_on, cost) in [(0, 70), (40, 20)] {
            f.pass(days_on * DAY);
            let _ = f.check(&acme().cost(cost)).await;
        }
        reported += u32::from(days(&f, "2027-01").await.is_ok());
    }
    assert!((75..150).contains(&reported), "a book that cannot be read is an error, and {reported} could be");
}
