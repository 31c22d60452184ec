//! `sluicegate grant`, and how credit and overage show in a client's usage.

use serde_json::{Value, json};
use test_servers::Redis;

use crate::support::{self, Sluicegate};
use crate::{assert_has, fails, succeeds};

const POLICY: &str = r#"
[limits.quota]
per = "tenant"
algorithm = "fixed-window"
rate = { default = "10/month", prepaid = "0/month", top = "unlimited" }
overage = { default = 5, prepaid = 0 }

[limits.burst]
per = "tenant"
rate = { default = "10000/hour", top = "unlimited" }
"#;

/// A server with a metered limit `quota`, on the store at `url`.
pub(crate) fn metered(url: &str) -> Sluicegate {
    let store = if url == "memory" { String::new() } else { format!("[store]\nurl = '{url}'\ntimeout = '10s'\n") };
    Sluicegate::with_policy(&(store + POLICY)).start()
}

impl Sluicegate {
    #[track_caller]
    pub(crate) fn spend(&self, tenant: &str, cost: u64) {
        assert_eq!(self.check(json!({"attributes": {"tenant": tenant}, "cost": cost}))["allowed"], true);
    }

    fn usage_of(&self, tenant: &str) -> Value {
        self.admin("POST", "usage", Some(json!({"attributes": {"tenant": tenant}}))).json()
    }
}

#[test]
fn a_grant_is_made_once_over_two_instances_and_its_event_names_the_operator() {
    let redis = Redis::start();
    let [here, there] = [(); 2].map(|()| metered(&redis.url()));
    let grant = |amount| format!("grant tenant=acme --limit quota --amount {amount} --id inv_1 --expires 2999-01-31");
    let first = succeeds(here.command(&grant("5,000")).env("USER", "ann"));
    assert_eq!(first, "Granted 5000 to tenant=acme under quota. Its credit is 5000.\n");
    there.spend("acme", 110);
    let again = there.cli(&grant("5k"));
    assert_eq!(again, "Nothing was added: tenant=acme has had this grant under quota already. Its credit is 4900.\n");
    assert_eq!(there.cli_json(&grant("5000"))["made"], false);

    let event = here.cli_json("events");
    assert_eq!([&event["who"], &event["after"]["expires"]], ["ann (127.0.0.1)", "2999-01-31T00:00:00Z"]);
}

#[test]
fn a_wrong_grant_says_why_and_changes_nothing() {
    let server = metered("memory");
    let first = server.cli("grant tenant=acme --limit quota --amount 7 --id first");
    assert_has(&first, "Its credit is 7, until the server restarts.");
    for amount in ["0", "-5", "-5k", "1.5", "5.000", "1000000000001", "unlimited", "5,00"] {
        let error = fails(&mut server.command(&format!("grant tenant=acme --limit quota --id a --amount {amount}")));
        assert_has(&error, &format!("amount cannot be `{amount}`; write a whole number from 1 to 10^12"));
    }
    for (rest, cause) in [
        ("tenant=acme --limit quota --id first", "of another amount"),
        ("tenant=acme --limit quota --id=", "an id of 1 to 256 bytes"),
        ("tenant=acme --limit quota", "--id"),
        ("tenant=acme --limit quotas --id a", "did you mean `quota`"),
        ("tenant=acme --limit burst --id a", "is not metered"),
        ("user=acme --limit quota --id a", "counts by tenant"),
        ("tenant=acme --limit quota --id a --expires 2999-02-30", "no such day"),
        ("tenant=acme --limit quota --id a --expires 2020-01-01", "expired already"),
    ] {
        assert_has(&fails(&mut server.command(&format!("grant --amount 5 {rest}"))), cause);
    }
    for amount in [json!(0), json!(-1), json!(2.5), json!(1e13), json!(null), json!([5])] {
        let body = json!({"attributes": {"tenant": "acme"}, "limit": "quota", "id": "a", "amount": amount});
        assert_has(&server.admin("POST", "grant", Some(body)).problem(400), "amount cannot be");
    }
    assert_eq!(server.usage_of("acme")["limits"][0]["credit"], 7);
}

#[test]
fn usage_gives_credit_and_the_period_and_no_limit_for_an_unlimited_tier() {
    let server = metered("memory");
    let body = json!({"attributes": {"tenant": "acme"}, "limit": "quota", "id": "a", "amount": 100});
    assert_eq!(server.admin("POST", "grant", Some(body)).json()["made"], true);
    server.spend("acme", 30);
    let (usage, row) = (server.usage_of("acme"), server.cli_json("report --limit quota"));
    let figures = |limit: &Value| {
        json!(["used", "limit", "remaining", "credit", "period_start", "period_end"].map(|field| &limit[field]))
    };
    assert_eq!(figures(&usage["limits"][0]), json!([30, 10, 80, 80, row["period_start"], row["period_end"]]));
    assert_eq!(figures(&usage["limits"][1]), json!([30, 10_000, 9970, null, null, null]));

    server.cli("account set tenant=big tier=top");
    server.spend("big", 12_345);
    let usage = server.usage_of("big");
    assert_eq!(usage["limits"], json!([]));
    assert_eq!(figures(&usage["unlimited"][0]), json!([12_345, null, null, 0, row["period_start"], row["period_end"]]));
    assert_has(&server.cli("usage tenant=big"), "\nquota  12345 requests  -         unlimited  0       2");

    server.cli("account set tenant=new tier=prepaid");
    assert_has(&server.cli("usage tenant=new"), "(tier=prepaid): refused by `quota` until it has credit\n");
}

#[test]
fn explain_and_replay_say_what_follows_the_rate() {
    let server = metered("memory");
    std::fs::write(server.path("trace.jsonl"), "{\"at_ms\": 0, \"attributes\": {\"tenant\": \"a\"}}\n".repeat(20))
        .unwrap();
    let run = |line: &str| succeeds(support::binary().args(line.split(' ')).current_dir(server.path("")));
    assert_has(
        &run("explain -c policy.toml tenant=a"),
        "10/month for tenant=a, then any credit, then up to 5 of overage;",
    );
    assert_has(&run("explain -c policy.toml tenant=a tier=prepaid"), "0/month for tenant=a, then any credit;");
    let summary: Value = serde_json::from_str(&run("replay -c policy.toml trace.jsonl --json")).unwrap();
    assert_eq!(summary["refused"], 5);
    assert_has(&summary["limits"][0].to_string(), "needs neither credit nor overage");
}
