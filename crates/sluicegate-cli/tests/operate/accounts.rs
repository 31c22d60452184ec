//! Accounts through the API and the commands.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use test_servers::{Redis, wait_until};

use crate::support::Sluicegate;
use crate::{KEY, assert_has, fails, launch};

fn capacity(server: &Sluicegate, attributes: Value) -> Value {
    server.check(json!({"attributes": attributes, "peek": true}))["limits"][0]["limit"].take()
}

#[test]
fn an_account_is_set_read_replaced_and_deleted() {
    let server = launch("memory").start();
    let route = "accounts/user/ann%2Fb%20%C3%A9";
    let ann = || capacity(&server, json!({"user": "ann/b é"}));
    server.admin("GET", route, None).problem(404);

    let set = server.admin("PUT", route, Some(json!({"attributes": {"tier": "pro"}, "billing_day": 31}))).json();
    assert_eq!((&set["label"], &set["durable"], ann()), (&json!("ann/b é"), &json!(false), json!(5)));
    assert_has(set["note"].as_str().unwrap(), "only until a restart");
    assert_eq!(
        server.admin("GET", route, None).json()["account"],
        json!({"attributes": {"tier": "pro"}, "billing_day": 31})
    );

    let replaced = server.admin("PUT", route, Some(json!({"rates": {"api": "40/hour"}}))).json();
    assert_eq!((&replaced["account"]["attributes"], ann()), (&json!({}), json!(40)));
    assert_eq!((server.admin("DELETE", route, None).status, ann()), (204, json!(3)));
    server.admin("DELETE", route, None).problem(404);
}

#[test]
fn an_account_in_redis_reaches_other_instances_and_outlasts_them() {
    let redis = Redis::start();
    let [here, there] = [(); 2].map(|()| launch(&redis.url()).start());
    let set = here.cli_json("account set user=ann tier=pro");
    assert_eq!((&set["durable"], set.get("note")), (&json!(true), None));
    wait_until("the other instance knows it", || capacity(&there, json!({"user": "ann"})) == 5);

    drop((here, there));
    let [here, there] = [(); 2].map(|()| launch(&redis.url()).start());
    assert_eq!(capacity(&here, json!({"user": "ann"})), 5);
    assert_eq!(there.cli("account delete user=ann"), "Deleted.\n");
    wait_until("the other instance forgets it", || capacity(&here, json!({"user": "ann"})) == 3);
}

#[test]
fn a_key_is_shown_masked_and_can_be_named_by_its_mask_or_its_id() {
    let server = launch("memory").start();
    let listed = server.cli_json("account list")["accounts"][0].take();
    let [label, id] = ["label", "id"].map(|field| listed[field].as_str().unwrap());
    for name in [KEY, label, id] {
        assert_eq!(server.cli_json(&format!("account get api_key={name}")), listed);
    }
    assert_has(
        &server.cli("account list api_key"),
        &format!("api_key={label}  tenant=acme tier=pro  -      -            file"),
    );
    assert_has(&fails(&mut server.command(&format!("account delete api_key={label}"))), "remove its row");

    let set = server.cli(&format!("account set api_key={label} --rate api=70/hour --rates-expire 2999-01-31"));
    assert_has(&set, "api=70/hour until 2999-01-31T00:00:00Z");
    assert_eq!(capacity(&server, json!({"api_key": KEY})), 70);
    server.cli(&format!("account delete api_key={KEY}"));
    assert_eq!(capacity(&server, json!({"api_key": KEY})), 5);
    server.admin("PUT", "accounts/api_key/sha256:0123456789ab", Some(json!({}))).problem(404);
}

#[test]
fn a_listing_pages_through_every_account_once() {
    let rows: String = (0..2500).map(|n| format!("key-{n},t{n}\n")).collect();
    let server = launch("memory").file("accounts.csv", format!("api_key,tenant\n{rows}")).start();
    server.cli("account set tenant=t1 tier=pro");
    assert_eq!(server.admin("GET", "accounts", None).json(), json!({"attributes": ["api_key", "tenant"]}));

    for (count, listed, more) in
        [(7, 7, true), (1000, 1000, true), (2500, 2500, true), (2501, 2501, false), (9999, 2501, false)]
    {
        let reply = server.cli_json(&format!("account list --count {count}"));
        let ids: Vec<_> = reply["accounts"].as_array().unwrap().iter().map(|account| account["id"].as_str()).collect();
        assert_eq!((ids.len(), BTreeSet::from_iter(&ids).len(), &reply["more"]), (listed, listed, &json!(more)));
    }
    assert_eq!(server.admin("GET", "accounts/tenant?count=1", None).json()["next"], Value::Null);
    assert_eq!(server.cli("account list user"), "There are no accounts.\n");
}

#[test]
fn a_bad_account_is_refused_with_the_cause_and_changes_nothing() {
    let server = launch("memory").start();
    server.cli("account set user=ann tier=pro");
    for (body, cause) in [
        (json!({"tier": "pro"}), "unknown field `tier`"),
        (json!({"rates": {"apl": "1/s"}}), "api"),
        (json!({"rates": {"api": "fast"}}), "fast"),
        (json!({"billing_day": 32}), "32"),
        (json!({"rates_expire": "soon"}), "is not a time"),
    ] {
        assert_has(&server.admin("PUT", "accounts/user/ann", Some(body)).problem(400), cause);
    }
    assert_eq!(capacity(&server, json!({"user": "ann"})), 5);
    for route in ["accounts/user?count=1001", "accounts/user?after=ann", "accounts/user?limit=5", "accounts/user/%FF"] {
        server.admin("GET", route, None).problem(400);
    }
}
