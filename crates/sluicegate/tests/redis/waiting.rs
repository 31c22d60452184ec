//! Lines that instances share, in real time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::join_all;
use sluicegate::{Decision, Reason, Request, Settlement};
use test_servers::{Cluster, Redis, Relay, wait_until};
use tokio::task::JoinHandle;

use crate::support::{Instance, PATIENT, admitted, calls, per_user, user};

impl Instance {
    fn wait_in_task(&self, request: Request<'static>) -> JoinHandle<Decision> {
        let limiter = self.limiter.clone();
        self.runtime.spawn(async move { limiter.wait(&request).await.unwrap() })
    }

    fn in_turn_in_task(&self, request: Request<'static>) -> JoinHandle<Decision> {
        let limiter = self.limiter.clone();
        self.runtime.spawn(async move { limiter.check_in_turn(&request).await.unwrap() })
    }
}

#[track_caller]
fn wait_for_places(redis: &Redis, count: u64) {
    let places = |key: &String| redis.run::<u64>(&["ZCOUNT", key, "0", "+inf"]);
    let lines = || redis.run::<Vec<String>>(&["KEYS", "*:w"]);
    wait_until(&format!("{count} stand in line"), || lines().iter().map(places).sum::<u64>() == count);
}

fn scripts(redis: &Redis) -> usize {
    calls(redis, "evalsha") + calls(redis, "eval")
}

#[test]
fn slots_go_round_two_instances_in_order_of_arrival_under_the_documented_acl() {
    let redis = Redis::start();
    redis.add_documented_user(&[]);
    let url = redis.url().replace("://", "://sluicegate:PASSWORD@");
    let instances = [(); 2].map(|()| Instance::start(&url, PATIENT, "[limits.api]\nper = 'user'\nconcurrency = 1"));
    let mut holder = instances[0].check(&user("a"));
    let join = |(place, instance): (u64, usize)| {
        let task = instances[instance].wait_in_task(user("a"));
        wait_for_places(&redis, place);
        // Instances agree on the time only to a millisecond or two.
        std::thread::sleep(Duration::from_millis(50));
        task
    };
    let line: Vec<_> = (1..).zip([1, 0, 0, 1, 0, 1]).map(join).collect();
    for next in line {
        assert!(instances[0].run(instances[0].limiter.settle(holder.ticket().unwrap(), &Settlement::new())).unwrap());
        wait_until("the next in line has the slot", || next.is_finished());
        holder = instances[0].run(next).unwrap();
        assert!(holder.allowed() && !holder.degraded());
    }
    wait_for_places(&redis, 0);
}

#[test]
fn plain_checks_on_another_instance_do_not_starve_a_large_cost_even_with_no_max_wait() {
    let redis = Redis::start();
    let [worker, server] = [(); 2].map(|()| Instance::start(&redis.url(), PATIENT, &per_user("10/s", "")));
    assert!(server.check(&user("a")).allowed());
    let heavy = worker.wait_in_task(user("a").cost(10));
    wait_until("the large cost is admitted", || {
        let _ = server.check(&user("a"));
        heavy.is_finished()
    });
    assert!(worker.run(heavy).unwrap().allowed());
}

#[test]
fn a_burst_keeps_its_order_and_what_is_too_much_is_refused_without_a_wait() {
    let redis = Redis::start();
    let instance = Instance::start(&redis.url(), PATIENT, &per_user("1/min", "max_wait = '10min'"));
    let (limiter, refused) = (instance.limiter.clone(), Arc::new(AtomicUsize::new(0)));
    let counted = refused.clone();
    let ask = move |place: usize| {
        let (limiter, refused) = (limiter.clone(), refused.clone());
        async move {
            let decision = limiter.check_in_turn(&user("a")).await.unwrap();
            let minutes = decision.retry_after().unwrap().as_secs().div_ceil(60);
            assert_eq!((minutes, decision.waited()), (if place == 0 { 0 } else { 11 }, Duration::ZERO), "{place}");
            refused.fetch_add(usize::from(place > 10), SeqCst);
        }
    };
    let burst = instance.runtime.spawn(join_all((0..30).map(ask)));
    wait_until("the last 19 are refused", || counted.load(SeqCst) == 19 || burst.is_finished());
    assert!(!burst.is_finished(), "{:?}", instance.run(burst));
    wait_for_places(&redis, 10);
}

#[test]
fn a_small_cost_sent_just_after_a_large_one_does_not_pass_it() {
    let redis = Redis::start();
    let instance = Instance::start(&redis.url(), PATIENT, &per_user("10/hour", ""));
    let limiter = instance.limiter.clone();
    let ask = async move |cost| limiter.wait_at_most(&user("a").cost(cost), Duration::from_secs(9000)).await;
    let _burst = instance.runtime.spawn(async move { join_all([1, 10, 1].map(|cost| ask(cost))).await });
    wait_for_places(&redis, 2);
    assert_eq!(instance.used(&user("a")), [1]);
}

