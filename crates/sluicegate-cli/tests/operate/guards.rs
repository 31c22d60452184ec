//! Who may use the admin API, and what it never shows.

use serde_json::json;
use test_servers::{Redis, wait_until};

use crate::support::{Call, Sluicegate};
use crate::{KEY, assert_has, fails, launch, succeeds};

const TOKEN: &str = "admin-7c41";

/// A call to every admin operation that the server describes, so that a new one is covered too.
pub(crate) fn every_call(server: &Sluicegate) -> Vec<Call<'_>> {
    let mut calls = Vec::new();
    for (path, item) in server.openapi()["paths"].as_object().unwrap().iter().filter(|(p, _)| p.contains("/admin/")) {
        let path = path.replace("{attribute}", "user").replace("{value}", "u1");
        for (method, operation) in item.as_object().unwrap().iter().filter(|(name, _)| *name != "parameters") {
            let call = server.control(&method.to_uppercase(), &path);
            let example = operation.pointer("/requestBody/content/application~1json/example");
            calls.push(if let Some(example) = example { call.json(example) } else { call });
        }
    }
    assert_eq!(calls.len(), 19);
    calls
}

fn assert_untouched(server: &Sluicegate) {
    assert_eq!(server.admits(&json!({"user": "u1"}), 9), 2, "u1 was reset, banned or given a tier");
}

#[test]
fn every_admin_route_needs_the_admin_token() {
    let server = launch("memory").env("SLUICEGATE_ADMIN_TOKEN", TOKEN).start();
    server.admits(&json!({"user": "u1"}), 1);
    every_call(&server).into_iter().for_each(|call| drop(call.send().problem(401)));
    every_call(&server).into_iter().for_each(|call| drop(call.bearer("admin-7c4").send().problem(401)));
    assert_untouched(&server);

    for reply in every_call(&server).into_iter().map(|call| call.bearer(TOKEN).send()) {
        let is_past_the_guard = ["no such account", "is not metered"].iter().any(|cause| reply.body.contains(cause));
        assert!(reply.status == 200 || is_past_the_guard, "{reply:?}");
    }
    assert_has(&fails(&mut server.command("top")), "set SLUICEGATE_ADMIN_TOKEN");
    succeeds(server.command("top").env("SLUICEGATE_ADMIN_TOKEN", format!("{TOKEN}\n")));
    assert_eq!(server.control("GET", "/metrics").send().status, 200);
}

#[test]
fn the_token_for_decisions_does_not_open_admin() {
    let server = launch("memory").env("SLUICEGATE_ADMIN_TOKEN", TOKEN).env("SLUICEGATE_API_TOKEN", "api-1").start();
    every_call(&server).into_iter().for_each(|call| drop(call.bearer("api-1").send().problem(401)));
}

#[test]
fn every_admin_route_refuses_a_foreign_origin_or_host() {
    let server = launch("memory").start();
    server.admits(&json!({"user": "u1"}), 1);
    let foreign = [("origin", "https://other.example"), ("origin", "null"), ("origin", "http://127.0.0.1")];
    for (name, value) in foreign.into_iter().chain([("host", "other.example"), ("host", "localhost.other.example")]) {
        every_call(&server).into_iter().for_each(|call| drop(call.header(name, value).send().problem(403)));
    }
    // What a form on any page can send without asking first.
    let form = server.control("POST", "/v1/admin/reset").header("content-type", "text/plain");
    form.body(r#"{"attributes": {"user": "u1"}}"#).send().problem(415);
    assert_untouched(&server);

    server.control("GET", "/").header("host", "other.example").send().problem(403);
    let own = server.control("GET", "/v1/admin/top").header("origin", format!("http://{}", server.control));
    assert_eq!(own.send().status, 200);
}

#[test]
fn neither_a_store_password_nor_an_api_key_shows_anywhere() {
    const PASSWORD: &str = "hunter2-d81e";
    let mut redis = Redis::start();
    redis.run::<()>(&["ACL", "SETUSER", "gate", "on", &format!(">{PASSWORD}"), "~*", "&*", "+@all"]);
    let launch_as =
        |user| launch(&format!("redis://{user}:{PASSWORD}@{}", redis.address())).args(["--log-level", "debug"]);
    let servers = [launch_as("gate").start(), launch_as("nobody").start()];

    let mut seen = String::new();
    let mut look = |server: &Sluicegate| {
        (0..7).for_each(|_| seen += &format!("{:?}", server.get("/").header("x-api-key", KEY).send()));
        for line in ["usage api_key=K", "top", "ban api_key=K --for 1s", "unban api_key=K", "reset api_key=K"] {
            seen += &format!("{:?}", crate::run(&mut server.command(&format!("{} --json", line.replace('K', KEY)))));
        }
        for line in ["account set api_key=K tenant=acme", "account get api_key=K", "account list"] {
            seen += &format!("{:?}", crate::run(&mut server.command(&format!("{} --json", line.replace('K', KEY)))));
        }
        seen.extend([server.admin("GET", "status", None).body, server.metrics(), server.logs()]);
    };
    servers.iter().for_each(&mut look);
    assert!(servers[1].metric(r#"store_errors_total{kind="denied"}"#).unwrap() > 0.0);
    servers[0].get("/").header("x-api-key", KEY).send();
    let keys = redis.run::<Vec<String>>(&["KEYS", "*"]).join(" ");
    redis.kill();
    wait_until("the loss is seen", || servers[0].check(json!({"attributes": {"user": "u"}}))["degraded"] == true);
    look(&servers[0]);

    assert_has(&keys, "api");
    assert_has(&seen, "api_key=sha256:");
    for secret in [PASSWORD, KEY] {
        assert!(!seen.contains(secret) && !keys.contains(secret), "{secret} shows in:\n{seen}\n{keys}");
    }
}
