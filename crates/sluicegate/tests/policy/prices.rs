//! Prices with `actual` and `per_byte`: their mistakes, and their words.

use sluicegate::{LimitBuilder, Limiter, Policy, PriceBuilder, Request};

fn with_price(lines: &str) -> String {
    format!(
        "[limits.llm]\nunit = 'tokens'\nrate = '9000/min'\n\
         [[prices]]\nwhen.path = '/chat'\ncost.tokens = 2000\n{lines}"
    )
}

#[test]
fn a_wrong_path_or_weight_is_an_error_with_its_line() {
    let many: Vec<_> = (0..17).map(|n| format!("f{n} = 1")).collect();
    let (many, deep) = (format!("actual.tokens = {{ {} }}", many.join(", ")), "a.".repeat(16));
    let cases = [
        ("actual = 'usage.total_tokens'", "name 1 to 64 units"),
        ("actual.token = 'usage.total_tokens'", "did you mean `tokens`"),
        ("actual.tokens = ''", "with dots between them"),
        ("actual.tokens = 'usage..total'", "with dots between them"),
        ("actual.tokens = '$.usage.total'", "with dots between them"),
        ("actual.tokens = '/usage/total'", "with dots between them"),
        ("actual.tokens = 'choices[0].cost'", "items.0.cost"),
        ("actual.tokens = 'usage.a + usage.b'", "to add or multiply"),
        ("actual.tokens = 'header:x cost'", "header's name"),
        (&format!("actual.tokens = '{deep}a'"), "16 keys"),
        ("actual.tokens = 5", "write a field"),
        ("actual.tokens = ['usage.a', 'usage.b']", "write a field"),
        ("actual.tokens = {}", "the table is empty"),
        ("actual.tokens = { 'a.b' = 1, a.b = 2 }", "named twice"),
        (&many, "16 fields"),
        ("actual.tokens = { a = -1 }", "write a weight"),
        ("actual.tokens = { a = nan }", "write a weight"),
        ("actual.tokens = { a = inf }", "write a weight"),
        ("actual.tokens = { a = 1e13 }", "write a weight"),
        ("actual.tokens = { a = 1e-13 }", "write a weight"),
        ("actual.tokens = { a = '2,5' }", "write a weight"),
        ("actual.tokens = { a = true }", "write a weight"),
        ("per_byte = 0.25", "{ tokens = 0.25 }"),
        ("per_byte.dollars = 0.25", "no estimate in this unit"),
        ("per_byte.tokens = -0.25", "write a weight"),
        ("include_usage = true", "goes with an `actual`"),
    ];
    for (line, advice) in cases {
        let error = Policy::from_toml(&with_price(line)).expect_err(line).to_string();
        assert!(error.starts_with("line 7: prices.") && error.contains(advice), "{line}: {error}");
    }
}

#[test]
fn toml_json_and_the_builder_give_the_same_price() {
    let words = "price when path is /chat: 2,000 tokens plus 0.25 a byte; \
                 the true cost in tokens is `usage.in` × 0.15 + `usage.out`";
    let json = r#"{"limits": {"llm": {"unit": "tokens", "rate": "9000/min"}}, "prices": [{"when": {"path": "/chat"},
        "cost": {"tokens": 2000}, "perByte": {"tokens": 0.25}, "actual": {"tokens": {"usage.in": 0.15, "usage.out": 1}}}]}"#;
    let price = PriceBuilder::new("path", ["/chat"]).cost("tokens", 2000).per_byte("tokens", 0.25);
    let price = price.actual("tokens", "usage.in", 0.15).actual("tokens", "usage.out", 1.0).include_usage(true);
    let policies = [
        with_price("per_byte.tokens = 0.25\nactual.tokens = { 'usage.in' = 0.15, 'usage.out' = 1 }").parse(),
        with_price("per_byte.Tokens = 0.25\nactual.Tokens = { usage.in = 15e-2, usage.out = '1' }").parse(),
        Policy::from_json(json),
        Policy::builder().price(price).limit(LimitBuilder::new("llm", "9000/min").unit("tokens")).build(),
    ];
    for policy in policies {
        assert_eq!(policy.unwrap().describe()[1], words);
    }
}

#[test]
fn a_price_that_no_limit_counts_brings_a_warning() {
    let policy = with_price("actual.tokens = 'usage.total'");
    assert_eq!(Policy::from_toml(&policy).unwrap().warnings(), [""; 0]);
    let warnings = Policy::from_toml(&policy.replace("unit = 'tokens'", "")).unwrap().warnings();
    assert_eq!(warnings, ["a price is in `tokens`, which no limit counts; give a limit that `unit`"]);
}

#[tokio::test]
async fn only_a_request_whose_price_has_actual_gets_a_ticket_and_explain_says_why() {
    let limiter = Limiter::new(with_price("actual.tokens = 'usage.total'").parse().unwrap()).unwrap();
    for (path, is_estimate) in [("/chat", true), ("/models", false)] {
        let request = Request::new().with("ip", "192.0.2.1").with("path", path);
        assert_eq!(limiter.check(&request).await.unwrap().ticket().is_some(), is_estimate);
        let words = limiter.explain(&request).unwrap().to_string();
        assert_eq!(words.contains("is 2000, until the reply gives `usage.total`"), is_estimate, "{words}");
    }
}
