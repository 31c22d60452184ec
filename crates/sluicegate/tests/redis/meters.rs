//! Meters on every kind of Redis, and while it is away.

use std::time::{Duration, UNIX_EPOCH};

use futures_util::TryStreamExt;
use sluicegate::{Clock, EventQuery, Grant, Reason, Settlement};
use test_servers::{Cluster, Redis, ShardingProxy, wait_until};

use crate::batching::race;
use crate::cluster::member;
use crate::support::{Instance, PATIENT, admitted, calls, degraded, per_user, policy, user};

const ONE_OF_TWO: &str = "timeout = '2s'\ninstances = 2\nclock = 'caller'";
const DAY: u64 = 86_400_000;
/// 2027-01-31T12:00:00Z.
const LAST_OF_JANUARY: u64 = 1_801_396_800_000;

fn quota(rate: &str, more: &str) -> String {
    per_user(rate, &format!("algorithm = 'fixed-window'\nmetered = true\n{more}"))
}

impl Instance {
    /// What the rate, credit and overage paid for, over all clients.
    fn paid(&self, period: &str) -> [u64; 3] {
        self.run(async {
            let (mut report, mut sums) = (self.limiter.report("api", period).await.unwrap(), [0; 3]);
            while let Some(row) = report.next_row().await.unwrap() {
                sums = [sums[0] + row.included(), sums[1] + row.credit(), sums[2] + row.overage()];
            }
            sums
        })
    }

    fn grant(&self, name: impl ToString, amount: u64) -> Result<u64, String> {
        let granted = self.run(self.limiter.grant(&user(name), "api", &Grant::new(&format!("id-{amount}"), amount)));
        granted.map(|granted| granted.credit).map_err(|error| error.to_string())
    }

    fn admits(&self, name: &str, requests: usize) -> usize {
        (0..requests).filter(|_| self.check(&user(name)).allowed()).count()
    }
}

/// One of two instances, on a clock that the test moves, and a Redis that outlasts a kill.
fn one_of_two(limits: &str) -> (Redis, Instance, Clock) {
    let (redis, clock) = (Redis::start_durable(), Clock::manual(LAST_OF_JANUARY));
    let instance = Instance::on_clock(&redis.url(), ONE_OF_TWO, limits, clock.clone());
    instance.wait_for_redis();
    (redis, instance, clock)
}

/// No call is in doubt, since the work starts once the instance knows.
fn in_an_outage(redis: &mut Redis, instance: &Instance, work: impl FnOnce()) {
    redis.kill();
    instance.wait_for_log("Redis is unavailable");
    work();
    redis.restart();
    instance.catch_up();
}

#[test]
fn reports_are_exact_under_the_documented_acl_on_a_node_a_cluster_and_a_proxy() {
    let (node, cluster, proxy) = (Redis::start(), Cluster::start(), ShardingProxy::start(true));
    node.add_documented_user(&[]);
    cluster.nodes.iter().for_each(|node| node.add_documented_user(&["+cluster|slots", "+asking"]));
    let as_user = |url: String| url.replace("://", "://sluicegate:PASSWORD@");
    let limits = quota("3/365days", "overage = 2") + "[limits.tenant]\nper = 'tenant'\nrate = '130/365days'";
    for url in [as_user(node.url()), as_user(cluster.url()), proxy.url()] {
        let instance = Instance::start(&url, PATIENT, &limits);
        assert!((0..20).all(|number| instance.grant(number, 1) == Ok(1)));
        let decisions = race(&url, &limits, 100, |number| member(number % 20));
        assert_eq!((admitted(&decisions), degraded(&decisions)), (120, 0));
        assert_eq!(admitted(&instance.burst((20..60).map(member))), 10, "the tenant's limit refuses the rest");
        assert_eq!(instance.paid("current"), [70, 20, 40], "{url}");
    }
    for redis in cluster.nodes.iter().chain([&node]) {
        assert_eq!(redis.run::<Vec<test_servers::redis::Value>>(&["ACL", "LOG"]), []);
    }
}

#[test]
fn behind_a_proxy_that_ignores_hash_tags_the_limit_holds_and_a_grant_or_a_report_says_why_it_cannot() {
    let proxy = ShardingProxy::start(false);
    let instance = Instance::start(&proxy.url(), PATIENT, &quota("3/365days", "overage = 2"));
    assert_eq!(admitted(&instance.burst((0..200).map(|number| user(number % 20)))), 100);
    assert!(instance.grant("a", 5).unwrap_err().contains("ignores hash tags"));
    assert!(
        instance.run(instance.limiter.report("api", "last")).unwrap_err().to_string().contains("ignores hash tags")
    );
}

#[test]
fn metering_adds_no_call_and_one_command_to_a_decision() {
    let redis = Redis::start();
    let instance = Instance::start(&redis.url(), &format!("{PATIENT}\npoll = '1h'"), &quota("1000/365days", ""));
    instance.admits("a", 2);
    redis.run::<()>(&["CONFIG", "RESETSTAT"]);
    assert_eq!(instance.admits("a", 100), 100);
    let counts = ["evalsha", "mget", "set", "zrange", "zadd"].map(|command| (calls(&redis, command) + 25) / 50 * 50);
    assert_eq!(counts, [100, 100, 200, 0, 0], "but for a few in the background");
}

