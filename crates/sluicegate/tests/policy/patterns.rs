//! Conditions with `like`.

use crate::support::{Engine, call, error, policy};

/// Checks for which values of `attribute` a limit with these keys applies.
#[track_caller]
fn assert_applies(keys: &str, attribute: &str, applies: &[&str], does_not: &[&str]) {
    let engine = Engine::new(policy(&format!(
        "attributes.email = {{ json = 'email', trust = 'client' }}
         attributes.org = {{ path = '/orgs/{{org}}/**', trust = 'client' }}
         limits.api = {{ rate = '1/min', {keys} }}"
    )));
    for (values, expected) in [(applies, "api 1"), (does_not, "")] {
        for value in values {
            assert_eq!(engine.capacities(&call("GET", "/").with(attribute, *value)), expected, "{keys}: {value}");
        }
    }
}

#[test]
fn a_star_stands_for_any_text_and_the_whole_value_must_match() {
    assert_applies("when.model.like = 'large-*'", "model", &["large-2", "large-"], &["large", "xlarge-2", "LARGE-2"]);
    assert_applies("when.model.like = 'ab*b*ba'", "model", &["abbba", "ab-b-b-ba"], &["aba", "abba", "abbbax"]);
    assert_applies("when.model.like = 'a.?'", "model", &["a.?"], &["a.b", "a.?b"]);
    assert_applies("unless.api_key.like = 'internal-*'", "api_key", &["key-1"], &["internal-1"]);
    assert_applies("when.model.like = '*'", "other", &[], &["a"]);
}

#[test]
fn patterns_come_in_lists_and_beside_exact_values() {
    assert_applies("when.model = ['a', { like = ['b*', '*c'] }]", "model", &["a", "bx", "xc"], &["ax", "xb", "cx"]);
    assert_applies("when.path = ['/a', { like = '/b*' }]", "path", &["/a", "/bx"], &["/ax"]);
}

#[test]
fn a_pattern_is_spelled_as_freely_as_an_exact_value() {
    assert_applies("when.email.like = '*@Example.com'", "email", &[" Ann@EXAMPLE. com"], &["ann@example.org"]);
    assert_applies("when.host.like = '*.Example.com'", "host", &["A.example.com.:80"], &["example.com"]);
    assert_applies("when.tier.like = 'Pro*'", "tier", &["pRO-2"], &["free"]);
    assert_applies("when.method.like = 'g*'", "method", &["GET", "HEAD"], &["POST"]);
    assert_applies("when.org.like = 'Test-*'", "path", &["/orgs/TEST-1/a"], &["/orgs/acme"]);
    assert_applies("when.ip.like = '10.1.*.*'", "ip", &["10.1.2.3", "::ffff:10.1.0.0"], &["10.10.2.3"]);
    assert_applies("when.ip.like = '2001:db8:*'", "ip", &["2001:0DB8::1"], &["2001:db80::1"]);
}

#[test]
fn a_path_pattern_brings_a_limit_on_in_any_reading() {
    let spellings = ["/login", "/login.json", "/LOGIN.json/", "//%6cogin.xml", "/a/../login.json", "/login/otp"];
    assert_applies("when.path.like = '/Login*'", "path", &spellings, &["/logi", "/a/login", "/?/login"]);
    assert_applies("when.path.like = '/files/*'", "path", &["/files", "/FILES/", "/files/../a"], &["/filesx"]);
    assert_applies("when.path.like = '/*'", "path", &["/", "/a/b"], &[]);
}

#[test]
fn a_path_pattern_lets_a_request_off_only_in_every_reading() {
    let doubtful = ["/login;.css", "/login?a.css", "/a.css/../login", "/login/../a.css/x/..", "/a.CSS"];
    assert_applies("unless.path.like = '*.css'", "path", &doubtful, &["/a.css", "/a/b.css/"]);
    assert_applies("unless.org.like = 'test-*'", "path", &["/orgs/acme/..%2ftest-1"], &["/orgs/test-1"]);
}

#[test]
fn a_path_pattern_is_found_among_many_limits_on_paths() {
    let limits = ["/a/x*", "/b/*/c", "/c", "/d/e/*", "/e*"].iter().zip(0..);
    let limits = limits.map(|(path, n)| format!("limits.l{n} = {{ when.path.like = '{path}', rate = '1/s' }}\n"));
    let engine = Engine::new(policy(&limits.collect::<String>()));
    for (path, n) in ["/A/xy", "/b/1/2/c", "/c/", "/d/e", "/ef"].iter().zip(0..) {
        assert_eq!(engine.capacities(&call("GET", path)), format!("l{n} 1"));
    }
}

#[test]
fn a_pattern_that_would_make_a_search_go_back_for_ever_is_answered() {
    let (pattern, value) = ("*a".repeat(200) + "*b*", "a".repeat(4000));
    assert_applies(&format!("when.model.like = '{pattern}'"), "model", &[&format!("{value}b")], &[&value]);
}

#[test]
fn a_description_shows_only_the_patterns_of_built_in_attributes() {
    let text = "exempt = { path.like = '/a*', host.like = '*.test', api_key.like = 'hunter2*' }\nlimits.a.rate = '1/s'";
    let words = "exempt when path is like /a* and host is like *.test and api_key is like the listed pattern";
    assert_eq!(policy(text).describe()[1], words);
}

#[test]
fn a_star_in_an_exact_value_brings_a_warning_with_the_cure() {
    let warnings = |unless: &str| {
        let key = "attributes.api_key = { header = 'x-api-key', trust = 'client' }";
        policy(&format!("{key}\nlimits.api = {{ rate = '1/s', unless = {unless} }}")).warnings()
    };
    let [warning] = &warnings("{ api_key = ['hunter2-*', 'b*'] }")[..] else { panic!("not one warning") };
    assert!(warning.contains("api_key = { like = ") && !warning.contains("hunter2"), "{warning}");
    assert_eq!(warnings("{ api_key.like = 'a-*', route = '/static/**' }"), [""; 0]);
}

#[test]
fn a_pattern_that_cannot_match_says_what_to_write() {
    let cases = [
        ("model.lik = 'a*'", "did you mean `like`?"),
        ("model = {}", "add `like`"),
        ("model.like = []", "the list is empty"),
        ("model.like = 'large-%'", "write `*`"),
        ("path.like = 'login*'", "\"/login*\""),
        ("path.like = '/users/{id}*'", "without `{name}`"),
        ("path = '/login*'", "{ like = "),
        ("host = '*.example.com'", "{ like = "),
        ("ip.like = '10.1*'", "\"10.0.0.0/16\""),
    ];
    for (condition, advice) in cases {
        let message = error(&format!("limits.api = {{ rate = '1/s', when.{condition} }}"));
        assert!(message.contains(advice), "{message}");
    }
}
