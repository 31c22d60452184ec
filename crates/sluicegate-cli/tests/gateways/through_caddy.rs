use crate::stack::{Example, documented, policy};
use crate::support::Sluicegate;

#[test]
fn the_short_form_limits_without_headers_and_fails_closed() {
    let short_form = |config: String| config.replace("import sluicegate", &documented("caddyfile"));
    let mut stack = Example::Caddy.start_with(Sluicegate::with_policy(&policy("")), &[], short_form);
    let replies = [(); 4].map(|()| stack.request("POST", "/login?a=1").header("x-forwarded-uri", "/").body("").send());
    let seen = replies.each_ref().map(|reply| (reply.status, reply.header("ratelimit").is_some()));
    assert_eq!(seen, [(200, false), (200, false), (200, false), (429, true)]);
    stack.sluicegate.process.kill();
    assert_eq!(stack.get("/").send().status, 502);
}
