//! The dashboard in a real browser, over real traffic.

use serde_json::{Value, json};
use test_servers::Redis;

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
    browser.sees("#traffic", "This instance only");
    browser.sees("#totals", "No requests lately");
    browser.sees("#most-refused", "Nobody was refused");
    browser.sees("#limits", "3 requests an hour for each client (sliding log); pro: 5 an hour");

    let call = || server.get("/").header("x-api-key", KEY).send().status;
    assert_eq!((0..8).filter(|_| call() == 200).count(), 5);
    browser.sees("#totals", "Requests 8 Share refused 37.5%");
    browser.sees("#limits", "5 admitted 3 refused");
    browser.sees(".limit.shadow", "2 admitted 6 would be refused");
    let drawn = "[...document.querySelectorAll('.chart rect.refused')].some((bar) => bar.getBBox().height > 0)";
    assert_eq!(browser.evaluate(drawn), true);

    browser.sees("#most-refused", "api_key=sha256:");
    browser.click("#most-refused [data-client*=api_key]");
    browser.sees("#usage", "api 5 of 5 requests Refused for");
    browser.sees("#usage", "Account: tenant=acme");
    assert!(!browser.evaluate("document.documentElement.outerHTML").to_string().contains(KEY));
    assert_eq!(call(), 429);
    browser.click("[data-action=reset]");
    browser.sees("#usage", "Has room Account: tenant=acme api 0 of 5 requests");
    assert_eq!(call(), 200);

    server.cli("ban ip=192.0.2.1 --for 1h");
    server.admits(&json!({"ip": "192.0.2.1"}), 2);
    browser.sees("#most-refused", "ip=192.0.2.1 banned 2");
    browser.submit("#query", " 192.0.2.1 ");
    browser.sees("#usage", "ip=192.0.2.1 Banned for");
    browser.click("[data-action=unban]");
    browser.sees("#usage", "The ban is lifted.");
    assert_eq!(server.admits(&json!({"ip": "192.0.2.1"}), 1), 1);
    browser.submit("#query", "ann");
    browser.sees("#usage", "Say which attribute that is, as in user=ann");
    browser.submit("#query", "user = Ann Lee tier=pro");
    browser.sees("#usage", "tier=pro user=Ann Lee Has room api 0 of 5");
    assert_eq!(browser.errors(), [] as [Value; 0]);
}

#[test]
fn a_client_named_with_markup_is_text_and_fits_a_phone_in_light_and_dark() {
    let server = launch("memory").start();
    server.admits(&json!({"user": MARKUP}), 5);
    server.admits(&json!({"user": "w".repeat(3000)}), 4);
    let browser = open(&server);
    browser.sees("#most-refused", &format!("user={MARKUP} api 2"));
    browser.click("#most-refused button");
    browser.sees("#usage", &format!("user={MARKUP} Refused for"));
    assert_eq!(
        browser.evaluate("[window.ran, document.querySelectorAll('main script, main img').length]"),
        json!([null, 0])
    );
    assert_eq!(browser.errors(), [] as [Value; 0]);
    let policy = server.control("GET", "/").send();
    assert_has(policy.header("content-security-policy").unwrap(), "default-src 'none'; script-src 'self';");

    browser.devtools(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 320, "height": 640, "deviceScaleFactor": 2, "mobile": true}),
    );
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 320);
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
fn the_keyboard_alone_signs_in_and_resets_a_client() {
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

    // From the look-up box, past its button, to the first client. A refresh of that very row must keep the focus.
    browser.press(&TAB.repeat(2));
    server.admits(&ann, 1);
    browser.sees("#most-refused", "user=ann api 2");
    browser.press(ENTER);
    browser.sees("#usage", "3 of 3 requests");
    browser.press(&format!("{TAB}{ENTER}"));
    browser.sees("#usage", "Reset.");
    assert_eq!(server.admits(&ann, 4), 3);

    browser.go_to(&format!("http://{}/", server.control));
    browser.sees("#health", "Healthy");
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
