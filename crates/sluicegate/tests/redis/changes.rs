//! An operator's change that meets a fault: it is not made, or it is made and has its event.

use std::time::Duration;

use futures_util::{FutureExt, TryStreamExt};
use sluicegate::{Account, AccountUpdate, Error, Event, EventQuery, acting_as};
use test_servers::{Redis, Relay, wait_until};

use crate::support::{Instance, per_user, user};

const HOUR: Duration = Duration::from_secs(3600);
/// In an order in which each is a change.
const ACTIONS: [&str; 7] = ["pause", "resume", "ban", "unban", "account.set", "account.update", "account.delete"];

/// It sends nothing unasked, so that a test can count replies.
fn start(url: &str, store: &str) -> Instance {
    Instance::start(url, &format!("timeout = '100ms'\npoll = '1h'\n{store}"), &per_user("9/day", ""))
}

impl Instance {
    async fn change(&self, action: &str) -> Result<(), Error> {
        let (limiter, accounts, tier) =
            (&self.limiter, self.limiter.accounts(), |tier| Account::new().with("tier", tier));
        match action {
            "pause" => limiter.pause("api", HOUR).await.map(drop),
            "resume" => limiter.resume("api").await.map(drop),
            "ban" => limiter.ban("user", "bo", HOUR).await,
            "unban" => limiter.unban(&user("bo")).await,
            "account.set" => accounts.set("user", "bo", tier("pro")).await,
            "account.update" => accounts.update("user", "bo", &AccountUpdate::new(tier("max"))).await.map(drop),
            _ => accounts.delete("user", "bo").await.map(drop),
        }
    }

    /// Each as its action and who made it. Empty while Redis is away.
    fn changes(&self) -> Vec<String> {
        let events: Vec<Event> = self.run(self.limiter.events(EventQuery::new()).try_collect()).unwrap_or_default();
        events
            .iter()
            .map(|event| format!("{} by {}", event.field("action"), event.field("who")).replace('"', ""))
            .collect()
    }
}

fn records(redis: &Redis) -> Vec<String> {
    redis.run(&["HGETALL", "sg:1:{accounts}:records"])
}

fn receipts(redis: &Redis) -> Vec<String> {
    redis.run(&["KEYS", "sg:1:{accounts}:receipt:*"])
}

#[test]
fn a_change_that_fails_while_redis_is_frozen_is_not_made_when_it_thaws() {
    for (clock, acl) in [("redis", &[][..]), ("caller", &["-time"])] {
        let redis = Redis::start();
        redis.add_documented_user(acl);
        let instance =
            start(&format!("redis://sluicegate:PASSWORD@{}", redis.address()), &format!("clock = '{clock}'"));
        redis.freeze();
        let error = instance.run(instance.change("ban")).unwrap_err().to_string();
        redis.thaw();
        instance.wait_for_redis();
        assert_eq!(records(&redis), [""; 0], "{clock}");
        assert!(error.contains("the change was not made"), "{error}");

        instance.run(instance.change("pause")).unwrap();
        wait_until("the pause is logged", || instance.changes() == ["pause by app"]);
        assert_eq!(receipts(&redis), [""; 0]);
    }
}

#[test]
fn a_change_whose_reply_is_lost_says_so_and_gets_its_event_when_redis_is_back() {
    let redis = Redis::start();
    let relay = Relay::start(redis.port());
    let instance = start(&relay.url(), "");
    let mut in_doubt = 0;
    for (done, action) in ACTIONS.into_iter().enumerate() {
        // One more reply gets through each time, until the write's own is the first to be lost.
        let before = records(&redis);
        let error = (0..).find_map(|replies| {
            instance.wait_for_redis();
            drop(instance.changes());
            relay.lose_replies_after(replies);
            let outcome = instance.run(acting_as("ann", instance.change(action)));
            relay.lose_replies(false);
            (records(&redis) != before).then_some(outcome.err())
        });
        // A reply to something else may have come in the write's place.
        if let Some(error) = error.flatten() {
            assert!(error.to_string().contains("may have been made"), "{action}: {error}");
            in_doubt += 1;
        }
        let logged: Vec<_> = ACTIONS[..=done].iter().map(|action| format!("{action} by ann")).collect();
        wait_until(&format!("the log has {logged:?}"), || instance.changes() == logged);
    }
    assert!(in_doubt > 0);
}

#[test]
fn a_write_that_redis_holds_past_its_deadline_is_not_made() {
    let redis = Redis::start();
    let relay = Relay::start(redis.port());
    let instance = start(&relay.url(), "");
    // Redis has said its time, and freezes while that reply is on its way.
    relay.delay(Duration::from_millis(400));
    let times = crate::support::calls(&redis, "time");
    let error = std::thread::scope(|scope| {
        let change = scope.spawn(|| instance.run(instance.change("ban")));
        wait_until("Redis is asked the time", || crate::support::calls(&redis, "time") > times);
        redis.freeze();
        change.join().unwrap().unwrap_err().to_string()
    });
    relay.delay(Duration::ZERO);
    redis.thaw();
    instance.wait_for_log("was not made");
    assert!(error.contains("may have been made"), "{error}");
    assert_eq!((records(&redis), instance.changes()), (vec![], vec![]));
}

#[test]
fn a_change_whose_caller_hangs_up_has_its_event() {
    let redis = Redis::start();
    let instance = start(&redis.url(), "");
    redis.freeze();
    assert!(instance.run(async { acting_as("ann", instance.change("ban")).now_or_never() }).is_none());
    redis.thaw();
    wait_until("the ban is logged", || instance.changes() == ["ban by ann"]);
}
