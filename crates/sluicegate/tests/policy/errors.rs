//! Every mistake gets its file, its line and what to write instead.

use std::fs;

use sluicegate::{LimitBuilder, Policy};

use crate::support::error;

const LIMIT: &str = "[limits.api]\nrate = '100/min'\n";

/// Each case is the last line of a policy that starts with `start`.
#[track_caller]
fn assert_advice(start: &str, cases: &[(&str, &str)]) {
    for (lines, advice) in cases {
        let text = format!("{start}{lines}");
        let message = error(&format!("{text}\n{}", if text.contains("[limits") { "" } else { LIMIT }));
        let first_line = message.lines().next().unwrap();
        assert!(first_line.starts_with(&format!("line {}: ", text.lines().count())), "{lines}\n{message}");
        assert!(first_line.contains(advice), "{lines}\n{message}");
    }
}

#[test]
fn an_error_names_the_file_the_line_and_the_key_and_shows_the_line() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.toml");
    let message = || Policy::from_file(&path).unwrap_err().to_string().replace(path.to_str().unwrap(), "FILE");
    assert!(message().starts_with("cannot read the policy FILE: "));

    fs::write(&path, "# Limits\r\n[limits.api]\r\nrtae = \"5/s\"\r\n").unwrap();
    assert_eq!(message(), "FILE, line 3: limits.api.rtae: unknown key; did you mean `rate`?\n    3 | rtae = \"5/s\"");

    fs::write(&path, b"\xff\xfe[\0l\0").unwrap();
    assert!(message().contains("save it as UTF-8"), "{}", message());

    fs::write(&path, "").unwrap();
    assert!(message().starts_with("FILE: the policy has no limits; add [limits.api]"));
}

#[test]
fn mistakes_of_syntax() {
    assert_advice(
        LIMIT,
        &[
            ("ban = 1h", "text goes in quotes"),
            ("ban = “1h”", "plain quotes"),
            ("rate = '5/s'", "only once"),
            ("Rate = '5/s'", "only once"),
            ("[limits.api]", "only once"),
            ("[limits.API]", "only once"),
            ("ban: 1h", "lines such as rate = \"100/min\""),
            ("[store]\nca_file = \"C:\\certs\\ca.pem\"", "single quotes"),
            ("exempt = { path = '/a' }", "move it to the top of the file"),
            ("[attributes]\nexempt = { path = '/a' }", "move it to the top of the file"),
            ("[limit.other]", "did you mean `limits`?"),
            ("[redis]", "`store`"),
        ],
    );
}

#[test]
fn mistakes_in_a_rate() {
    assert_advice(
        "[limits.api]\n",
        &[
            ("rate = 100", "\"100/min\""),
            ("rate = '100/M'", "write `min` or `month`"),
            ("rate = '100/month'", "algorithm = \"fixed-window\""),
            ("rate = ['5/s', '100/min']", "a second rate is a second limit"),
            ("rate = { pro = '5/s' }", "add `default`"),
            ("rate = { default = '5/s', pro = '5/year' }", "for tier `pro`"),
            ("rate = { default = '5/s', pro = '6/s', Pro = '7/s' }", "only once"),
            ("[limits.api.rate]\ndefault = '5/s'\npro = 'lots'", "limits.api.rate.pro: `lots` is not a rate"),
            ("algorithm = 'token-bucket'\nburst = 0\nrate = '5/s'", "write 1 or more"),
            ("concurrency = -1", "whole number"),
            ("concurrency = 2\nban = '1h'", "a second limit"),
            ("rate = '5/s'\nconcurrency = 2", "not both"),
        ],
    );
    assert_advice(
        "",
        &[
            ("[limits.api]", "add `rate` or `concurrency`"),
            ("[limits]\nrate = '5/s'", "write [limits.api]"),
            ("[[limits]]", "[limits.api]"),
            ("[limits.'a{b}']", "no quote, backslash or brace"),
        ],
    );
}

