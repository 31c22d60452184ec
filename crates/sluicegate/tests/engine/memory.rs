//! The memory store when it is full.

use sluicegate::Reason;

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
    let holder = sluicegate::Request::new().with("tenant", "t");
    assert_eq!((fixture.admitted(&user("banned"), 2).await, fixture.admitted(&holder, 1).await), (1, 1));
    fixture.pass(60_000);
    flood(&fixture).await;
    assert_eq!(fixture.check(&user("banned")).await.reason(), Some(Reason::Banned));
    assert!(!fixture.check(&holder).await.allowed());
}
