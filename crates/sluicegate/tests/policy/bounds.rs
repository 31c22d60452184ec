//! A policy loads at each stated bound, and is refused just past it.

use sluicegate::Policy;

use crate::support::{error, policy};

const LIMIT: &str = "[limits.api]\nrate = '1/s'\n";

#[track_caller]
fn assert_bound(most: u64, advice: &str, text: impl Fn(u64) -> String) {
    policy(&text(most)).warnings();
    let message = error(&text(most + 1));
    assert!(message.contains(advice) && message.len() < 500, "{message}");
}

fn repeated(count: u64, line: &str) -> String {
    (0..count).map(|n| line.replace('#', &n.to_string())).collect()
}

#[test]
fn numbers_have_bounds() {
    const TRILLION: u64 = 1_000_000_000_000;
    assert_bound(TRILLION, "10^12", |n| format!("limits.api.rate = '{n}/s'"));
    assert_bound(TRILLION, "10^12", |n| format!("limits.api.concurrency = {n}"));
    assert_bound(TRILLION, "1000000000000", |n| format!("prices = {{ when.path = '/', cost = {n} }}\n{LIMIT}"));
    assert_bound(366 * 86_400_000, "366 days", |n| format!("limits.api.rate = '1/{n}ms'"));
    assert_bound(366, "366 days", |n| format!("{LIMIT}ban = '{n}d'"));
    assert_bound(3653, "ten years", |n| format!("[limits.a]\nrate = '1/day'\nalgorithm = 'token-bucket'\nburst = {n}"));
}

#[test]
fn counts_have_bounds() {
    assert_bound(1000, "1000 limits", |n| repeated(n, "limits.l#.rate = '1#/s'\n"));
    assert_bound(1000, "1000 prices", |n| repeated(n, "[[prices]]\nwhen.path = '/#'\ncost = 2\n") + LIMIT);
    assert_bound(58, "58 attributes", |n| repeated(n, "attributes.a#.jwt = 'sub'\n") + LIMIT);
    assert_bound(256, "256 tiers", |n| {
        format!("[limits.a.rate]\ndefault = '1/s'\n{}", repeated(n - 1, "t# = '2/s'\n"))
    });
    assert_bound(128, "128", |n| format!("limits.{}.rate = '1/s'", repeated(n, "a")));
}

#[test]
fn a_policy_is_four_mebibytes_at_most() {
    assert_bound(4 << 20, "4 MiB", |n| format!("{LIMIT}#{}", " ".repeat(n as usize - LIMIT.len() - 1)));
}

#[test]
fn deep_nesting_is_an_error() {
    let depth = 100_000;
    error(&format!("exempt = {}{}", "[".repeat(depth), "]".repeat(depth)));
    error(&format!("exempt = {}1{}", "{a=".repeat(depth), "}".repeat(depth)));
    error(&format!("[{}b]", "a.".repeat(depth)));
    error(&format!("{}b = 1", "a.".repeat(depth)));
    Policy::from_json(&"[".repeat(depth)).unwrap_err();
}
