//! The dashboard's overview and its sign-in, in a real browser, over real traffic.

use serde_json::{Value, json};
use test_servers::{Redis, free_port};

use crate::browser::{Browser, ENTER, TAB};
use crate::support::Sluicegate;
use crate::{KEY, assert_has, launch};

const MARKUP: &str = r#"<script>window.ran=1</script><img src=x onerror="window.ran=1"> tier=pro"#;

pub(crate) fn open(server: &Sluicegate) -> Browser {
    Browser::open(&format!("http://{}/", server.control))
}

#[test]
fn it_shows_traffic_as_it_comes_and_frees_a_refused_client() {
    let server = launch("memory").start();
    let browser = open(&server);
    browser.sees("#health", "Healthy");
    browser.sees("#traffic", "1 instance, since");
    browser.sees("#totals", "No requests lately");
    browser.sees("#most-refused", "Nobody was refused");
    browser.sees("#limits", "3 requests an hour for each client (sliding log); pro: 5 an hour");

    let call = || server.get("/").header("x-api-key", KEY).send().status;
    assert_eq!((0..8).filter(|_| call() == 200).count(), 5);
    browser.sees("#totals", "Requests 8 Share refused 37.5%");
    browser.sees("#limits", "5 admitted 3 refused");
    browser.sees(".limit.shadow", "2 admitted 6 would be refused");
    assert_eq!(browser.evaluate("document.querySelector('.chart path.refused').getBBox().height > 0"), true);

    browser.sees("#most-refused", "tenant=acme tier=pro api 3");
    browser.click("#most-refused [href*=api_key]");
    browser.sees("#verdict", "Refused by api. Frees at");
    browser.sees("[data-limit=api]", "api 5 of 5 requests Refuses until");
    assert!(!browser.evaluate("document.documentElement.outerHTML").to_string().contains(KEY));
    assert_eq!(call(), 429);
    browser.click("[data-limit=api] [data-action=reset]");
    browser.sees("#outcome", "Reset. Cleared 5 requests under api for api_key=sha256:");
    browser.sees("[data-limit=api]", "api 0 of 5 requests");
    assert_eq!(call(), 200);
    assert_eq!(browser.errors(), [] as [Value; 0]);
}

#[test]
fn a_clients_name_is_only_text_and_fits_a_phone_in_light_and_dark() {
    let server = launch("memory").start();
    server.admits(&json!({"user": MARKUP}), 6);
    server.admits(&json!({"user": "w".repeat(3000)}), 4);
    server.admits(&json!({"user": "ann\u{202e}nimda\u{1b}"}), 5);
    let browser = open(&server);
    browser.resize_as_phone(320, 640);
    browser.sees("#most-refused", &format!("user={MARKUP} api 3"));
    assert_has(&browser.text("#most-refused"), "user=ann<U+202E>nimda<U+001B> api 2");
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 320);
    browser.click("#most-refused a");
    browser.sees("#verdict", &format!("user={MARKUP} Refused by api"));
    assert_eq!(
        browser.evaluate("[window.ran, document.querySelectorAll('main script, main img').length]"),
        json!([null, 0])
    );
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 320);
    assert_eq!(browser.errors(), [] as [Value; 0]);
    let policy = server.control("GET", "/").send();
    assert_has(policy.header("content-security-policy").unwrap(), "default-src 'none'; script-src 'self';");

    let [light, dark] = ["light", "dark"].map(|scheme| {
        browser.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        browser.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])").as_u64().unwrap()
    });
    assert!(light > 200 && dark < 50, "the page's red is {light} in light and {dark} in dark");
}

#[test]
fn a_row_with_no_client_is_no_link() {
    let server =
        Sluicegate::with_policy("[limits.teams]\nper = 'team'\nrate = '1/hour'\non_missing = 'shared'").start();
    server.admits(&json!({}), 3);
    server.admits(&json!({"team": "red"}), 2);
    let browser = open(&server);
    browser.sees("#most-refused", "teams 2 team=red teams 1");
    assert_eq!(browser.text("#most-refused a"), "team=red");
}

