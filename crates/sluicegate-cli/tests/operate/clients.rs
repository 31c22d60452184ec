//! Looking up, freeing and banning a client, through the API and the commands.

use std::time::{Duration, Instant};

use serde_json::json;
use test_servers::{Cluster, Redis, free_port, wait_until};

use crate::support::Sluicegate;
use crate::{KEY, assert_has, fails, launch};

#[test]
fn usage_shows_every_limit_of_a_client_and_charges_none() {
    let server = launch("memory").start();
    assert_eq!(server.admits(&json!({"api_key": KEY}), 4), 4);

    for _ in 0..3 {
        let usage = server.admin("POST", "usage", Some(json!({"attributes": {"api_key": KEY}}))).json();
        let limits = usage["limits"].as_array().unwrap().iter();
        let seen: Vec<_> =
            limits.map(|l| json!([l["name"], l["used"], l["limit"], l["shadow"], l["reason"]])).collect();
        assert_eq!(seen, [json!(["api", 4, 5, false, null]), json!(["quota", 2, 2, true, "over-limit"])]);
        assert_eq!(usage["reason"], json!(null));
    }
    let table = server.cli(&format!("usage API_KEY={KEY}"));
    assert_has(&table, " (tenant=acme tier=pro): nothing that could be checked stops it\n\nLIMIT           USED ");
    assert_has(&table, "Not checked:\n  login: it goes by `ip`, which was not given\n");
    assert_has(&server.cli(&format!("usage api_key={KEY} ip=192.0.2.1")), ": has room\n");
    assert_has(&table, "\nquota (shadow)  2 of 2 requests  ");
    assert_eq!(server.admits(&json!({"api_key": KEY}), 2), 1);
    assert_has(&server.cli(&format!("usage api_key={KEY}")), ": refused by `api`\nFrees at 20");
}

#[test]
fn a_reset_frees_one_client_under_the_limits_asked_for() {
    let server = launch("memory").start();
    let [ann, bob] = ["192.0.2.1", "192.0.2.2"].map(|ip| json!({"ip": ip, "path": "/login"}));
    assert_eq!([server.admits(&ann, 2), server.admits(&bob, 2)], [1, 1]);
    assert_has(&server.cli("usage ip=192.0.2.1"), "ip=192.0.2.1: banned by `login`, when path is /login");

    let reset = server.cli("reset ip=192.0.2.1 --limit api");
    assert_has(&reset, "Reset ip=192.0.2.1 under api.\n  api: 1 request of ip=192.0.2.1\nStill: ip=192.0.2.1: banned");
    assert_eq!(server.admits(&ann, 1), 0);
    assert_has(&server.cli("reset ip=::ffff:192.0.2.1"), "Reset ip=192.0.2.1 under api, login.\n");
    assert_eq!([server.admits(&ann, 1), server.admits(&bob, 1)], [1, 0]);
    server.wait_for_log("an operator reset a client");
}

#[test]
fn a_reset_or_ban_on_one_instance_holds_on_another() {
    let (redis, cluster) = (Redis::start(), Cluster::start());
    for url in [redis.url(), cluster.url()] {
        let [here, there] = [(); 2].map(|()| launch(&url).start());
        let ann = json!({"user": "ann"});
        // The refusals are now remembered there, which is what a reset must outlast.
        assert_eq!(there.admits(&ann, 6), 3);

        here.cli("reset user=ann");
        let reset = Instant::now();
        // A slow machine can only make a request start later, so this cannot fail by its load.
        wait_until("the client is free on the other instance", || {
            let (asked, admitted) = (reset.elapsed(), there.admits(&ann, 1) == 1);
            assert!(admitted || asked < Duration::from_millis(1100), "still refused {asked:?} after the reset");
            admitted
        });

        let reason = || there.check(json!({"attributes": ann, "peek": true}))["reason"].clone();
        assert_eq!(here.cli("ban user=ann --for 36h"), "Banned user=ann for 1d 12h.\n");
        wait_until("the ban holds on the other instance", || reason() == "banned");
        here.cli("unban user=ann");
        wait_until("the ban ends on the other instance", || reason().is_null());
    }
}

#[test]
fn a_ban_refuses_one_client_at_the_gate_until_it_is_lifted() {
    let server = launch("memory").start();
    let banned = server.cli("ban ip=127.0.0.1 --for 15min");
    assert_eq!(banned, "Banned ip=127.0.0.1 for 15m, or until the server restarts.\n");
    let refusal = server.get("/").send();
    assert_eq!(refusal.status, 429);
    assert!((800..=900).contains(&refusal.header("retry-after").unwrap().parse().unwrap()));
    assert_eq!(server.admits(&json!({"ip": "192.0.2.1"}), 1), 1);

    server.cli("unban ip=127.0.0.1");
    assert_eq!(server.get("/").send().status, 200);
    for (spelling, ms) in
        [("90s", 90_000), ("2H", 7_200_000), ("7d", 604_800_000), ("1week", 604_800_000), ("1.5d", 129_600_000)]
    {
        assert_eq!(server.cli_json(&format!("ban user=x --for {spelling}"))["duration_ms"], ms);
    }
}

#[test]
fn top_clients_are_ranked_with_the_limit_that_refused_them() {
    let server = launch("memory").start();
    server.admits(&json!({"user": "ann"}), 9);
    server.admits(&json!({"user": "bob"}), 1);
    (0..4).for_each(|_| drop(server.get("/login").send()));

    assert_has(&server.cli("top"), "MOST REFUSED  LIMIT  REFUSALS\nuser=ann      api    6\nip=127.0.0.1  login  3\n\n");
    let active = server.admin("GET", "top", None).json()["active"].take();
    let active: Vec<_> = active.as_array().unwrap().iter().map(|top| json!([top["client"], top["count"]])).collect();
    assert_eq!(active, [json!(["user=ann", 9]), json!(["ip=127.0.0.1", 4]), json!(["user=bob", 1])]);
    assert_eq!(server.cli_json("top --count 1")["refused"].as_array().unwrap().len(), 1);
}

