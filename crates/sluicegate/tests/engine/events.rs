//! What the event log says, and how it is read.

use std::time::{Duration, UNIX_EPOCH};

use futures_util::{FutureExt, StreamExt, TryStreamExt};
use serde_json::{Value, json};
use sluicegate::{Account, ErrorKind, Event, EventQuery, Request, acting_as};

use crate::{Fixture, START, on_both_stores, user};

const API: &str = "limits.api = { per = 'user', rate = '2/min' }";
const KEY: &str = "sk-live-hunter2";
const HOUR: Duration = Duration::from_secs(3600);

impl Fixture {
    pub(crate) async fn events(&self, query: EventQuery) -> Vec<Event> {
        self.limiter.events(query).try_collect().await.unwrap()
    }

    /// These fields of each event of one type.
    pub(crate) async fn fields(&self, kind: &str, names: &[&str]) -> Value {
        let events = self.events(EventQuery::new()).await.into_iter().filter(|event| event.kind() == kind);
        events.map(|event| names.iter().map(|name| event.field(name).clone()).collect::<Value>()).collect()
    }

    async fn users(&self, query: EventQuery) -> Vec<String> {
        self.events(query).await.iter().map(|event| event.client("user").unwrap().to_owned()).collect()
    }
}

#[tokio::test]
async fn an_admin_change_says_who_made_it_and_what_was_there_before_and_after() {
    on_both_stores(API, async |f| {
        let (ann, accounts) = (user("ann"), f.limiter.accounts());
        f.admitted(&ann, 2).await;
        acting_as("bo@support", f.limiter.reset(&ann)).await.unwrap();
        f.limiter.ban("user", "ann", HOUR).await.unwrap();
        f.limiter.unban(&ann).await.unwrap();
        for tier in ["pro", "pro", "max"] {
            accounts.set("user", "ann", Account::new().with("tier", tier)).await.unwrap();
        }
        assert_eq!(
            [accounts.delete("user", "ann").await.unwrap(), accounts.delete("user", "ann").await.unwrap()],
            [true, false]
        );
        f.limiter.reset_limit(&ann, "nope").await.unwrap_err();

        let (ban, tier) =
            (json!({"banned_until": "2027-01-15T09:00:00Z"}), |tier| json!({"attributes": {"tier": tier}}));
        let expected = json!([
            ["reset", "bo@support", "api", {"used": {"api": 2}}, {"used": {"api": 0}}],
            ["ban", "app", null, null, ban],
            ["unban", "app", null, ban, null],
            ["account.set", "app", null, null, tier("pro")],
            ["account.set", "app", null, tier("pro"), tier("max")],
            ["account.delete", "app", null, tier("max"), null],
        ]);
        assert_eq!(f.fields("admin", &["action", "who", "limit", "before", "after"]).await, expected);
        assert_eq!(f.users(EventQuery::new()).await, ["ann"; 6]);
    })
    .await;
}

#[tokio::test]
async fn each_ban_is_told_once_whether_it_is_longer_or_shorter_than_the_window() {
    for rate in ["1/min", "1/day"] {
        on_both_stores(&format!("limits.login = {{ per = 'user', rate = '{rate}', ban = '10min' }}"), async |f| {
            for pause_ms in [0, 1, 300_000, 299_999, 1] {
                f.pass(pause_ms);
                f.admitted(&user("eve"), 3).await;
            }
            let ban = |until| json!(["login", {"user": "eve"}, until]);
            let expected = json!([ban("2027-01-15T08:10:00Z"), ban("2027-01-15T08:20:00Z")]);
            assert_eq!(f.fields("ban", &["limit", "client", "until"]).await, expected, "{rate}");

            f.limiter.unban(&user("eve")).await.unwrap();
            assert_eq!(f.fields("admin", &["before"]).await, json!([[{"banned_by": ["login"]}]]));
            f.pass(1);
            f.admitted(&user("eve"), 3).await;
            assert_eq!(f.fields("ban", &["until"]).await[2], json!(["2027-01-15T08:20:00.002Z"]), "{rate}");
        })
        .await;
    }
}

