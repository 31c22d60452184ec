//! Suggested rates, held to the engine by replaying them.

use fastrand::Rng;

use super::*;

/// A few clients, in bursts and lulls around `gap_ms`, with costs up to `most` and some failures.
fn random_trace(random: &mut Rng, gap_ms: u64, most: u64) -> String {
    let mut at_ms = START_MS;
    let mut line = |_| {
        at_ms += [0, random.u64(..=gap_ms / 10), random.u64(..=gap_ms), gap_ms][random.usize(..4)];
        let (user, cost, status) = (random.u8(..3), random.u64(..=most), [200, 200, 500][random.usize(..3)]);
        format!("{}\n", json!({"at_ms": at_ms, "attributes": {"user": user}, "cost": cost, "status": status}))
    };
    (0..300).map(&mut line).collect()
}

fn clients_refused(folder: &Folder, rate: &str) -> u64 {
    folder.json(&format!("--rate {rate}"))["clients_refused"].as_u64().unwrap()
}

fn one_less(rate: &str) -> String {
    let (amount, window) = rate.split_once('/').unwrap();
    format!("{}/{window}", amount.parse::<u64>().unwrap() - 1)
}

#[test]
fn the_rate_for_all_clients_refuses_nobody_and_one_less_refuses_somebody() {
    let limits = [
        ("algorithm = 'sliding-log'", "7s", 1000),
        ("algorithm = 'sliding-window'", "7s", 1000),
        ("algorithm = 'fixed-window'", "7s", 1000),
        ("algorithm = 'fixed-window', time_zone = 'America/New_York'", "day", 14_400_000),
        ("algorithm = 'fixed-window'", "month", 200_000_000),
        ("algorithm = 'token-bucket'", "7s", 1000),
        ("algorithm = 'token-bucket', burst = BURST", "min", 1000),
    ];
    // Costs up to 130 put a sliding log's peak near 1,000, where it starts to round times.
    for (seed, most) in [1, 3, 110, 130, 150, 5000, 1_000_000_000].into_iter().enumerate() {
        for (keys, window, gap_ms) in limits {
            let refunds = if seed % 2 == 1 { ", refund_on = ['5xx']" } else { "" };
            let keys = keys.replace("BURST", &(most * 6).to_string());
            let policy = format!("limits.api = {{ per = 'user', rate = '{most}/{window}', {keys}{refunds} }}");
            let folder = Folder::new(&policy, random_trace(&mut Rng::with_seed(seed as u64), gap_ms, most));
            let summary = folder.json("");
            let rate = summary["limits"][0]["tiers"][0]["suggested"]["all"].as_str().expect(&policy);
            assert_eq!(clients_refused(&folder, rate), 0, "{rate} for {policy}");
            assert_ne!(clients_refused(&folder, &one_less(rate)), 0, "{rate} for {policy}");
        }
    }
}

#[test]
fn a_rate_over_a_thousand_allows_for_the_logs_rounding() {
    // The first charge of `b` has left an exact window when the second comes, but not a rounded one.
    let line = |ms: u64, user, cost| {
        format!("{}\n", json!({"at_ms": START_MS + ms, "attributes": {"user": user}, "cost": cost}))
    };
    let suggested = |cost_of_a| {
        let trace = [line(0, "a", cost_of_a), line(1, "b", 900), line(60_001, "b", 900)].concat();
        let folder = Folder::new("limits.api = { per = 'user', rate = '5/min' }", trace);
        let rate = folder.json("")["limits"][0]["tiers"][0]["suggested"]["all"].as_str().unwrap().to_owned();
        assert_eq!((clients_refused(&folder, &rate), clients_refused(&folder, &one_less(&rate))), (0, 1));
        rate
    };
    assert_eq!([suggested(1000), suggested(1001)], ["1000/min", "1800/min"]);
}

#[test]
fn each_share_of_the_clients_gets_the_smallest_rate_that_spares_it() {
    let line = |user: u64| format!("{}\n", json!({"at_ms": START_MS, "attributes": {"user": user}, "cost": user}));
    let folder = Folder::new("limits.api = { per = 'user', rate = '5/min' }", (1..=2000).map(line).collect::<String>());
    let summary = folder.json("");
    let tier = &summary["limits"][0]["tiers"][0];
    assert_eq!(tier["peak"], json!({"median": 1000, "p90": 1800, "p99": 1980, "max": 2000}));
    assert_eq!(tier["suggested"], json!({"p99": "1980/min", "p99_9": "1998/min", "all": "2000/min"}));
    assert_eq!(["1980/min", "1998/min"].map(|rate| clients_refused(&folder, rate)), [20, 2]);
}

#[test]
fn each_tier_has_its_own_suggestion_and_a_rate_of_ones_own_is_left_out() {
    let policy = "limits.api = { per = 'user', rate = { default = '1/min', pro = '2/min', top = 'unlimited' } }";
    let requests = |user, tier, count| traced(0, json!({"user": user, "tier": tier})).repeat(count);
    let own = json!({"at_ms": START_MS, "attributes": {"user": "d"}, "cost": 50, "rates": {"api": "99/min"}});
    let trace = [
        requests("a", "free", 3),
        requests("a", "pro", 1),
        requests("b", "Pro", 7),
        requests("c", "top", 20),
        own.to_string(),
    ];
    let summary = Folder::new(policy, trace.concat()).json("");
    let tiers = summary["limits"][0]["tiers"].as_array().unwrap().iter();
    let tiers: Vec<_> = tiers.map(|tier| json!([tier["tier"], tier["clients"], tier["suggested"]["all"]])).collect();
    assert_eq!(tiers, [json!(["default", 1, "3/min"]), json!(["pro", 2, "7/min"])]);
}

#[test]
fn a_burst_that_no_rate_makes_up_for_is_named() {
    let folder = Folder::new(
        "limits.api = { algorithm = 'token-bucket', rate = '3/s', burst = 3 }",
        visits("192.0.2.1", [0, 9, 9, 9, 9, 9]),
    );
    let summary = folder.json("");
    let tier = &summary["limits"][0]["tiers"][0];
    assert_eq!((&tier["suggested"]["all"], &tier["burst_needed"]), (&Value::Null, &json!(5)));
    assert_has(&folder.text(""), "one takes 5 in an instant");
}
