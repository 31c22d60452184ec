//! Who may use the control port.

use crate::support::{Call, Launch, Sluicegate};
use crate::wire::ROOMY;

const ADMIN: &str = "/v1/admin/status";

fn with_tokens() -> Launch {
    Sluicegate::with_rate(ROOMY)
        .env("SLUICEGATE_API_TOKEN", "api-secret\n")
        .env("SLUICEGATE_ADMIN_TOKEN", "admin-secret")
}

fn off_loopback(launch: Launch) -> Sluicegate {
    launch.args(["--control", "0.0.0.0:0"]).start()
}

fn check(server: &Sluicegate) -> Call<'_> {
    server.control("POST", "/v1/check").json("{}")
}

#[test]
fn each_group_takes_its_own_token_and_no_other() {
    let server = with_tokens().args(["--log-level", "debug"]).start();
    assert_eq!(check(&server).bearer("api-secret").send().status, 200);
    assert_eq!(check(&server).header("authorization", "bearer api-secret").send().status, 200);
    assert_eq!(check(&server).bearer("the-end-clients").header("x-sluicegate-token", "api-secret").send().status, 200);
    assert_eq!(server.control("GET", ADMIN).bearer("admin-secret").send().status, 200);
    for wrong in ["admin-secret", "api-secre", "api-secrets", ""] {
        let reply = check(&server).bearer(wrong).send();
        assert!(reply.problem(401).contains("SLUICEGATE_API_TOKEN"));
        assert!(reply.header("www-authenticate").unwrap().starts_with("Bearer"));
    }
    assert!(server.control("GET", ADMIN).bearer("api-secret").send().problem(401).contains("SLUICEGATE_ADMIN_TOKEN"));
    assert!(!server.logs().contains("secret"));
}

#[test]
fn every_versioned_route_needs_a_token_and_no_other_does() {
    let server = off_loopback(with_tokens());
    for (path, item) in server.openapi()["paths"].as_object().unwrap() {
        for method in item.as_object().unwrap().keys().filter(|method| item[method].get("responses").is_some()) {
            let status = server.control(&method.to_uppercase(), &path.replace(['{', '}'], "")).send().status;
            assert_eq!(status, if path.starts_with("/v1/") { 401 } else { 200 }, "{method} {path}");
        }
    }
}

#[test]
fn off_loopback_a_group_without_a_token_is_closed_and_says_so() {
    let server = off_loopback(Sluicegate::with_rate(ROOMY).env("SLUICEGATE_ADMIN_TOKEN", ""));
    assert!(check(&server).send().problem(403).contains("SLUICEGATE_API_TOKEN"));
    assert!(server.control("GET", ADMIN).bearer("").send().problem(403).contains("SLUICEGATE_ADMIN_TOKEN"));
    assert!(server.logs().contains("the decision API is closed") && server.logs().contains("the admin API is closed"));
    assert_eq!(server.control("GET", "/healthz").send().status, 200);
}

#[test]
fn the_opt_out_opens_decisions_but_not_admin_and_never_overrides_a_token() {
    let server = off_loopback(Sluicegate::with_rate(ROOMY).env("SLUICEGATE_OPEN_DECISIONS", "1"));
    assert_eq!([check(&server).send().status, server.control("GET", ADMIN).send().status], [200, 403]);
    assert_eq!(check(&off_loopback(with_tokens().arg("--open-decisions"))).send().status, 401);
}

#[test]
fn a_form_cannot_post_to_the_port() {
    let server = Sluicegate::with_rate(ROOMY).start();
    for path in ["/v1/check", "/v1/settle", "/v1/admin/reset"] {
        for media_type in ["text/plain", "text/plain; application/json", "application/x-www-form-urlencoded"] {
            let reply = server.control("POST", path).header("content-type", media_type).body("{}").send();
            assert!(reply.problem(415).contains("application/json"));
        }
    }
    let call = server.control("POST", "/v1/check").header("content-type", "Application/JSON; charset=utf-8");
    assert_eq!(call.body("{}").send().status, 200);
}

#[test]
fn a_page_on_another_origin_is_refused_and_gets_no_preflight() {
    let server = Sluicegate::with_rate(ROOMY).start();
    for origin in ["https://page.test", "null", "http://127.0.0.1:1"] {
        assert!(check(&server).header("origin", origin).send().problem(403).contains("origin"));
        assert_eq!(server.control("GET", ADMIN).header("origin", origin).send().status, 403);
    }
    let preflight = server.control("OPTIONS", "/v1/check").header("origin", "https://page.test").send();
    assert_eq!(preflight.header("access-control-allow-origin"), None);
    assert_eq!(server.control("GET", ADMIN).header("origin", format!("http://{}", server.control)).send().status, 200);
}

#[test]
fn a_name_that_was_pointed_at_loopback_reaches_neither_admin_nor_the_dashboard() {
    let server = Sluicegate::with_rate(ROOMY).args(["--control-host", "https://Limits.test/"]).start();
    for path in [ADMIN, "/"] {
        let status = |host| server.control("GET", path).header("host", host).send().status;
        assert_eq!(["page.test:8081", "localhost.page.test", "127.0.0.1.page.test"].map(status), [403; 3], "{path}");
        assert_eq!(["localhost:9000", "[::1]:9000", "limits.test"].map(status), [200; 3], "{path}");
    }
    assert_eq!(check(&server).header("host", "sluicegate.internal").send().status, 200, "gateways send any host");
    assert_eq!(check(&server).header("host", "page.test").header("origin", "http://page.test").send().status, 403);
}
