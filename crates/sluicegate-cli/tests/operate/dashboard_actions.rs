//! The dashboard's buttons do what they say, in a real browser.

use serde_json::{Value, json};
use test_servers::Redis;

use crate::browser::{Browser, ENTER};
use crate::dashboard::open;
use crate::support::{Launch, Sluicegate};

const POLICY: &str = r#"
[attributes]
api_key = { header = "x-api-key", trust = "accounts" }

[accounts]
files = ["accounts.csv"]

[limits.api]
per = "api_key"
rate = { default = "3/15min", pro = "10/15min" }
ban = "1h"

[limits.quota]
per = "tenant"
algorithm = "fixed-window"
rate = "5/month"
ban = "1h"
"#;

const KEY: &str = "sk-live-4f9a1c";
const CONFIRM: &str = "#dialog .primary";

fn launch(store: &str) -> Launch {
    Sluicegate::with_policy(&format!("{store}\n{POLICY}")).file("accounts.csv", format!("api_key,tenant\n{KEY},acme\n"))
}

fn key() -> Value {
    json!({"api_key": KEY})
}

fn open_key(server: &Sluicegate) -> Browser {
    let browser = open(server);
    browser.submit("#query", KEY);
    browser
}

fn quota_used(server: &Sluicegate) -> Value {
    let usage = server.admin("POST", "usage", Some(json!({"attributes": key()}))).json();
    usage["limits"].as_array().unwrap().iter().find(|row| row["name"] == "quota").unwrap()["used"].clone()
}

#[test]
fn a_reset_is_of_one_limit_and_asks_before_it_touches_a_quota() {
    let server = launch("").start();
    server.admits(&key(), 3);
    let browser = open_key(&server);
    browser.click("[data-limit=api] [data-action=reset]");
    browser.sees("#outcome", "Cleared 3 requests under api");
    assert_eq!(quota_used(&server), 3);
    browser.click("[data-limit=api] [data-action=reset]");
    browser.sees("#outcome", "Nothing was reset");

    browser.click("[data-limit=quota] [data-action=reset]");
    browser.sees("#dialog", "Reset quota? quota: tenant=acme has used 3 requests");
    browser.press(ENTER);
    assert_eq!((browser.text("#dialog"), quota_used(&server)), (String::new(), json!(3)));
    browser.click("[data-limit=quota] [data-action=reset]");
    browser.click(CONFIRM);
    browser.sees("#outcome", "Cleared 3 requests under quota for tenant=acme.");

    server.admits(&key(), 2);
    browser.click("[data-action=reset-all]");
    browser.sees("#dialog", "Reset 2 counters?");
    browser.click(CONFIRM);
    browser.sees("#outcome", "Cleared 2 requests under quota");
    assert_eq!(server.admits(&key(), 3), 3);
    assert_eq!(browser.errors(), [] as [Value; 0]);
}

#[test]
fn lifting_a_ban_lets_the_client_in_or_names_what_still_stops_it() {
    let server = launch("").start();
    assert_eq!(server.admits(&key(), 4), 3);
    let browser = open_key(&server);
    browser.click("[data-action=ban]");
    browser.click("[name=attribute] [value=tenant]");
    browser.submit("[name=amount]", "2");
    browser.sees("#outcome", "tenant=acme is banned until");
    browser.sees("#verdict", "tenant=acme is banned by an operator until");
    browser.click("#verdict [data-key*=api_key] [data-action=unban]");
    browser.sees("#outcome .warn", "It is still banned by an operator as tenant=acme, until");
    browser.click("#verdict [data-key*=tenant] [data-action=unban]");
    browser.sees("#outcome .good", "The ban is lifted. It now has room.");

    // The third goes over the quota, whose ban cannot be lifted without giving the month back.
    assert_eq!(server.admits(&key(), 3), 2);
    browser.click("nav [href='#/bans']");
    browser.sees("#ban-list", "tenant=acme by quota until");
    browser.click("#ban-list [data-action=unban]");
    browser.sees("#dialog", "quota: tenant=acme has used 5 requests");
    assert_eq!(quota_used(&server), 5);
    browser.click(CONFIRM);
    browser.sees("#ban-list", "Nobody is banned.");
    assert_eq!(server.admits(&key(), 1), 1);
    assert_eq!(browser.errors(), [] as [Value; 0]);
}

