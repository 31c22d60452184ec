//! What format 1 keeps in Redis. Every later version must read `format-1.json`, so never write that file again.

mod every_key;
mod lines;
mod meters;

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use sluicegate::{Account, Request, Settlement};
use test_servers::{Redis, redis};

use crate::{Fixture, START, wait_ms};

const POLICY: &str = include_str!("stored_format/policy.toml");

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct State {
    /// Values are in hex.
    strings: BTreeMap<String, String>,
    /// Members are in hex, each with its score.
    sorted_sets: BTreeMap<String, Vec<(String, u64)>>,
    hashes: BTreeMap<String, BTreeMap<String, String>>,
    ticket: String,
}

fn released() -> State {
    serde_json::from_str(include_str!("stored_format/format-1.json")).unwrap()
}

fn client() -> Request<'static> {
    Request::new().with("ip", "2001:db8::1").with("user", "u1").with("api_key", "k-1")
}

fn account() -> Account {
    let account = Account::new().with("tenant", "acme").rate("quota", "2000/month".parse().unwrap());
    account.rates_expire(UNIX_EPOCH + Duration::from_millis(START + 86_400_000)).billing_day("2026-03-20").unwrap()
}

async fn write_state(redis: &Redis) -> State {
    let f = Fixture::new(POLICY, Some(redis)).await;
    f.limiter.accounts().set("api_key", "k-1", account()).await.unwrap();
    f.limiter.ban("user", "mallory", Duration::from_secs(7200)).await.unwrap();
    assert_eq!(f.admitted(&Request::new().with("name", "eve"), 2).await, 1);
    assert_eq!(f.admitted(&client().cost_in("tokens", 100).without_ticket(), 2).await, 2);
    f.pass(1234);
    let ticket = f.check(&client().cost_in("tokens", 900).reserve()).await.ticket().unwrap().to_string();
    capture(redis, ticket)
}

fn capture(redis: &Redis, ticket: String) -> State {
    let mut state = State { ticket, ..State::default() };
    let is_random = |key: &String| key.contains("instances") || key.ends_with(":marker") || key.contains("{events}");
    for key in redis.run::<Vec<String>>(&["KEYS", "*"]).into_iter().filter(|key| !is_random(key)) {
        match redis.run::<String>(&["TYPE", &key]).as_str() {
            "string" => drop(state.strings.insert(key.clone(), hex::encode(redis.run::<Vec<u8>>(&["GET", &key])))),
            "hash" => drop(state.hashes.insert(key.clone(), redis.run(&["HGETALL", &key]))),
            "zset" => {
                let members: Vec<(Vec<u8>, f64)> = redis.run(&["ZRANGE", &key, "0", "-1", "WITHSCORES"]);
                state.sorted_sets.insert(
                    key,
                    members.into_iter().map(|(member, score)| (hex::encode(member), score as u64)).collect(),
                );
            }
            _ => {}
        }
    }
    state
}

fn without_random_parts(mut state: State) -> State {
    let members = state.sorted_sets.values_mut().flatten();
    members.filter(|(member, _)| member.len() == 2 * 27).for_each(|(hold, _)| drop(hold.drain(..32)));
    State { ticket: String::new(), ..state }
}

/// One value in four is garbled, and another has a run of bytes overwritten.
fn perhaps_damaged(rng: &mut fastrand::Rng, mut value: Vec<u8>) -> Vec<u8> {
    let scraps = [b"\0".as_slice(), b"\xff", b"\xff\xff\xff", b"\"", b"9"];
    match rng.u8(..4) {
        0 => test_servers::damaged(rng, &value, &scraps),
        1 => {
            let (start, byte) = (rng.usize(..value.len()), [0, 1, 0xff][rng.usize(..3)]);
            value.iter_mut().skip(start).take(rng.usize(1..9)).for_each(|own| *own = byte);
            value
        }
        _ => value,
    }
}

