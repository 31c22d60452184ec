//! Random traffic under `max_wait`, on a simulated clock: in memory, and on two instances that share Redis.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use sluicegate::{Clock, Limiter, Request, Step, Waiter};
use test_servers::Redis;

use crate::{ALGORITHMS, START, wait_ms, with_store};

#[derive(Clone, Copy, Debug)]
struct Rate {
    algorithm: &'static str,
    amount: u64,
    window_ms: u64,
}

#[derive(Debug)]
struct Arrival {
    at: u64,
    user: u8,
    cost: u64,
    /// A plain check, which never waits.
    is_impatient: bool,
    gives_up_after: Option<u64>,
    /// How long after its turn it asks, as a process that is paused does.
    lateness: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Fate {
    foretold: Option<u64>,
    admitted: Option<u64>,
    retry_after: Option<u64>,
}

impl Rate {
    fn random(rng: &mut Rng, algorithm: &'static str) -> Self {
        Self { algorithm, amount: rng.u64(2..12), window_ms: rng.u64(100..900) }
    }

    fn limit(self, name: &str, per: &str, max_wait_ms: u64) -> String {
        let Self { algorithm, amount, window_ms } = self;
        let rate = format!("algorithm = '{algorithm}', rate = '{amount}/{window_ms}ms'");
        format!("limits.{name} = {{ per = {per}, {rate}, max_wait = '{max_wait_ms}ms' }}\n")
    }

