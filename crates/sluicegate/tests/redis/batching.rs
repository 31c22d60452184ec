//! Many requests at once on one node.

use futures_util::FutureExt;
use sluicegate::{Clock, Decision, Limiter, Request};
use test_servers::{Redis, wait_until};

use crate::support::{ALGORITHMS, Instance, PATIENT, admitted, calls, degraded, per_user, policy, user};

/// Sends `each` requests at once from every one of three instances.
pub(crate) fn race(
    url: &str,
    limits: &str,
    each: usize,
    request: impl Fn(usize) -> Request<'static> + Sync,
) -> Vec<Decision> {
    let instances = [(); 3].map(|()| Instance::start(url, PATIENT, limits));
    std::thread::scope(|scope| {
        let bursts = instances.each_ref().map(|instance| scope.spawn(|| instance.burst((0..each).map(&request))));
        bursts.into_iter().flat_map(|burst| burst.join().unwrap()).collect()
    })
}

#[test]
fn three_instances_admit_exactly_the_limit() {
    let redis = Redis::start();
    for algorithm in ALGORITHMS {
        let limits = per_user("500/365days", &format!("algorithm = '{algorithm}'"));
        let decisions = race(&redis.url(), &limits, 700, |_| user("a"));
        assert_eq!((admitted(&decisions), degraded(&decisions)), (500, 0), "{algorithm}");
    }
}

#[test]
fn requests_share_calls_of_a_bounded_size() {
    let redis = Redis::start();
    let instance = Instance::start(&redis.url(), PATIENT, &per_user("5/min", ""));
    let scripts = || calls(&redis, "evalsha") + calls(&redis, "eval");
    let before = scripts();
    assert_eq!(admitted(&instance.burst((0..2560).map(user))), 2560);
    let made = scripts() - before;
    assert!((20..200).contains(&made), "{made} calls");
}

#[test]
fn instances_whose_clocks_differ_share_one_limit() {
    let redis = Redis::start();
    let limits = per_user("1/hour", "");
    let [early, late] =
        [0, 4_000_000_000_000].map(|ms| Instance::on_clock(&redis.url(), PATIENT, &limits, Clock::manual(ms)));
    assert!(early.check(&user("a")).allowed());
    let decision = late.check(&user("a"));
    assert!(!decision.allowed() && !decision.degraded());
}

#[test]
fn a_caller_that_gives_up_before_its_turn_is_not_charged() {
    let redis = Redis::start();
    let instance = Instance::start(&redis.url(), PATIENT, &per_user("5/hour", ""));
    let limiter = instance.limiter.clone();
    // On the runtime's only thread, nothing can be sent between the poll and the drop.
    let gave_up = instance.runtime.spawn(async move { limiter.check(&user("a")).now_or_never().is_none() });
    assert!(instance.run(gave_up).unwrap());
    assert_eq!(instance.used(&user("a")), [0]);
}

#[test]
fn dropping_the_limiter_closes_its_connections() {
    let redis = Redis::start();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let limiter =
        runtime.block_on(async { Limiter::new(policy(&redis.url(), PATIENT, &per_user("5/min", ""))).unwrap() });
    assert!(!runtime.block_on(limiter.check(&user("a"))).unwrap().degraded());
    drop(limiter);
    wait_until("only this test is connected", || redis.info("connected_clients").unwrap() == "1");
    wait_until("its tasks have ended", || runtime.metrics().num_alive_tasks() == 0);
}

#[test]
fn a_redis_store_outside_a_runtime_is_an_error() {
    let redis = Redis::start();
    let error = Limiter::new(policy(&redis.url(), "", &per_user("5/min", ""))).unwrap_err();
    assert!(error.to_string().contains("tokio runtime"), "{error}");
}