#[test]
fn mistakes_in_a_limit() {
    assert_advice(
        LIMIT,
        &[
            ("algorithm = 'token-buckt'", "did you mean `token-bucket`?"),
            ("algorithm = 'gcra'", "`sliding-log`, `sliding-window`, `token-bucket` or `fixed-window`"),
            ("burst = 5", "algorithm = \"token-bucket\""),
            ("time_zone = 'UTC'", "algorithm = \"fixed-window\""),
            ("algorithm = 'fixed-window'\ntime_zone = 'Berlin'", "\"Europe/Berlin\""),
            ("per = 'tenant, user'", "as a list"),
            ("per = ['ip', 'IP']", "each attribute once"),
            ("per = ''", "write a name"),
            ("on_missing = 'allow'", "`skip`, `shared` or `deny`"),
            ("on_failure = 'open'", "`local`, `allow` or `deny`"),
            ("shadow = 'maybe'", "true or false"),
            ("ban = 60", "needs a unit of time"),
            ("ban = '0s'", "1ms or more"),
            ("ban = ['1h']", "not a list"),
            ("refund_on = ['success']", "\"5xx\""),
            ("refund_on = '504-500'", "\"500-504\""),
            ("cost_header = 'x-cost: 5'", "name alone"),
            ("status = 200", "from 400 to 599"),
        ],
    );
}

#[test]
fn mistakes_in_a_condition() {
    assert_advice(
        LIMIT,
        &[
            ("when = '/login'", "{ method = \"POST\", path = \"/login\" }"),
            ("unless = {}", "matches every request"),
            ("when = { path = [] }", "the list is empty"),
            ("when = { path = 'login' }", "\"/login\""),
            ("when = { path = '/users/:id' }", "`{id}`"),
            ("when = { path = '/api*' }", "not a whole segment"),
            ("when = { path = '/a?b=1' }", "no query"),
            ("when = { path = '/a/../b' }", "without `.` or `..`"),
            ("when = { path = 'https://example.com/login' }", "\"/login\""),
            ("when = { method = 'GET, POST' }", "[\"POST\", \"PUT\"]"),
            ("when = { host = '*.example.com' }", "whole name"),
            ("when = { ip = '10.0.0.*' }", "\"10.0.4.0/24\""),
            ("when.ip = [\n'10.0.0.1',\n'10.0.0.0/33']", "not an address"),
            ("when = { user = '' }", "empty"),
            ("[[prices]]\nwhen.path = '/a'\ncost = 1.5", "whole number"),
            ("[[prices]]", "add `when`"),
        ],
    );
}

#[test]
fn mistakes_in_an_attribute() {
    assert_advice(
        "[attributes]\n",
        &[
            ("key = { header = 'x-key' }", "add trust = \"accounts\""),
            ("key = { header = 'x-key', trust = 'proxy' }", "`set-by-proxy`"),
            ("key = { header = 'x key', trust = 'client' }", "name alone"),
            ("key = { header = 'a', query = 'b', trust = 'client' }", "not both"),
            ("key = { trust = 'client' }", "add `header`"),
            ("key = 'x-key'", "write a table"),
            ("key = { bearer = 'token', trust = 'client' }", "`bearer = true`"),
            ("user = { jwt = 'sub', trust = 'client' }", "needs no `trust`"),
            ("org = { path = '/orgs/*', trust = 'client' }", "{org}"),
            ("name = { json = '$.email', trust = 'client' }", "\"user.email\""),
            ("ip = { header = 'x-real-ip', trust = 'client' }", "`client_ip_header`"),
            ("a = { first_of = ['a', 'ip'] }", "in a circle"),
            ("a = { first_of = ['ip'], fold = true }", "the attributes that it names"),
        ],
    );
}

