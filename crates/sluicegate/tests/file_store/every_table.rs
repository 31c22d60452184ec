//! The rows of a file, as lines of a table's name, a key and a value. Never write `every_table.txt` again.

use std::time::{Duration, UNIX_EPOCH};

use futures_util::TryStreamExt;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use serde_json::{Value, json};
use sluicegate::{Account, Event, EventQuery, Grant};

use crate::{MINUTE, Place, START, check, login, user};

const RELEASED: &str = include_str!("every_table.txt");
/// The format and the secret, so that every run makes the same keys.
const EMPTY: &str = "sluicegate format 01000000\nsluicegate secret 000102030405060708090a0b0c0d0e0f";
/// A row of `meters` which says that January lacks some usage. The key's 16th byte is whichever shard was full.
const GAP: &str = "meters 80da209b5655b946000000000000000003 80a8aff4ac3480f0c3f1b63480f0c3f1b63480908cf3bf34";
const HOUR: Duration = Duration::from_secs(3600);
const POLICY: &str = "[limits]
quota = { per = 'user', algorithm = 'fixed-window', rate = '10/month', notify_at = '80%' }
logins = { per = 'login', rate = '1/min', ban = '1h' }
trial = { per = 'team', rate = '1/min' }";

const ABOUT: TableDefinition<&str, &[u8]> = TableDefinition::new("sluicegate");
const ACCOUNTS: TableDefinition<&str, &str> = TableDefinition::new("accounts");
const COUNTERS: TableDefinition<u64, &[u8]> = TableDefinition::new("counters");
const METERS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("meters");
const EVENTS: TableDefinition<(u64, u64), &str> = TableDefinition::new("events");
const MARKS: TableDefinition<u128, u64> = TableDefinition::new("event_marks");
const CURSOR: TableDefinition<(), (u64, u64)> = TableDefinition::new("webhook_cursor");

fn place_with(rows: &str) -> Place {
    let (place, number) = (Place::new(), |digits: &str| digits.parse::<u64>().unwrap());
    let (database, bytes) = (Database::create(&place.file).unwrap(), |digits| hex::decode(digits).unwrap());
    let mut file = database.begin_write().unwrap();
    file.set_two_phase_commit(true);
    drop((file.open_table(ACCOUNTS).unwrap(), file.open_table(COUNTERS).unwrap(), file.open_table(CURSOR).unwrap()));
    for row in rows.lines() {
        match row.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["sluicegate", key, value] => file.open_table(ABOUT).unwrap().insert(key, &*bytes(value)).map(drop),
            ["accounts", key, value] => file.open_table(ACCOUNTS).unwrap().insert(key, value).map(drop),
            ["counters", key, value] => {
                file.open_table(COUNTERS).unwrap().insert(number(key), &*bytes(value)).map(drop)
            }
            ["meters", key, value] => file.open_table(METERS).unwrap().insert(&*bytes(key), &*bytes(value)).map(drop),
            ["events", key, value] => {
                let (ms, count) = key.split_once('-').unwrap();
                file.open_table(EVENTS).unwrap().insert((number(ms), number(count)), value).map(drop)
            }
            ["event_marks", key, value] => {
                file.open_table(MARKS).unwrap().insert(key.parse::<u128>().unwrap(), number(value)).map(drop)
            }
            _ => panic!("no table has the row {row}"),
        }
        .unwrap();
    }
    file.commit().unwrap();
    place
}

