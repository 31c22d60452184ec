//! Limits on a Cluster, in one slot and in several.

use futures_util::FutureExt;
use sluicegate::{Reason, Request, Settlement};
use test_servers::{Cluster, Redis, wait_until};

use crate::batching::race;
use crate::support::{ALGORITHMS, Instance, PATIENT, admitted, calls, degraded, per_user, user};

/// A limit for each user, and one for each tenant, which is mostly in another slot.
pub(crate) fn two_limits(user_amount: u32, tenant_amount: u32, more: &str) -> String {
    let tenant = format!("[limits.tenant]\nper = 'tenant'\nrate = '{tenant_amount}/365days'\n{more}\n");
    per_user(&format!("{user_amount}/365days"), more) + &tenant
}

pub(crate) fn member(number: usize) -> Request<'static> {
    user(number).with("tenant", "t")
}

/// One endpoint that keeps each call within one slot, as some managed services do.
pub(crate) fn enforcing_slots() -> Redis {
    let bus = test_servers::free_port().to_string();
    let redis = Redis::start_with(&["--cluster-enabled", "yes", "--cluster-port", &bus]);
    own_every_slot(&redis);
    redis
}

/// Makes a Cluster of one node.
pub(crate) fn own_every_slot(redis: &Redis) {
    redis.run::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    wait_until("it serves", || redis.run::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok"));
}

#[test]
fn limits_are_exact_in_one_slot_and_in_several() {
    let cluster = Cluster::start();
    for algorithm in ALGORITHMS.map(|algorithm| format!("algorithm = '{algorithm}'")) {
        let one_slot = two_limits(500, 600, &algorithm).replace("per = 'tenant'", "per = ['user', 'tenant']");
        let decisions = race(&cluster.url(), &one_slot, 400, |_| member(99));
        assert_eq!((admitted(&decisions), degraded(&decisions)), (500, 0), "{algorithm}");

        let several = two_limits(100, 500, &algorithm);
        let decisions = race(&cluster.url(), &several, 400, |number| member(number % 20));
        assert_eq!((admitted(&decisions), degraded(&decisions)), (500, 0), "{algorithm}");
        let witness = Instance::start(&cluster.url(), PATIENT, &several);
        let charged: u64 = (0..20).map(|number| witness.used(&member(number))[0]).sum();
        assert_eq!(charged, 500, "{algorithm}: refusals cost nothing");
    }
}

#[test]
fn a_cluster_decides_as_one_node_does() {
    let (cluster, node) = (Cluster::start(), Redis::start());
    let limits = two_limits(6, 14, "")
        + "[limits.jobs]\nper = 'team'\nconcurrency = 4\n\
           [limits.login]\nper = 'device'\nrate = '9/365days'\nban = '1h'\n\
           [limits.trial]\nper = 'region'\nrate = '20/365days'\nshadow = true";
    let store = format!("{PATIENT}\nrefusal_cache = false");
    let instances = [cluster.url(), node.url()].map(|url| Instance::start(&url, &store, &limits));
    let (mut rng, mut reasons) = (fastrand::Rng::with_seed(1), Vec::new());
    for step in 0..400 {
        let mut request = Request::new().cost(rng.u64(1..3));
        for (name, values) in [("user", 8), ("tenant", 3), ("team", 3), ("device", 5), ("region", 2)] {
            request.set(name, format!("{}-{}", step / 50, rng.u8(..values)));
        }
        let settles = rng.u8(..4) > 0;
        let [on_cluster, on_node] = instances.each_ref().map(|instance| {
            let decision = instance.check(&request);
            if let Some(ticket) = decision.ticket().filter(|_| settles) {
                assert!(instance.run(instance.limiter.settle(ticket, &Settlement::new())).unwrap());
            }
            let limits = decision.limits().chain(decision.shadows());
            (decision.reason(), limits.map(|limit| (limit.reason(), limit.used())).collect::<Vec<_>>())
        });
        assert_eq!(on_cluster, on_node, "step {step}");
        reasons.push(on_node.0);
    }
    assert!([None, Some(Reason::OverLimit), Some(Reason::Banned)].iter().all(|reason| reasons.contains(reason)));
}

#[test]
fn clients_are_spread_over_the_shards_in_batches_from_any_url() {
    let cluster = Cluster::start();
    for url in [cluster.url(), cluster.nodes[1].url()] {
        cluster.nodes.iter().for_each(|node| node.run::<()>(&["FLUSHALL"]));
        cluster.nodes.iter().for_each(|node| node.run::<()>(&["CONFIG", "RESETSTAT"]));
        let instance = Instance::start(&url, PATIENT, &per_user("5/hour", ""));
        assert_eq!(degraded(&instance.burst((0..3000).map(user))), 0);
        for node in &cluster.nodes {
            assert!((800..1200).contains(&node.run::<usize>(&["DBSIZE"])), "{url}");
            assert!(calls(node, "evalsha") < 400, "{url}");
        }
    }
}

#[test]
fn a_dead_shard_degrades_only_its_keys_and_refusals_still_cost_nothing() {
    let mut cluster = Cluster::start();
    let instance = Instance::start(&cluster.url(), &format!("{PATIENT}\ninstances = 1"), &two_limits(2, 3, ""));
    assert_eq!(degraded(&instance.burst((1000..1300).map(user))), 0);
    let on_first = cluster.nodes[0].run::<Vec<String>>(&["KEYS", "*:api:*"]).len();
    cluster.nodes[0].kill();
    assert_eq!(degraded(&instance.burst((1000..1300).map(user))), on_first);

    let find = |name: &'static str, dead| {
        let is_dead = |value: &String| instance.peek(&Request::new().with(name, value.clone())).degraded();
        (0..).map(|number| number.to_string()).find(|value| is_dead(value) == dead).unwrap()
    };
    for user_is_dead in [true, false] {
        let tenant = Request::new().with("tenant", find("tenant", !user_is_dead));
        assert!(instance.check(&tenant.clone().cost(3)).allowed());
        let both = tenant.with("user", find("user", user_is_dead));
        assert!(!instance.check(&both).allowed());
        assert_eq!(instance.peek(&both).limits().map(|limit| limit.used()).collect::<Vec<_>>(), [0, 3]);
    }
}