#[test]
fn a_client_that_is_refused_before_any_limit_is_ranked_too() {
    let server =
        Sluicegate::with_policy("block = { user = 'eve' }\nlimits.all = { per = [], rate = '1/hour' }").start();
    server.cli(&format!("ban api_key={KEY} --for 1h"));
    for path in ["/a", "/b", "/c"] {
        server.admits(&json!({"api_key": KEY, "path": path}), 2);
        server.admits(&json!({"user": "eve", "path": path}), 1);
        server.admits(&json!({"user": "ann"}), 3);
    }
    let top = server.admin("GET", "top", None).json();
    let refused: Vec<_> =
        top["refused"].as_array().unwrap().iter().map(|top| json!([top["barred"], top["count"]])).collect();
    assert_eq!((refused, &top["active"]), (vec![json!(["banned", 6]), json!(["blocked", 3])], &json!([])));
    assert_has(&server.cli("top"), "(blocked)  3");

    server.cli(&format!("unban {}", top["refused"][0]["client"].as_str().unwrap()));
    assert_has(&server.cli("reset --limit all"), "Reset everyone under all.\n");
    assert_eq!(server.admits(&json!({"api_key": KEY}), 1), 1);
}

#[test]
fn a_top_client_can_be_reset_as_it_is_shown() {
    let server = launch("memory").start();
    for client in [json!({"api_key": KEY}), json!({"ip": "2001:db8:0:1::7"})] {
        server.admits(&client, 20);
        let top = server.cli_json("top")["refused"].take();
        let shown = top.as_array().unwrap().iter().filter(|top| top["limit"] == "api");
        for label in shown.map(|top| top["client"].as_str().unwrap()) {
            assert!(label.starts_with("api_key=sha256:") || label == "ip=2001:db8::/56", "{label}");
            server.cli(&format!("reset {label}"));
        }
        assert_eq!(server.admits(&client, 1), 1);
    }
    assert_has(&fails(&mut server.command("reset api_key=sha256:0123456789ab")), "give the value itself");
}

#[test]
fn a_client_name_cannot_steer_a_terminal_or_stretch_a_table() {
    let server = launch("memory").start();
    server.admits(&json!({"user": "a\u{1b}[2J\tb\nc"}), 1);
    server.admits(&json!({"user": "é".repeat(2000)}), 1);
    let top = server.cli("top");
    assert_has(&top, "user=a\u{fffd}[2J\u{fffd}b\u{fffd}c ");
    assert!(top.lines().all(|line| line.chars().count() < 130), "{top}");
}

#[test]
fn a_mistake_gets_a_message_that_says_what_to_do() {
    let server = launch("memory").start();
    for (line, advice) in [
        ("usage ann bob", "as in user=ann"),
        ("usage user=", "as in user=ann"),
        ("usage user=a user=b", "`user` is given twice"),
        ("reset usr=ann", "name it by one or more of: user, api_key, ip, tenant"),
        ("reset user=ann --limit apl", "`api`"),
        ("reset user=ann --limit login", "counts by ip"),
        ("ban client=ann --for 1h", "name one of its parts"),
        ("ban user=ann --for 5", "as in 15min"),
        ("ban user=ann --for 1M", "as in 15min"),
        ("ban user=ann --for 400d", "to 366 days"),
        ("top --count 0", "from 1 to 100"),
        (&format!("top --control {}", server.gate), "must not name the gate"),
        (&format!("top --control {}", free_port()), "is `sluicegate serve` running?"),
    ] {
        assert_has(&fails(&mut server.command(line)), advice);
    }
    assert_has(&server.cli("reset client=ann"), "name the client by one of: user, api_key, ip");

    for (route, body, advice) in [
        ("usage", json!({"user": "ann"}), "expected one of `attributes`"),
        ("usage", json!({"attributes": {"user": ["ann"]}}), "text, a whole number or null"),
        ("usage", json!({"attributes": {"user": "a".repeat(5000)}}), "over 4096 bytes"),
        ("unban", json!({"attributes": {}}), "name the client"),
        ("ban", json!({"attributes": {"user": "a", "ip": "b"}, "duration_ms": 1}), "exactly one"),
        ("ban", json!({"attributes": {"user": "a"}, "duration_ms": -1}), "duration_ms"),
    ] {
        assert_has(&server.admin("POST", route, Some(body)).problem(400), advice);
    }
}

#[test]
fn with_redis_away_a_change_fails_and_usage_says_whose_count_it_is() {
    let url = format!("redis://127.0.0.1:{}", free_port());
    let server =
        Sluicegate::with_policy("limits.api = { per = 'user', rate = '9/hour' }").args(["--store", &url]).start();
    assert_has(&server.cli("usage user=ann"), "its figures are this instance's alone");
    assert_eq!(server.cli_json("usage ann")["verdict"], "unknown");
    let ann = json!({"user": "ann"});
    server.admin("POST", "reset", Some(json!({"attributes": ann}))).problem(503);
    server.admin("POST", "ban", Some(json!({"attributes": ann, "duration_ms": 60_000}))).problem(503);
    server.admin("PUT", "accounts/user/ann", Some(json!({}))).problem(503);
    assert_eq!(server.admits(&ann, 1), 1);
}

#[test]
fn completions_know_the_admin_commands() {
    let script = crate::succeeds(crate::support::binary().args(["completions", "bash"]));
    ["unban", "--billing-day", "--for"].into_iter().for_each(|word| assert_has(&script, word));
}
