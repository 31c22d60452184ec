//! The decision API. The harness also holds each exchange here to the OpenAPI document.

use serde_json::{Value, json};
use test_servers::Redis;

use crate::exactness::on_redis;
use crate::support::{Reply, Sluicegate};
use crate::wire::Wire;

const PLANS: &str = "limits.api = { per = 'user', rate = { default = '2/hour', pro = '600/hour' } }";
const TOKENS: &str = "limits.tokens = { per = 'user', unit = 'tokens', rate = '1000/hour' }";

fn post(server: &Sluicegate, path: &str, body: impl std::fmt::Display) -> Reply {
    server.control("POST", path).json(body).send()
}

fn remaining(decision: &Value) -> &Value {
    &decision["limits"][0]["remaining"]
}

#[test]
fn a_decision_is_200_either_way_and_carries_the_status_and_headers_to_send() {
    let server = Sluicegate::with_policy(PLANS).start();
    let admitted = server.check(json!({"attributes": {"user": "u1"}, "cost": 2}));
    let limit = json!({"name": "api", "allowed": true, "limit": 2, "remaining": 0, "reset_ms": 3_600_000});
    assert_eq!(admitted["limits"], json!([limit]));
    assert_eq!(
        [&admitted["allowed"], &admitted["retry_after_ms"], &admitted["status"]],
        [&json!(true), &json!(0), &json!(200)]
    );
    assert_eq!(admitted["headers"]["ratelimit"], "\"api\";r=0;t=3600");
    assert_eq!([admitted.get("ticket"), admitted["headers"].get("retry-after")], [None, None]);

    let refused = server.check(json!({"attributes": {"user": "u1"}}));
    assert_eq!(
        [&refused["allowed"], &refused["reason"], &refused["status"]],
        [&json!(false), &json!("over-limit"), &json!(429)]
    );
    assert_eq!(
        refused["headers"]["retry-after"],
        refused["retry_after_ms"].as_u64().unwrap().div_ceil(1000).to_string()
    );
    assert_eq!(server.check(json!({"attributes": {"user": "u1", "tier": "pro"}}))["allowed"], true);
}

#[test]
fn every_reason_and_a_shadow_fit_the_document() {
    let policy = r#"
        block = { user = "mallory" }
        limits.api = { per = "user", rate = "1/hour", ban = "1h", on_missing = "deny" }
        limits.trial = { per = "user", rate = "1/day", shadow = true }
    "#;
    let server = Sluicegate::with_policy(policy).start();
    let ask = |user: Value, cost: u32| server.check(json!({"attributes": {"user": user}, "cost": cost}));
    assert_eq!(ask(json!(7), 1)["shadows"][0]["name"], "trial");
    assert_eq!([ask(json!("7"), 1), ask(json!(7), 1)][1]["reason"], "banned");
    for (user, cost, reason) in
        [(json!("a"), 2, "never-fits"), (json!(null), 1, "missing-attribute"), (json!("mallory"), 1, "blocked")]
    {
        let decision = ask(user, cost);
        assert_eq!([&decision["reason"], &decision["retry_after_ms"]], [&json!(reason), &Value::Null]);
    }
}

#[test]
fn the_gate_and_the_api_count_together() {
    let server = Sluicegate::with_rate("2/hour").start();
    assert_eq!(server.get("/").send().status, 200);
    assert_eq!(remaining(&server.check(json!({"attributes": {"ip": "::ffff:127.0.0.1"}}))), 0);
    assert_eq!(server.get("/").send().status, 429);
}

#[test]
fn a_peek_charges_nothing_and_gets_no_ticket() {
    let server = Sluicegate::with_policy(PLANS).start();
    for _ in 0..5 {
        let peek = server.check(json!({"attributes": {"user": "u1"}, "peek": true, "reserve": true}));
        assert_eq!((&peek["allowed"], peek.get("ticket")), (&json!(true), None));
    }
    assert_eq!(remaining(&server.check(json!({"attributes": {"user": "u1"}, "peek": false}))), 1);
}

#[test]
fn the_caller_may_pass_its_own_rate() {
    let server = Sluicegate::with_policy(PLANS).start();
    assert_eq!(remaining(&server.check(json!({"attributes": {"user": "u1"}, "rates": {"api": "50/hour"}}))), 49);
}

#[test]
fn a_reservation_settles_once_on_any_instance() {
    let redis = Redis::start();
    let [first, second] = [(); 2].map(|()| on_redis(&redis, TOKENS).start());
    let reserved = first.check(json!({"attributes": {"user": "u1"}, "cost": {"tokens": 800}, "reserve": true}));
    assert_eq!(remaining(&reserved), 200);
    let settlement = json!({"ticket": reserved["ticket"], "cost": {"tokens": 300}});
    assert_eq!(post(&second, "/v1/settle", &settlement).json(), json!({"settled": true}));
    assert_eq!(post(&first, "/v1/settle", &settlement).json(), json!({"settled": false}));
    assert_eq!(remaining(&first.check(json!({"attributes": {"user": "u1"}}))), 700);
}

