//! A line in Redis must hold a charge back exactly as the same line on the instance does.

use super::*;
use crate::algorithm::Ahead;
use crate::store::{Banning, Place, Stance, Turn};

const LEASE_MS: u64 = 1 << 40;

fn with_turn(charge: &Charge, cost: u64, ahead: Ahead, place: Option<Place>) -> Arc<[Charge]> {
    [Charge { cost, turn: Some(Arc::new(Turn { ahead, place, banning: Banning::AsUsual })), ..charge.clone() }].into()
}

#[test]
fn lua_and_rust_agree_on_a_charge_behind_a_line() {
    let (redis, mut behind) = (Redis::start(), 0);
    let connection = &mut redis.connection();
    for seed in 0..200 {
        let rng = &mut test_servers::seeded(seed);
        let (memory, mut now) = (MemoryStore::new(1 << 30), rng.u64(..1 << 42));
        let (amount, window_ms) = (up_to(rng, 3000), up_to(rng, 100_000));
        let (charge, mut line) = (plain_charge(rng, ALGORITHMS[seed as usize % 4], amount, window_ms), Vec::new());
        for order in 0..60 {
            now += rng.u64(..=window_ms / 20);
            let cost = up_to(rng, amount).div_ceil(rng.u64(1..9));
            // Each is from another instance, so Redis alone knows who is ahead.
            let stance = Stance::Stand { lease_ms: LEASE_MS, is_first_here: true };
            let place = rng.bool().then_some(Place { instance: order, order, stance });
            let sent = Work::Decide(Mode::Charge, with_turn(&charge, cost, Ahead::default(), place));
            let ahead = Ahead::new(line.len() as u64, line.iter().copied());
            let expected = in_memory(&memory, &Work::Decide(Mode::Charge, with_turn(&charge, cost, ahead, None)), now);
            assert_eq!(on_redis(connection, rng, &[sent], now)[0], expected, "seed {seed}, {cost} behind {line:?}");
            let Answer::Verdicts(verdicts) = expected else { unreachable!() };
            line.extend((place.is_some() && !verdicts[0].fits()).then_some(cost));
            behind += usize::from(verdicts[0].is_behind);
        }
    }
    assert!(behind > 2000, "too tame: {behind}");
}

#[test]
fn the_first_of_an_instance_clears_the_places_that_it_left_behind_and_no_others() {
    let (redis, rng) = (Redis::start(), &mut test_servers::seeded(0));
    let charge = plain_charge(rng, Algorithm::SlidingLog, 1, 1000);
    let mut ask = |instance, order, is_first_here| {
        let stance = Stance::Stand { lease_ms: LEASE_MS, is_first_here };
        let place = Some(Place { instance, order, stance });
        let work = Work::Decide(Mode::Charge, with_turn(&charge, 1, Ahead::default(), place));
        let Answer::Verdicts(verdicts) = &on_redis(&mut redis.connection(), rng, &[work], 0)[0] else { unreachable!() };
        verdicts[0].fit
    };
    assert_eq!([ask(1, 0, true), ask(1, 1, true), ask(2, 2, true)], [Fit::Now, Fit::After(1000), Fit::After(2000)]);
    assert_eq!([ask(1, 3, false), ask(1, 3, true)], [Fit::After(3000), Fit::After(2000)]);
}

#[test]
fn of_two_instances_places_with_the_same_order_one_is_ahead() {
    let (redis, rng) = (Redis::start(), &mut test_servers::seeded(0));
    let charge = plain_charge(rng, Algorithm::SlidingLog, 1, 1000);
    let mut ask = |instance| {
        let place =
            Some(Place { instance, order: 7, stance: Stance::Stand { lease_ms: LEASE_MS, is_first_here: true } });
        let work = Work::Decide(Mode::Charge, with_turn(&charge, 1, Ahead::default(), place));
        let Answer::Verdicts(verdicts) = &on_redis(&mut redis.connection(), rng, &[work], 0)[0] else { unreachable!() };
        verdicts[0].fit.wait_ms().unwrap()
    };
    assert_eq!([1, 2, 3, 2, 3].map(&mut ask), [0, 1000, 2000, 1000, 2000]);
}