#[test]
fn the_keyboard_alone_signs_in_and_resets_the_client_that_it_was_on() {
    let server = launch("memory").env("SLUICEGATE_ADMIN_TOKEN", "t0ken").start();
    let ann = json!({"user": "ann"});
    server.admits(&ann, 4);
    let browser = open(&server);
    browser.sees("#sign-in", "Admin token");
    browser.press(&format!("wrong{ENTER}"));
    browser.sees("#sign-in", "does not accept that token");
    browser.submit("#token", "t\u{f6}ken \u{2713}");
    browser.sees("#sign-in", "A token has only ASCII");
    browser.submit("#token", "t0ken");
    browser.sees("#most-refused", "user=ann api 1");

    // From the look-up box, past its button and "Sign out", to the first client.
    browser.press(&TAB.repeat(3));
    server.admits(&json!({"user": "bob"}), 6);
    browser.sees("#most-refused", "user=bob api 3");
    assert_eq!(browser.text(":focus"), "user=ann");
    // Then so many pass it that it has no place in the list.
    (0..10).for_each(|n| assert_eq!(server.admits(&json!({"user": format!("u{n}")}), 7), 3));
    browser.sees("#most-refused .gone", "user=ann");
    browser.press(ENTER);
    browser.sees("#client-limits", "3 of 3 requests");
    for _ in 0..10 {
        if browser.text(":focus") != "Reset" {
            browser.press(TAB);
        }
    }
    browser.press(ENTER);
    browser.sees("#outcome", "Reset.");
    assert_eq!(server.admits(&ann, 4), 3);

    browser.reload();
    browser.click("#sign-out");
    browser.sees("#health", "Signed out");
}

#[test]
fn the_sign_in_form_notices_a_restart() {
    let address = format!("127.0.0.1:{}", free_port());
    let server = launch("memory").args(["--control", &address]).env("SLUICEGATE_ADMIN_TOKEN", "t0ken").start();
    let browser = open(&server);
    browser.sees("#sign-in", "Admin token");
    drop(server);
    browser.sees("#health", "No connection");
    let _open = launch("memory").args(["--control", &address]).start();
    browser.sees("#health", "Healthy");
    assert_eq!(browser.text("#sign-in"), "");
}

#[test]
fn it_says_when_redis_a_reload_or_the_server_itself_fails() {
    let mut redis = Redis::start();
    let mut server = launch(&redis.url()).start();
    let browser = open(&server);
    browser.sees("#store", &format!("{} ", redis.address()));
    browser.sees("#health", "Healthy");

    redis.kill();
    server.admits(&json!({"user": "ann"}), 9);
    browser.sees("#health", "Degraded");
    browser.sees("#store", "Down");
    redis.restart();
    browser.sees("#health", "Healthy");
    redis.run::<()>(&["CONFIG", "SET", "maxmemory", "64mb", "maxmemory-policy", "allkeys-lru"]);
    browser.sees("#notices", "Set maxmemory-policy to noeviction");
    browser.sees("#store", "of 64 MiB");

    std::fs::write(server.path("policy.toml"), "[limits.api]\nrate = '<b>fast</b>'").unwrap();
    browser.sees("#health", "Reload failed");
    browser.sees("#notices pre", "<b>fast</b>");
    server.process.kill();
    browser.sees("#notices", "The server does not answer. The figures below are the last that it sent.");
}

#[test]
fn it_shows_how_many_requests_waited_and_that_a_client_is_delayed_and_not_refused() {
    let limits = "limits.api = { per = 'user', rate = '1/hour', max_wait = '90min' }\n\
                  limits.quick = { per = 'job', rate = '1/500ms', max_wait = '1min' }";
    let server = Sluicegate::with_policy(limits).start();
    let browser = open(&server);
    browser.sees("#totals", "No requests lately");
    test_servers::wait_until("a check waits", || {
        server.check(json!({"attributes": {"job": "j"}}))["waited_ms"].is_u64()
    });
    browser.sees("#totals", "Delayed 1 Average delay");
    assert_eq!(server.check(json!({"attributes": {"user": "ann"}}))["allowed"], true);
    browser.click("#most-active [href*=ann]");
    browser.sees("#verdict", "Made to wait for its turn by api.");
    browser.sees("[data-limit=api]", "Delays until");
    assert_eq!(browser.errors(), [] as [Value; 0]);
}
