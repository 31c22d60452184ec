//! A client's page on the dashboard, in a real browser.

use serde_json::{Value, json};

use crate::assert_has;
use crate::browser::Browser;
use crate::dashboard::open;
use crate::support::Sluicegate;

const POLICY: &str = r#"
[attributes]
api_key = { header = "x-api-key", trust = "accounts" }

[accounts]
files = ["accounts.csv"]

[limits.api]
per = "api_key"
rate = "2/hour"
"#;

const KEY: &str = "c2stbGl2ZS00Zg==";

impl Browser {
    /// Waits for this verdict, and holds the page to showing only "Has room" in green.
    #[track_caller]
    pub(crate) fn sees_verdict(&self, word: &str) {
        self.sees("#verdict .word", word);
        let is_green = self.evaluate("document.querySelector('#verdict .good, #verdict.verdict-good') !== null");
        assert_eq!(is_green, word == "Has room");
    }

    /// Every URL in the history, and all that the page has stored.
    fn traces(&self) -> String {
        let stored = "[history.state, { ...sessionStorage }, { ...localStorage }, document.cookie, document.title]";
        format!("{} {}", self.devtools("Page.getNavigationHistory", json!({})), self.evaluate(stored))
    }
}

#[test]
fn any_name_finds_the_client_and_a_credential_leaves_no_trace() {
    let server =
        Sluicegate::with_policy(POLICY).file("accounts.csv", format!("api_key,customer\n{KEY},acme\n")).start();
    let browser = open(&server);
    browser.submit("#query", KEY);
    browser.sees_verdict("Has room");
    assert_eq!(server.admits(&json!({"api_key": KEY}), 3), 2);
    browser.sees_verdict("Refused");
    browser.sees("#verdict", "by api, at a cost of 1 request, on ");

    // Under the wrong attribute, the server cannot know that it is a credential.
    browser.submit("#query", &format!("customer={KEY}"));
    browser.sees_verdict("No such client");
    browser.sees("#verdict", "This name is also that of api_key=sha256:");
    browser.submit("#query", "acme");
    browser.sees("#verdict", "customer=acme Refused by api as api_key=sha256:");
    browser.submit("#query", "banana");
    browser.sees_verdict("No such client");
    browser.click("nav [href='#/events']");
    browser.submit("#events-client", KEY);
    browser.sees("#events-about", "About api_key=sha256:");
    let traces = browser.traces();
    assert_has(&traces, "#/client?api_key=sha256");
    assert!(!traces.contains(KEY.trim_end_matches('=')), "{traces}");

    (0..5).for_each(|_| browser.back());
    browser.sees_verdict("Refused");
    browser.reload();
    browser.sees("#verdict", "customer=acme Refused by api.");
    assert_eq!(browser.errors(), [] as [Value; 0]);
}

#[test]
fn a_value_that_looks_like_two_attributes_stays_one_client() {
    let server = Sluicegate::with_policy("[limits.api]\nper = 'user'\nrate = '2/hour'").start();
    server.admits(&json!({"user": "bob"}), 1);
    server.admits(&json!({"user": "bob role=admin&x=%41+#"}), 3);
    let browser = open(&server);
    let is_that_client = || browser.sees("#verdict", "user=bob role=admin&x=%41+# Refused by api.");
    browser.click("#most-refused a");
    is_that_client();
    browser.reload();
    is_that_client();
    let shown = browser.text("#verdict .who");
    browser.submit("#query", "bob");
    browser.sees_verdict("Has room");
    browser.submit("#query", &shown);
    is_that_client();
    browser.click("[data-action=reset]");
    browser.sees("#outcome", "Cleared 2 requests");
    assert_eq!(server.admits(&json!({"user": "bob"}), 2), 1);
}

#[test]
fn it_asks_for_what_it_needs_and_gives_a_bans_end_by_the_viewers_clock() {
    let policy = "limits.api = { per = 'ip', rate = '100/hour' }\n\
                  limits.login = { per = ['ip', 'login'], rate = '1/hour', ban = '149min' }";
    let mut server = Sluicegate::with_policy(policy).start();
    let request = json!({"ip": "192.0.2.1", "login": "ann"});
    server.admits(&request, 1);
    let browser = open(&server);
    browser.devtools("Emulation.setTimezoneOverride", json!({"timezoneId": "Asia/Kolkata"}));
    browser.reload();
    browser.submit("#query", " 192.0.2.1 ");
    browser.sees_verdict("Cannot tell");
    browser.sees("#unchecked", "login: it goes by login, which was not given.");
    browser.click("[data-action=add-login]");
    browser.submit("[name=value]", "ann");
    browser.sees_verdict("Refused");

    server.admits(&request, 1);
    let until = server.admin("GET", "bans", None).json()["bans"][0]["until"].take();
    let there = browser.evaluate(&format!("new Date(Date.parse({until}) + 330 * 6e4).toISOString().slice(11, 17)"));
    let sees_end = |selector| {
        browser.sees(selector, " GMT+5:30, in 2 h 29 min");
        browser.sees(selector, there.as_str().unwrap());
    };
    sees_end("#verdict .summary");
    browser.click("nav [href='#/bans']");
    browser.sees("#ban-list", "ip=192.0.2.1 login=ann by login until");
    sees_end("#ban-list");
    assert_eq!(browser.errors(), [] as [Value; 0]);

    server.cli("account set ip=192.0.2.2 login=bob");
    browser.submit("#query", "192.0.2.2");
    browser.sees_verdict("Has room");
    server.process.kill();
    browser.sees_verdict("Out of date");
}

#[test]
fn with_thirty_limits_the_verdict_is_on_a_phones_screen_and_the_chart_keeps_its_size() {
    let limit = |n| format!("limits.l{n} = {{ per = 'user', rate = '{}/hour' }}\n", if n == 27 { 1 } else { 100 });
    let server = Sluicegate::with_policy(&(1..=30).map(limit).collect::<String>()).start();
    server.admits(&json!({"user": "ann"}), 2);
    let browser = open(&server);
    browser.sees("#limits li:first-child", "l27");
    browser.sees("#limits summary", "22 more limits");
    browser.submit("#query", "ann");
    browser.sees("#client-limits > div > ul > li:first-child", "l27 1 of 1 requests Refuses until");
    browser.click("#client-limits summary");
    browser.back();
    browser.click("#limits summary");
    assert_eq!(browser.evaluate("document.querySelector('#totals .chart').offsetHeight < 200"), true);

    browser.resize_as_phone(390, 660);
    browser.evaluate("scrollTo(0, 600)");
    browser.click("#most-refused a");
    browser.sees("#client-limits", "24 more limits");
    let on_screen = "[...document.querySelectorAll('#verdict :is(.word, .summary)')]\
                     .map((e) => e.getBoundingClientRect()).map((box) => box.top >= 0 && box.bottom <= innerHeight)";
    assert_eq!(browser.evaluate(on_screen), json!([true, true, true]));
    assert_eq!(browser.errors(), [] as [Value; 0]);
}
