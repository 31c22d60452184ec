//! Adding Sluicegate to a config changes nothing that the config already did, and leaves none of it unlimited.

use std::thread;

use crate::hosts::{with_sluicegate, without_sluicegate};
use crate::stack::Example::{self, *};
use crate::stack::{Stack, for_each_example};
use crate::support::Reply;

for_each_example!(
    the_hosts_answers_stay_the_same_with_the_limiter_up_silent_or_down,
    every_route_is_limited_and_refusals_get_the_hosts_headers,
    an_apps_own_counts_are_kept_and_its_lists_are_added_to,
);

const PASSWORD: (&str, &str) = ("authorization", "Basic YW5uOnNlY3JldA==");
const WRONG_PASSWORD: (&str, &str) = ("authorization", "Basic YW5uOmd1ZXNz");
const NOTHING: (&str, &str) = ("x-nothing", "1");

/// A path, a header, and the status without Sluicegate. The app is also the auth service of `/own`.
const VISITS: [(&str, (&str, &str), u16); 12] = [
    ("/?a=%2f", ("x-reply-x-frame-options", "SAMEORIGIN"), 200),
    ("/", ("x-status", "500"), 500),
    ("/", ("x-status", "502"), 502),
    ("/basic", NOTHING, 401),
    ("/basic", WRONG_PASSWORD, 401),
    ("/basic", PASSWORD, 200),
    ("/either", NOTHING, 401),
    ("/either", PASSWORD, 200),
    ("/own", ("x-status", "401"), 401),
    ("/own", NOTHING, 200),
    ("/denied", NOTHING, 403),
    ("/fixed", NOTHING, 200),
];

/// What a client and the app see of an exchange, less what differs from run to run and Sluicegate's own headers.
#[derive(Debug, PartialEq)]
struct Answer {
    status: u16,
    headers: Vec<String>,
    body: String,
}

fn gist(reply: Reply) -> Answer {
    let varies = ["date", "age", "content-length", "x-envoy-upstream-service-time"];
    let kept = reply.headers.iter().filter(|(name, _)| !varies.contains(&name.as_str()));
    let kept = kept.filter(|(name, _)| !name.as_str().contains("ratelimit"));
    // Envoy names the URL, and so its port, as the realm.
    let line = |(name, value)| format!("{name}: {value:?}").split("127.0.0.1").next().unwrap().to_owned();
    let mut headers: Vec<_> = kept.map(line).collect();
    headers.sort();
    let body = serde_json::from_str(&reply.body).map_or(reply.body, |mut seen: serde_json::Value| {
        seen["headers"].take();
        seen.to_string()
    });
    Answer { status: reply.status, headers, body }
}

/// Every visit and one to an app that is down, all at once, since each waits a second for a silent limiter.
fn answers(stack: &Stack) -> Vec<(&'static str, Answer)> {
    let visits = VISITS.into_iter().map(|(path, header, _)| (path, header)).chain([("/down", NOTHING)]);
    thread::scope(|scope| {
        let visit =
            |(path, (name, value))| scope.spawn(move || (path, gist(stack.get(path).header(name, value).send())));
        visits.map(visit).collect::<Vec<_>>().into_iter().map(|visit| visit.join().unwrap()).collect()
    })
}

fn the_hosts_answers_stay_the_same_with_the_limiter_up_silent_or_down(example: Example) {
    let before = without_sluicegate(example);
    let expected = answers(&before);
    for ((path, _, status), (_, answer)) in VISITS.iter().zip(&expected) {
        assert_eq!(answer.status, *status, "{path} without Sluicegate: {answer:?}");
    }

    let mut stack = with_sluicegate(example, "");
    let assert_same = |stack: &Stack, state: &str| {
        let served = stack.app.served();
        let changed: Vec<_> = answers(stack).into_iter().zip(&expected).filter(|(now, then)| now != *then).collect();
        assert!(changed.is_empty(), "with the limiter {state}, these are now and were: {changed:#?}");
        assert_eq!(stack.app.served() - served, before.app.served(), "requests to the app with the limiter {state}");
    };
    assert_same(&stack, "up");
    // Traefik's ForwardAuth waits 30 seconds for a silent limiter, and then fails as it does for a dead one.
    if example == Traefik {
        stack.sluicegate.process.kill();
        assert!(answers(&stack).iter().all(|(_, answer)| answer.status == 500));
        return;
    }
    stack.sluicegate.process.freeze();
    assert_same(&stack, "silent");
    stack.sluicegate.process.kill();
    assert_same(&stack, "down");
}

fn every_route_is_limited_and_refusals_get_the_hosts_headers(example: Example) {
    let stack = with_sluicegate(example, "[limits.few]\nrate = '2/hour'");
    let cached = || stack.get("/cached").header("x-reply-cache-control", "max-age=600").send().status;
    assert_eq!([(); 3].map(|()| cached()), [200, 200, 429]);
    let has_cache = matches!(example, Nginx | EnvoyExtAuthz | EnvoyRateLimit);
    assert_eq!(stack.app.served(), if has_cache { 1 } else { 2 });

    // Envoy treats the routes that it answers by itself differently, and `through_envoy` tests them.
    let answered_in_place: &[_] =
        if matches!(example, EnvoyExtAuthz | EnvoyRateLimit) { &[] } else { &["/denied", "/fixed"] };
    for path in ["/", "/basic", "/either", "/own", "/down"].iter().chain(answered_in_place) {
        let reply = stack.get(path).header(PASSWORD.0, PASSWORD.1).send();
        assert_eq!(reply.status, 429, "{path}");
        assert_eq!(reply.json()["violated-policies"][0], "few");
        let hsts: Vec<_> = reply.headers.get_all("strict-transport-security").iter().collect();
        assert_eq!(hsts, ["max-age=31536000"], "{path}");
    }
}

fn an_apps_own_counts_are_kept_and_its_lists_are_added_to(example: Example) {
    let mut stack = example.start("");
    let own = [("x-ratelimit-limit", "10"), ("x-ratelimit-remaining", "7"), ("x-ratelimit-reset", "30")];
    let ask = |stack: &Stack| {
        let call = stack.get("/").header("x-reply-ratelimit-policy", r#""app";q=10"#);
        let reply = own.iter().fold(call, |call, (name, value)| call.header(&format!("x-reply-{name}"), value)).send();
        for (name, value) in own {
            assert_eq!(reply.headers.get_all(name).iter().collect::<Vec<_>>(), [value], "{name}");
        }
        let lines = reply.headers.get_all("ratelimit-policy").iter().map(|line| line.to_str().unwrap().to_owned());
        let mut items: Vec<_> = lines.collect();
        items.sort();
        items.join(", ")
    };
    let adds_headers = !matches!(example, Traefik | TraefikFailOpen);
    assert_eq!(ask(&stack), if adds_headers { r#""api";q=60;w=60, "app";q=10"# } else { r#""app";q=10"# });
    if example != Traefik {
        stack.sluicegate.process.kill();
        assert_eq!(ask(&stack), r#""app";q=10"#);
    }
}