#[test]
fn mistakes_in_settings() {
    assert_advice(
        "[store]\n",
        &[
            ("url = 'cache:6379'", "\"redis://host:6379\""),
            ("url = 'redis://a:1,b:2'", "`redis+cluster://`"),
            ("url = 'redis://cache:99999'", "a port from 1 to 65535"),
            ("url = 'redis://cache/main'", "database is a number"),
            ("url = 'redis://cache?timeout=5'", "keys of [store]"),
            ("url = 'redis+cluster://cache/2'", "only database 0"),
            ("url = 'redis+sentinel://cache'", "name the primary"),
            ("url = 'redis+unix://redis.sock'", "whole path"),
            ("timeout = 100", "needs a unit of time"),
            ("timeout = '2min'", "from 1ms to 60s"),
            ("max_memory = 256", "\"256MiB\""),
            ("prefix = '{sg}'", "no spaces or braces"),
            ("password_env = '$PASSWORD'", "without `$`"),
        ],
    );
    assert_advice(
        "[http]\n",
        &[
            ("trusted_proxies = ['balancer']", "\"10.0.4.0/24\""),
            ("headers = ['draft', 'draft-7']", "keep one"),
            ("refusal_content_type = 'text/html'", "add the `refusal_body`"),
            ("refusal_body = { error = 1 }", "as text"),
            ("refusal_headers = { retry-after = 1 }", "sets this header itself"),
            ("refusal_headers = { a = \"b\\nc: d\" }", "on one line"),
            ("[jwt]", "add `secret_env`"),
            ("[jwt]\njwks_url = 'example.com'", "\"https://example.com/"),
        ],
    );
    assert!(error("[store]\ncert_file = 'a'").contains("both `cert_file` and `key_file`"));
}

#[test]
fn no_message_repeats_a_secret() {
    let cases = [
        "[store]\nurl = 'redis://user:hunter2@cache:port'",
        "[store]\nurl = 'redis://hunter2@cache'",
        "[store]\nurl = redis://:hunter2@cache",
        "[store]\npassword = 'hunter2'",
        "store = { timeout = 1, url = 'redis://:hunter2@cache' }",
        "[jwt]\nsecret = 'hunter2'",
        "[jwt]\nsecret_env = 'hunter2!'",
        "exempt = { api_key = 'hunter2', ip = 'nowhere' }",
        "exempt = { api_key = ['hunter2', ''] }",
        "exempt = { api_key = hunter2 }",
        "[exempt]\napi_key = [\n'a'\n'hunter2']",
    ];
    for text in cases {
        assert!(!error(text).contains("hunter2"), "{}", error(text));
    }
    let policy =
        crate::support::policy(&format!("exempt.key = 'hunter2'\nstore.url = 'redis://u:hunter2@cache'\n{LIMIT}"));
    assert!(!format!("{policy:?} {:?}", policy.warnings()).contains("hunter2"));
}

#[test]
fn code_and_json_get_the_same_checks() {
    let built = Policy::builder().limit(LimitBuilder::new("api", "5/s").burst(9)).build();
    let json = Policy::from_json(r#"{"limits": {"api": {"rate": "5/s", "burst": 9}}}"#);
    for outcome in [built, json] {
        assert!(outcome.unwrap_err().to_string().starts_with("limits.api.burst: this needs algorithm"));
    }
}

#[test]
fn mistakes_of_metering() {
    let needs_window = ["metered = true", "overage = 5", "notify_at = '80%'"].map(|line| (line, "\"fixed-window\""));
    assert_advice(LIMIT, &needs_window);
    assert_advice("[limits.api]\nconcurrency = 2\n", &[("overage = 1", "this goes with `rate`")]);
    assert_advice(
        &format!("{LIMIT}algorithm = 'fixed-window'\n"),
        &[
            ("metered = false\noverage = 5", "remove `metered = false`"),
            ("overage = -1", "not a whole number"),
            ("overage = '10%'", "not a whole number"),
            ("overage = { pro = 5 }", "add `default`"),
            ("notify_at = []", "the list is empty"),
            ("notify_at = [80]", "with its sign"),
            ("notify_at = 0.8", "with its sign"),
            ("notify_at = ['80%', '0%']", "whole percentage"),
        ],
    );
}