#[tokio::test]
async fn a_minute_with_refusals_lists_its_ten_most_refused_clients() {
    let policy = format!("{API}\nlimits.trial = {{ per = 'user', rate = '0/min', shadow = true }}");
    on_both_stores(&policy, async |f| {
        for number in 1..=12 {
            f.admitted(&user(&format!("u{number}")), 2 + number).await;
        }
        f.pass(59_999);
        assert!(!f.limiter.peek(&user("u12")).await.unwrap().allowed());
        assert_eq!(f.events(EventQuery::new()).await, []);
        f.pass(180_000);
        f.admitted(&user("late"), 3).await;
        f.pass(65_001);

        let refused = |name: &str, count| {
            let last_at = if name == "late" { "2027-01-15T08:03:59.999Z" } else { "2027-01-15T08:00:00Z" };
            json!({"limit": "api", "client": {"user": name}, "count": count, "reason": "over-limit", "cost": 1, "last_at": last_at})
        };
        let most: Vec<_> = (3..=12).rev().map(|number| refused(&format!("u{number}"), number)).collect();
        let expected = json!([["2027-01-15T08:00:00Z", most], ["2027-01-15T08:03:00Z", [refused("late", 1)]]]);
        assert_eq!(f.fields("refusals", &["period_start", "clients"]).await, expected);
        assert_eq!(f.events(EventQuery::new().client("user", "u7")).await.len(), 1);
    })
    .await;
}

#[tokio::test]
async fn credentials_are_masked_and_found_by_either_form_and_long_values_are_cut() {
    on_both_stores("limits.api = { per = ['api_key', 'user'], rate = '1/min', ban = '1h' }", async |f| {
        let long = "é".repeat(2000);
        let client = Request::new().with("api_key", KEY).with("user", long.as_str());
        f.admitted(&client, 2).await;
        f.limiter.reset(&client).await.unwrap();
        f.limiter.accounts().set("api_key", KEY, Account::new().with("backup_token", KEY)).await.unwrap();
        f.limiter.ban("api_key", "another", HOUR).await.unwrap();
        f.pass(65_000);

        let all = json!(f.events(EventQuery::new()).await).to_string();
        assert!(!all.contains(KEY) && all.len() < 3000, "{all}");
        for value in [KEY, &f.limiter.label("api_key", KEY)] {
            assert_eq!(f.events(EventQuery::new().client("API_KEY", value)).await.len(), 4);
        }
        assert_eq!(f.events(EventQuery::new().client("api_key", KEY).client("user", &long)).await.len(), 3);
    })
    .await;
}

#[tokio::test]
async fn a_query_chooses_by_time_and_goes_on_from_an_id_over_many_pages() {
    on_both_stores("limits.api = { per = 'user', rate = '1/min', ban = '1h' }", async |f| {
        for number in 0..1100 {
            f.admitted(&user(&number.to_string()), 2).await;
            f.pass(1);
        }
        let (all, at) = (f.events(EventQuery::new()).await, |ms| UNIX_EPOCH + Duration::from_millis(START + ms));
        assert_eq!((all.len(), all[7].time()), (1100, at(7)));
        assert_eq!(f.users(EventQuery::new().since(at(999)).until(at(1001))).await, ["999", "1000"]);
        assert_eq!(f.users(EventQuery::new().after(all[1097].id())).await, ["1098", "1099"]);
        for (query, users) in
            [(json!({"last": 2}), &["1098", "1099"][..]), (json!({"last": 2, "attributes": {"user": 3}}), &["3"])]
        {
            assert_eq!(f.users(serde_json::from_value(query).unwrap()).await, users);
        }
        for wrong in [EventQuery::new().after("yesterday"), EventQuery::new().since(at(2)).until(at(1))] {
            let outcomes: Vec<_> = f.limiter.events(wrong.follow()).collect().await;
            assert!(matches!(&outcomes[..], [Err(error)] if error.kind() == ErrorKind::Input));
        }
    })
    .await;
}

#[tokio::test]
async fn a_stream_that_follows_waits_for_new_events_until_its_time_is_over() {
    on_both_stores(API, async |f| {
        let mut events =
            f.limiter.events(EventQuery::new().follow().until(UNIX_EPOCH + Duration::from_millis(START + 5)));
        for name in ["ann", "bo"] {
            assert!(events.next().now_or_never().is_none());
            f.limiter.ban("user", name, HOUR).await.unwrap();
            assert_eq!(events.try_next().await.unwrap().unwrap().client("user"), Some(name));
        }
        f.pass(5);
        assert!(events.next().await.is_none());
    })
    .await;
}

#[tokio::test]
async fn a_full_log_in_memory_drops_its_oldest_events() {
    let f = Fixture::new("store.max_memory = '8MiB'\nlimits.api = { per = 'user', rate = '1/min' }", None).await;
    for number in 0..8000 {
        f.limiter.ban("user", &number.to_string(), HOUR).await.unwrap();
    }
    let users = f.users(EventQuery::new()).await;
    assert!((4000..7000).contains(&users.len()), "{} fit a mebibyte", users.len());
    assert!(users.iter().rev().zip((0..8000).rev()).all(|(user, number)| *user == number.to_string()));
}