#[test]
fn an_action_that_fails_keeps_its_button_and_says_why() {
    let mut redis = Redis::start_durable();
    let server = launch(&format!("store = {{ url = '{}', timeout = '10s' }}", redis.url())).start();
    server.admits(&key(), 3);
    let browser = open_key(&server);
    browser.sees("[data-limit=api]", "3 of 3");
    redis.kill();
    browser.click("[data-limit=api] [data-action=reset]");
    browser.sees("#outcome .bad", "That failed.");
    browser.sees("[data-limit=api]", "counted here");
    assert_eq!(browser.text("[data-limit=api] button"), "Reset");
    redis.restart();
    browser.sees("[data-limit=api]", "3 of 3");
    browser.click("[data-limit=api] [data-action=reset]");
    browser.sees("#outcome", "Cleared 3 requests under api");
}

#[test]
fn a_limit_is_paused_and_resumed_and_one_field_of_an_account_is_changed() {
    let server = launch("").start();
    server.cli("account set tenant=acme region=eu --billing-day 15");
    let browser = open(&server);
    browser.click("[data-key=api] [data-action=pause]");
    browser.submit("[name=amount]", "90");
    browser.sees("#health", "1 limit paused");
    browser.sees("#limits [data-key=api]", "api paused");
    browser.sees("#notices", "in 1 h 30 min");
    assert_eq!(server.admits(&key(), 4), 4);
    browser.click("[data-action=resume]");
    browser.sees("#outcome", "api is in force again.");
    browser.sees("#health", "Healthy");

    browser.submit("#query", KEY);
    browser.click("#accounts [data-key*=tenant] [data-action=add-field]");
    browser.fill("[name=field]", "tier");
    browser.submit("[name=value]", "proo");
    browser.sees("#outcome .warn", "proo");
    browser.click("#accounts [data-key=tier] button");
    browser.submit("[name=value]", "pro");
    browser.sees("[data-limit=api]", "of 10 requests");
    browser.click("#accounts [data-key=region] button");
    browser.click("[name=other]");
    browser.sees("#outcome", "region is removed.");
    browser.click("#accounts [data-key=billing_day] button");
    browser.submit("[name=value]", "15");
    browser.sees("#outcome", "Nothing was changed");
    let saved = server.admin("GET", "accounts/tenant/acme", None).json();
    assert_eq!(saved["account"], json!({"attributes": {"tier": "pro"}, "billing_day": 15}));
    assert_eq!(saved["label"], "acme");
    browser.sees("#client-events", "tier: proo → pro");
    assert_eq!(browser.errors(), [] as [Value; 0]);
}

#[test]
fn a_read_only_token_gets_no_button_that_changes_anything() {
    let token = "0123456789abcdef0123";
    let launch = launch("").file("tokens", format!("support read-only {token}"));
    let server = launch.env("SLUICEGATE_ADMIN_TOKEN_FILE", "tokens").start();
    server.admits(&key(), 4);
    let browser = open(&server);
    browser.submit("#token", token);
    browser.sees("#session", "Signed in as support. This token is read-only");
    browser.sees("#limits", "quota");
    assert_eq!(browser.text("#board button"), "");
    browser.submit("#query", KEY);
    browser.sees("#verdict", "is banned by api");
    assert_eq!(browser.text("#board button"), "Add an attribute…");
    browser.click("nav [href='#/bans']");
    browser.sees("#ban-list", "by api");
    assert_eq!(browser.text("#board button"), "");
}