#[test]
fn a_flood_at_a_full_line_is_refused_without_asking_redis_each_time() {
    let redis = Redis::start();
    let instance = Instance::start(&redis.url(), PATIENT, &per_user("1/hour", "max_wait = '90min'"));
    assert!(instance.check(&user("a")).allowed());
    let _held = instance.in_turn_in_task(user("a"));
    wait_for_places(&redis, 1);
    let before = scripts(&redis);
    assert!((0..1000).all(|_| !instance.run(instance.limiter.check_in_turn(&user("a"))).unwrap().allowed()));
    assert!(scripts(&redis) - before < 200, "{}", scripts(&redis) - before);
    wait_for_places(&redis, 1);
}

#[test]
fn thousands_of_waiters_cost_a_few_calls_each_and_next_to_none_while_they_wait() {
    const WAITERS: usize = 2000;
    let redis = Redis::start();
    let instance = Instance::start(&redis.url(), PATIENT, &per_user("1/hour", ""));
    assert!(instance.check(&user("a")).allowed());
    let line: Vec<_> = (0..WAITERS).map(|_| instance.wait_in_task(user("a"))).collect();
    wait_for_places(&redis, WAITERS as u64);
    // Each look at a line of over 32 counts it once.
    let asked = || calls(&redis, "zcount");
    wait_until("they are all asleep", || {
        let before = scripts(&redis);
        std::thread::sleep(Duration::from_millis(500));
        scripts(&redis) - before < 10
    });
    instance.limiter.set_policy(crate::support::policy(&redis.url(), PATIENT, &per_user("9999/hour", ""))).unwrap();
    let decisions: Vec<_> = instance.run(join_all(line)).into_iter().map(Result::unwrap).collect();
    assert_eq!(admitted(&decisions), WAITERS);
    assert!(asked() < 4 * WAITERS, "{}", asked());
    wait_for_places(&redis, 0);
}

#[test]
fn the_places_of_an_instance_that_dies_go_with_their_lease() {
    let redis = Redis::start();
    let limits = per_user("1/s", "max_wait = '1h'");
    let [dying, other] = [(); 2].map(|()| Instance::start(&redis.url(), PATIENT, &limits));
    let _line: Vec<_> = (0..100).map(|_| dying.wait_in_task(user("a"))).collect();
    wait_until("they stand in line", || other.peek(&user("a")).retry_after() > Some(Duration::from_secs(60)));
    // Its tasks are dropped, and nothing is left to send their farewells.
    drop(dying);
    let next = other.wait_in_task(user("a"));
    wait_until("the other instance's request is admitted", || next.is_finished());
    wait_for_places(&redis, 0);
}

#[test]
fn a_waiter_that_leaves_while_redis_decides_pays_nothing_and_keeps_no_place() {
    let redis = Redis::start();
    let relay = Relay::start(redis.port());
    let [near, far] = [redis.url(), relay.url()].map(|url| Instance::start(&url, PATIENT, &per_user("1/hour", "")));
    relay.delay(Duration::from_millis(500));
    let waiter = far.wait_in_task(user("a"));
    near.wait_for_used(&user("a"), 1);
    waiter.abort();
    near.wait_for_used(&user("a"), 0);

    assert!(near.check(&user("b")).allowed());
    let waiter = far.wait_in_task(user("b"));
    wait_for_places(&redis, 1);
    waiter.abort();
    assert!(far.run(waiter).is_err());
    far.catch_up();
    assert!(near.peek(&user("b")).retry_after() <= Some(Duration::from_secs(3600)));
}

#[test]
fn in_an_outage_each_waiter_follows_on_failure() {
    for (on_failure, reason) in [("allow", None), ("deny", Some(Reason::Unavailable)), ("local", None)] {
        let mut redis = Redis::start();
        let limits = per_user("1/2s", &format!("max_wait = '1min'\non_failure = '{on_failure}'"));
        let instance = Instance::start(&redis.url(), PATIENT, &limits);
        assert!(instance.check(&user("a")).allowed());
        let line = [(); 2].map(|()| instance.in_turn_in_task(user("a")));
        wait_for_places(&redis, 2);
        redis.kill();
        let [first, second] = line.map(|task| instance.run(task).unwrap());
        assert_eq!((first.reason(), second.reason(), second.degraded()), (reason, reason, true), "{on_failure}");
        assert!(on_failure != "local" || second.waited() > Duration::from_secs(3), "{second:?}");
    }
}

#[test]
fn waiters_under_limits_on_different_shards_are_all_admitted_and_charged_once() {
    let cluster = Cluster::start();
    let shared = "[limits.shared]\nper = []\nrate = '5/100ms'\n[limits.total]\nper = []\nrate = '99/hour'";
    let instances = [(); 2].map(|()| Instance::start(&cluster.url(), PATIENT, &per_user("1/50ms", shared)));
    let line: Vec<_> = (0..40).map(|n| instances[n % 2].wait_in_task(user(n % 5))).collect();
    let decisions: Vec<_> = instances[0].run(join_all(line)).into_iter().map(Result::unwrap).collect();
    assert_eq!((admitted(&decisions), instances[0].used(&user("anyone"))[2]), (40, 40));
}
