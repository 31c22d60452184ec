//! Whether a backlog holds up decisions: counters to write back, open tickets, and checks that arrive at once.

use std::time::{Duration, Instant};

use test_servers::{Redis, wait_until};

use crate::support::{Instance, PATIENT, admitted, degraded, per_user, user};

const QUOTA: &str = "algorithm = 'fixed-window'";

/// An entry of `SLOWLOG`: its id, time, microseconds, command, and the client's address and name.
type SlowCall = (u64, u64, u64, Vec<Vec<u8>>, String, String);

pub(crate) fn print() {
    println!("| Backlog | Result |\n|---|---|");
    [10_000, 100_000, 1_000_000].into_iter().for_each(write_back);
    open_tickets(50_000);
    burst(100_000);
}

/// One client goes on asking while the others' charges are added.
fn write_back(clients: usize) {
    let mut redis = Redis::start();
    let instance = Instance::start(&redis.url(), "", &per_user("1000000000/month", QUOTA));
    redis.kill();
    instance.wait_for_log("Redis is unavailable");
    (0..clients).for_each(|client| assert!(instance.check(&user(client)).allowed()));
    redis.restart();
    let (began, limiter) = (Instant::now(), instance.limiter.clone());
    instance.wait_for_redis();
    let caught_up = instance.runtime.spawn(async move { limiter.release_slots(Duration::from_secs(120)).await });
    let mut waits = Vec::new();
    while waits.is_empty() || !caught_up.is_finished() {
        let asked = Instant::now();
        assert!(!instance.check(&user("live")).degraded());
        waits.push(asked.elapsed());
    }
    let took = began.elapsed();
    assert!((0..clients).step_by(clients / 1000).all(|client| instance.used(&user(client)) == [1]));
    waits.sort();
    let (median, longest) = (waits[waits.len() / 2], waits[waits.len() - 1]);
    println!(
        "| {clients} counters to add | Done in {took:.1?}; decisions meanwhile took {median:.1?}, at most {longest:.1?} |"
    );
}

fn open_tickets(tickets: usize) {
    let redis = Redis::start_with(&["--slowlog-log-slower-than", "0", "--slowlog-max-len", "10000"]);
    let limits =
        per_user(&format!("{tickets}/day"), &format!("{QUOTA}\nban = '1h'\nrefund_on = ['2xx']\nlease = '1h'"));
    let instance = Instance::start(&redis.url(), &format!("{PATIENT}\nrefusal_cache = false"), &limits);
    assert_eq!(admitted(&instance.burst((0..tickets).map(|_| user("a")))), tickets);
    redis.run::<()>(&["SLOWLOG", "RESET"]);
    (0..100).for_each(|_| assert!(!instance.check(&user("a")).allowed()));
    let log: Vec<SlowCall> = redis.run(&["SLOWLOG", "GET", "-1"]);
    let scripts = log.iter().filter(|(.., command, _, _)| command[0].starts_with(b"EVAL"));
    let longest = Duration::from_micros(scripts.map(|(_, _, micros, ..)| *micros).max().unwrap());
    println!("| {tickets} open tickets of one client | The longest of 100 refusals held Redis for {longest:.1?} |");
}

fn burst(checks: usize) {
    let redis = Redis::start();
    let instance = Instance::start(&redis.url(), "", &per_user("5/hour", ""));
    wait_until("it is on Redis", || !instance.check(&user("anyone")).degraded());
    let began = Instant::now();
    let decisions = instance.burst((0..checks).map(|number| user(number / 10)));
    let (took, beyond, degraded) = (began.elapsed(), admitted(&decisions) - checks / 2, degraded(&decisions));
    println!(
        "| {checks} checks at once | Done in {took:.1?}; {degraded} degraded, and {beyond} admitted beyond the limit |"
    );
}
