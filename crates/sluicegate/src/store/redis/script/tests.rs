//! Holds the Lua to the Rust: the same seeded jobs must get the same verdicts from real Redis and from memory.

use fastrand::Rng;
use test_servers::Redis;

use super::*;
use crate::algorithm::Rule;
use crate::bounds::{MAX_AMOUNT, MAX_REFILL_MS, MAX_WINDOW_MS};
use crate::policy::OnFailure;
use crate::store::{Charges, Key, MemoryStore};

const ALGORITHMS: [Algorithm; 5] = [
    Algorithm::SlidingLog,
    Algorithm::SlidingWindow,
    Algorithm::TokenBucket,
    Algorithm::FixedWindow,
    Algorithm::Concurrency,
];

fn run(connection: &mut redis::Connection, layout: &Layout, jobs: &[(Op, Charges)], timing: Timing) -> Reply {
    let call = Call::new(layout, jobs.iter().map(|(op, charges)| (*op, &charges[..])), timing);
    let bytes: Vec<u8> =
        call.command(true).query(connection).or_else(|_| call.command(false).query(connection)).unwrap();
    call.read(&bytes).unwrap()
}

/// Small, large and extreme values are all likely.
fn up_to(rng: &mut Rng, most: u64) -> u64 {
    match rng.u8(..8) {
        0 => most,
        1..4 => rng.u64(1..=most.min(12)),
        _ => {
            let digits = rng.u32(1..13);
            rng.u64(1..=most.min(10_u64.pow(digits)))
        }
    }
}

/// One counter, and a few tiers' terms for it.
fn counter(rng: &mut Rng, now: u64) -> Vec<Charge> {
    let (algorithm, window_ms) = (ALGORITHMS[rng.usize(..5)], up_to(rng, MAX_WINDOW_MS));
    let key = Key { digest: rng.u128(..).to_le_bytes(), partition: rng.u16(..32) };
    let calendar = (algorithm == Algorithm::FixedWindow && rng.bool()).then(|| [1, 2, 3].map(|n| now + n * window_ms));
    let shadow = rng.u8(..6) == 0;
    let ban_ms =
        if !shadow && algorithm != Algorithm::Concurrency && rng.u8(..4) == 0 { up_to(rng, window_ms) } else { 0 };
    let lease_ms = up_to(rng, MAX_WINDOW_MS);
    let tier = |_| {
        let amount = if rng.u8(..20) == 0 {
            0
        } else {
            up_to(rng, if algorithm == Algorithm::Concurrency { 5 } else { MAX_AMOUNT })
        };
        let most_burst =
            (u128::from(amount) * u128::from(MAX_REFILL_MS) / u128::from(window_ms)).min(MAX_AMOUNT.into());
        let bursts = algorithm == Algorithm::TokenBucket && amount > 0 && rng.bool();
        let capacity = if bursts { up_to(rng, most_burst as u64) } else { amount };
        let rule = Rule { algorithm, amount, window_ms, capacity, calendar };
        let (limit, on_failure) = ("l".into(), OnFailure::Local);
        Charge {
            limit,
            key,
            rule,
            cost: 1,
            shadow,
            on_failure,
            ban_ms,
            hold: None,
            lease_ms,
            until: 0,
            settled_cost: 0,
        }
    };
    (0..2).map(tier).collect()
}

fn cost(rng: &mut Rng, rule: &Rule) -> u64 {
    match rng.u8(..12) {
        _ if rule.algorithm == Algorithm::Concurrency => 1,
        0 => 0,
        1 => up_to(rng, MAX_AMOUNT),
        2..5 => 1,
        5 => rule.capacity,
        _ => rng.u64(0..=rule.capacity / 3) + 1,
    }
}

fn job(rng: &mut Rng, counters: &[Vec<Charge>], earlier: &[Charges]) -> (Op, Charges) {
    let op = [Op::Reset, Op::Unban, Op::Peek, Op::Peek, Op::Renew].get(rng.usize(..40)).copied();
    let op = op.unwrap_or(if rng.u8(..4) == 0 { Op::Settle } else { Op::Charge });
    if matches!(op, Op::Settle | Op::Renew) && !earlier.is_empty() {
        let mut charges = earlier[earlier.len() - up_to(rng, earlier.len() as u64) as usize].clone();
        charges
            .iter_mut()
            .for_each(|charge| charge.settled_cost = if rng.bool() { 0 } else { cost(rng, &charge.rule) });
        return (op, charges);
    }
    let count = if rng.bool() { 1 } else { rng.usize(1..=counters.len()) };
    let ticketed = rng.u8(..3) == 0;
    let charges = rng.choose_multiple(counters, count).into_iter().map(|tiers| {
        let charge = tiers[usize::from(rng.u8(..6) == 0)].clone();
        let holds = ticketed || charge.rule.algorithm == Algorithm::Concurrency;
        Charge { cost: cost(rng, &charge.rule), hold: holds.then(|| rng.u128(..).to_le_bytes()), ..charge }
    });
    (if matches!(op, Op::Settle | Op::Renew) { Op::Charge } else { op }, charges.collect())
}