#[test]
fn a_slot_half_moved_serves_old_and_new_clients_with_several_limits() {
    let cluster = Cluster::start();
    let instance = Instance::start(&cluster.url(), &format!("{PATIENT}\npartitions = 1"), &two_limits(5, 1000, ""));
    assert_eq!(admitted(&instance.burst((0..20).map(member))), 20);
    let slot = cluster.slot_of(&cluster.nodes[1].run::<Vec<String>>(&["KEYS", "*:api:*"])[0]);
    cluster.begin_move(slot, 1, 2);
    cluster.move_keys(slot, 1, 2, 10);

    let decisions = instance.burst((0..400).map(|number| member(number % 40)));
    assert_eq!((admitted(&decisions), degraded(&decisions)), (180, 0));
    cluster.finish_move(slot, 1, 2);
    assert_eq!(instance.used(&member(39)), [5, 200]);
}

#[test]
fn one_endpoint_that_enforces_slots_is_noticed_once() {
    let redis = enforcing_slots();
    let instance = Instance::start(&redis.url(), PATIENT, &two_limits(5, 50, ""));
    let decisions = instance.burst((0..200).map(member));
    assert_eq!((admitted(&decisions), degraded(&decisions)), (50, 0));
    assert_eq!(instance.log().matches("grouping calls by slot").count(), 1);
}

#[test]
fn a_caller_that_gives_up_between_slots_is_charged_to_all_or_none() {
    let cluster = Cluster::start();
    let instance = Instance::start(&cluster.url(), PATIENT, &two_limits(5, 10, ""));
    (0..30).for_each(|number| drop(instance.limiter.check(&member(number)).now_or_never()));
    wait_until("ten are charged to both limits, and the others to neither", || {
        let used: Vec<_> = (0..30).map(|number| instance.used(&member(number))).collect();
        used[0][1] == 10 && used.iter().map(|used| used[0]).sum::<u64>() == 10
    });
}

#[test]
fn a_frozen_shard_keeps_no_other_shard_waiting() {
    let cluster = Cluster::start();
    let instance = Instance::start(&cluster.url(), PATIENT, &per_user("5/hour", ""));
    cluster.nodes[0].freeze();
    let spawn = |number| {
        let limiter = instance.limiter.clone();
        instance.runtime.spawn(async move { limiter.check(&user(number)).await.unwrap() })
    };
    let pending: Vec<_> = (0..300).map(spawn).collect();
    wait_until("the other shards have answered", || pending.iter().filter(|task| task.is_finished()).count() > 150);
    cluster.nodes[0].thaw();
    assert!(pending.into_iter().all(|task| !instance.run(task).unwrap().degraded()));
}
