use crate::stack::{Example, Stack, policy};
use crate::support::Sluicegate;

/// With one more location in the example's server.
fn with_location(policy: &str, location: &str) -> Stack {
    let add = |config: String| config.replace("location / {", &format!("{location}\nlocation / {{"));
    Example::Nginx.start_with(Sluicegate::with_policy(policy), &[], add)
}

#[test]
fn an_internal_redirect_is_charged_once_and_keeps_its_headers() {
    let stack = with_location(&policy(""), "location /old { try_files /absent /new; }");
    let replies = [(); 2].map(|()| stack.get("/old").send());
    assert_eq!(replies[0].json()["request"], "GET /new");
    assert_eq!(replies.each_ref().map(|reply| reply.header("x-ratelimit-remaining")), [Some("59"), Some("58")]);
}

#[test]
fn its_own_403_does_not_become_a_429() {
    let stack = with_location(&policy(""), "location /private { deny all; }");
    assert_eq!(stack.get("/private").send().status, 403);
}

#[test]
fn a_body_that_its_location_allows_does_not_fail_the_check() {
    let stack =
        with_location(&policy(""), "location /up { client_max_body_size 2m; proxy_pass http://127.0.0.1:3000; }");
    assert_eq!(stack.request("PUT", "/up").body(vec![0; 1_500_000]).send().json()["body_bytes"], 1_500_000);
}

#[test]
fn a_policys_own_body_arrives_on_one_line_or_if_too_long_not_at_all() {
    for (text, expected) in [("<p>Trop\\ntôt</p>\\n", "<p>Trop tôt</p>"), (&*"a".repeat(20_000), "")] {
        let http = format!("[http]\nrefusal_content_type = 'text/html'\nrefusal_body = \"{text}\"");
        let stack = with_location(&policy("[limits.none]\nrate = '0/s'").replace("[http]", &http), "");
        let reply = stack.get("/").send();
        assert_eq!((reply.status, reply.body.as_str()), (429, expected));
        assert_eq!(reply.header("content-type"), (!expected.is_empty()).then_some("text/html"));
    }
}

#[test]
fn an_unlisted_gateway_fails_loudly_instead_of_open() {
    let stack = Example::Nginx.start_with(Sluicegate::with_rate("9/s"), &[], |config| config);
    assert_eq!((stack.get("/").send().status, stack.app.served()), (500, 0));
    stack.sluicegate.wait_for_log("trusted_proxies");
}
