//! Delays in this process are not Redis's fault: they admit nothing more, and degrade nothing.

use std::future::poll_fn;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use test_servers::Redis;

use crate::support::{Instance, admitted, degraded, per_user, user};

const TIMEOUT: Duration = Duration::from_millis(400);

/// An instance that has heard nothing of the client `a`, who is spent.
fn beside_a_spent_client(redis: &Redis) -> Instance {
    let store = format!("timeout = '{}ms'\nrefusal_cache = false", TIMEOUT.as_millis());
    let start = || Instance::start(&redis.url(), &store, &per_user("100/hour", ""));
    let (spender, instance) = (start(), start());
    spender.wait_for_redis();
    assert!(spender.check(&user("a").cost(100)).allowed());
    instance
}

#[test]
fn a_pause_before_or_after_a_call_is_sent_blames_nobody() {
    let redis = Redis::start();
    let instance = beside_a_spent_client(&redis);
    for turns in 0..3 {
        let limiter = instance.limiter.clone();
        let paused = instance.runtime.spawn(async move {
            let request = user("a");
            let mut checks = Box::pin(join_all((0..20).map(|_| limiter.check(&request))));
            let mut early = checks.as_mut().now_or_never();
            for _ in 0..turns {
                tokio::task::yield_now().await;
                early = early.or_else(|| checks.as_mut().now_or_never());
            }
            // This is the runtime's only thread.
            std::thread::sleep(2 * TIMEOUT);
            if let Some(early) = early { early } else { checks.await }
        });
        let decisions: Vec<_> = instance.run(paused).unwrap().into_iter().map(Result::unwrap).collect();
        assert_eq!((admitted(&decisions), degraded(&decisions)), (0, 0));
    }
    assert_eq!(instance.log(), "");
}

#[test]
fn more_checks_at_once_than_the_queue_holds_wait_their_turn() {
    let redis = Redis::start();
    let instance = beside_a_spent_client(&redis);
    let decisions = instance.burst((0..25_000).map(|_| user("a")));
    assert_eq!((admitted(&decisions), degraded(&decisions)), (0, 0));
    assert_eq!(instance.log(), "");
}

#[test]
fn checks_that_share_a_task_are_each_polled_a_few_times_however_many_they_are() {
    const CHECKS: usize = 20_000;
    let redis = Redis::start();
    let instance = beside_a_spent_client(&redis);
    let counted = |_| {
        let limiter = instance.limiter.clone();
        let (mut check, mut polls) = (Box::pin(async move { limiter.check(&user("a")).await }), 0);
        poll_fn(move |context| {
            polls += 1;
            check.poll_unpin(context).map(|_| polls)
        })
    };
    let polls = instance.run(instance.runtime.spawn(join_all((0..CHECKS).map(counted)))).unwrap();
    // To start, when there is room in the queue, and when the reply has come.
    let most = polls.into_iter().max().unwrap();
    assert!(most <= 3, "a check was polled {most} times");
}

#[test]
fn those_who_wait_for_room_are_let_go_when_redis_is_found_silent() {
    let redis = Redis::start();
    let instance = beside_a_spent_client(&redis);
    redis.freeze();
    assert_eq!(degraded(&instance.burst((0..25_000).map(|_| user("b")))), 25_000);
}

#[test]
fn a_request_does_not_wait_behind_callers_who_have_gone() {
    let redis = Redis::start();
    let instance = Instance::start(&redis.url(), "timeout = '200ms'\npoll = '1h'", &per_user("100/hour", ""));
    instance.wait_for_redis();
    let limiter = instance.limiter.clone();
    let live = instance.runtime.spawn(tokio::task::unconstrained(async move {
        (0..4000).for_each(|_| assert!(limiter.check(&user("gone")).now_or_never().is_none()));
        tokio::time::timeout(Duration::from_secs(20), limiter.check(&user("a"))).await
    }));
    assert!(instance.run(live).unwrap().is_ok());
}