#[test]
fn an_outage_shares_out_credit_and_overage_and_they_are_billed_afterwards() {
    let (mut redis, instance, _) = one_of_two(&quota("10/month", "overage = 6\nnotify_at = '100%'"));
    assert_eq!((instance.grant("a", 8), instance.admits("a", 4)), (Ok(8), 4));
    in_an_outage(&mut redis, &instance, || {
        let peek = instance.peek(&user("a"));
        let limit = peek.limits().next().unwrap();
        assert_eq!((limit.remaining(), limit.credit()), (7, None), "half of the rate and credit that are left");
        assert_eq!(instance.admits("a", 30), 10);
        assert!(instance.grant("a", 1).is_err());
    });
    assert_eq!(instance.paid("current"), [10, 4, 0]);
    let events: Vec<_> = instance.run(instance.limiter.events(EventQuery::new()).try_collect()).unwrap();
    assert_eq!(events.iter().filter(|event| event.kind() == "threshold").count(), 1, "with no further request");
    assert_eq!((instance.admits("a", 30), instance.paid("current")), (10, [10, 8, 6]));
}

#[test]
fn an_outage_across_the_end_of_a_period_is_billed_to_each_side() {
    let (mut redis, instance, clock) = one_of_two(&quota("10/month", "overage = 'unlimited'\nlease = '2d'"));
    let before = instance.check(&user("a").cost(5).reserve());
    in_an_outage(&mut redis, &instance, || {
        let during = instance.check(&user("a").cost(20).reserve());
        clock.set(LAST_OF_JANUARY + DAY);
        assert_eq!(instance.admits("a", 3), 3);
        let settle = |decision: &sluicegate::Decision, cost| {
            instance.run(instance.limiter.settle(decision.ticket().unwrap(), &Settlement::new().cost(cost))).ok()
        };
        assert_eq!((settle(&before, 7), settle(&during, 9)), (None, Some(true)));
    });
    assert_eq!((instance.paid("last"), instance.paid("current")), ([10, 0, 6], [3, 0, 0]));
}

#[test]
fn in_an_outage_a_prepaid_client_spends_known_credit_or_is_told_to_try_again() {
    let (mut redis, instance, _) = one_of_two(&quota("0/month", ""));
    assert_eq!((instance.grant("known", 7), instance.admits("known", 1)), (Ok(7), 1));
    assert_eq!((instance.grant("known", 4), instance.grant("unheard", 9)), (Ok(10), Ok(9)));
    in_an_outage(&mut redis, &instance, || {
        assert_eq!(instance.admits("known", 20), 5);
        assert_eq!(instance.check(&user("unheard")).reason(), Some(Reason::Unavailable));
    });
    assert_eq!(instance.paid("current"), [0, 6, 0]);
}

#[test]
fn whatever_an_outage_admits_is_metered_and_a_reset_does_not_cancel_it() {
    for (rate, more) in
        [("4/month", "shadow = true"), ("4/month", "on_failure = 'allow'"), ("unlimited", "on_failure = 'deny'")]
    {
        let (mut redis, instance, _) = one_of_two(&quota(rate, more));
        redis.kill();
        instance.wait_for_log("Redis is unavailable");
        assert_eq!(instance.admits("a", 9), 9, "{more}");
        redis.restart();
        wait_until("the reset is made", || instance.run(instance.limiter.reset(&user("a"))).is_ok());
        instance.catch_up();
        assert_eq!(instance.paid("current").iter().sum::<u64>(), 9, "{more}");
    }
}

#[test]
fn a_grant_ends_a_refusal_that_the_instance_remembers() {
    let (_redis, instance, _) = one_of_two(&quota("1/month", ""));
    assert_eq!(instance.admits("a", 3), 1);
    assert_eq!((instance.grant("a", 2), instance.admits("a", 3)), (Ok(2), 2));
}

#[test]
fn an_outage_spends_credit_once_and_not_after_it_has_expired() {
    let (mut redis, instance, clock) = one_of_two(&quota("2/hour", ""));
    let brief = Grant::new("brief", 20).expires(UNIX_EPOCH + Duration::from_millis(LAST_OF_JANUARY + 1000));
    instance.run(instance.limiter.grant(&user("b"), "api", &brief)).unwrap();
    assert_eq!((instance.grant("a", 20), instance.admits("a", 2), instance.admits("b", 2)), (Ok(20), 2, 2));
    in_an_outage(&mut redis, &instance, || {
        let admitted = [1000, 3_600_000, 7_200_000].map(|ms| {
            clock.set(LAST_OF_JANUARY + ms);
            [instance.admits("a", 30), instance.admits("b", 30)]
        });
        assert_eq!(admitted, [[10, 0], [1, 1], [1, 1]]);
    });
    assert_eq!(instance.paid("2027-01-31"), [8, 10, 0]);
}

#[test]
fn what_an_outage_admitted_after_an_upgrade_is_billed_by_the_new_rate() {
    let (mut redis, instance, _) = one_of_two(&quota("10/month", "overage = 'unlimited'"));
    in_an_outage(&mut redis, &instance, || {
        let upgraded = user("a").rate("api", "1000/month".parse().unwrap()).cost(300);
        assert!(instance.check(&user("a")).allowed() && instance.check(&upgraded).allowed());
    });
    assert_eq!(instance.paid("current"), [301, 0, 0]);
}

#[test]
fn a_reload_that_leaves_meters_behind_says_so() {
    let (redis, instance, _) = one_of_two(&quota("10/month", ""));
    let reload = |limits: String| {
        let (limiter, policy) = (instance.limiter.clone(), policy(&redis.url(), ONE_OF_TWO, &limits));
        instance.run(instance.runtime.spawn(async move { limiter.set_policy(policy) })).unwrap().unwrap();
        instance.log().matches("the usage and credit under `api`").count()
    };
    assert_eq!([quota("20/day", ""), quota("20/day", "unit = 'tokens'")].map(reload), [0, 1]);
}