#[tokio::test]
async fn this_version_writes_format_1() {
    let mut written = write_state(&Redis::start()).await;
    // The release takes this for a ban that was lifted, since its value is no number.
    let label = "ban:LABEL:user:c0a497761b175379ed63397cc980546559faa84ca9cbeede773117c31508b6ac";
    let records = written.hashes.get_mut("sg:1:{accounts}:records").unwrap();
    assert_eq!(records.remove(label).as_deref(), Some(r#"{"label":"mallory"}"#));
    assert_eq!(without_random_parts(written), without_random_parts(released()));
}

/// Puts `state` in Redis, with each value and member as `change` leaves it.
fn restore(redis: &Redis, state: &State, mut change: impl FnMut(Vec<u8>) -> Vec<u8>) {
    let mut restore = redis::pipe();
    restore.cmd("FLUSHALL");
    for (key, value) in &state.strings {
        restore.set(key, change(hex::decode(value).unwrap()));
    }
    for (key, members) in &state.sorted_sets {
        for (member, score) in members {
            restore.zadd(key, change(hex::decode(member).unwrap()), *score);
        }
    }
    for (key, fields) in &state.hashes {
        for (field, value) in fields {
            restore.hset(key, field, change(value.clone().into_bytes()));
        }
    }
    restore.exec(&mut redis.connection()).unwrap();
}

#[tokio::test]
async fn this_version_reads_format_1() {
    let (redis, state) = (Redis::start(), released());
    restore(&redis, &state, |value| value);

    let f = Fixture::new(POLICY, Some(&redis)).await;
    f.pass(2000);
    assert_eq!(f.limiter.accounts().get("api_key", "k-1"), Some(account()));
    assert_eq!(f.used(&client()).await, [3, 1100, 3, 3, 4, 3, 1]);
    assert_eq!(wait_ms(&f.check(&Request::new().with("name", "eve")).await), Some(3_598_000));
    assert_eq!(wait_ms(&f.check(&Request::new().with("user", "mallory")).await), Some(7_198_000));
    assert!(f.limiter.settle(&state.ticket.parse().unwrap(), &Settlement::new().cost_in("tokens", 50)).await.unwrap());
    assert_eq!(f.used(&client()).await, [3, 250, 3, 3, 4, 3, 0]);
}

/// Its own client may be misjudged, but it must not fail the call, which decides for other clients too.
#[tokio::test]
async fn a_damaged_value_degrades_no_decision_and_a_reset_mends_it() {
    let (redis, state, rng) = (Redis::start(), released(), &mut test_servers::seeded(1));
    for _ in 0..60 {
        restore(&redis, &state, |value| perhaps_damaged(rng, value));
        let f = Fixture::new(POLICY, Some(&redis)).await;
        let request = client().with("tenant", "acme").with("name", "eve").cost_in("tokens", 4500);
        for wait_ms in [2000, 59_000, 3_600_000] {
            f.pass(wait_ms);
            let _ = f.check(&request).await;
            f.limiter.settle(&state.ticket.parse().unwrap(), &Settlement::new().cost_in("tokens", 50)).await.unwrap();
        }
        f.limiter.reset(&request).await.unwrap();
        f.limiter.reset_limit(&request, "fixed").await.unwrap();
        assert_eq!(f.used(&request).await, [0; 8]);
    }
}

#[tokio::test]
async fn one_unreadable_account_does_not_hide_the_others() {
    let (redis, state) = (Redis::start(), released());
    restore(&redis, &state, |value| if value.iter().all(u8::is_ascii_digit) { vec![0xff] } else { value });
    let f = Fixture::new(POLICY, Some(&redis)).await;
    assert_eq!(f.limiter.accounts().get("api_key", "k-1"), Some(account()));
}

#[tokio::test]
async fn an_account_with_a_field_from_a_later_version_is_read() {
    let (redis, mut state) = (Redis::start(), released());
    for value in state.hashes.values_mut().flat_map(BTreeMap::values_mut) {
        *value = value.replace(r#""account":{"#, r#""later":1,"account":{"later":[2],"#);
    }
    assert_ne!(state, released());
    restore(&redis, &state, |value| value);
    let f = Fixture::new(POLICY, Some(&redis)).await;
    assert_eq!(f.limiter.accounts().get("api_key", "k-1"), Some(account()));
}