/// An event's random nonce is given as zeros.
fn rows_of(place: &Place) -> Vec<String> {
    let database = Database::open(&place.file).unwrap();
    let (file, mut rows) = (database.begin_read().unwrap(), Vec::new());
    macro_rules! read {
        ($table:ident, $key:expr, $value:expr) => {
            for (key, value) in file.open_table($table).iter().flat_map(|table| table.iter().unwrap()).flatten() {
                let name = redb::TableHandle::name(&$table).to_owned();
                rows.push(format!("{name} {} {}", $key(key.value()), $value(value.value())));
            }
        };
    }
    let without_nonce = |event: &str| {
        let (before, after) = event.split_once(r#""nonce":""#).unwrap();
        format!(r#"{before}"nonce":"00000000{}"#, &after[8..])
    };
    read!(ABOUT, String::from, hex::encode);
    read!(ACCOUNTS, String::from, String::from);
    read!(COUNTERS, u64::from, hex::encode);
    read!(METERS, hex::encode, hex::encode);
    read!(EVENTS, |(ms, count)| format!("{ms}-{count}"), without_nonce);
    read!(MARKS, u128::from, u64::from);
    rows
}

/// A row up to any JSON, and that JSON, in which the order of fields means nothing.
fn parts(row: &str) -> (&str, Value) {
    row.find('{').map_or((row, Value::Null), |at| (&row[..at], serde_json::from_str(&row[at..]).unwrap()))
}

fn brief_grant() -> Grant {
    Grant::new("brief", 20).expires(UNIX_EPOCH + Duration::from_millis(START) + HOUR)
}

#[tokio::test]
async fn this_version_writes_every_table_as_released() {
    let place = place_with(EMPTY);
    let limiter = place.open(POLICY);
    limiter.accounts().set("user", "ann", Account::new().with("tenant", "acme")).await.unwrap();
    for grant in [Grant::new("lasting", 50), brief_grant()] {
        limiter.grant(&user("ann"), "quota", &grant).await.unwrap();
    }
    assert!(check(&limiter, &user("ann").cost(13)).allowed());
    assert_eq!([(); 2].map(|()| check(&limiter, &login("eve")).allowed()), [true, false]);
    limiter.ban("user", "mallory", HOUR).await.unwrap();
    limiter.pause("trial", HOUR).await.unwrap();
    drop(limiter);

    // How counters fall into rows depends on when the file was written.
    let (written, is_steady) = (rows_of(&place), |row: &&str| !row.starts_with("counters"));
    let written: Vec<_> = written.iter().map(String::as_str).filter(is_steady).map(parts).collect();
    assert_eq!(written, Vec::from_iter(RELEASED.lines().filter(is_steady).map(parts)));
}

#[tokio::test]
async fn this_version_reads_every_table_as_released() {
    let place = place_with(RELEASED);
    let limiter = place.open(POLICY);
    let bans = json!(limiter.bans().await.unwrap());
    assert_eq!(bans["bans"][0]["client"], json!({"user": "mallory"}));
    assert_eq!(bans["bans"][1]["client"], json!({"login": "eve"}));
    assert_eq!(limiter.paused_until("trial"), Some(UNIX_EPOCH + Duration::from_millis(START) + HOUR));
    assert!(!limiter.grant(&user("ann"), "quota", &brief_grant()).await.unwrap().made);
    for (minutes_on, credit) in [(59, 66), (1, 49)] {
        place.pass(minutes_on * MINUTE);
        assert_eq!(check(&limiter, &user("ann")).limits().next().unwrap().credit(), Some(credit));
    }

    // The threshold's mark kept those requests from making another event.
    let as_shown = |row: &str| {
        let (position, mut event) = parts(row);
        let fields = event.as_object_mut().unwrap();
        fields.retain(|name, _| name != "nonce" && name != "seen");
        fields.insert("id".into(), position.replace(' ', "-00000000").into());
        event
    };
    let logged = RELEASED.lines().filter_map(|row| row.strip_prefix("events "));
    let events: Vec<Event> = limiter.events(EventQuery::new()).try_collect().await.unwrap();
    assert_eq!(json!(events), Value::from_iter(logged.map(as_shown)));
}

#[tokio::test]
async fn a_gap_in_the_meters_is_written_and_read_as_released() {
    let place = place_with(EMPTY);
    let limiter = place.open(&format!("{POLICY}\n[store]\nmax_memory = '64KiB'"));
    assert!((0..1000).any(|number| check(&limiter, &user(number)).degraded()));
    drop(limiter);
    let is_gap = |row: &String| row.starts_with("meters") && row[39..].starts_with("03 ");
    let mut written = rows_of(&place).into_iter().find(is_gap).unwrap();
    written.replace_range(37..39, "00");
    assert_eq!(written, GAP);

    let place = place_with(&format!("{EMPTY}\n{GAP}"));
    let limiter = place.open(POLICY);
    for (period, is_short) in [("2026-12", false), ("2027-01", true), ("2027-02", false)] {
        let row = limiter.report("quota", period).await.unwrap().next_row().await;
        assert_eq!(row.is_err(), is_short, "{period}");
    }
}
