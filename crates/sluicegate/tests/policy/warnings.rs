//! What a policy may do but is unlikely to mean.

use crate::support::{EXAMPLE, policy, with_accounts};

const USER: &str = "attributes.user = { header = 'x-user', trust = 'client' }\n";

#[track_caller]
fn assert_warns(text: &str, expected: &[&str]) {
    assert_match(&policy(text).warnings(), expected);
}

#[track_caller]
fn assert_match(warnings: &[String], expected: &[&str]) {
    let all_found = warnings.iter().zip(expected).all(|(warning, part)| warning.contains(part));
    assert!(warnings.len() == expected.len() && all_found, "{warnings:#?}");
}

#[test]
fn anonymous_callers_must_meet_a_limit() {
    let by_user = format!("{USER}[limits.api]\nper = 'user'\nrate = '5/s'\n");
    assert_warns(&by_user, &["anonymous callers meet no limit;"]);
    assert_warns(&format!("{by_user}[limits.ip]\nrate = '5/s'\nshadow = true"), &["anonymous callers meet no limit;"]);
    assert_warns(&format!("{by_user}[limits.ip]\nrate = '5/s'\nwhen.path = '/a'"), &["except where `ip` applies"]);
    assert_warns("[limits.api]\nrate = '5/s'\nshadow = true", &["no limit is enforced"]);

    assert_warns(&format!("{by_user}on_missing = 'deny'"), &[]);
    assert_warns(&format!("{by_user}[limits.ip]\nrate = '5/s'"), &[]);
    assert_warns(&format!("{USER}attributes.c.first_of = ['user', 'ip']\n[limits.api]\nper = 'c'\nrate = '5/s'"), &[]);
}

#[test]
fn an_attribute_must_be_supplied() {
    let limit = format!("{USER}[limits.ip]\nrate = '5/s'\n[limits.api]\n");
    assert_warns(
        &format!("{limit}rate = '5/s'\nper = 'usr'"),
        &["`usr`, which nothing supplies; did you mean `user`?"],
    );
    assert_warns(&format!("{limit}rate = '5/s'\nunless.team = 'a'"), &["limit `api` uses the attribute `team`"]);
    assert_warns(&format!("{limit}rate = {{ default = '5/s', pro = '5/s' }}"), &["the attribute `tier`"]);
}

#[test]
fn the_columns_of_account_files_supply_attributes() {
    let warnings = |header| with_accounts(EXAMPLE, header).1.warnings();
    let no_key = "attribute `user` comes from a JWT, but no token can be verified";
    assert_match(&warnings("API Key;Tenant;Tier"), &[no_key]);
    assert_match(&warnings("api_key,tier"), &["limit `tokens` uses the attribute `tenant`", no_key]);
    assert_match(&warnings("api_key,tennant,tier"), &["did you mean `tennant`?", no_key]);
    assert_match(&warnings("api_key,tenant,tier,quota"), &[no_key, "name it `rates.quota`"]);
}

#[test]
fn an_accounts_tier_that_looks_like_a_slip_is_reported() {
    let text = "accounts.files = 'accounts.csv'\n[limits.api]\nrate = { default = '1/s', pro = '2/s', team = '3/s' }";
    let (_folder, policy) =
        with_accounts(text, "ip,tier\n::1,free\n10.0.0.1,PRO\n10.0.0.2,taem\n10.0.0.3,ｐｒｏ\n10.0.0.4,");
    assert_match(&policy.warnings(), &["gets default rates; did you mean `team`?", "the tier `ｐｒｏ`"]);
}

#[test]
fn a_rate_must_be_reachable() {
    let pair = |a: &str, b: &str| format!("{USER}[limits.a]\n{a}\n[limits.b]\n{b}");
    let warning = "limit `b` is unreachable: it allows 61 in 1 minute, but limit `a` admits only 60";
    assert_warns(&pair("rate = '1/s'", "rate = '61/min'"), &[warning]);
    assert_warns(&pair("rate = '1/s'", "rate = '60/min'"), &[]);
    assert_warns(&pair("rate = '10/min'", "rate = '20/s'"), &["limit `b` is unreachable"]);
    assert_warns(&pair("rate = '10/min'\nper = []", "rate = '20/min'\nwhen.path = '/a'"), &["`b` is unreachable"]);
    assert_warns(&pair("concurrency = 2", "concurrency = 3"), &["`b` is unreachable"]);

    for other_traffic in ["when.path = '/a'", "per = 'user'", "shadow = true", "refund_on = '2xx'", "unit = 'tokens'"] {
        assert_warns(&pair(&format!("rate = '10/min'\n{other_traffic}"), "rate = '20/min'"), &[]);
    }
    let tiers = pair("rate = '5/s'", "rate = { default = '60/min', pro = '600/min' }");
    assert_warns(&tiers, &["`tier`", "limit `b` is unreachable for tier `pro`"]);
}

#[test]
fn trust_must_have_something_to_rest_on() {
    let cases = [
        ("attributes.user = { header = 'x-user', trust = 'set-by-proxy' }", "no proxy is trusted"),
        ("attributes.tier = { header = 'x-plan', trust = 'client' }", "anyone may have the best rate"),
        ("http.trusted_proxies = '0.0.0.0/0'", "any client can forge"),
        ("http.client_ip_header = 'x-real-ip'", "set `trusted_proxies`"),
        ("store = { url = 'redis://cache', ca_file = 'ca.pem' }", "start that with `rediss`"),
    ];
    for (line, warning) in cases {
        assert_warns(&format!("{line}\n[limits.api]\nrate = '5/s'"), &[warning]);
    }
}

#[test]
fn a_meter_needs_a_long_window_and_makes_no_rate_unreachable() {
    let metered = |rate| format!("[limits.quota]\nalgorithm = 'fixed-window'\nrate = '{rate}'\noverage = 500\n");
    assert_warns(&metered("0"), &["metered in windows of 1 second"]);
    assert_warns(&format!("{}[limits.burst]\nrate = '50/s'", metered("10/month")), &[]);
}
