use std::process::Command;

use tempfile::TempDir;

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

#[test]
fn the_released_config_still_limits_and_a_cache_does_not_keep_its_check() {
    let cache = "http { proxy_cache_path cache keys_zone=all:1m; proxy_cache all; proxy_cache_valid any 10m;";
    for ignored in ["", "proxy_ignore_headers Cache-Control Expires;"] {
        let add = |config: String| config.replace("http {", &format!("{cache} {ignored}"));
        let stack = Example::ReleasedNginx.start_with(Sluicegate::with_policy(&policy("")), &[], add);
        let replies = [(); 4].map(|()| stack.request("POST", "/login").body("").send());
        assert_eq!(replies.each_ref().map(|reply| reply.status), [200, 200, 200, 429], "{ignored}");
        assert_eq!(replies[3].json()["violated-policies"][0], "login");
    }
}

#[test]
fn it_will_not_start_with_the_check_in_the_sites_own_server_or_without_the_sites_include() {
    let error = |from: &str, to: &str| {
        let (mut nginx, _folder) = Example::Nginx.spawn(&[], |config| config.replace(from, to));
        assert!(!nginx.wait().success());
        nginx.output()
    };
    assert!(error("include sluicegate-site.conf;", "include sluicegate.conf;").contains("duplicate location"));
    assert!(error("include sluicegate-site.conf;", "").contains("sluicegate_needs_a_front_and_a_site"));
}

#[test]
fn a_site_that_is_reached_around_the_front_says_so() {
    let keep_public = |config: String| {
        let config = config.replace("listen 127.0.0.1:8000;", "listen 127.0.0.1:3001;");
        config.replace("listen 127.0.0.1:8001;", "listen 127.0.0.1:8001; listen 127.0.0.1:8000;")
    };
    let stack = Example::Nginx.start_with(Sluicegate::with_policy(&policy("")), &[], keep_public);
    let reply = stack.get("/").send();
    assert_eq!((reply.status, stack.app.served()), (500, 0));
    assert!(reply.body.contains("did not pass the rate limiter"));
}

#[test]
#[cfg(target_os = "linux")]
fn the_sites_address_rules_see_the_client_and_not_the_front() {
    let stack =
        with_location(&policy(""), "location /local { allow 127.0.0.1; deny all; proxy_pass http://127.0.0.1:3000; }");
    let from = |last| stack.raw([127, 0, 0, last], b"GET /local", b"X-Sluicegate-Client: 127.0.0.1\r\n");
    assert_eq!([1, 2].map(from), [200, 403]);
}

#[test]
fn the_site_sees_the_host_that_was_checked_and_redirects_hide_its_port() {
    let locations = "location /host { if ($http_host = b.test:81) { return 201; } if ($host = b.test) { return 202; } }
        location /moved { return 301 /new; }";
    let stack = with_location(&policy(""), locations);
    assert_eq!(stack.get("/host").header("host", "b.test:81").send().status, 201);
    assert_eq!(stack.raw([127, 0, 0, 1], b"GET http://b.test/host", b""), 202);
    assert_eq!(stack.get("/moved").send().header("location"), Some("/new"));
}

#[test]
fn nginxs_own_limit_counts_each_request_once() {
    let limit = "http { limit_req_zone $http_x_key zone=own:1m rate=1r/m; limit_req zone=own burst=2 nodelay;";
    let stack =
        Example::Nginx.start_with(Sluicegate::with_policy(&policy("")), &[], |config| config.replace("http {", limit));
    assert_eq!([(); 4].map(|()| stack.get("/").header("x-key", "k").send().status), [200, 200, 200, 503]);
}

#[test]
fn the_sites_rewrites_and_size_limit_neither_swallow_a_refusal_nor_are_lost() {
    let stack = with_location(&policy(""), "rewrite ^ /v2$uri last; client_max_body_size 1k;");
    let login = |bytes| stack.request("POST", "/login").body(vec![b'x'; bytes]).send().status;
    assert_eq!([1, 2000, 1, 1, 2000].map(login), [200, 413, 200, 429, 429]);
}

#[test]
fn a_refusal_that_can_never_fit_keeps_its_advice_not_to_retry() {
    let http = "[http]\nrefusal_headers = { x-should-retry = 'false' }";
    let stack = with_location(&policy("[limits.none]\nrate = '0/s'").replace("[http]", http), "");
    assert_eq!(stack.get("/").send().header("x-should-retry"), Some("false"));
}

#[test]
fn with_tls_on_both_servers_the_site_still_sees_https() {
    let keys = TempDir::new().unwrap();
    let pem = keys.path().join("site.pem").display().to_string();
    let certify = "req -x509 -newkey rsa:2048 -nodes -subj /CN=site -keyout site.key -out site.pem";
    assert!(Command::new("openssl").args(certify.split(' ')).current_dir(&keys).output().unwrap().status.success());
    let tls = format!("ssl; ssl_certificate {pem}; ssl_certificate_key {};", keys.path().join("site.key").display());
    let stack = Example::Nginx.start_with(Sluicegate::with_policy(&policy("")), &[], |config| {
        let config = config.replace("listen 127.0.0.1:8000;", &format!("listen 127.0.0.1:8000 {tls}"));
        let config = config.replace("listen 127.0.0.1:8001;", &format!("listen 127.0.0.1:8001 {tls}"));
        let config = config.replace("location / {", "location / { proxy_set_header X-Forwarded-Proto $scheme;");
        config.replace("http://site", "https://site")
    });
    let url = format!("https://127.0.0.1:{}/login", stack.port);
    let replies = [(); 4].map(|()| {
        let curl = Command::new("curl").args(["--insecure", "--noproxy", "*", "--data", "", &url]).output().unwrap();
        serde_json::from_slice::<serde_json::Value>(&curl.stdout).unwrap()
    });
    assert_eq!((&replies[2]["forwarded_proto"], &replies[3]["status"]), (&"https".into(), &429.into()));
}
