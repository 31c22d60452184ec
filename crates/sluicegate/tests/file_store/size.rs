//! The file follows memory through churn, and does not outgrow it.

use std::fs;

use crate::{MINUTE, Place, START, check, used, user};

const QUOTA: &str = "limits.quota = { per = 'user', algorithm = 'fixed-window', rate = '100000/day' }";

#[tokio::test]
async fn after_random_charges_resets_and_evictions_the_file_holds_what_memory_did() {
    const CLIENTS: usize = 6000;
    let (place, rng) = (Place::new(), &mut test_servers::seeded(1));
    let policy = format!("store.max_memory = '256KiB'\n{QUOTA}");
    let all = |limiter: &_| (0..CLIENTS).map(|client| used(limiter, &user(client))[0]).collect::<Vec<_>>();
    for _ in 0..3 {
        let limiter = place.open(&policy);
        for _ in 0..20_000 {
            let client = user(rng.usize(..CLIENTS));
            match rng.u32(..2000) {
                0 => limiter.flush().await.unwrap(),
                1..100 => drop(limiter.reset(&client).await.unwrap()),
                _ => assert!(check(&limiter, &client.cost(rng.u64(1..100))).allowed()),
            }
        }
        let before = all(&limiter);
        drop(limiter);
        let kept = before.iter().filter(|used| **used > 0).count();
        assert!((1000..4500).contains(&kept), "{kept} are too few, or none were evicted");
        // With room for all, an evicted counter that was still in the file would come back.
        assert!(all(&place.open(QUOTA)) == before);
    }
}

#[tokio::test]
async fn the_file_stops_growing_while_the_same_counters_change() {
    let place = Place::new();
    let limiter = place.open(QUOTA);
    assert!(check(&limiter, &user("quiet")).allowed());
    // These rounds append 2.9 MB.
    for _ in 0..100 {
        (0..1000).for_each(|client| assert!(check(&limiter, &user(client)).allowed()));
        limiter.flush().await.unwrap();
    }
    let size = fs::metadata(&place.file).unwrap().len();
    assert!(size < 1_500_000, "{size}");
    drop(limiter);
    let limiter = place.open(QUOTA);
    assert_eq!([used(&limiter, &user("quiet")), used(&limiter, &user(7))], [[1], [100]]);
}

#[tokio::test]
async fn expired_counters_leave_the_file_and_short_windows_never_enter_it() {
    let place = Place::new();
    let limit = |(name, rate)| format!("limits.{name} = {{ per = 'user', rate = '{rate}' }}\n");
    let policy = [("short", "5/59min"), ("hourly", "5/hour"), ("daily", "5/day")].map(limit).concat();
    assert!(check(&place.open(&policy), &user("ann")).allowed());
    let limiter = place.open(&policy);
    assert_eq!(used(&limiter, &user("ann")), [0, 1, 1]);
    place.pass(61 * MINUTE);
    drop(limiter);
    // Only what is still in the file can count again when the clock goes back.
    place.clock.set(START);
    assert_eq!(used(&place.open(&policy), &user("ann")), [0, 0, 1]);
}
