//! Lines that instances share, in real time.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use sluicegate::{Clock, Decision, Limiter, Reason, Request, Settlement, Step};
use test_servers::{Cluster, Redis, Relay, wait_until};
use tokio::task::JoinHandle;

use crate::support::{Instance, PATIENT, admitted, per_user, policy, user};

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

/// The first in a line for a slot goes on asking, 50 times a second.
#[track_caller]
fn wait_until_asleep(instance: &Instance) {
    wait_until("they are all asleep", || {
        let before = operations(instance);
        std::thread::sleep(Duration::from_millis(200));
        before > 100 && operations(instance) - before < 25
    });
}

/// How many questions it has put to Redis, however they were batched.
fn operations(instance: &Instance) -> usize {
    let metrics = instance.limiter.metrics();
    metrics.lines().find_map(|line| line.strip_prefix("sluicegate_store_batch_size_sum ")).unwrap().parse().unwrap()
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
fn of_a_burst_on_several_threads_what_is_too_much_is_refused_without_a_wait_and_told_of_the_true_turn() {
    let redis = Redis::start();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_all().build().unwrap();
    let limits = per_user("1/hour", "max_wait = '630min'");
    for url in ["memory".into(), redis.url()] {
        let limiter = runtime.block_on(async { Limiter::new(policy(&url, PATIENT, &limits)).unwrap() });
        runtime.block_on(limiter.ready());
        let ask = |_| {
            let limiter = limiter.clone();
            runtime.spawn(async move { limiter.check_in_turn(&user("a")).await.unwrap() })
        };
        let burst: Vec<_> = (0..300).map(ask).collect();
        wait_until("all but ten are decided", || burst.iter().filter(|task| !task.is_finished()).count() == 10);
        let decided = runtime.block_on(join_all(burst.into_iter().filter(JoinHandle::is_finished)));
        let hours =
            decided.into_iter().map(|decision| decision.unwrap().retry_after().unwrap().as_secs().div_ceil(3600));
        // A thread can still be stopped between one step and the next, which adds a place for each thread at most.
        assert_eq!(hours.filter(|hours| (11..=15).contains(hours)).count(), 289, "{url}");
    }
}

#[test]
fn a_backlog_for_two_kinds_of_slot_stays_asleep_while_slots_go_round() {
    let redis = Redis::start();
    let limits = "[limits.all]\nper = []\nconcurrency = 3\n[limits.own]\nper = 'user'\nconcurrency = 2";
    let instance = Instance::start(&redis.url(), PATIENT, limits);
    let mut holders: Vec<_> = ["a", "a", "b"].map(|name| instance.check(&user(name))).into();
    let line: Vec<_> = (1..=500).map(|_| instance.wait_in_task(user("a"))).collect();
    wait_until_asleep(&instance);
    let before = operations(&instance);
    for round in 1..=2 {
        let ticket = holders.remove(0).ticket().unwrap().clone();
        assert!(instance.run(instance.limiter.settle(&ticket, &Settlement::new())).unwrap());
        wait_until("the next has the slot", || line.iter().filter(|task| task.is_finished()).count() == round);
    }
    wait_until_asleep(&instance);
    assert!(operations(&instance) - before < 400, "{}", operations(&instance) - before);
}

#[test]
fn a_line_that_redis_has_lost_is_put_back_when_it_returns() {
    let mut redis = Redis::start();
    let instance = Instance::start(&redis.url(), PATIENT, &per_user("1/hour", "on_failure = 'deny'"));
    assert!(instance.check(&user("a")).allowed());
    let line: Vec<_> = (0..20).map(|_| instance.wait_in_task(user("a"))).collect();
    wait_for_places(&redis, 20);
    redis.kill();
    instance.wait_for_log("Redis is unavailable");
    // Long enough for the first in line to ask.
    std::thread::sleep(Duration::from_millis(1500));
    redis.restart();
    // The count is lost too, so one is admitted.
    wait_for_places(&redis, 19);
    wait_until("one is admitted", || line.iter().filter(|task| task.is_finished()).count() == 1);
}

#[test]
fn a_waiter_whose_admission_is_on_its_way_back_is_not_counted_twice() {
    let (redis, clock) = (Redis::start(), Clock::manual(0));
    let store = format!("{PATIENT}\nclock = 'caller'\nrefusal_cache = false");
    let instance = Instance::on_clock(&redis.url(), &store, &per_user("2/s", "max_wait = '1s'"), clock.clone());
    assert_eq!(admitted(&instance.burst([user("a"), user("a")])), 2);
    let (request, mut line) = (user("a"), [(); 2].map(|()| instance.limiter.waiter()));
    for waiter in &mut line {
        assert!(matches!(instance.run(waiter.ask(&request, Duration::ZERO)), Ok(Step::Waits { .. })));
    }
    clock.set(1000);
    let [first, second] = &mut line;
    let mut unanswered = Box::pin(first.ask(&request, Duration::from_secs(1)));
    redis.freeze();
    assert!(instance.run(async { (&mut unanswered).now_or_never() }).is_none());
    redis.thaw();
    let step = instance.run(second.ask(&request, Duration::from_secs(1))).unwrap();
    assert!(matches!(step, Step::Decided(decision) if decision.allowed()));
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
    let before = operations(&instance);
    assert!((0..1000).all(|_| !instance.run(instance.limiter.check_in_turn(&user("a"))).unwrap().allowed()));
    assert!(operations(&instance) - before < 200, "{}", operations(&instance) - before);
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
    wait_until_asleep(&instance);
    instance.limiter.set_policy(policy(&redis.url(), PATIENT, &per_user("9999/hour", ""))).unwrap();
    let decisions: Vec<_> = instance.run(join_all(line)).into_iter().map(Result::unwrap).collect();
    assert_eq!(admitted(&decisions), WAITERS);
    assert!(operations(&instance) < 5 * WAITERS, "{}", operations(&instance));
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
