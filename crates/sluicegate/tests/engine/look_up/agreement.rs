//! For random policies and traffic, what a look-up says of a client agrees with the decision on its next request.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;
use sluicegate::{Decision, Grant, Limiter, Request};
use test_servers::{Redis, seeded};

use super::{look_up, named};
use crate::{ALGORITHMS, Fixture, with_store};

const PATHS: [&str; 4] = ["/items", "/items", "/export", "/health"];

/// Two keys of one customer, a customer with one, a user whose tier the app gives, and a stranger.
const CLIENTS: [&[(&str, &str)]; 5] = [
    &[("ip", "192.0.2.1"), ("user", "ann"), ("api_key", "key-1")],
    &[("ip", "192.0.2.2"), ("user", "bob"), ("api_key", "key-2")],
    &[("ip", "192.0.2.3"), ("user", "cat"), ("api_key", "key-3")],
    &[("ip", "192.0.2.4"), ("user", "dan"), ("tier", "pro")],
    &[("ip", "192.0.2.5")],
];
const CUSTOMERS: [&str; 3] = ["acme", "acme", "globex"];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn random_policy(rng: &mut Rng) -> String {
    let mut policy = String::from("attributes.api_key = { header = 'x-api-key', trust = 'accounts' }\n");
    policy +=
        pick(rng, &["", "", "", "exempt.path = '/health'\n", "exempt.user = 'cat'\n", "block.ip = '192.0.2.2'\n"]);
    policy += pick(rng, &["", "prices = [{ when.path = '/export', cost = 3 }, { when.path = '/health', cost = 0 }]\n"]);
    for number in 0..rng.u8(1..=3) {
        let per = pick(rng, &["'user'", "'api_key'", "'api_key'", "'tenant'", "'ip'", "['ip', 'user']", "[]"]);
        policy += &format!("[limits.l{number}]\nper = {per}\n");
        policy += pick(rng, &["", "", "", "when.path = '/export'\n", "unless.tier = 'pro'\n", "on_missing = 'deny'\n"]);
        let (amount, window) = (rng.u8(0..6), pick(rng, &["10s", "min", "hour"]));
        let pro = pick(rng, &["8/min", "8/10s", "1/hour", "unlimited"]);
        let rate = [format!("'{amount}/{window}'"), format!("{{ default = '{amount}/{window}', pro = '{pro}' }}")];
        let (rate, algorithm) = (&rate[rng.usize(..2)], pick(rng, &ALGORITHMS));
        policy += &match rng.u8(..10) {
            0 => format!("concurrency = {amount}\n"),
            1 => format!("rate = {rate}\nalgorithm = 'fixed-window'\nmetered = true\noverage = {}\n", rng.u8(..3)),
            2 | 3 => format!("rate = {rate}\nalgorithm = '{algorithm}'\nban = '30s'\n"),
            4 => format!("rate = {rate}\nalgorithm = '{algorithm}'\nunit = 'tokens'\n"),
            5 => format!("rate = {rate}\nalgorithm = '{algorithm}'\nshadow = true\n"),
            _ => format!("rate = {rate}\nalgorithm = '{algorithm}'\n"),
        };
    }
    policy
}

/// One of the names that an operator might have for a client, and whether it has all that the policy reads.
fn random_name(
    rng: &mut Rng,
    limiter: &Limiter,
    client: usize,
    request: &Request<'static>,
) -> (Request<'static>, bool) {
    let one = |name: &str, value: &str| Request::new().with(name.to_owned(), value.to_owned());
    let name = match (rng.u8(..6), request.get("api_key")) {
        (0, _) => return (request.clone(), request.get("user").is_some()),
        (1, Some(key)) => one("api_key", &limiter.label("api_key", key)),
        (2, Some(_)) => one("customer", CUSTOMERS[client]),
        (3, _) => named(&[pick(rng, &CLIENTS[client][..CLIENTS[client].len().min(2)])]),
        _ => named(CLIENTS[client]),
    };
    (name, false)
}

/// What an operator might do meanwhile. Most of it suits only some policies.
async fn meddle(rng: &mut Rng, limiter: &Limiter) {
    let client = pick(rng, &CLIENTS);
    let ((attribute, value), seconds) = (client[rng.usize(..client.len().min(2))], Duration::from_secs(rng.u64(1..20)));
    match rng.u8(..60) {
        0 => drop(limiter.ban(attribute, value, seconds).await),
        1 => drop(limiter.ban("tenant", "of-acme", seconds).await),
        2 => drop(limiter.reset(&named(client)).await),
        3 => drop(limiter.unban(&named(client)).await),
        4..=6 => drop(limiter.grant(&named(client), "l0", &Grant::new(&rng.u32(..).to_string(), 2)).await),
        7 => drop(limiter.pause("l0", seconds).await),
        _ => {}
    }
}

