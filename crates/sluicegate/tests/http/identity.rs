//! Who is asking, and for what: attributes from the head of a request.

use http::HeaderMap;
use sluicegate::Account;
use sluicegate::http::Incoming;

use crate::support::{App, CLIENT, Call, call, get};

const PLANS: &str = r#"
    exempt = { path = "/health" }
    attributes.api_key = { header = "x-api-key", trust = "accounts" }
    attributes.client = { first_of = ["api_key", "ip"] }
    limits.api = { per = "client", rate = { default = "2/min", pro = "4/min" } }
"#;

async fn plans() -> App {
    with_keys(PLANS).await
}

async fn with_keys(policy: &str) -> App {
    let app = App::new(policy);
    for key in ["key-a", "key-b"] {
        app.http.limiter().accounts().set("api_key", key, Account::new().with("tier", "pro")).await.unwrap();
    }
    app
}

fn keyed(key: impl AsRef<[u8]>) -> Call {
    get("/").header("x-api-key", key)
}

fn reading(source: &str) -> App {
    App::new(&format!(
        "attributes.who = {{ {source}, trust = 'client' }}\nlimits.api = {{ per = 'who', rate = '1/min' }}"
    ))
}

#[tokio::test]
async fn invented_keys_count_against_the_senders_address() {
    let app = plans().await;
    let statuses = app.statuses((0..30).map(|n| keyed(format!("invented-{n}")))).await;
    assert_eq!(statuses.iter().filter(|status| **status == 200).count(), 2);
    let odd = [keyed("198.51.100.7"), keyed("k".repeat(5000)), keyed(b"\xff"), keyed("")];
    assert_eq!(app.statuses(odd).await, [429; 4]);
    assert_eq!(app.send(get("/").peer("198.51.100.7")).await.header("x-ratelimit-remaining"), Some("1"));
    assert_eq!(app.statuses((0..5).map(|_| keyed("key-a"))).await, [200, 200, 200, 200, 429]);
}

#[tokio::test]
async fn a_credential_sent_twice_gets_no_fresh_counter_and_nobody_elses() {
    let app = plans().await;
    let twice = |first, second| keyed(first).header("x-api-key", second);
    assert_eq!(app.statuses((0..5).map(|_| twice("key-a", "key-a"))).await, [200, 200, 200, 200, 429]);
    let mixed = [twice("key-a", "junk"), twice("junk", "key-a"), twice("key-b", "key-a"), twice("", "key-a")];
    assert_eq!(app.statuses(mixed).await, [400; 4]);
    assert_eq!(app.send(keyed("key-b")).await.header("x-ratelimit-remaining"), Some("3"));

    let reply = app.send(twice("key-a", "key-b")).await;
    assert_eq!(reply.json()["detail"], "the request gives two values for api_key; send one");
    let exempt = get("/health").header("x-api-key", "key-a").header("x-api-key", "key-b");
    assert_eq!(app.send(exempt).await.status, 200);
}

