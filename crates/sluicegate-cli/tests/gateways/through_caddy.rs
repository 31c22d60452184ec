use crate::stack::{Example, documented, policy};
use crate::support::Sluicegate;

#[test]
fn the_short_form_limits_without_headers_and_fails_closed() {
    let short_form = |config: String| config.replace("import sluicegate\n", &documented("caddyfile"));
    let mut stack = Example::Caddy.start_with(Sluicegate::with_policy(&policy("")), &[], short_form);
    let replies = [(); 4].map(|()| stack.request("POST", "/login?a=1").header("x-forwarded-uri", "/").body("").send());
    let seen = replies.each_ref().map(|reply| (reply.status, reply.header("ratelimit").is_some()));
    assert_eq!(seen, [(200, false), (200, false), (200, false), (429, true)]);
    stack.sluicegate.process.kill();
    assert_eq!(stack.get("/").send().status, 502);
}

#[test]
fn the_policy_sees_the_path_that_the_client_sent_and_not_its_rewrite() {
    let add = |config: String| config.replace("http://:8000 {", "http://:8000 {\nrewrite /login /index.php");
    let stack = Example::Caddy.start_with(Sluicegate::with_policy(&policy("")), &[], add);
    assert_eq!([(); 4].map(|()| stack.request("POST", "/login").body("").send().status), [200, 200, 200, 429]);
}

#[test]
fn first_in_a_route_it_counts_wrong_passwords_too() {
    let route = "route /login {\nimport sluicegate\nbasic_auth {\n}\n}\n";
    let add = |config: String| config.replace("import sluicegate\n", route);
    let mut stack = Example::Caddy.start_with(Sluicegate::with_policy(&policy("")), &[], add);
    assert_eq!([(); 4].map(|()| stack.request("POST", "/login").body("").send().status), [401, 401, 401, 429]);
    stack.sluicegate.process.kill();
    assert_eq!(stack.request("POST", "/login").body("").send().status, 401);
}

#[test]
fn draft_6_headers_are_sent_unless_the_app_sends_its_own() {
    let policy = policy("").replace("[http]", "[http]\nheaders = ['draft-6']");
    let stack = Example::Caddy.start_with(Sluicegate::with_policy(&policy), &[], |config| config);
    let replies = [stack.get("/").send(), stack.get("/").header("x-reply-ratelimit-limit", 10).send()];
    let limits = replies.each_ref().map(|reply| reply.headers.get_all("ratelimit-limit").iter().collect::<Vec<_>>());
    assert_eq!(limits, [["60"], ["10"]]);
    assert_eq!(replies[0].header("x-ratelimit-limit"), None);
}
