//! What `account set` and `account update` say of a change.

use serde_json::{Value, json};

use crate::{KEY, assert_has, fails, launch};

#[test]
fn set_says_what_it_dropped_and_update_keeps_it() {
    let server = launch("memory").start();
    let whole = "account set tenant=acme tier=pro --rate api=9/hour --rates-expire 2999-01-01 --billing-day 15";
    assert_eq!(server.cli_json(whole)["dropped"], Value::Null);
    assert_has(&server.cli(whole), "Nothing changed.");
    let words = server.cli("account set tenant=acme --rate quota=2000/day");
    assert_has(&words, "Dropped tier=pro --rate api=9/hour --rates-expire 2999-01-01T00:00:00Z --billing-day 15. To");

    assert_eq!(server.cli_json(whole)["dropped"], json!({"attributes": {}, "rates": {"quota": "2000/day"}}));
    let updated = server.cli_json("account update tenant=acme --rate quota=2000/day --unset rates_expire");
    let rates = json!({"api": "9/hour", "quota": "2000/day"});
    assert_eq!(updated["account"], json!({"attributes": {"tier": "pro"}, "rates": rates, "billing_day": 15}));
    let words = server.cli("account update tenant=acme --unset tier --unset rates.api --unset billing-day");
    assert_has(&words, "Removed tier=pro --rate api=9/hour --billing-day 15.\n");
    let patched = server.admin("PATCH", "accounts/tenant/acme", Some(json!({"rates": {"quota": null}}))).json();
    assert_eq!(patched["account"], json!({"attributes": {}}));
}

#[test]
fn an_update_starts_from_a_files_row_and_takes_its_place_only_if_it_changes_something() {
    let server = launch("memory").start();
    let same = server.cli_json(&format!("account update api_key={KEY} tier=pro"));
    assert_eq!([&same["changed"], &same["from_file"]], [false, true]);
    let changed =
        server.cli_json(&format!("account update api_key={} --billing-day 3", same["label"].as_str().unwrap()));
    assert_eq!(changed["account"], json!({"attributes": {"tenant": "acme", "tier": "pro"}, "billing_day": 3}));
    assert_has(changed["note"].as_str().unwrap(), "Its row in the account file no longer counts");

    server.cli(&format!("account delete api_key={KEY}"));
    assert_has(&server.cli(&format!("account set api_key={KEY} tier=pro")), "Dropped tenant=acme.");
}

#[test]
fn a_wrong_update_says_what_to_do_and_changes_nothing() {
    let server = launch("memory").start();
    let before = server.cli_json("account set tenant=acme tier=pro")["account"].take();
    for (arguments, cause) in [
        ("update tenant=acne tier=pro", "create it with `set`"),
        ("update tenant=acme", "give a field to change"),
        ("update tenant=acme tier=max --unset tier", "both given and unset"),
        ("update tenant=acme --rate api=1/s --unset rates", "both given and unset"),
        ("update tenant=acme --unset tier=pro", "with no value"),
        ("update tenant=acme --billing-day 32", "32"),
        ("set tenant=acme --rates-expire 2999-01-01", "--rate"),
    ] {
        assert_has(&fails(&mut server.command(&format!("account {arguments}"))), cause);
    }
    server.admin("PATCH", "accounts/tenant/acne", Some(json!({}))).problem(404);
    assert_has(
        &server.admin("PATCH", "accounts/tenant/acme", Some(json!({"tier": "max"}))).problem(400),
        "unknown field",
    );
    assert_eq!(server.cli_json("account list tenant")["accounts"].as_array().unwrap().len(), 1);
    assert_eq!(server.cli_json("account get tenant=acme")["account"], before);
}

#[test]
fn a_slip_is_warned_of_each_time_and_a_description_only_once() {
    let server = launch("memory").start();
    let (tier, name) = ("is not listed, so it gets default rates;", "the policy does not use the attribute");
    let slip = format!("{name} `tennant`; did you mean `tenant`?");
    for (arguments, warning) in [
        ("set tenant=acme tier=PRO", None),
        ("set tenant=acme tier=proo", Some(format!("the tier `proo` {tier} did you mean `pro`?"))),
        ("update tenant=acme --billing-day 3", None),
        ("update tenant=acme tier=gold", Some(format!("the tier `gold` {tier} the policy has `pro`"))),
        ("set tennant=globex", Some(slip.clone())),
        ("set tennant=initech", Some(slip.clone())),
        ("set api_key=k tennant=globex", Some(slip)),
        (
            "update tenant=acme tenant_name=Acme",
            Some(format!("{name} `tenant_name`, so it only describes the account")),
        ),
        ("set tenant=globex tenant_name=Globex", None),
        ("update tenant=acme --rates-expire 2020-01-01", None),
        (
            "update tenant=acme --rate api=9/hour",
            Some("the account's own rates ended at 2020-01-01T00:00:00Z; change or remove `rates_expire`".into()),
        ),
    ] {
        let reply = server.cli_json(&format!("account {arguments}"));
        assert_eq!(
            (&reply["warnings"], &reply["changed"]),
            (&json!(Vec::from_iter(warning)), &json!(true)),
            "{arguments}"
        );
    }
    assert_has(&server.cli("account update tenant=acme tier=proo"), "\nwarning: the tier `proo` is not listed");
}

#[test]
fn a_key_in_the_place_of_a_name_and_a_value_is_refused_and_not_repeated() {
    let server = launch("memory").start();
    for command in [
        "ban KEY --for 1m",
        "unban KEY",
        "reset KEY",
        "usage user=ann KEY",
        "events KEY",
        "grant KEY --limit quota --amount 1 --id a",
        "account get KEY",
        "account set KEY",
        "account set tenant=acme KEY",
        "account update tenant=acme --rate KEY",
    ] {
        for key in ["hushbbb2==", "hushbbb2=", "hushbbb2"] {
            let error = fails(&mut server.command(&command.replace("KEY", key)));
            assert!(error.contains("write a name and a value") && !error.contains("hush"), "{command}: {error}");
        }
    }
    assert!(!fails(&mut server.command("ban user=ann hushbbb2== --for 1m")).contains("hush"));
    assert_eq!(server.cli("events"), "No events were found.\n");
    assert_has(&server.cli("ban api_key=hushbbb2== --for 1m"), "Banned api_key=sha256:");
}

#[test]
fn a_credential_in_an_account_is_masked_in_words_and_whole_in_json() {
    let (server, mask) = (launch("memory").start(), "backup_key=sha256:ba7816bf8f01");
    for command in ["set tenant=t backup_key=abc", "update tenant=t tier=pro", "get tenant=t", "list tenant"] {
        assert_has(&server.cli(&format!("account {command}")), mask);
    }
    assert_eq!(server.cli_json("account get tenant=t")["account"]["attributes"]["backup_key"], "abc");
    assert_has(&server.cli("account set tenant=t tier=pro"), &format!("Dropped {mask}."));
}

#[test]
fn an_event_has_the_account_as_the_change_left_it_and_is_found_by_what_was_dropped() {
    let server = launch("memory").start();
    server.cli("account set tenant=t customer=Acme");
    server.cli("account set api_key=k tenant=t tier=pro");
    server.cli("account set api_key=k tier=pro");
    let last = server.admin("POST", "events", Some(json!({"attributes": {"customer": "Acme"}, "last": 1}))).json();
    assert_eq!(last["events"][0]["after"], json!({"attributes": {"tier": "pro"}}));
    assert_eq!(last["events"][0]["account"], json!({"tier": "pro"}));
}