#[test]
fn a_slot_can_be_renewed_until_it_is_settled() {
    let server = Sluicegate::with_policy("limits.jobs = { per = [], concurrency = 1, lease = '1h' }").start();
    let held = server.check(json!({}));
    assert_eq!(held["lease_ms"], 3_600_000);
    let ticket = json!({"ticket": held["ticket"]});
    assert_eq!(post(&server, "/v1/renew", &ticket).json(), json!({"renewed": true}));
    assert_eq!(server.check(json!({}))["allowed"], false);
    assert_eq!(post(&server, "/v1/settle", &ticket).json(), json!({"settled": true}));
    assert_eq!(post(&server, "/v1/renew", &ticket).json(), json!({"renewed": false}));
    assert_eq!(server.check(json!({}))["allowed"], true);
}

#[test]
fn a_status_that_the_policy_refunds_gives_the_charge_back_and_a_bad_one_keeps_the_ticket() {
    let server = Sluicegate::with_policy("limits.login = { per = [], rate = '1/hour', refund_on = ['2xx'] }").start();
    let ticket = server.check(json!({}))["ticket"].take();
    assert!(post(&server, "/v1/settle", json!({"ticket": ticket, "status": 20})).problem(400).contains("100 to 599"));
    assert_eq!(post(&server, "/v1/settle", json!({"ticket": ticket, "status": 204, "cost": null})).status, 200);
    assert_eq!(server.check(json!({}))["allowed"], true);
}

#[test]
fn a_bad_body_says_where_and_what_to_write_and_charges_nothing() {
    let server = Sluicegate::with_policy("limits.api = { per = [], rate = '1/hour' }").start();
    let long = json!({"attributes": {"user": "a".repeat(5000)}}).to_string();
    let deep = format!(r#"{{"cost": {}"#, "[".repeat(10_000));
    for (path, body, says) in [
        ("/v1/check", "", "JSON object"),
        ("/v1/check", "[]", "JSON object"),
        ("/v1/check", "{'cost': 1}", "line 1 column 2"),
        ("/v1/check", &deep, "not valid JSON"),
        ("/v1/check", r#"{"user": "u1"}"#, "unknown field `user`; the fields are `attributes`"),
        ("/v1/check", r#"{"cost": -1}"#, "from 0 to 10^12"),
        ("/v1/check", r#"{"cost": 1.5}"#, "from 0 to 10^12"),
        ("/v1/check", r#"{"cost": 1e30}"#, "from 0 to 10^12"),
        ("/v1/check", r#"{"cost": {"tokens": "9"}}"#, "cost.tokens"),
        ("/v1/check", r#"{"attributes": {"user": ["u1"]}}"#, "attributes.user"),
        ("/v1/check", &long, "4096 bytes"),
        ("/v1/check", r#"{"rates": {"api": "fast"}}"#, "rates.api"),
        ("/v1/check", r#"{"peek": "yes"}"#, "peek"),
        ("/v1/settle", "{}", "missing field `ticket`"),
        ("/v1/settle", r#"{"ticket": "t1.invented"}"#, "not a ticket"),
    ] {
        let detail = post(&server, path, body).problem(400);
        assert!(detail.contains(says), "{detail}");
    }
    assert_eq!(server.check(json!({}))["allowed"], true);
}

#[test]
fn a_body_over_64_kib_is_refused_whether_or_not_it_gives_its_length() {
    let server = Sluicegate::with_policy(PLANS).start();
    assert_eq!(post(&server, "/v1/check", format!("{{}}{}", " ".repeat((64 << 10) - 2))).status, 200);
    let chunked = format!("transfer-encoding: chunked\r\n\r\n10001\r\n{}", " ".repeat(0x10001));
    for rest in ["content-length: 65537\r\n\r\n", &chunked] {
        let mut client = Wire::connect(server.control);
        client.send(format!("POST /v1/check HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n{rest}"));
        assert_eq!(client.status(), 413);
    }
}

#[test]
fn a_wrong_route_or_method_is_a_problem_too() {
    let server = Sluicegate::with_policy(PLANS).start();
    assert!(server.control("GET", "/v2/check").send().problem(404).contains("/openapi.json"));
    let reply = server.control("GET", "/v1/check").send();
    assert!(reply.problem(405).contains("GET"));
    assert_eq!(reply.header("allow"), Some("POST"));
}

#[test]
fn every_reference_in_the_document_resolves() {
    fn references(value: &Value) -> Vec<&str> {
        let inside = value.as_object().into_iter().flat_map(|object| object.values());
        let inside = inside.chain(value.as_array().into_iter().flatten()).flat_map(references);
        inside.chain(value["$ref"].as_str()).collect()
    }
    let server = Sluicegate::with_policy(PLANS).start();
    let references = references(server.openapi());
    assert!(references.contains(&"#/components/schemas/Decision"));
    for reference in references {
        assert!(server.openapi().pointer(&reference[1..]).is_some(), "{reference}");
    }
}
