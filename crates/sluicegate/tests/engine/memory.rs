//! The memory store when it is full.

use sluicegate::{Reason, Request};

use crate::{ALGORITHMS, Fixture, one_limit, user};

async fn flood(fixture: &Fixture) {
    for n in 0..30_000 {
        assert!(fixture.check(&user(&format!("one-off {n}"))).await.allowed());
    }
}

#[tokio::test]
async fn a_flood_of_identities_evicts_idle_clients_and_frees_no_refused_one() {
    for algorithm in ALGORITHMS {
        let fixture =
            Fixture::new(&format!("store.max_memory = '1MiB'\n{}", one_limit(algorithm, "5/hour")), None).await;
        assert_eq!(fixture.admitted(&user("refused"), 6).await, 5);
        flood(&fixture).await;
        assert!(!fixture.check(&user("refused")).await.allowed(), "{algorithm}");

        let mut kept = 0;
        for n in 0..1000 {
            kept += fixture.used(&user(&format!("one-off {}", n * 30))).await[0];
        }
        // A key takes more than 48 bytes, so a mebibyte holds under 22,000 of the 30,000.
        assert!((50..730).contains(&kept), "{algorithm}: {kept}");
    }
}

#[tokio::test]
async fn bans_and_slots_are_never_evicted() {
    let policy = "
        store.max_memory = '1MiB'
        limits.api = { per = 'user', algorithm = 'token-bucket', rate = '1/s', ban = '1h' }
        limits.slots = { per = 'tenant', concurrency = 1, lease = '1h' }
    ";
    let fixture = Fixture::new(policy, None).await;
    let holder = Request::new().with("tenant", "t");
    assert_eq!((fixture.admitted(&user("banned"), 2).await, fixture.admitted(&holder, 1).await), (1, 1));
    fixture.pass(60_000);
    flood(&fixture).await;
    assert_eq!(fixture.check(&user("banned")).await.reason(), Some(Reason::Banned));
    assert!(!fixture.check(&holder).await.allowed());
}

const QUOTA: &str = "limits.quota = { per = 'tenant', algorithm = 'fixed-window', rate = '1000/month' }";

fn tenant(number: usize) -> Request<'static> {
    Request::new().with("tenant", format!("tenant {number}"))
}

/// How many of 250 quotas still hold what they `used` after a flood under a limit of another limiter on their store.
async fn quotas_left_after_a_flood(rate: &str, used: u64) -> usize {
    let fixture = Fixture::new(&format!("store.max_memory = '4MiB'\n{QUOTA}"), None).await;
    for number in 0..250 {
        assert!(fixture.check(&tenant(number).cost(used)).await.allowed());
    }
    let limiter = fixture.limiter.sharing_store(one_limit("sliding-log", rate).parse().unwrap()).unwrap();
    let flooded = Fixture { limiter, clock: fixture.clock.clone() };
    flood(&flooded).await;
    // A reload moves the quota to another place in the policy.
    let reordered = format!("store.max_memory = '4MiB'\nlimits.first.rate = '1/s'\n{QUOTA}");
    fixture.limiter.set_policy(reordered.parse().unwrap()).unwrap();
    for n in 0..30_000 {
        assert!(fixture.check(&Request::new().with("ip", format!("10.0.{}.{}", n / 256, n % 256))).await.allowed());
    }

    let mut left = 0;
    for number in 0..250 {
        left += usize::from(fixture.used(&tenant(number)).await == [used]);
    }
    left
}

#[tokio::test]
async fn a_flood_under_one_limit_evicts_no_counter_of_a_smaller_one() {
    let left = [quotas_left_after_a_flood("5/15min", 150).await, quotas_left_after_a_flood("1/min", 900).await];
    assert_eq!(left, [250, 250]);
}

#[tokio::test]
async fn a_limit_with_few_large_counters_gives_way_to_one_that_holds_less_memory() {
    let policy = format!("store.max_memory = '1MiB'\n{QUOTA}\n{}", one_limit("sliding-log", "500/day"));
    let fixture = Fixture::new(&policy, None).await;
    for number in 0..5000 {
        assert!(fixture.check(&tenant(number)).await.allowed());
    }
    // Each log grows to 4 KiB, so together they would take more than the cap.
    for number in 0..300 {
        for _ in 0..200 {
            fixture.pass(1);
            assert!(fixture.check(&user(&number.to_string())).await.allowed());
        }
    }
    for number in 0..5000 {
        assert_eq!(fixture.used(&tenant(number)).await, [1]);
    }
    let mut logs = 0;
    for number in 0..300 {
        logs += usize::from(fixture.used(&user(&number.to_string())).await != [0]);
    }
    assert!((100..170).contains(&logs), "{logs}");
}