    /// Holds times and costs to what the manual says of the algorithm, with none of the engine's code.
    #[track_caller]
    fn assert_obeyed(self, admitted: &[(u64, u64)]) {
        let Self { algorithm, amount, window_ms } = self;
        for (last, (now, _)) in admitted.iter().enumerate() {
            let since =
                |from: u64| admitted[..=last].iter().filter(|(at, _)| *at >= from).map(|own| own.1).sum::<u64>();
            let start = now - now % window_ms;
            let is_obeyed = match algorithm {
                "sliding-log" => since(now - window_ms + 1) <= amount,
                "fixed-window" => since(start) <= amount,
                "sliding-window" => {
                    let previous = since(start - window_ms) - since(start);
                    since(start) * window_ms + previous * (start + window_ms - now) <= amount * window_ms
                }
                _ => admitted[..=last].iter().all(|(at, _)| since(*at) * window_ms <= amount * (window_ms + now - at)),
            };
            assert!(is_obeyed, "{self:?} at {now}: {admitted:?}");
        }
    }
}

fn arrivals(rng: &mut Rng, rate: Rate, most_cost: u64, is_unruly: bool) -> Vec<Arrival> {
    let mut at = START;
    let arrival = |_| {
        at += 1 + if rng.u8(..4) == 0 { rng.u64(..rate.window_ms) } else { rng.u64(..10) };
        Arrival {
            at,
            user: rng.u8(..3),
            cost: if rng.u8(..5) == 0 { rng.u64(1..=most_cost) } else { 1 },
            is_impatient: rng.u8(..5) == 0,
            gives_up_after: (is_unruly && rng.u8(..6) == 0).then(|| rng.u64(..rate.window_ms)),
            lateness: if is_unruly && rng.u8(..4) == 0 { rng.u64(..2 * rate.window_ms) } else { 0 },
        }
    };
    (0..30).map(arrival).collect()
}

async fn simulate(policy: &str, redis: Option<&Redis>, arrivals: &[Arrival]) -> Vec<Fate> {
    redis.inspect(|redis| redis.run::<()>(&["FLUSHALL"]));
    let (clock, mut instances) = (Clock::manual(START), Vec::new());
    for _ in 0..if redis.is_some() { 2 } else { 1 } {
        let limiter = Limiter::with_clock(with_store(policy, redis).parse().unwrap(), clock.clone()).unwrap();
        limiter.ready().await;
        instances.push(limiter);
    }
    let mut fates = vec![Fate::default(); arrivals.len()];
    let mut due: BTreeMap<_, Option<Waiter>> =
        arrivals.iter().enumerate().map(|(n, own)| ((own.at, n), None)).collect();
    while let Some(((now, number), waiter)) = due.pop_first() {
        clock.set(now);
        let (arrival, fate, limiter) = (&arrivals[number], &mut fates[number], &instances[number % instances.len()]);
        let request = Request::new().with("user", arrival.user.to_string()).cost(arrival.cost);
        let gives_up_at = arrival.gives_up_after.map_or(u64::MAX, |after| arrival.at + after);
        if waiter.is_some() && now >= gives_up_at {
            continue;
        }
        let mut waiter = waiter.unwrap_or_else(|| limiter.waiter());
        let step = match arrival.is_impatient {
            true => Step::Decided(limiter.check(&request).await.unwrap()),
            false => waiter.ask(&request, Duration::from_millis(now - arrival.at)).await.unwrap(),
        };
        match step {
            Step::Decided(decision) if decision.allowed() => fate.admitted = Some(now),
            Step::Decided(decision) => fate.retry_after = wait_ms(&decision).map(|ms| now + ms),
            Step::Waits { turn, pause } => {
                fate.foretold.get_or_insert(now + turn.as_millis() as u64);
                let next = now + turn.min(pause).as_millis() as u64 + arrival.lateness;
                due.insert((next.min(gives_up_at), number), Some(waiter));
            }
        }
    }
    fates
}

/// Each seed runs in memory, and the first few on Redis too.
async fn for_each_case(test: impl AsyncFn(&mut Rng, &'static str, Option<&Redis>)) {
    let redis = Redis::start();
    for (seed, algorithm) in (0..160).zip(ALGORITHMS.into_iter().cycle()) {
        for redis in [None].into_iter().chain((seed < 20).then_some(Some(&redis))) {
            println!("seed {seed} on {}", if redis.is_some() { "Redis" } else { "memory" });
            test(&mut test_servers::seeded(seed), algorithm, redis).await;
        }
    }
}

#[tokio::test]
async fn what_is_admitted_obeys_every_limit_however_late_or_fickle_those_who_wait_are() {
    let delayed = std::cell::Cell::new(0);
    for_each_case(async |rng, algorithm, redis| {
        let other = ALGORITHMS[rng.usize(..4)];
        let (shared, own) = (Rate::random(rng, algorithm), Rate::random(rng, other));
        let policy = shared.limit("shared", "[]", rng.u64(500..3000)) + &own.limit("own", "'user'", rng.u64(500..3000));
        let arrivals = arrivals(rng, shared, shared.amount.min(own.amount), true);
        let fates = simulate(&policy, redis, &arrivals).await;
        let admitted = |user: Option<u8>| {
            let of_user = arrivals.iter().zip(&fates).filter(|(own, _)| user.is_none_or(|user| user == own.user));
            let mut admitted: Vec<_> = of_user.filter_map(|(own, fate)| Some((fate.admitted?, own.cost))).collect();
            admitted.sort_unstable();
            admitted
        };
        shared.assert_obeyed(&admitted(None));
        (0..3).for_each(|user| own.assert_obeyed(&admitted(Some(user))));
        delayed.update(|sum| sum + fates.iter().filter(|fate| fate.foretold.and(fate.admitted).is_some()).count());
    })
    .await;
    assert!(delayed.get() > 1000, "too tame: {delayed:?}");
}

#[tokio::test]
async fn each_request_is_admitted_in_order_at_the_time_foretold_or_refused_at_once() {
    let refused = std::cell::Cell::new(0);
    for_each_case(async |rng, algorithm, redis| {
        let (rate, max_wait_ms) = (Rate::random(rng, algorithm), rng.u64(500..3000));
        let arrivals = arrivals(rng, rate, rate.amount, false);
        let fates = simulate(&rate.limit("shared", "[]", max_wait_ms), redis, &arrivals).await;
        let mut last_turn = 0;
        for (arrival, fate) in arrivals.iter().zip(&fates).filter(|(arrival, _)| !arrival.is_impatient) {
            let case = || format!("{rate:?}, {max_wait_ms} ms: {arrival:?} in {fates:?}");
            match (fate.foretold, fate.retry_after) {
                (None, Some(turn)) => {
                    assert!(turn > arrival.at + max_wait_ms && turn >= last_turn, "{}", case());
                    refused.update(|sum| sum + 1);
                }
                (foretold, _) => {
                    let turn = foretold.unwrap_or(arrival.at);
                    assert!(fate.admitted == Some(turn) && turn <= arrival.at + max_wait_ms, "{}", case());
                    assert!(turn >= last_turn, "{}", case());
                    last_turn = turn;
                }
            }
        }
    })
    .await;
    assert!(refused.get() > 100, "too tame: {refused:?}");
}
