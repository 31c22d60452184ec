//! Promises that hold for any traffic. They run in memory; the differential test carries them over to Redis.

use fastrand::Rng;

use crate::{ALGORITHMS, Fixture, one_limit, user, wait_ms};

/// Up to three limits of any algorithm, and the longest window.
fn policy(rng: &mut Rng) -> (String, u64) {
    let longest = rng.u64(1..5000);
    let limit = |n| {
        let amount = if rng.u8(..5) == 0 { rng.u64(1000..3000) } else { rng.u64(1..20) };
        one_limit(ALGORITHMS[rng.usize(..4)], &format!("{amount}/{}ms", rng.u64(1..=longest)))
            .replace("api", &format!("l{n}"))
            + "\n"
    };
    ((0..1 + longest % 3).map(limit).collect(), longest)
}

fn cost(rng: &mut Rng) -> u64 {
    [1, 1, 1, 2, rng.u64(..20), rng.u64(..1500)][rng.usize(..6)]
}

#[tokio::test]
async fn the_log_never_admits_more_than_its_amount_in_any_window() {
    for seed in 0..60 {
        let rng = &mut test_servers::seeded(seed);
        let (amount, window) = (if seed % 3 == 0 { rng.u64(1001..4000) } else { rng.u64(1..50) }, rng.u64(1..20_000));
        let fixture = Fixture::new(&one_limit("sliding-log", &format!("{amount}/{window}ms")), None).await;
        let (mut admitted, mut fullest) = (Vec::new(), 0);
        for _ in 0..400 {
            fixture.pass(rng.u64(..=window / 40 + 1));
            let (now, cost) = (fixture.clock.now_ms(), rng.u64(1..=amount.div_ceil(10)));
            if fixture.check(&user("u").cost(cost)).await.allowed() {
                admitted.push((now, cost));
            }
            fullest = fullest.max(admitted.iter().filter(|(at, _)| at + window > now).map(|(_, cost)| cost).sum());
        }
        assert!((amount / 2..=amount).contains(&fullest), "seed {seed}: {fullest} of {amount}");
    }
}

#[tokio::test]
async fn a_retry_passes_at_the_given_time_and_not_a_millisecond_earlier() {
    let mut retries = 0;
    for seed in 0..150 {
        let rng = &mut test_servers::seeded(seed);
        let (policy, window) = policy(rng);
        let fixture = Fixture::new(&policy, None).await;
        for _ in 0..100 {
            fixture.pass(rng.u64(..=window / 30));
            let request = user("u").cost(cost(rng));
            let Some(wait @ 1..) = wait_ms(&fixture.check(&request).await) else { continue };
            fixture.pass(wait - 1);
            assert_eq!(wait_ms(&fixture.check(&request).await), Some(1), "seed {seed}");
            fixture.pass(1);
            assert!(fixture.check(&request).await.allowed(), "seed {seed}");
            retries += 1;
        }
    }
    assert!(retries > 1000);
}

#[tokio::test]
async fn refusals_and_peeks_change_nothing() {
    for seed in 0..100 {
        let rng = &mut test_servers::seeded(seed);
        let (policy, window) = policy(rng);
        // One sees everything, the other only what the first admits.
        let (all, admitted) = (Fixture::new(&policy, None).await, Fixture::new(&policy, None).await);
        for _ in 0..150 {
            all.pass(rng.u64(..=window / 30));
            admitted.clock.set(all.clock.now_ms());
            let request = user("u").cost(cost(rng));
            let (peek, decision) = (all.limiter.peek(&request).await.unwrap(), all.check(&request).await);
            assert_eq!(wait_ms(&peek), wait_ms(&decision), "seed {seed}");
            if decision.allowed() {
                let json = |decision| serde_json::to_string(&decision).unwrap();
                assert_eq!(json(admitted.check(&request).await), json(decision), "seed {seed}");
            }
        }
    }
}

#[tokio::test]
async fn a_policy_of_one_plain_limit_decides_as_any_other_does() {
    for seed in 0..40 {
        let rng = &mut test_servers::seeded(seed);
        let (algorithm, per) = (ALGORITHMS[rng.usize(..4)], ["ip", "user"][rng.usize(..2)]);
        let rate = "{ default = '3/s', pro = '9/2s', closed = '0/s', daily = '5/day', free = 'unlimited' }";
        let policy = format!("limits.api = {{ per = '{per}', algorithm = '{algorithm}', rate = {rate} }}");
        // A condition that never matches keeps the second one off the short way.
        let short = Fixture::new(&policy, None).await;
        let general = Fixture::new(&format!("exempt = {{ host = 'never' }}\n{policy}"), None).await;
        for _ in 0..300 {
            short.pass(rng.u64(..100));
            general.clock.set(short.clock.now_ms());
            let name = if rng.u8(..10) == 0 { "other" } else { per };
            let value = ["192.0.2.1", "::ffff:192.0.2.1", "2001:db8::1", "2001:db8::2", ""][rng.usize(..5)];
            let tier = ["", "PRO", "closed", "daily", "free", "unlisted"][rng.usize(..6)];
            let request = sluicegate::Request::new().with(name, value).with("tier", tier);
            let request = if rng.bool() { request } else { request.cost(rng.u64(..5)) };
            let json = |decision| serde_json::to_string(&decision).unwrap();
            assert_eq!(json(short.check(&request).await), json(general.check(&request).await), "seed {seed}");
            assert_eq!(short.used(&request).await, general.used(&request).await, "seed {seed}");
        }
    }
}
