//! A client with many tickets cannot make a script slow.

use sluicegate::{Clock, Reason};
use test_servers::Redis;

use crate::support::{Instance, PATIENT, admitted, per_user, user};

fn start(redis: &Redis, clock: &Clock) -> Instance {
    let limits = per_user("1000/hour", "algorithm = 'fixed-window'\nban = '1h'\nrefund_on = ['2xx']\nlease = '1min'");
    Instance::on_clock(&redis.url(), &format!("{PATIENT}\nclock = 'caller'"), &limits, clock.clone())
}

#[test]
fn open_tickets_are_added_up_only_while_they_are_few() {
    let redis = Redis::start();
    let instance = start(&redis, &Clock::manual(0));
    for (open, reason) in [(32, Reason::Banned), (33, Reason::OverLimit)] {
        assert_eq!(admitted(&instance.burst((0..open).map(|_| user(open)))), open);
        instance.run(instance.limiter.record(&[user(open).cost(2000)])).unwrap();
        assert_eq!(instance.check(&user(open)).reason(), Some(reason));
    }
}

#[test]
fn lapsed_tickets_are_cleared_a_few_at_a_time() {
    let (redis, clock) = (Redis::start(), Clock::manual(0));
    let instance = start(&redis, &clock);
    assert_eq!(admitted(&instance.burst((0..500).map(|_| user("a")))), 500);
    clock.set(120_000);
    assert!(instance.check(&user("a")).allowed());
    let holds: Vec<String> = redis.run(&["KEYS", "*:h"]);
    assert_eq!(redis.run::<u64>(&["ZCARD", &holds[0]]), 500 + 1 - 32);
}
