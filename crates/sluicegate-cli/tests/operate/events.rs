//! `sluicegate events`, its route, and its list on the dashboard.

use serde_json::{Value, json};
use test_servers::{Process, Redis, wait_until};

use crate::browser::Browser;
use crate::support::Sluicegate;
use crate::{KEY, assert_has, fails, launch, succeeds};

impl Sluicegate {
    pub(crate) fn events(&self, arguments: &str) -> Vec<Value> {
        let lines = self.cli(format!("events --json {arguments}").trim());
        let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        // A minute may end during any test.
        events.filter(|event| event["type"] != "refusals").collect()
    }
}

#[test]
fn any_instance_lists_who_did_what_to_whom() {
    let redis = Redis::start();
    let [a, b] = [(); 2].map(|()| launch(&redis.url()).start());
    assert_eq!((b.cli("events"), b.cli("events --json")), ("No events were found.\n".into(), String::new()));
    a.admits(&json!({"ip": "192.0.2.1", "path": "/login"}), 2);
    succeeds(a.command("account set tenant=acme tier=pro").env("USER", "ann"));
    a.admin("POST", "reset", Some(json!({"attributes": {"api_key": KEY}})));

    let words = b.cli("events");
    assert_has(&words, "Z  ban        ip=192.0.2.1 is banned by login until 20");
    assert_has(&words, r#"tenant=acme (tier=pro) account.set by ann (127.0.0.1): - -> {"attributes":{"tier":"pro"}}"#);
    assert_has(&words, "reset by admin API (127.0.0.1)");
    assert!(!words.contains(KEY));
    for (arguments, count) in
        [("tenant=acme", 2), (&format!("api_key={KEY}"), 1), ("--since 1h", 3), ("--until 2020-01-01", 0)]
    {
        assert_eq!(b.events(arguments).len(), count, "{arguments}");
    }
    let all = b.events("");
    let page = b.admin("POST", "events", Some(json!({"after": all[1]["id"]}))).json();
    assert!(page["events"].as_array().unwrap().contains(&all[2]) && page["more"] == false, "{page}");

    a.signal("TERM");
    wait_until("a stop logs its minute", || {
        b.cli("events ip=192.0.2.1").contains("refusals   ip=192.0.2.1 1 by login")
    });
}

#[test]
fn refusals_are_found_by_customer_and_time_of_day_and_shown_harmlessly() {
    let redis = Redis::start();
    let [a, b] = [(); 2].map(|()| launch(&redis.url()).start());
    let eve = "eve\u{202e}\u{9b}";
    a.cli(&format!("ban user={eve} --for 1h"));
    a.admits(&json!({"user": eve}), 1);
    a.admits(&json!({"api_key": KEY}), 6);
    a.signal("TERM");
    wait_until("a stop logs its minute", || b.cli("events tenant=acme").contains("refusals"));

    let acme = b.cli("events tenant=acme");
    assert_has(&acme, " (tenant=acme tier=pro) 1 by api, last at ");
    assert!(acme.ends_with("Z (over-limit, cost 1)\n") && acme.lines().count() == 1, "{acme}");
    let minute = &acme[11..16];
    assert_eq!(b.cli(&format!("events tenant=acme --since {minute} --until {minute}:59")), acme);
    assert_has(&b.cli("events --until 2020-01-01T03:00"), "A time is in UTC");

    let (words, json) = (b.cli("events"), b.cli("events --json"));
    assert_has(&words, "user=eve\u{fffd}\u{fffd} 1 by an operator's ban, last at ");
    assert!(!(words + &json).contains(['\u{202e}', '\u{9b}']));
    assert_eq!(b.events("")[0]["client"]["user"], eve);
}

#[test]
fn a_wrong_time_is_an_error_that_says_what_to_write() {
    let server = launch("memory").start();
    for time in ["2027-02-30", "31/01/2027", "yesterday", "day", "1800000000", "2027-01-31T25:00"] {
        assert_has(
            &fails(&mut server.command(&format!("events --since {time}"))),
            &format!("`since` cannot be `{time}`; write a date"),
        );
        let problem = server.admin("POST", "events", Some(json!({"until": time})));
        assert!(problem.status == 400 && problem.body.contains("`until` cannot be"), "{problem:?}");
    }
    assert_has(&fails(&mut server.command("events --since 2027-02-01 --until 2027-01-01")), "later than `until`");
}

#[test]
fn following_prints_each_event_once_through_an_outage_and_ends_with_until() {
    let mut redis = Redis::start_durable();
    let server = launch(&redis.url()).start();
    server.cli("ban user=first --for 1h");
    let follower = Process::spawn(&mut server.command("events --follow"));
    wait_until("the first is printed", || follower.output().contains("user=first"));
    redis.kill();
    wait_until("it warns", || follower.output().contains("trying again"));
    redis.restart();
    wait_until("a ban works", || {
        server.command("ban user=\u{1b}[2Jsecond --for 1h").output().unwrap().status.success()
    });
    wait_until("the second is printed", || follower.output().contains("user=\u{fffd}[2Jsecond"));
    assert_eq!(follower.output().matches("user=first").count(), 1);
    assert_eq!(server.events("--follow --until 2020-01-01"), [] as [Value; 0]);
}

#[test]
fn the_dashboard_lists_the_newest_first_and_finds_them_by_client_time_and_kind() {
    let redis = Redis::start();
    let [server, mut other] = [(); 2].map(|()| launch(&redis.url()).start());
    let browser = Browser::open(&format!("http://{}/#/events", server.control));
    browser.sees("#event-list", "There are no such events");
    other.admits(&json!({"ip": "192.0.2.1", "path": "/login"}), 3);
    // An instance that stops logs the refusals of the minute under way.
    other.signal("TERM");
    other.process.wait();
    server.cli("ban user=<b>eve</b> --for 1h");
    server.cli("account set tenant=acme tier=free region=eu");
    succeeds(server.command("account update tenant=acme tier=pro").env("USER", "ann"));
    browser.sees("#event-list", "ann (127.0.0.1) changed the account tenant=acme");
    browser.sees("#event-list > ol > li:first-child .changes", "tier: free → pro");
    assert!(!browser.text("#event-list > ol > li:first-child .changes").contains("region"));
    browser.sees("#event-list", "ip=192.0.2.1 is banned by login until");
    browser.sees("#event-list", "banned user=<b>eve</b> banned_until: none →");

    browser.submit("#events-client", "acme");
    browser.sees("#events-about", "About tenant=acme");
    browser.reload();
    browser.sees("#event-list", "changed the account");
    assert!(!browser.text("#event-list").contains("eve"));

    browser.click("#events-about a[href='#/events']");
    browser.devtools("Emulation.setTimezoneOverride", json!({"timezoneId": "Asia/Tokyo"}));
    browser.reload();
    browser.click("#events-type [value=refusals]");
    let in_tokyo = |minutes: i32| format!("new Date(Date.now() + (540 + {minutes}) * 6e4).toISOString().slice(0, 16)");
    let between = |since, until| {
        browser.evaluate(&format!("document.getElementById('events-since').value = {}", in_tokyo(since)));
        browser.evaluate(&format!("document.getElementById('events-until').value = {}", in_tokyo(until)));
        browser.click("#events-query button");
    };
    between(-60, -30);
    browser.sees("#event-list", "There are no such events");
    between(-10, 10);
    browser.sees("#event-list", "ip=192.0.2.1 refused");
    assert!(!browser.text("#event-list").contains("account"));

    (0..50).for_each(|n| drop(server.admin("PUT", &format!("accounts/tenant/t{n}"), Some(json!({})))));
    browser.click("nav [href='#/events']");
    browser.sees("#event-list", "tenant=t49");
    browser.click("[data-action=older]");
    browser.sees("#event-list", "user=<b>eve</b>");
    assert_eq!(browser.errors(), [] as [Value; 0]);
}

#[test]
fn a_search_that_finds_nothing_points_out_a_mistyped_attribute() {
    let server = launch("memory").start();
    for search in ["tennant=acme", "user=ann tennant=acme"] {
        assert_has(&server.cli(&format!("events {search}")), "did you mean `tenant`?");
    }
    assert_eq!(server.cli("events tenant=acme"), "No events were found.\n");
}
