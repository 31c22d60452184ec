//! The event log as a support person asks it: by customer, and by the minute.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use sluicegate::{Account, Event, EventQuery, Request};

use crate::{START, on_both_stores, user};

const KEY: &str = "sk-live-hunter2";
const HOUR: Duration = Duration::from_secs(3600);
/// By then, every instance has reported the minute before.
const LOGGED_MS: u64 = 65_000;

fn what(events: &[Event]) -> Vec<&str> {
    events.iter().map(|event| event.field("action").as_str().unwrap_or(event.kind())).collect()
}

#[tokio::test]
async fn a_customer_finds_the_events_of_its_keys_even_once_they_are_gone() {
    let policy = "limits.api = { per = 'api_key', rate = '1/hour', algorithm = 'fixed-window', ban = '1h', \
                  metered = true, notify_at = ['100%'] }";
    on_both_stores(policy, async |f| {
        let (accounts, key) = (f.limiter.accounts(), Request::new().with("api_key", KEY));
        let of = |customer| Account::new().with("customer", customer);
        let acme = Account::new().with("tier", "pro").with("backup_token", "abc").with("notes", &"x".repeat(400));
        accounts.set("customer", "acme", acme).await.unwrap();
        accounts.set("api_key", KEY, of("acme")).await.unwrap();
        f.admitted(&key, 2).await;
        f.admitted(&Request::new().with("api_key", "a stranger's"), 2).await;
        f.pass(LOGGED_MS);
        f.events(EventQuery::new()).await;
        f.limiter.reset(&key).await.unwrap();
        f.limiter.ban("api_key", KEY, HOUR).await.unwrap();
        accounts.set("api_key", KEY, of("globex")).await.unwrap();
        accounts.delete("api_key", KEY).await.unwrap();

        let events = f.events(EventQuery::new().client("customer", "acme")).await;
        let expected = ["account.set", "account.set", "threshold", "ban", "refusals", "reset", "ban", "account.set"];
        assert_eq!(what(&events), expected);
        let account = json!({"customer": "acme", "tier": "pro", "backup_token": "sha256:ba7816bf8f01"});
        assert_eq!(*events[3].field("account"), account);
        let events = f.events(EventQuery::new().client("customer", "globex").client("api_key", KEY)).await;
        assert_eq!(what(&events), ["account.set", "account.delete"]);
    })
    .await;
}

#[tokio::test]
async fn refusals_are_found_by_the_minute_in_which_they_happened() {
    on_both_stores("limits.api = { per = 'user', rate = '0/min' }", async |f| {
        f.pass(10_000);
        f.admitted(&user("ann"), 1).await;
        f.pass(LOGGED_MS);
        let at = |seconds: i64| UNIX_EPOCH + Duration::from_millis(START.saturating_add_signed(seconds * 1000));
        for (since, until, count) in [(0, 60, 1), (5, 15, 1), (60, 120, 0), (-60, 0, 0)] {
            assert_eq!(f.events(EventQuery::new().since(at(since)).until(at(until))).await.len(), count, "{since}");
        }
    })
    .await;
}

#[tokio::test]
async fn refusals_tell_of_the_last_one_and_list_the_banned_and_the_blocked() {
    let policy = "block = { ip = ['192.0.2.0/24'] }\nlimits.api = { per = 'user', rate = '5/min' }";
    on_both_stores(policy, async |f| {
        f.limiter.accounts().set("api_key", KEY, Account::new().with("team", "red")).await.unwrap();
        f.limiter.ban("team", "red", HOUR).await.unwrap();
        f.admitted(&user("ann"), 8).await;
        f.pass(1000);
        f.admitted(&user("ann").cost(6), 1).await;
        for name in ["bo", "cy"] {
            f.admitted(&user(name).with("api_key", KEY), 1).await;
        }
        f.admitted(&user("di").with("ip", "192.0.2.9"), 1).await;
        f.pass(LOGGED_MS);

        let at = "2027-01-15T08:00:01Z";
        let expected = json!([
            {"limit": "api", "client": {"user": "ann"}, "count": 4, "reason": "never-fits", "cost": 6, "last_at": at},
            {"limit": null, "client": {"team": "red"}, "count": 2, "reason": "banned", "cost": null, "last_at": at},
            {"limit": null, "client": {"ip": "192.0.2.9"}, "count": 1, "reason": "blocked", "cost": null, "last_at": at},
        ]);
        assert_eq!(f.fields("refusals", &["clients"]).await, json!([[expected]]));
    })
    .await;
}
