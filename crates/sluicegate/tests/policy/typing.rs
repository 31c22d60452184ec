//! One policy, however it is typed, saved or built.

use sluicegate::{Algorithm, LimitBuilder, Policy};

use crate::support::{EXAMPLE, Engine, call, policy};

#[test]
fn line_ends_spacing_and_letter_case_do_not_matter() {
    let expected = policy(EXAMPLE).describe();
    let saved = [
        EXAMPLE.replace('\n', "\r\n"),
        EXAMPLE.replace('\n', "\r"),
        format!("\u{feff}{EXAMPLE}"),
        EXAMPLE.trim_end().to_owned(),
        EXAMPLE.replace('\n', "  \n\n\t"),
        EXAMPLE.replace(" = ", "="),
        EXAMPLE.replace(" = ", "\u{a0}=\u{a0}"),
        EXAMPLE.replace('"', "'"),
        EXAMPLE.replace("= \"", "= \" "),
        EXAMPLE.replace("rate =", "Rate =").replace("[limits.login]", "[LIMITS.login]").replace("[store]", "[Store]"),
        EXAMPLE.replace("on_failure", "on-failure").replace("refund_on", "refundOn"),
        EXAMPLE.replace("token-bucket", "Token Bucket").replace("fixed-window", "fixed_window").replace("POST", "post"),
        EXAMPLE.replace("per = \"client\"", "per = [\"Client\"]").replace("[\"2xx\"]", "\"2XX\""),
        EXAMPLE.replace("burst = 10", "burst = \"10\"").replace("= 2\n", "= 2.0\n").replace("true", "\"True\""),
    ];
    for text in saved {
        assert_ne!(text, EXAMPLE);
        assert_eq!(policy(&text).describe(), expected, "{text}");
    }
}

#[test]
fn toml_json_and_code_make_the_same_policy() {
    let toml = policy(
        "exempt.path = '/healthz'
        [limits.z]
        per = 'user'
        rate = { default = '60/min', pro = 'unlimited' }
        refund_on = '5xx'
        [limits.a]
        rate = '100/hour'
        algorithm = 'token-bucket'
        burst = 10
        when.method = 'POST'",
    );
    let json = r#"{"exempt": {"path": "/healthz"}, "store": null, "limits": {
        "z": {"per": "user", "rate": {"default": "60/min", "pro": "unlimited"}, "refundOn": ["5xx"]},
        "a": {"rate": "100/hour", "algorithm": "token-bucket", "burst": 10, "when": {"method": "POST"}}}}"#;
    let built = Policy::builder()
        .exempt("path", ["/healthz"])
        .limit(LimitBuilder::new("z", "60/min").per(["user"]).tier("pro", "unlimited").refund_on(["5xx"]))
        .limit(LimitBuilder::new("a", "100/hour").algorithm(Algorithm::TokenBucket).burst(10).when("method", ["POST"]));
    assert_eq!(toml.limits().map(|limit| limit.name()).collect::<Vec<_>>(), ["z", "a"]);
    assert_eq!(Policy::from_json(json).unwrap().describe(), toml.describe());
    assert_eq!(built.build().unwrap().describe(), toml.describe());
}

#[test]
fn a_first_of_may_name_one_that_is_defined_below_it() {
    let attributes = "[attributes]\nclient.first_of = ['caller', 'user', 'ip']\ncaller.first_of = ['user', 'key']";
    let policy = policy(&format!("{attributes}\n[limits.api]\nper = 'client'\nrate = '1/s'"));
    assert_eq!((policy.sources_of("client"), policy.sources_of("ip")), (vec!["user", "key", "ip"], vec!["ip"]));
    let engine = Engine::new(policy);
    assert!(["a", "b"].iter().all(|key| engine.check(&call("GET", "/").with("key", *key)).allowed()));
}

#[test]
fn store_urls_are_read_in_every_form() {
    let cases = [
        ("Memory", "memory"),
        ("REDIS://Cache", "redis://cache:6379"),
        ("rediss://user:p@ss/word@cache:6380/2", "rediss://cache:6380/2"),
        ("valkey://[2001:db8::1]:7000/", "redis://[2001:db8::1]:7000"),
        ("redis+unix:///run/redis.sock?db=3", "redis+unix:///run/redis.sock?db=3"),
        ("redis+cluster://a:7000, b", "redis+cluster://a:7000,b:6379"),
        ("rediss+sentinel://:pw@a,b:1/main/4", "rediss+sentinel://a:26379,b:1/main/4"),
    ];
    for (url, expected) in cases {
        assert_eq!(policy(EXAMPLE).with_store(url).unwrap().describe_store(), expected);
    }
}

#[test]
fn address_lists_take_ranges_in_any_order_and_form() {
    let ranges = "'2001:DB8:0:1::/64', '::ffff:198.51.100.0/120', '10.1.2.3/8', '10.2.0.0/16', '192.0.2.9'";
    let engine = Engine::new(policy(&format!("block.ip = [{ranges}]")));
    let is_blocked = |ip| !engine.check(&call("GET", "/").with("ip", ip)).allowed();
    for ip in ["10.0.0.0", "10.255.255.255", "192.0.2.9", "::ffff:192.0.2.9", "198.51.100.7", "2001:db8:0:1::5"] {
        assert!(is_blocked(ip), "{ip}");
    }
    for ip in ["9.255.255.255", "11.0.0.0", "192.0.2.8", "192.0.2.10", "2001:db8:0:2::5", "::1", "unknown"] {
        assert!(!is_blocked(ip), "{ip}");
    }
}

#[test]
fn a_long_list_matches_each_of_its_values_and_no_other() {
    let listed: Vec<String> = (0..500).map(|n| format!("u{}", n * 2)).collect();
    let engine = Engine::new(policy(&format!("block.user = {listed:?}")));
    for n in 0..1000 {
        assert_eq!(engine.check(&call("GET", "/").with("user", format!("u{n}"))).allowed(), n % 2 == 1, "u{n}");
    }
}
