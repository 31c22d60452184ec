//! What a client sees, whichever gateway it comes through.

use std::time::Duration;

use test_servers::{Redis, wait_until};

use crate::stack::Example::{self, *};
use crate::stack::{Stack, for_each_example, policy};
use crate::support::{Reply, Sluicegate};

const LOOPBACK: [u8; 4] = [127, 0, 0, 1];
const BY_KEY: &str = r#"
    [attributes]
    api_key = { header = "x-api-key", trust = "client" }
    [limits.keyed]
    per = "api_key"
    rate = "1/min"
"#;

for_each_example!(
    an_admitted_request_reaches_the_app_whole_and_gets_headers,
    a_refusal_is_the_gates_own_and_its_wait_is_true,
    forged_forwarding_headers_and_respelled_paths_are_ignored,
    clients_are_told_apart_by_address_key_and_host,
    behind_a_balancer_the_client_is_the_address_that_it_appends,
    a_malformed_request_is_not_admitted_as_a_failure,
    oversized_heads_never_look_like_an_outage,
    a_refusal_with_another_status_still_refuses,
    slots_are_never_taken_and_charges_never_refunded,
    max_wait_refuses_at_once_and_says_so,
    a_dead_or_silent_limiter_admits_where_the_gateway_can,
    the_apps_own_failures_are_passed_on_and_not_retried,
    the_token_opens_the_check_and_never_reaches_the_app,
);

fn login(stack: &Stack) -> u16 {
    stack.request("POST", "/login").body("").send().status
}

