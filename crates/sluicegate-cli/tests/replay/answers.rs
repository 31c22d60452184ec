//! Who would be refused and when, what a log cannot tell, and how two policies differ.

use super::*;

#[test]
fn each_limit_says_whom_it_refuses_and_when() {
    let policy = "limits.api.rate = '3/min'\nlimits.watch = { rate = '1/min', shadow = true }";
    let log = visits("192.0.2.1", [0, 1, 2, 3, 4, 600])
        + &visits("192.0.2.2", [300, 301, 302, 303])
        + &visits("192.0.2.3", [9]);
    let summary = Folder::new(policy, log).json("");
    assert_eq!(
        (counts(&summary), &summary["clients"], &summary["clients_refused"]),
        ([11, 3, 0], &json!(3), &json!(2))
    );
    let [api, watch] = [0, 1].map(|limit| &summary["limits"][limit]);
    assert_eq!(labels(&api["refused_clients"]), ["ip=192.0.2.1", "ip=192.0.2.2"]);
    let first = json!({"client": "ip=192.0.2.1", "requests": 6, "refused": 2,
        "first_refused": "2027-03-01T00:00:03Z", "last_refused": "2027-03-01T00:00:04Z"});
    assert_eq!(api["refused_clients"][0], first);
    assert_eq!((&watch["shadow"], &watch["refused"]), (&json!(true), &json!(7)));

    let mut refused = [0; 121];
    (refused[0], refused[60]) = (2, 1);
    assert_eq!((&summary["timeline"]["step_ms"], &summary["timeline"]["start"]), (&json!(5000), &summary["from"]));
    assert_eq!((&summary["timeline"]["refused"], &api["refused_timeline"]), (&json!(refused[..]), &json!(refused[..])));
}

#[test]
fn the_logged_status_drives_refunds_and_so_bans() {
    let policy = "limits.login = { rate = '2/min', refund_on = ['2xx'], ban = '1h', when.path = '/login' }";
    let tries =
        |address, status| [0, 1, 2, 3, 900].map(|second| logged(second, address, "POST //Login/?a=1", status)).concat();
    let summary = Folder::new(policy, tries("192.0.2.1", 200) + &tries("192.0.2.2", 401)).json("");
    assert_eq!(counts(&summary), [10, 3, 0]);
    assert_eq!(labels(&summary["limits"][0]["refused_clients"]), ["ip=192.0.2.2"]);
}

#[test]
fn it_says_which_limits_the_log_cannot_exercise() {
    let policy = r#"
        attributes.api_key = { header = "x-api-key", trust = "accounts" }
        [limits]
        tenant = { per = "tenant", rate = "1/min" }
        strict = { per = "tenant", rate = "1/min", on_missing = "deny" }
        keyed = { per = "api_key", rate = "1/min" }
        upload = { when.path = "/upload", rate = "1/min" }
        tokens = { unit = "tokens", rate = "1/min" }
        exports = { concurrency = 1 }
        api = { rate = "100/min" }
    "#;
    let summary = Folder::new(policy, visits("192.0.2.1", [0, 1, 90])).json("--field api_key=http_user_agent");
    let reasons =
        ["--field tenant=", "--field tenant=", "known account", "`when`", "--cost tokens=", "how long requests ran"];
    for (limit, reason) in summary["limits"].as_array().unwrap().iter().zip(reasons) {
        assert_eq!((&limit["exercised"], &limit["tiers"]), (&json!(false), &json!([])));
        assert_has(limit["notes"][0].as_str().unwrap(), reason);
    }
    assert_eq!((&summary["limits"][6]["exercised"], &summary["limits"][6]["notes"]), (&json!(true), &json!([])));
}

#[test]
fn it_says_when_the_log_is_too_coarse_too_short_or_lacks_tiers_or_statuses() {
    let notes = |limit: &str, last_ms| {
        let log = [0, last_ms].map(|ms| traced(ms, json!({"ip": "192.0.2.1"}))).concat();
        Folder::new(&format!("limits.api = {{ {limit} }}"), log).json("")["limits"][0]["notes"].to_string()
    };
    assert_has(&notes("rate = '5/250ms'", 60_000), "too coarse for a window of 250 milliseconds");
    assert_eq!(notes("rate = '5/250ms'", 60_001), "[]");
    assert_has(&notes("rate = '5/hour'", 60_000), "covers 1 minute, less than one window");
    assert_has(&notes("rate = { default = '5/min', pro = '9/min' }", 60_000), "No request has a `tier`");
    assert_has(&notes("rate = '5/min', refund_on = ['5xx']", 60_000), "No request has a status");
}

#[test]
fn a_comparison_names_who_is_newly_refused_and_who_is_newly_let_through() {
    let steady = visits("192.0.2.1", (0..8).map(|n| 5 * n));
    let bursty = visits("192.0.2.2", [0, 0, 0, 0]);
    let heavy = visits("192.0.2.3", [0; 9]);
    let folder = Folder::new(
        "block.ip = '192.0.2.5'\nlimits.api.rate = '2/s'",
        steady + &bursty + &heavy + &visits("192.0.2.5", [0]),
    )
    .with("old.toml", "limits.api.rate = '5/min'");
    let summary = folder.json("--baseline old.toml");
    let comparison = &summary["comparison"];
    let totals =
        ["refused_before", "refused_after", "newly_refused", "newly_admitted"].map(|key| comparison[key].clone());
    assert_eq!((totals, &summary["blocked"]), ([7, 10, 6, 3].map(Value::from), &json!(1)));
    assert_eq!(labels(&comparison["clients_newly_refused"]), ["ip=192.0.2.2", "ip=192.0.2.5"]);
    assert_eq!(labels(&comparison["clients_newly_admitted"]), ["ip=192.0.2.1"]);
    assert_eq!(labels(&comparison["clients_changed"]), ["ip=192.0.2.3"]);
    assert_has(&folder.text("--baseline old.toml"), "Newly refused: 6 requests and 2 clients.");
}

#[test]
fn a_rate_alone_is_a_policy_for_each_address() {
    let folder = Folder::new("", visits("192.0.2.1", [0, 1, 2]) + &visits("192.0.2.2", [0]));
    let output = support::binary().args(["replay", "--rate", "2/min", "log"]).current_dir(&folder.0).output().unwrap();
    assert_has(&printed(output), "would refuse 1 of 4 requests (25.0%), from 1 of 2 clients");
}