#[test]
fn lua_and_rust_agree_on_random_batches() {
    let (redis, layout) = (Redis::start(), Layout::new("sg", 32));
    let connection = &mut redis.connection();
    let (mut refused, mut banned, mut settled) = (0, 0, 0);
    for seed in 0..300 {
        let rng = &mut test_servers::seeded(seed);
        let (memory, mut now) = (MemoryStore::new(1 << 30), rng.u64(..1 << 47));
        let counters: Vec<_> = (0..rng.usize(1..4)).map(|_| counter(rng, now)).collect();
        let mut earlier = Vec::new();
        for _ in 0..40 {
            let window_ms = counters[rng.usize(..counters.len())][0].rule.window_ms;
            now += [0, 1, window_ms, rng.u64(..=window_ms), rng.u64(..=window_ms / 16), rng.u64(..=window_ms / 300)]
                [rng.usize(..6)];
            let (mut jobs, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..up_to(rng, 12) {
                let (op, charges) = job(rng, &counters, &earlier);
                let verdicts = memory.apply(op, &charges, now);
                if op == Op::Charge
                    && charges.iter().zip(&verdicts).all(|(charge, verdict)| verdict.fits() || charge.shadow)
                {
                    let made = charges.iter().zip(&verdicts).filter(|(_, verdict)| verdict.fits());
                    earlier.push(
                        made.map(|(charge, verdict)| Charge { until: verdict.until, ..charge.clone() }).collect(),
                    );
                }
                refused += verdicts.iter().filter(|verdict| verdict.wait_ms > Some(0)).count();
                banned += verdicts.iter().filter(|verdict| verdict.banned).count();
                settled += verdicts.iter().filter(|verdict| op == Op::Settle && verdict.fits()).count();
                jobs.push((op, charges));
                expected.push(verdicts);
            }
            let reply = run(connection, &layout, &jobs, Timing { deadline_ms: None, now_ms: Some(now) });
            for ((job, expected), got) in jobs.iter().zip(&expected).zip(reply.verdicts.unwrap()) {
                assert_eq!(&got, expected, "seed {seed}, at {now}: {job:?}");
            }
        }
    }
    assert!(refused > 1000 && banned > 1000 && settled > 1000, "too tame: {refused}, {banned}, {settled}");
    let keyspace = redis.info("db0").unwrap();
    let count = |name| keyspace.split(',').find_map(|field| field.strip_prefix(name)).unwrap().to_owned();
    assert_eq!(count("keys="), count("expires="), "every key has an expiry");
}

#[test]
fn lua_and_rust_agree_on_long_logs_and_on_a_clock_that_steps_back() {
    let (redis, layout) = (Redis::start(), Layout::new("sg", 32));
    let connection = &mut redis.connection();
    for (seed, amount) in [(0, 300), (1, 1000), (2, 5000)] {
        let rng = &mut test_servers::seeded(seed);
        let (memory, mut now) = (MemoryStore::new(1 << 30), 1_800_000_000_000);
        let charge = |algorithm| {
            let rule = Rule { algorithm, amount, window_ms: 10_000, capacity: amount, calendar: None };
            Charge { rule, shadow: false, ban_ms: 0, ..counter(rng, now).remove(0) }
        };
        let charges: Vec<_> = ALGORITHMS[..4].iter().copied().map(charge).collect();
        for _ in 0..2000 {
            now = now + if rng.u16(..300) == 0 { 7000 } else { rng.u64(..40) } - 10;
            let cost = if rng.u8(..30) == 0 { rng.u64(1..amount) } else { 1 };
            let jobs: Vec<(Op, Charges)> = charges
                .iter()
                .map(|charge| (Op::Charge, [Charge { cost, ..charge.clone() }].into_iter().collect()))
                .collect();
            let expected: Vec<_> = jobs.iter().map(|(op, charges)| memory.apply(*op, charges, now)).collect();
            let reply = run(connection, &layout, &jobs, Timing { deadline_ms: None, now_ms: Some(now) });
            assert_eq!(reply.verdicts.unwrap(), expected, "seed {seed}, at {now}");
        }
    }
}

#[test]
fn a_call_past_its_deadline_writes_nothing() {
    let (redis, layout) = (Redis::start(), Layout::new("sg", 32));
    let connection = &mut redis.connection();
    let rule = Rule { algorithm: Algorithm::SlidingLog, amount: 5, window_ms: 60_000, capacity: 5, calendar: None };
    let jobs =
        [(Op::Charge, [Charge { rule, ..counter(&mut test_servers::seeded(0), 0).remove(0) }].into_iter().collect())];
    let now = run(connection, &layout, &[], Timing::default()).now_ms;

    assert!(run(connection, &layout, &jobs, Timing { deadline_ms: Some(now - 1), now_ms: None }).verdicts.is_none());
    assert_eq!(redis.run::<u64>(&["DBSIZE"]), 0);
    assert!(
        run(connection, &layout, &jobs, Timing { deadline_ms: Some(now + 600_000), now_ms: None }).verdicts.is_some()
    );
    assert_eq!(redis.run::<u64>(&["DBSIZE"]), 1);
}