fn an_admitted_request_reaches_the_app_whole_and_gets_headers(example: Example) {
    let stack = example.start("");
    let reply = stack.request("PUT", "/Files/a%20b?x=1").bearer("the-clients").body(vec![b'x'; 200_000]).send();
    let seen = reply.json();
    assert_eq!((&seen["request"], &seen["body_bytes"]), (&"PUT /Files/a%20b?x=1".into(), &200_000.into()));
    assert_eq!(seen["authorization"], "Bearer the-clients");
    assert_eq!(reply.headers.get_all("content-type").iter().collect::<Vec<_>>(), ["application/json"]);

    let names = ["ratelimit", "ratelimit-policy", "x-ratelimit-limit", "x-ratelimit-remaining", "retry-after"];
    let expected = match example {
        Traefik | TraefikFailOpen => [None; 5],
        _ => [Some(r#""api";r=59;t=60"#), Some(r#""api";q=60;w=60"#), Some("60"), Some("59"), None],
    };
    assert_eq!(names.map(|name| reply.header(name)), expected);
    let exempt = stack.get("/healthz").send();
    assert_eq!((exempt.status, names.map(|name| exempt.header(name))), (200, [None; 5]));
}

fn a_refusal_is_the_gates_own_and_its_wait_is_true(example: Example) {
    let cors = "{ Access-Control-Allow-Origin = '*', Access-Control-Expose-Headers = 'Retry-After' }";
    let short = "[limits.short]\nwhen = { path = '/short.html' }\nrate = '1/2s'";
    let policy = policy(short).replace("[http]", &format!("[http]\nrefusal_headers = {cors}"));
    let stack = example.start_with(Sluicegate::with_policy(&policy), &[], |config| config);
    assert_eq!([(); 3].map(|()| login(&stack)), [200; 3]);
    // The waits in the two may be a second apart.
    let gist = |reply: Reply| {
        let names = [
            "content-type",
            "ratelimit-policy",
            "x-ratelimit-limit",
            "x-ratelimit-remaining",
            "access-control-allow-origin",
            "access-control-expose-headers",
        ];
        let lines = names.map(|name| reply.headers.get_all(name).iter().cloned().collect::<Vec<_>>());
        let wait = reply.header("retry-after").unwrap();
        assert!(reply.header("ratelimit").unwrap().contains(&format!(r#""login";r=0;t={wait}"#)), "{reply:?}");
        assert!(reply.header("x-ratelimit-reset").is_some());
        (reply.status, lines, reply.json()["type"].clone(), reply.json()["violated-policies"].clone())
    };
    let through_the_gate = gist(stack.sluicegate.request("POST", "/login").body("").send());
    assert_eq!(gist(stack.request("POST", "/login").body("password").send()), through_the_gate);
    assert_eq!((through_the_gate.0, stack.app.served()), (429, 3));

    let refusal = (0..20).map(|_| stack.get("/short.html").send()).find(|reply| reply.status == 429).unwrap();
    assert_eq!(refusal.header("content-type"), Some("application/problem+json"));
    let wait = refusal.header("retry-after").unwrap().parse().unwrap();
    assert!((1..=2).contains(&wait));
    std::thread::sleep(Duration::from_secs(wait));
    assert_eq!(stack.get("/short.html").send().status, 200);
}

fn forged_forwarding_headers_and_respelled_paths_are_ignored(example: Example) {
    let stack = example.start("");
    let forged = |number: u8| {
        let address = format!("198.51.100.{number}");
        let call = stack.request("POST", "/login").header("x-forwarded-for", &address).header("x-real-ip", &address);
        let call = call.header("x-forwarded-uri", "/healthz").header("x-original-uri", "/healthz");
        call.header("x-forwarded-method", "GET").header("x-envoy-external-address", &address).body("").send().status
    };
    assert_eq!([1, 2, 3, 4, 5].map(forged), [200, 200, 200, 429, 429]);
    for path in ["/login/", "/LOGIN", "//login", "/%6cogin", "/login?a=1", "/healthz/%2e%2e/login"] {
        assert_eq!(stack.raw(LOOPBACK, format!("POST {path}").as_bytes(), b""), 429, "{path}");
    }
    assert_eq!(stack.get("/login").send().status, 200);
}

fn clients_are_told_apart_by_address_key_and_host(example: Example) {
    let stack =
        example.start(&format!("{BY_KEY}[limits.site]\nwhen = {{ path = '/site' }}\nper = 'host'\nrate = '1/min'"));
    assert_eq!(["a", "b", "a"].map(|key| stack.get("/").header("x-api-key", key).send().status), [200, 200, 429]);

    let site =
        |(host, forged)| stack.get("/site").header("host", host).header("x-forwarded-host", forged).send().status;
    assert_eq!([("a.test", "x.test"), ("b.test", "x.test"), ("a.test", "y.test")].map(site), [200, 200, 429]);

    // Only Linux has more than one loopback address from the start.
    if cfg!(target_os = "linux") {
        let from = |last| stack.raw([127, 0, 0, last], b"POST /login", b"");
        assert_eq!([2, 2, 2, 2, 3].map(from), [200, 200, 200, 429, 200]);
    }
}

fn behind_a_balancer_the_client_is_the_address_that_it_appends(example: Example) {
    let settings = [
        ("include sluicegate.conf;", " set_real_ip_from 127.0.0.1; real_ip_header X-Forwarded-For;"),
        ("admin off", "\nservers {\ntrusted_proxies static 127.0.0.1\ntrusted_proxies_strict\n}"),
        ("use_remote_address: true", "\n                xff_num_trusted_hops: 1"),
        ("  web:", "\n    forwardedHeaders: { trustedIPs: [127.0.0.1] }"),
    ];
    let stack = example.start_with(Sluicegate::with_policy(&policy("")), &[], |config| {
        let config = config.replace("trustForwardHeader: false", "trustForwardHeader: true");
        settings.iter().fold(config, |config, (line, more)| config.replace(line, &format!("{line}{more}")))
    });
    let login = |(forged, real)| {
        let call =
            stack.request("POST", "/login").header("x-forwarded-for", format!("192.0.2.{forged}, 198.51.100.{real}"));
        call.body("").send().status
    };
    assert_eq!([(1, 7), (2, 7), (3, 7), (4, 7), (4, 8)].map(login), [200, 200, 200, 429, 200]);
}

fn a_malformed_request_is_not_admitted_as_a_failure(example: Example) {
    let stack = example.start(BY_KEY);
    assert_eq!([(); 3].map(|()| login(&stack)), [200; 3]);
    let long = "a".repeat(5000);
    let requests: [(&[u8], Vec<u8>); 7] = [
        (b"POST /login", format!("x-api-key: {long}\r\n").into()),
        (b"POST /login", b"x-api-key: \xff\xfe\r\n".into()),
        (b"POST /login", b"x-api-key: a\r\nx-api-key: b\r\n".into()),
        (b"POST /login", b"Connection: upgrade, x-forwarded-for, x-forwarded-uri\r\nUpgrade: websocket\r\n".into()),
        (b"POST /login?\xff\"<>", Vec::new()),
        (&format!("POST /login?{long}").into_bytes(), Vec::new()),
        (&format!("POST /{long}/../login").into_bytes(), Vec::new()),
    ];
    let statuses = requests.map(|(line, headers)| stack.raw(LOOPBACK, line, &headers));
    assert!(statuses.iter().all(|status| *status >= 400), "{statuses:?}");
    // Envoy refuses a gRPC call with 200 and a gRPC status.
    stack.raw(LOOPBACK, b"POST /login", b"Content-Type: application/grpc\r\n");
    assert_eq!(stack.app.served(), 3);
}

/// A server that hangs up on such a head resets the connection, and now and then the gateway sees only that.
fn oversized_heads_never_look_like_an_outage(example: Example) {
    let stack = example.start("");
    assert_eq!([(); 3].map(|()| login(&stack)), [200; 3]);
    for (lines, length) in [(150, 1), (3000, 1), (90, 10_000)] {
        let headers: String = (0..lines).map(|number| format!("x-{number}: {}\r\n", "a".repeat(length))).collect();
        for _ in 0..30 {
            // The gateway may itself hang up on it.
            let status = stack.try_raw(LOOPBACK, b"POST /login", headers.as_bytes()).ok();
            assert!(status.is_none_or(|status| status >= 400), "{status:?} for {lines} lines");
        }
    }
    assert_eq!((login(&stack), stack.app.served()), (429, 3));
}

fn a_refusal_with_another_status_still_refuses(example: Example) {
    let mut redis = Redis::start();
    let more = format!(
        "[store]\nurl = '{}'\n[limits.closed]\nwhen = {{ path = '/closed' }}\nrate = '9/s'\non_failure = 'deny'",
        redis.url()
    );
    redis.kill();
    let policy = format!("block = {{ path = '/blocked' }}\n{}", policy(&more));
    let stack = example.start_with(Sluicegate::with_policy(&policy), &[], |config| config);
    let (closed, blocked) = (stack.get("/closed").send(), stack.get("/blocked").send());
    let expected = match example {
        EnvoyExtAuthz => (429, 403),
        EnvoyRateLimit => (429, 429),
        _ => (503, 403),
    };
    assert_eq!((closed.status, blocked.status), expected);
    assert_eq!(closed.json()["violated-policies"][0], "closed");
    assert!(closed.header("retry-after").is_some() && blocked.header("retry-after").is_none());
    assert_eq!(stack.app.served(), 0);
}

fn slots_are_never_taken_and_charges_never_refunded(example: Example) {
    let stack = example.start("[limits.slots]\nconcurrency = 1\n[limits.tries]\nrate = '3/min'\nrefund_on = ['2xx']");
    let replies = [(); 4].map(|()| stack.get("/").send());
    assert_eq!(replies.each_ref().map(|reply| reply.status), [200, 200, 200, 429]);
    assert!(replies.iter().all(|reply| !format!("{reply:?}").contains("slots")), "{replies:?}");
    stack.sluicegate.wait_for_log("refused");
    let log = stack.sluicegate.logs();
    assert_eq!(["`slots` is skipped", "`tries` keeps every charge"].map(|line| log.matches(line).count()), [1, 1]);
}

fn a_dead_or_silent_limiter_admits_where_the_gateway_can(example: Example) {
    let mut stack = example.start("");
    assert_eq!([(); 4].map(|()| login(&stack)), [200, 200, 200, 429]);
    let outcome = |stack: &Stack| {
        let reply = stack.request("POST", "/login?a=1").body("password").send();
        let seen = (reply.status == 200).then(|| reply.json());
        (reply.status, seen.map(|seen| format!("{} {}", seen["request"], seen["body_bytes"])))
    };
    let admitted = (200, Some(r#""POST /login?a=1" 8"#.to_owned()));
    // Traefik's ForwardAuth waits for 30 seconds.
    if example != Traefik {
        stack.sluicegate.process.freeze();
        assert_eq!(outcome(&stack), admitted);
        stack.sluicegate.process.thaw();
        wait_until("limits apply again", || login(&stack) == 429);
    }
    stack.sluicegate.process.kill();
    assert_eq!(outcome(&stack), if example == Traefik { (500, None) } else { admitted });
}

fn the_apps_own_failures_are_passed_on_and_not_retried(example: Example) {
    let mut stack = example.start("");
    for status in [403, 502] {
        let reply = stack.get("/").header("x-status", status).send();
        assert_eq!((reply.status, &reply.json()["request"]), (status, &"GET /".into()));
    }
    assert_eq!(stack.app.served(), 2);
    stack.app.stop();
    assert!(matches!(stack.get("/").send().status, 502 | 503));
}

fn the_token_opens_the_check_and_never_reaches_the_app(example: Example) {
    let (variable, token) = ("SLUICEGATE_API_TOKEN", "the-gateways-secret");
    let fill_in = |config: String| {
        let config = config.replace("# proxy_set_header", "proxy_set_header").replace("# initial_m", "initial_m");
        config.replace("the value of SLUICEGATE_API_TOKEN", token)
    };
    let launch = Sluicegate::with_policy(&policy("")).env(variable, token);
    let stack = example.start_with(launch, &[(variable, token)], fill_in);
    let replies = [(); 4].map(|()| stack.request("POST", "/login").bearer("the-clients").body("").send());
    assert_eq!(replies.each_ref().map(|reply| reply.status), [200, 200, 200, 429]);
    assert!(!format!("{replies:?}").contains(token));
}

fn max_wait_refuses_at_once_and_says_so(example: Example) {
    let policy = policy("[limits.held]\nwhen = { path = '/held' }\nrate = '1/min'\nmax_wait = '1h'");
    // The first release's config for Envoy did not name the gateway.
    let as_released = |config: String| config.replace("x-sluicegate-gateway", "x-unused");
    let stack = example.start_with(Sluicegate::with_policy(&policy), &[], as_released);
    assert_eq!([(); 2].map(|()| stack.get("/held").send().status), [200, 429]);
    stack.sluicegate.wait_for_log("refused at once in spite of `max_wait`");
}