/// Why the two disagree, if they do.
fn disagreement(found: &Value, is_whole_request: bool, tokens: u64, decision: &Decision) -> Option<&'static str> {
    let list = |field: &str| found[field].as_array().unwrap();
    let room = found["summary"].as_str().unwrap().split_once("up to ").map(|(_, rest)| rest.split(' ').next().unwrap());
    let is_told_of = |name: &str| {
        let refuses = |row: &Value| row["name"] == name && (row["reason"].is_string() || row["unit"] == "tokens");
        list("limits").iter().any(refuses) || list("unchecked").iter().any(|own| own["limit"] == name)
    };
    let mut refusing = decision.limits().filter(|limit| !limit.allowed());
    match found["verdict"].as_str().unwrap() {
        "has-room" if room.is_some_and(|room| tokens > room.parse().unwrap()) => None,
        "has-room" => (!decision.allowed()).then_some("it was refused"),
        "refused" if decision.allowed() => Some("it was admitted"),
        "refused" if is_whole_request && list("unchecked").is_empty() => {
            (found["retry_after_ms"].as_u64() != crate::wait_ms(decision)).then_some("its wait was another")
        }
        "refused" => None,
        "partly-refused" if is_whole_request && list("unchecked").is_empty() => Some("the request left nothing open"),
        "no-such-client" => None,
        _ => refusing.any(|limit| !is_told_of(limit.name())).then_some("a limit that was said to fit refused it"),
    }
}

/// Traffic goes to `serving`, and look-ups to `asked`. It counts the verdicts.
async fn run(seed: u64, redis: Option<&Redis>, verdicts: &mut BTreeMap<String, usize>) {
    let mut rng = seeded(seed);
    let policy = random_policy(&mut rng);
    redis.inspect(|redis| redis.run::<()>(&["FLUSHALL"]));
    let serving = Fixture::new(&policy, redis).await;
    serving.limiter.top(1).await;
    for (client, customer) in CLIENTS.iter().zip(CUSTOMERS) {
        let (tenant, tier) = (format!("of-{customer}"), pick(&mut rng, &["free", "pro"]));
        serving.give(client[2], &[("tenant", &tenant), ("tier", tier)]).await;
        serving.give(("tenant", &tenant), &[("customer", customer)]).await;
    }
    let other = |_| Limiter::with_clock(with_store(&policy, redis).parse().unwrap(), serving.clock.clone()).unwrap();
    let asked = redis.map_or(serving.limiter.clone(), other);

    for step in 0..80 {
        serving.pass(
            pick(&mut rng, &[1, 1, 1, 1, 50, 50, 700, 700, 4000, 15_000]) + u64::from(rng.u8(..60) == 0) * 400_000,
        );
        meddle(&mut rng, &serving.limiter).await;
        if redis.is_some() {
            // The one publishes its summary at once, and the other reads the newest bans and pauses.
            serving.limiter.release_slots(Duration::from_secs(30)).await;
            asked.bans().await.unwrap();
        }
        let (client, tokens) = (rng.usize(..CLIENTS.len()), rng.u64(1..4));
        let request = named(CLIENTS[client]).with("path", pick(&mut rng, &PATHS)).cost_in("tokens", tokens);
        let (name, is_whole_request) = random_name(&mut rng, &asked, client, &request);

        let found = look_up(&asked, &name).await;
        let decision = serving.limiter.peek(&request).await.unwrap();
        if let Some(why) = disagreement(&found, is_whole_request, tokens, &decision) {
            let [name, request] = [&name, &request].map(|own| Vec::from_iter(own.attributes()));
            panic!(
                "seed {seed}, step {step}: {why}\n{policy}\n{name:?}: {found}\n{request:?}: {}",
                serde_json::json!(decision)
            );
        }
        assert_eq!(serving.check(&request).await.allowed(), decision.allowed());
        *verdicts.entry(found["verdict"].as_str().unwrap().into()).or_default() += 1;
    }
}

/// So that a look-up cannot pass by never committing itself.
fn assert_decisive(verdicts: &BTreeMap<String, usize>) {
    let total: usize = verdicts.values().sum();
    assert!(verdicts.len() == 5 && verdicts["has-room"].min(verdicts["refused"]) > total / 10, "{verdicts:?}");
}

#[tokio::test]
async fn a_look_up_agrees_with_the_next_decision() {
    let mut verdicts = BTreeMap::new();
    for seed in 0..100 {
        run(seed, None, &mut verdicts).await;
    }
    assert_decisive(&verdicts);
}

#[tokio::test]
async fn it_does_so_on_another_instance_that_has_never_seen_the_keys() {
    let (redis, mut verdicts) = (Redis::start(), BTreeMap::new());
    for seed in 1000..1020 {
        run(seed, Some(&redis), &mut verdicts).await;
    }
    assert_decisive(&verdicts);
}
