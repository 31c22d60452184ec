//! What format 1 keeps in Redis. Every later version must read `format-1.json`, so never write that file again.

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

    let mut state = State { ticket, ..State::default() };
    for key in redis.run::<Vec<String>>(&["KEYS", "*"]).into_iter().filter(|key| !key.contains("instances")) {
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

#[tokio::test]
async fn this_version_writes_format_1() {
    let without_random_parts = |mut state: State| {
        let members = state.sorted_sets.values_mut().flatten();
        members.filter(|(member, _)| member.len() == 2 * 27).for_each(|(hold, _)| drop(hold.drain(..32)));
        State { ticket: String::new(), ..state }
    };
    let written = write_state(&Redis::start()).await;
    assert_eq!(without_random_parts(written), without_random_parts(released()));
}

#[tokio::test]
async fn this_version_reads_format_1() {
    let (redis, state) = (Redis::start(), released());
    let mut restore = redis::pipe();
    for (key, value) in &state.strings {
        restore.set(key, hex::decode(value).unwrap());
    }
    for (key, (member, score)) in
        state.sorted_sets.iter().flat_map(|(key, members)| members.iter().map(move |member| (key, member)))
    {
        restore.zadd(key, hex::decode(member).unwrap(), *score);
    }
    for (key, fields) in &state.hashes {
        restore.cmd("HSET").arg(key).arg(fields);
    }
    restore.exec(&mut redis.connection()).unwrap();

    let f = Fixture::new(POLICY, Some(&redis)).await;
    f.pass(2000);
    assert_eq!(f.limiter.accounts().get("api_key", "k-1"), Some(account()));
    assert_eq!(f.used(&client()).await, [3, 1100, 3, 3, 4, 3, 1]);
    assert_eq!(wait_ms(&f.check(&Request::new().with("name", "eve")).await), Some(3_598_000));
    assert_eq!(wait_ms(&f.check(&Request::new().with("user", "mallory")).await), Some(7_198_000));
    assert!(f.limiter.settle(&state.ticket.parse().unwrap(), &Settlement::new().cost_in("tokens", 50)).await.unwrap());
    assert_eq!(f.used(&client()).await, [3, 250, 3, 3, 4, 3, 0]);
}
