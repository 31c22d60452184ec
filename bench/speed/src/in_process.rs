//! Decisions a second on the memory store, through the public API.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use governor::{Quota, RateLimiter};
use sluicegate::{Limiter, Request};

use crate::report::{in_turns, table};
use crate::{ALGORITHMS, admits, key, one_limit, scaled};

const DECISIONS: usize = 3_000_000;
/// So large that every request is admitted, and so slow that no key expires.
pub(crate) const AMOUNT: u32 = 20_000_000;

#[derive(Clone, Copy)]
enum Way {
    Governor,
    Bound,
    Check,
}

pub(crate) fn governor() -> Result<governor::DefaultKeyedRateLimiter<String>> {
    Ok(RateLimiter::keyed(Quota::per_hour(240.try_into()?).allow_burst(AMOUNT.try_into()?)))
}

pub(crate) fn bucket(max_memory: &str) -> Result<Limiter> {
    let limit = format!("{{ per = 'user', algorithm = 'token-bucket', rate = '240/hour', burst = {AMOUNT} }}");
    Ok(Limiter::new(format!("store.max_memory = '{max_memory}'\nlimits.api = {limit}").parse()?)?)
}

pub(crate) fn run() -> Result<()> {
    table(&["One token bucket", "Threads", "governor, ns a decision", "A bound limit (ratio)", "`check` (ratio)"]);
    for key_count in [10_000, 1_000_000] {
        let keys = Keys::new(scaled(key_count));
        for threads in [1, 2] {
            let figures = in_turns(&[Way::Governor, Way::Bound, Way::Check], |way| {
                let (theirs, ours) = (governor()?, bucket("4GiB")?);
                let bound = ours.bind("api")?;
                match way {
                    Way::Governor => keys.time(threads, |key| theirs.check_key(key).is_ok()),
                    Way::Bound => keys.time(threads, |key| matches!(bound.admit(key).now_or_never(), Some(Ok(true)))),
                    Way::Check => keys.time(threads, |key| admits(&ours, &Request::new().with("user", key.as_str()))),
                }
            })?;
            let [theirs] = figures[0];
            let [bound, check] = [figures[1], figures[2]].map(|[ns]| format!("{ns:.0} ({:.2})", theirs / ns));
            println!("| {key_count} keys | {threads} | {theirs:.0} | {bound} | {check} |");
        }
    }

    table(&["10,000 keys, one thread", "ns a decision"]);
    let keys = Keys::new(10_000);
    let figures = in_turns(&ALGORITHMS, |algorithm| {
        let limiter = Limiter::new(one_limit(algorithm, "1000/min").parse()?)?;
        keys.time(1, |key| admits(&limiter, &Request::new().with("user", key.as_str())))
    })?;
    ALGORITHMS.iter().zip(figures).for_each(|(algorithm, [ns])| println!("| {algorithm} | {ns:.0} |"));

    table(&["Token buckets with an `unless`", "ns a decision"]);
    let limit = |n| {
        format!("limits.l{n} = {{ per = 'user', algorithm = 'token-bucket', rate = '1000/min', unless.tier = 'x' }}\n")
    };
    let figures = in_turns(&[1, 3], |count| {
        let limiter = Limiter::new((0..count).map(limit).collect::<String>().parse()?)?;
        keys.time(1, |key| admits(&limiter, &Request::new().with("user", key.as_str())))
    })?;
    [1, 3].iter().zip(figures).for_each(|(count, [ns])| println!("| {count} | {ns:.0} |"));
    Ok(())
}

pub(crate) fn scaling() -> Result<()> {
    table(&["Limits, each on its own path", "ns a decision"]);
    let keys = Keys::new(10_000);
    for count in [10, 100, 1000] {
        let limit = |n| {
            one_limit("token-bucket", "1000/min")
                .replace("api =", &format!("l{n} ="))
                .replace('}', &format!(", when = {{ path = '/api/r{n}/{{id}}' }} }}\n"))
        };
        let policy: sluicegate::Policy = (0..count).map(limit).collect::<String>().parse()?;
        let path = format!("/api/r{}/7", count / 2);
        let [ns] = in_turns(&[()], |()| {
            let limiter = Limiter::new(policy.clone())?;
            keys.time_some(DECISIONS / count * 10, 1, |key| {
                admits(&limiter, &Request::new().with("user", key.as_str()).with("path", &path))
            })
        })?[0];
        println!("| {count} | {ns:.0} |");
    }

    table(&["Keys in one token bucket", "ns a decision"]);
    for count in [1, 10_000, 1_000_000, 10_000_000] {
        let (keys, limiter) = (Keys::new(count), bucket("4GiB")?);
        let [ns] =
            in_turns(&[()], |()| keys.time(1, |key| admits(&limiter, &Request::new().with("user", key.as_str()))))?[0];
        println!("| {count} | {ns:.0} |");
    }
    Ok(())
}

/// Text keys in a random order. They lie in that order in memory, as a key just read from a socket is in the cache.
pub(crate) struct Keys(Vec<String>);

impl Keys {
    pub(crate) fn new(count: usize) -> Self {
        let mut numbers: Vec<_> = (0..scaled(count)).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut numbers);
        Self(numbers.into_iter().map(key).collect())
    }

    pub(crate) fn time(&self, threads: usize, decide: impl Fn(&String) -> bool + Sync) -> Result<[f64; 1]> {
        self.time_some(DECISIONS, threads, decide)
    }

    /// Wall time over all threads' decisions, once every key is known. The keys become known in another order.
    fn time_some(&self, decisions: usize, threads: usize, decide: impl Fn(&String) -> bool + Sync) -> Result<[f64; 1]> {
        let decisions = scaled(decisions);
        ensure!((0..self.0.len()).all(|number| decide(&key(number))), "a request was refused");
        let share = |thread: usize| {
            let keys = self.0.iter().cycle().skip(thread * self.0.len() / threads);
            keys.take(decisions / threads).filter(|key| decide(key)).count()
        };
        let start = Instant::now();
        let admitted: usize = std::thread::scope(|scope| {
            let running: Vec<_> = (0..threads).map(|thread| scope.spawn(move || share(thread))).collect();
            running.into_iter().map(|thread| thread.join().unwrap_or_default()).sum()
        });
        ensure!(admitted == decisions, "{admitted} of {decisions} were admitted");
        Ok([start.elapsed().as_nanos() as f64 / decisions as f64])
    }
}
