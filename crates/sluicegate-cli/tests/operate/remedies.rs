//! An action does what it says, and says what it did.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use sluicegate::control::Control;
use sluicegate::{Clock, Grant, Limiter, Request};
use test_servers::Redis;

use crate::support::{Call, Sluicegate};
use crate::{KEY, assert_has};

const POLICY: &str = r#"
accounts.files = ["accounts.csv"]
attributes.api_key = { header = "x-api-key", trust = "accounts" }
limits.burst = { per = "api_key", rate = "3/15min", ban = "149min" }
limits.quota = { per = "tenant", algorithm = "fixed-window", rate = "1000/month" }
"#;

fn start() -> Sluicegate {
    Sluicegate::with_policy(POLICY)
        .file("accounts.csv", format!("api_key,tenant\n{KEY},acme\nYWJjZA==,globex\n"))
        .start()
}

impl Sluicegate {
    /// All that a command shows a person who types `answer`.
    fn on_a_terminal(&self, line: &str, answer: &str) -> String {
        let mut script = Command::new("script");
        script.args(["-qec", &format!("'{}' {line}", env!("CARGO_BIN_EXE_sluicegate")), "/dev/null"]);
        script.env("SLUICEGATE_CONTROL", self.control.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut running = script.spawn().expect("util-linux's `script`");
        writeln!(running.stdin.as_mut().unwrap(), "{answer}").unwrap();
        String::from_utf8(running.wait_with_output().unwrap().stdout).unwrap()
    }

    fn quota_used(&self) -> Value {
        self.check(json!({"attributes": {"tenant": "acme"}, "peek": true}))["limits"][0]["remaining"]
            .as_u64()
            .map(|left| 1000 - left)
            .into()
    }
}

#[test]
fn on_a_terminal_a_reset_asks_before_it_clears_a_quota_and_the_log_keeps_the_old_value() {
    let server = start();
    server.admits(&json!({"api_key": KEY}), 2);
    let asked = server.on_a_terminal(&format!("reset api_key={KEY}"), "");
    assert_has(&asked, "quota: 2 requests of tenant=acme");
    assert_has(&asked, "nothing was changed");
    assert!(!server.on_a_terminal(&format!("reset api_key={KEY} --limit burst"), "").contains("Go on?"));
    assert_eq!(server.quota_used(), 2);

    assert_has(&server.on_a_terminal(&format!("reset api_key={KEY}"), "y"), "under burst, quota.");
    assert_eq!(server.quota_used(), 0);
    let logged = server.events("tenant=acme").pop().unwrap();
    assert_eq!(logged["before"], json!({"used": {"burst": 0, "quota": 2}}));
    assert_has(&server.cli("reset tenant=acme"), "Nothing changed: tenant=acme had used nothing under quota.");

    server.admits(&json!({"api_key": KEY}), 1);
    assert!(!server.on_a_terminal("reset tenant=acme --yes", "").contains("Go on?"));
    assert_eq!(server.quota_used(), 0);
}

#[test]
fn lifting_a_ban_lets_the_client_in_or_names_what_still_stops_it() {
    let (server, key) = (start(), json!({"api_key": KEY}));
    server.admits(&key, 4);
    assert_has(&server.cli("bans"), " (tenant=acme)  burst  20");
    assert_has(&server.cli("bans"), ", in 2h 2");

    let lifted = server.cli(&format!("unban api_key={KEY}"));
    for part in ["by burst.\n", ": refused by `burst`\nFrees at 20", "burst bans it again"] {
        assert_has(&lifted, part);
    }
    assert_eq!((server.cli("bans").as_str(), server.admits(&key, 1)), ("No ban is in force.\n", 0));
    assert_has(&server.cli(&format!("unban api_key={KEY} --reset")), ": has room\n");
    assert_eq!((server.admits(&key, 1), server.quota_used()), (1, json!(4)));

    server.cli("ban tenant=acme --for 1h");
    let events = server.events("").len();
    let refused = server.cli(&format!("unban api_key={KEY}"));
    assert!(refused.starts_with("Nothing changed: "), "{refused}");
    assert_has(&refused, "banned by an operator as tenant=acme");
    assert_eq!(
        (server.events("").len(), &server.cli_json("bans")["bans"][0]["client"]),
        (events, &json!({"tenant": "acme"}))
    );
    assert_has(&server.cli("ban tennant=acme --for 1h"), "did you mean `tenant`?");
}

#[test]
fn a_bare_value_is_looked_up_under_every_attribute_and_an_unknown_one_is_not_repeated() {
    let server = start();
    server.admits(&json!({"api_key": "YWJjZA=="}), 4);
    for name in ["YWJjZA==", "api_key=YWJjZA==", "globex"] {
        let said = server.cli(&format!("usage {name}"));
        assert!(said.contains(": banned by `burst`") && !said.contains("YWJjZA"), "{said}");
        assert_has(&said, "by burst, at a cost of 1 request, on ");
    }
    let unknown = server.cli_json("usage sk-mistyped-credential");
    assert!(unknown["verdict"] == "no-such-client" && !unknown.to_string().contains("mistyped"), "{unknown}");
    assert_has(&server.cli("usage api_key=globex"), "That name is tenant=globex.");
}

#[test]
fn a_remedy_reaches_the_counter_of_a_rate_that_code_gave() {
    let server = Sluicegate::with_policy("limits.api = { per = 'user', rate = '100/min', ban = '1h' }").start();
    let admits = || server.check(json!({"attributes": {"user": "ann"}, "rates": {"api": "1/hour"}}))["allowed"] == true;
    for remedy in ["reset user=ann", "unban user=ann --reset"] {
        (0..2).for_each(|_| _ = admits());
        assert_has(&server.cli(remedy), "api: 1 request of user=ann, and a ban");
        assert!(admits(), "{remedy}");
    }
}

#[test]
fn a_reset_that_cannot_reach_a_keys_counter_leaves_its_tenants_quota_alone() {
    let (server, key) = (start(), json!({"api_key": "sk-set-by-billing"}));
    let mask = server.cli_json("account set api_key=sk-set-by-billing tenant=acme")["label"].take();
    server.admits(&json!({"api_key": KEY}), 2);
    let refusal = crate::fails(&mut server.command(&format!("reset api_key={}", mask.as_str().unwrap())));
    assert_has(&refusal, "its counter under `burst` cannot be found");
    assert_eq!((server.quota_used(), server.admits(&key, 1)), (json!(2), 1));
    server.admin("POST", "usage", Some(json!({"attributes": {"api_key": "sha256:0123456789ab"}}))).problem(404);
}

#[test]
fn an_unban_tells_of_a_paused_limits_ban_and_clears_nothing_that_is_shared() {
    let policy = "limits.own = { per = 'user', rate = '1/hour', ban = '1h' }\n\
                  limits.all = { per = [], when.path = '/all', rate = '1/hour', ban = '1h' }";
    let server = Sluicegate::with_policy(policy).start();
    server.admits(&json!({"user": "ann"}), 2);
    server.cli("pause own --for 1h");
    assert_eq!(server.cli("bans"), "No ban is in force.\n");
    assert_has(&server.cli("unban user=ann"), "Lifted the ban on user=ann by own.");

    server.admits(&json!({"path": "/all"}), 2);
    assert_eq!(server.cli_json("unban user=zed --reset")["cleared"], json!([]));
    assert_eq!(server.admits(&json!({"path": "/all"}), 1), 0);
}

#[test]
fn a_ban_that_would_stop_nobody_says_so_and_a_reset_says_what_is_left() {
    let server = start();
    server.cli("account set tenant=acme customer=Acme");
    for (name, why) in [
        ("ip=127.0.0.0/8", "is a range"),
        ("customer=ACME", "no account has exactly that `customer`"),
        ("api_key=acme", "no account has exactly that `api_key`"),
        ("tenant=sha256:abc", "12 hex digits"),
    ] {
        assert_has(&server.cli(&format!("ban {name} --for 1h")), why);
    }
    assert!(!server.cli("ban customer=Acme --for 1h").contains("nobody"));
    assert_has(
        &server.cli("reset tenant=acme"),
        "Still: tenant=acme (customer=Acme): banned by an operator as customer=Acme",
    );
}

#[test]
fn events_are_found_by_type_and_by_a_customers_name_in_any_case() {
    let server = start();
    server.cli("account set tenant=acme customer=Acme");
    server.admits(&json!({"api_key": KEY}), 4);
    let types = |arguments| server.events(arguments).iter().map(|event| event["type"].clone()).collect::<Value>();
    assert_eq!(types("customer=acme"), json!(["admin", "ban"]));
    assert_eq!([types("customer=ACME --type Admin"), types("--type ban")], [json!(["admin"]), json!(["ban"])]);
    assert_eq!(types("tenant=ACME"), json!([]));
    assert_has(&crate::fails(&mut server.command("events --type bans")), "did you mean `ban`?");
}

#[test]
fn usage_by_day_spans_periods_on_both_stores() {
    const DAY_MS: u64 = 86_400_000;
    let (redis, runtime) = (Redis::start(), tokio::runtime::Runtime::new().unwrap());
    for store in [String::new(), format!("store = {{ url = '{}', clock = 'caller', timeout = '30s' }}", redis.url())] {
        let policy = format!(
            "{store}\nlimits.quota = {{ per = 'tenant', algorithm = 'fixed-window', rate = '10/month', overage = 99 }}"
        );
        // 15 January 2027.
        let (clock, acme) = (Clock::manual(1_800_000_000_000), Request::new().with("tenant", "acme"));
        let serving = runtime.block_on(async {
            let limiter = Limiter::with_clock(policy.parse().unwrap(), clock.clone()).unwrap();
            limiter.grant(&acme, "quota", &Grant::new("g", 3)).await.unwrap();
            for (cost, days) in [(4, 1), (11, 17), (2, 1)] {
                assert!(limiter.check(&acme.clone().cost(cost)).await.unwrap().allowed());
                clock.set(clock.now_ms() + days * DAY_MS);
            }
            Control::new(limiter).unwrap().serve("127.0.0.1:0").unwrap()
        });
        let call = Call::new("POST", &format!("http://{}/v1/admin/usage", serving.address()));
        let days = call.json(json!({"name": "acme", "days": true})).send().json()["limits"][0]["days"].take();
        let days = days
            .as_array()
            .unwrap()
            .iter()
            .map(|day| json!([day["date"], day["included"], day["credit"], day["overage"]]));
        let (idle, busy): (Vec<_>, Vec<_>) = days.partition(|day| day[1] == 0);
        assert_eq!(json!(busy), json!([["2027-01-15", 4, 0, 0], ["2027-01-16", 6, 3, 2], ["2027-02-02", 2, 0, 0]]));
        assert_eq!((idle.len(), &idle[0][0], &idle[26][0]), (27, &json!("2027-01-05"), &json!("2027-02-03")));
    }
}