#[tokio::test]
async fn of_two_cookies_the_one_that_is_an_account_counts() {
    let app = with_keys(&PLANS.replace("header = \"x-api-key\"", "cookie = 'k'")).await;
    let cookies = |line: &str| get("/").header("cookie", line);
    let lines = ["k=junk; k=key-a", "k=key-a; k=junk", "k=; k=key-a; k=key-a", r#"k="k\145y\-a""#, "k=key-a"];
    assert_eq!(app.statuses(lines.map(cookies)).await, [200, 200, 200, 200, 429]);
    assert_eq!(app.send(cookies("k=junk").header("cookie", "k=key-a")).await.status, 429);
    assert_eq!(app.statuses(["k=key-b; k=key-a", "k=junk; k=more"].map(cookies)).await, [400, 200]);
}

#[tokio::test]
async fn a_second_cookie_neither_dodges_a_condition_nor_overrides_a_proxy() {
    let policies = [
        "attributes.k = { cookie = 'k', trust = 'client' }\nblock.k = 'real'",
        "attributes.k = { cookie = 'k', trust = 'set-by-proxy' }\nhttp.trusted_proxies = '192.0.2.1'",
    ];
    for policy in policies {
        let app = App::new(&format!("{policy}\nlimits.api = {{ per = 'k', rate = '1/min' }}"));
        assert_eq!(app.send(get("/").header("cookie", "k=junk; k=real")).await.status, 400, "{policy}");
    }
}

#[tokio::test]
async fn dot_segments_cannot_hide_an_account_in_the_path() {
    let key = "attributes.api_key = { path = '/keys/{key}/**', trust = 'accounts' }";
    let app = with_keys(&format!("{key}\nlimits.api = {{ per = 'api_key', rate = '1/min' }}")).await;
    let targets = ["/keys/key-a/x", "/keys/key-a/x/../y", "/keys/key-a/..%2Fjunk", "/keys/key-a/../junk"];
    assert_eq!(app.statuses(targets.map(get)).await, [200, 429, 400, 400]);
}

#[tokio::test]
async fn a_value_cannot_be_padded_out_of_a_patterns_sight() {
    let app = App::new("attributes.q = { query = 'q', trust = 'client' }\nblock = { path = '/a', q.like = 'x*' }");
    let padded = |path| get(&format!("{path}?q={}", "x".repeat(5000)));
    assert_eq!(app.statuses([get("/a?q=x"), padded("/a"), padded("/b")]).await, [403, 400, 200]);
}

#[tokio::test]
async fn a_repeated_query_parameter_matters_only_where_a_limit_counts_by_it() {
    let app = App::new(
        "attributes.id = { query = 'id', trust = 'client' }
         limits.item = { when = { path = '/item' }, per = 'id', rate = '1/min' }
         limits.trial = { when = { path = '/list' }, per = 'id', rate = '1/min', shadow = true }
         limits.api.rate = '100/min'",
    );
    let targets = ["/item?id=1&id=2", "/ITEM/?id=1&%69d=2", "/list?id=1&id=2", "/other?id=1&id=2"];
    assert_eq!(app.statuses(targets.map(get)).await, [400, 400, 200, 200]);
}

#[tokio::test]
async fn each_source_reads_every_spelling_of_a_value() {
    let authorized = |value: &str| get("/").header("authorization", value);
    let cookie = |value: &str| get("/").header("cookie", "theme=dark").header("cookie", value);
    let cases = [
        ("header = 'X-User'", get("/").header("x-user", " a b "), Some("a b")),
        ("header = 'X-User'", get("/"), None),
        ("bearer = true", authorized("Bearer abc"), Some("abc")),
        ("bearer = true", authorized("bEARER \t abc"), Some("abc")),
        ("bearer = true", authorized("Bearerabc"), None),
        ("bearer = true", authorized("Basic YWI6Yw=="), None),
        ("basic = true", authorized("Basic YWI6Yw=="), Some("ab")),
        ("basic = true", authorized("basic YWI6Yzpk"), Some("ab")),
        ("basic = true", authorized("Basic YWI6Yw"), Some("ab")),
        ("basic = true", authorized("Basic YWI6Yx=="), Some("ab")),
        ("basic = true", authorized("Basic YW!I6Yw=="), Some("(unreadable)")),
        ("query = 'key'", get("/?monkey=1&k%65y=a+b%2Fc"), Some("a b/c")),
        ("query = 'key'", get("/?key="), None),
        ("cookie = 'sid'", cookie("sidecar=1; sid=abc; sid=other"), Some("abc")),
        ("cookie = 'sid'", cookie("sid = \"%61bc\""), Some("abc")),
        ("cookie = 'sid'", cookie("xsid=abc"), None),
    ];
    for (index, (source, call, value)) in cases.into_iter().enumerate() {
        assert_eq!(reading(source).attribute("who", call).await.as_deref(), value, "case {index}: {source}");
    }
}

#[tokio::test]
async fn a_path_parameter_picks_the_counter() {
    let targets = ["/orgs/a/x", "/orgs/b/x", "/orgs/%41/y"];
    assert_eq!(reading("path = '/orgs/{who}/**'").statuses(targets.map(get)).await, [200, 200, 429]);
}

#[tokio::test]
async fn a_token_too_long_for_an_attribute_is_still_one_client() {
    let long = |end: char| get("/").header("authorization", format!("Bearer {}{end}", "t".repeat(6000)));
    assert_eq!(reading("bearer = true").statuses(['a', 'b', 'a'].map(long)).await, [200, 200, 429]);
}

#[tokio::test]
async fn what_a_proxy_sets_counts_only_from_a_trusted_one() {
    let app = App::new(
        "http.trusted_proxies = ['10.0.0.1']
         attributes.tier = { header = 'x-tier', trust = 'set-by-proxy' }
         limits.api.rate = { default = '2/min', pro = '100/min' }",
    );
    let pro = || get("/").header("x-tier", "pro");
    assert_eq!(app.send(pro().peer("10.0.0.1")).await.header("x-ratelimit-limit"), Some("100"));
    assert_eq!(app.send(pro().header("x-forwarded-for", "10.0.0.1")).await.header("x-ratelimit-limit"), Some("2"));
}

#[tokio::test]
async fn respelling_a_path_escapes_nothing() {
    let app = App::new("exempt.path = '/health/**'\nlimits.login = { when = { path = '/login' }, rate = '2/min' }");
    assert_eq!(app.statuses(["/login", "/login"].map(get)).await, [200, 200]);
    let spellings =
        ["/login/", "/LOGIN", "//login", "/%6cogin", "/login?a=1", "/health/%2e%2e/login", "http://example.com/login"];
    assert_eq!(app.statuses(spellings.map(get)).await, [429; 7]);
    assert_eq!(app.send(get("/login").header("x-forwarded-uri", "/health")).await.status, 429);
}

#[tokio::test]
async fn a_rule_for_get_covers_head() {
    let app = App::new("limits.report = { when = { method = 'GET', path = '/report' }, rate = '2/min' }");
    assert_eq!(app.statuses(["GET", "HEAD", "HEAD"].map(|method| call(method, "/report"))).await, [200, 200, 429]);
}

#[tokio::test]
async fn a_host_has_one_spelling_and_one_line() {
    let app = App::new("limits.site = { per = 'host', rate = '1/min' }");
    let calls = [
        get("/").header("host", "example.com"),
        get("/").header("host", "EXAMPLE.com.:8080"),
        get("http://example.com/").header("host", "example.org"),
        get("/").header("host", "example.org").header("host", "example.com"),
    ];
    assert_eq!(app.statuses(calls).await, [200, 429, 429, 400]);
}

#[tokio::test]
async fn a_long_path_is_turned_away_and_a_long_query_is_not() {
    let long = "a".repeat(5000);
    assert_eq!(App::new(PLANS).statuses([get(&format!("/{long}")), get(&format!("/?{long}"))]).await, [414, 200]);
}

#[tokio::test]
async fn a_gateway_can_describe_a_request() {
    let (policy, headers) = (reading("query = 'key'").http.policy(), HeaderMap::new());
    let incoming = Incoming::new("PUT", "https://u@example.com:8443/a?key=k#b", &headers, CLIENT.parse().unwrap());
    let request = policy.request(&incoming.client("::ffff:198.51.100.7".parse().unwrap()).route("/a")).await.unwrap();
    let expected = [
        ("ip", "198.51.100.7"),
        ("method", "PUT"),
        ("path", "/a"),
        ("host", "example.com:8443"),
        ("route", "/a"),
        ("who", "k"),
    ];
    assert_eq!(request.attributes().collect::<Vec<_>>(), expected);
    assert!(!format!("{incoming:?}").contains("key"));
    assert_eq!(App::new(PLANS).http.policy().request_headers(), ["host", "x-api-key", "x-forwarded-for"]);
}

#[tokio::test]
async fn a_key_in_a_header_or_as_a_bearer_token_has_one_counter_and_the_two_must_agree() {
    let app = App::new(
        "attributes.key = { header = 'x-key', bearer = true, trust = 'client' }
         limits.api = { per = 'key', rate = '3/hour' }",
    );
    let with = |header, token| get("/").header("x-key", header).header("authorization", format!("Bearer {token}"));
    let calls = [with("a", "b"), with("a", ""), with("", "a"), with("a", "a"), with("", "a"), with("b", "")];
    assert_eq!(app.statuses(calls).await, [400, 200, 200, 200, 429, 200]);
}
