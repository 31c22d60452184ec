//! Waiting in turn. The clock stands still unless a test moves it, so whoever waits does so until then.

mod simulation;

use std::time::Duration;

use futures_util::FutureExt;
use sluicegate::{Decision, Reason, Request, Settlement, Step, Waiter};
use tokio::task::JoinHandle;

use crate::{ALGORITHMS, Fixture, on_both_stores, one_limit, user, wait_ms};

const SLOT: &str = "limits.api = { per = 'user', concurrency = 1, max_wait = '1min' }";

impl Fixture {
    /// A request that has asked once, and has been told to wait.
    async fn in_line(&self, request: &Request<'_>) -> (Waiter, u64) {
        let mut waiter = self.limiter.waiter();
        match waiter.ask(request, Duration::ZERO).await.unwrap() {
            Step::Waits { turn, .. } => (waiter, turn.as_millis() as u64),
            Step::Decided(decision) => panic!("it did not wait: {decision:?}"),
        }
    }

    /// The same in a task, with timers.
    async fn spawn(&self, request: Request<'static>) -> JoinHandle<Decision> {
        let (limiter, before) = (self.limiter.clone(), self.metric("waiting_requests"));
        let task = tokio::spawn(async move { limiter.check_in_turn(&request).await.unwrap() });
        while self.metric("waiting_requests") == before {
            assert!(!task.is_finished(), "it did not wait");
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        task
    }

    async fn in_turn(&self, request: &Request<'_>) -> Decision {
        self.limiter.check_in_turn(request).await.unwrap()
    }

    /// Waits until the store has heard of those that gave up.
    async fn tidied(&self) {
        assert_eq!(self.limiter.release_slots(Duration::from_secs(30)).await, 0);
    }

    fn metric(&self, name: &str) -> u64 {
        let metrics = self.limiter.metrics();
        metrics.lines().find_map(|line| line.strip_prefix(&format!("sluicegate_{name} "))).unwrap().parse().unwrap()
    }
}

async fn decided(waiter: &mut Waiter, request: &Request<'_>, waited_ms: u64) -> Option<Decision> {
    let step = waiter.ask(request, Duration::from_millis(waited_ms)).await.unwrap();
    if let Step::Decided(decision) = step { Some(decision) } else { None }
}

fn with_max_wait(algorithm: &str, rate: &str, time: &str) -> String {
    format!("{}\nmax_wait = '{time}'", one_limit(algorithm, rate))
}

#[tokio::test]
async fn a_long_line_is_foretold_exactly_and_the_first_too_many_gets_a_true_retry_after() {
    for (algorithm, last_turn, next) in
        [("sliding-log", 9000, 10_000), ("token-bucket", 9000, 9100), ("fixed-window", 9000, 10_000)]
    {
        on_both_stores(&with_max_wait(algorithm, "10/s", "9s"), async |fixture| {
            assert_eq!(fixture.admitted(&user("a"), 10).await, 10);
            let mut line = Vec::new();
            for _ in 0..90 {
                line.push(fixture.in_line(&user("a")).await);
            }
            assert_eq!(line[89].1, last_turn, "{algorithm}");
            assert_eq!(fixture.limiter.look_up(&user("a")).await.unwrap().verdict(), "refused");
            let refusal = fixture.in_turn(&user("a")).await;
            assert_eq!((wait_ms(&refusal), refusal.waited()), (Some(next), Duration::ZERO), "{algorithm}");
        })
        .await;
    }
}

#[tokio::test]
async fn a_large_cost_is_not_starved_by_plain_checks_and_a_look_up_knows_of_the_line() {
    for algorithm in ALGORITHMS {
        on_both_stores(&with_max_wait(algorithm, "10/s", "5s"), async |fixture| {
            let heavy = user("a").cost(10);
            assert_eq!(fixture.admitted(&user("a"), 1).await, 1);
            let (mut waiter, turn) = fixture.in_line(&heavy).await;
            fixture.pass(turn);
            let light = fixture.check(&user("a")).await;
            assert_eq!((light.reason(), light.limits().next().unwrap().remaining()), (Some(Reason::OverLimit), 0));
            let found = serde_json::to_value(fixture.limiter.look_up(&user("a")).await.unwrap()).unwrap();
            assert_eq!(found["verdict"], "delayed", "{found}");
            let decision = decided(&mut waiter, &heavy, turn).await.unwrap();
            assert_eq!((decision.allowed(), decision.waited()), (true, Duration::from_millis(turn)));
        })
        .await;
    }
}

#[tokio::test]
async fn one_that_gives_up_pays_nothing_and_those_behind_it_move_up() {
    let policy = with_max_wait("fixed-window", "1/s", "5s") + "\nmetered = true";
    on_both_stores(&policy, async |fixture| {
        assert_eq!(fixture.admitted(&user("a"), 1).await, 1);
        let (first, (mut second, turn)) = (fixture.in_line(&user("a")).await, fixture.in_line(&user("a")).await);
        assert_eq!(turn, 2000);
        drop(first);
        fixture.tidied().await;
        assert_eq!(wait_ms(&fixture.check(&user("a")).await), Some(2000));
        fixture.pass(1000);
        assert_eq!(fixture.used(&user("a")).await, [0]);
        assert!(decided(&mut second, &user("a"), 1000).await.unwrap().allowed());
        let ends = ["gave-up", "admitted"].map(|end| fixture.metric(&format!("waits_total{{outcome=\"{end}\"}}")));
        assert_eq!(
            (ends, fixture.metric("wait_duration_seconds_sum"), fixture.metric("waiting_requests")),
            ([1, 1], 1, 0)
        );
        assert_eq!(fixture.metric("decisions_total{outcome=\"refused\"}"), 1);
    })
    .await;
}

#[tokio::test]
async fn only_a_request_that_finds_the_line_too_long_starts_a_ban_and_those_in_line_keep_their_turns() {
    on_both_stores(&(with_max_wait("sliding-log", "1/s", "2s") + "\nban = '1h'"), async |fixture| {
        assert_eq!(fixture.admitted(&user("a"), 1).await, 1);
        let mut line = (fixture.in_line(&user("a")).await, fixture.in_line(&user("a")).await);
        let in_code = fixture.limiter.wait_at_most(&user("a"), Duration::from_secs(1)).await.unwrap();
        assert_eq!((in_code.reason(), wait_ms(&in_code)), (Some(Reason::OverLimit), Some(3000)));
        assert_eq!(fixture.limiter.wait(&user("a")).await.unwrap().reason(), Some(Reason::OverLimit));
        assert_eq!(fixture.in_turn(&user("a")).await.reason(), Some(Reason::Banned));
        fixture.pass(1000);
        assert!(decided(&mut line.0.0, &user("a"), 1000).await.unwrap().allowed());
        assert_eq!(fixture.in_turn(&user("a")).await.reason(), Some(Reason::Banned));
    })
    .await;
}

#[tokio::test]
async fn a_limit_without_max_wait_refuses_at_once_beside_one_that_has_it() {
    let policy = with_max_wait("sliding-log", "1/s", "5s") + "\n[limits.hourly]\nper = 'user'\nrate = '2/hour'";
    on_both_stores(&policy, async |fixture| {
        assert_eq!(fixture.admitted(&user("a"), 1).await, 1);
        let _last_of_the_hour = fixture.in_line(&user("a")).await;
        assert_eq!(wait_ms(&fixture.in_turn(&user("a")).await), Some(3_600_000));
    })
    .await;
}

#[tokio::test]
async fn a_clients_line_under_its_own_limit_holds_up_nobody_under_a_shared_one() {
    for own in ["rate = '1/s'", "concurrency = 1"] {
        let shared = "limits.all = { per = [], rate = '5/100ms', max_wait = '1min' }";
        on_both_stores(
            &format!("limits.own = {{ per = 'user', {own}, max_wait = '1min' }}\n{shared}"),
            async |fixture| {
                for name in ["b", "c", "d", "e", "f"] {
                    assert!(fixture.check(&user(name)).await.allowed());
                }
                let mut line = Vec::new();
                for _ in 0..9 {
                    line.push(fixture.in_line(&user("a")).await.0);
                }
                fixture.pass(100);
                for (place, waiter) in line.iter_mut().enumerate() {
                    assert_eq!(decided(waiter, &user("a"), 100).await.is_some(), place == 0);
                }
                fixture.tidied().await;
                assert!(fixture.check(&user("g")).await.allowed(), "{own}");
            },
        )
        .await;
    }
}

#[tokio::test]
async fn a_freed_slot_goes_to_the_first_who_waits_for_it() {
    on_both_stores(SLOT, async |fixture| {
        let mut holder = fixture.check(&user("a")).await;
        let line = [fixture.spawn(user("a")).await, fixture.spawn(user("a")).await, fixture.spawn(user("a")).await];
        for next in line {
            assert!(fixture.limiter.settle(holder.ticket().unwrap(), &Settlement::new()).await.unwrap());
            assert!(!fixture.check(&user("a")).await.allowed());
            holder = next.await.unwrap();
        }
        assert_eq!(fixture.used(&user("a")).await, [1]);
    })
    .await;
}

#[tokio::test]
async fn a_wait_for_a_slot_ends_in_a_refusal_when_its_time_is_up() {
    on_both_stores(&SLOT.replace("1min", "30ms"), async |fixture| {
        assert_eq!(fixture.admitted(&user("a"), 1).await, 1);
        let refusal = fixture.in_turn(&user("a")).await;
        assert!(!refusal.allowed() && refusal.waited() >= Duration::from_millis(30));
        assert_eq!(fixture.metric("waits_total{outcome=\"refused\"}"), 1);
    })
    .await;
}

#[tokio::test]
async fn held_requests_are_bounded_for_each_client_and_in_all() {
    for per in ["'ip'", "[]"] {
        let fixture =
            Fixture::new(&format!("limits.api = {{ per = {per}, rate = '1/s', max_wait = '1h' }}"), None).await;
        fixture.limiter.hold_at_most(20);
        let (from, mut line) = (|client: u8| Request::new().with("ip", format!("10.0.0.{client}")), Vec::new());
        for client in 0..11 {
            let _ = fixture.check(&from(client)).await;
            for _ in 0..if client < 10 { 2 } else { 0 } {
                line.push(fixture.in_line(&from(client)).await);
            }
            assert!(!fixture.limiter.check_in_turn(&from(client)).now_or_never().unwrap().unwrap().allowed());
        }
        assert_eq!(fixture.metric("waits_total{outcome=\"no-room\"}"), 11);
        line.pop();
        fixture.in_line(&from(10)).await;
    }
}

#[tokio::test]
async fn a_reload_applies_to_those_who_wait() {
    let policy = with_max_wait("sliding-log", "1/min", "1h");
    let changes = [("1/min", "2/min", true), ("1/min", "1/2min", true), ("max_wait = '1h'", "", false)];
    for (from, to, is_admitted) in changes {
        let fixture = Fixture::new(&policy, None).await;
        assert_eq!(fixture.admitted(&user("a"), 1).await, 1);
        let waiting = fixture.spawn(user("a")).await;
        fixture.limiter.set_policy(policy.replace(from, to).parse().unwrap()).unwrap();
        assert_eq!(waiting.await.unwrap().allowed(), is_admitted, "{to}");
    }
}

#[tokio::test]
async fn a_stop_refuses_those_whose_turn_is_after_it() {
    on_both_stores(&with_max_wait("sliding-log", "1/min", "1h"), async |fixture| {
        assert_eq!(fixture.admitted(&user("a"), 1).await, 1);
        let (first, second) = (fixture.spawn(user("a")).await, fixture.spawn(user("a")).await);
        fixture.limiter.end_waits_within(Duration::from_secs(90));
        assert_eq!(wait_ms(&second.await.unwrap()), Some(120_000));
        fixture.pass(60_000);
        assert!(first.await.unwrap().allowed());
    })
    .await;
}

#[tokio::test]
async fn a_clients_line_keeps_no_room_in_a_quota_that_other_traffic_shares() {
    let own = "[limits.own]\nper = 'user'\nwhen = { job = 'export' }\nrate = '1/s'\nmax_wait = '1min'";
    for (per, other) in [("[]", "b"), ("'user'", "a")] {
        on_both_stores(&format!("{own}\n[limits.quota]\nper = {per}\nrate = '5/day'"), async |fixture| {
            let (export, mut line) = (user("a").with("job", "export"), Vec::new());
            assert_eq!(fixture.admitted(&export, 1).await, 1);
            for _ in 0..9 {
                line.push(fixture.in_line(&export).await);
            }
            assert_eq!(fixture.admitted(&user(other), 9).await, 4);
        })
        .await;
    }
}

#[tokio::test]
async fn a_rate_rules_out_at_once_what_would_wait_too_long_for_slots_too() {
    let limits = "limits.calls = { per = [], concurrency = 1, max_wait = '2s' }\n\
                  limits.second = { per = [], rate = '2/s', max_wait = '2s' }";
    on_both_stores(limits, async |fixture| {
        assert_eq!(fixture.admitted(&user("a"), 1).await, 1);
        let mut line = Vec::new();
        for _ in 0..5 {
            line.push(fixture.in_line(&user("a")).await);
        }
        assert_eq!(wait_ms(&fixture.in_turn(&user("a")).await), Some(3000));
    })
    .await;
}

#[tokio::test]
async fn a_request_that_only_a_stop_or_a_bound_turns_away_starts_no_ban() {
    for is_stop in [true, false] {
        let fixture = Fixture::new(&(with_max_wait("sliding-log", "1/s", "2s") + "\nban = '1h'"), None).await;
        assert_eq!(fixture.admitted(&user("a"), 1).await, 1);
        if is_stop {
            fixture.limiter.end_waits_within(Duration::ZERO)
        } else {
            fixture.limiter.hold_at_most(0)
        }
        assert_eq!(fixture.in_turn(&user("a")).await.reason(), Some(Reason::OverLimit));
    }
}

#[tokio::test]
async fn usage_has_no_room_that_a_waiting_request_needs_and_still_says_what_was_used() {
    let policies = ALGORITHMS.map(|algorithm| with_max_wait(algorithm, "10/min", "5min"));
    for policy in policies.iter().chain([&format!("{}\nmetered = true", policies[3])]) {
        on_both_stores(policy, async |fixture| {
            let usage = async |name| {
                let usage = fixture.limiter.usage(&user(name)).await.unwrap();
                let limit = usage.limits().next().unwrap();
                (limit.used(), limit.remaining(), wait_ms(&usage))
            };
            assert_eq!(fixture.admitted(&user("a"), 5).await, 5);
            let _waiter = fixture.in_line(&user("a").cost(8)).await;
            let refusal = fixture.check(&user("a")).await;
            assert!(!refusal.allowed(), "{policy}");
            assert_eq!(usage("a").await, (5, 0, wait_ms(&refusal)), "{policy}");
            assert_eq!(usage("b").await, (0, 10, Some(0)), "{policy}");
        })
        .await;
    }
}
