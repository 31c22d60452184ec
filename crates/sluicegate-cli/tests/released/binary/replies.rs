//! Written against release 0.1.0, and never edited to pass: if it fails, mend the binary.
//!
//! Routes and the commands that print JSON. Each is really called, and gives its status, its headers' names, and the
//! place and type of each field.

use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};
use test_servers::Redis;
use tonic::Code;
use tonic_prost::ProstCodec;

use super::{Facts, assert_kept, printed, serve};
use crate::support::{Call, Sluicegate, binary};

const API_TOKEN: &str = "the-token-for-decisions";
const ADMIN_TOKEN: &str = "the-token-for-operators";

/// Fields whose text is for programs to compare, so that it is pinned too.
const CODES: [&str; 3] = ["reason", "type", "state"];

#[test]
fn every_released_route_answers_with_its_fields() {
    let redis = Redis::start();
    let server = serve(&redis, |launch| {
        launch.env("SLUICEGATE_API_TOKEN", API_TOKEN).env("SLUICEGATE_ADMIN_TOKEN", ADMIN_TOKEN)
    });
    let mut visit = Visit { server, facts: Facts::new() };
    visit.open_routes();
    visit.decisions();
    visit.gateways();
    visit.admin();
    assert_kept("routes.txt", &visit.facts);
}

#[test]
fn every_released_command_prints_its_json_fields() {
    let redis = Redis::start();
    let server = serve(&redis, |launch| launch);
    for _ in 0..3 {
        server.check(json!({"attributes": {"user": "ann"}}));
    }
    let mut facts = Facts::new();
    for (name, arguments) in [
        ("top", "--count 5 --json"),
        ("usage", "user=ann --json"),
        ("reset", "user=ann --limit api --json"),
        ("ban", "user=ann --for 1h --json"),
        ("unban", "user=ann --json"),
        ("account set", "user=ann tier=pro --rate api=9/hour --rates-expire 2999-01-01 --billing-day 15 --json"),
        ("account get", "user=ann --json"),
        ("account list", "user --count 5 --json"),
        ("account delete", "user=ann --json"),
        ("explain", "-c served.toml POST /login -H x-user:ann -d {} --peer 192.0.2.7 tier=pro --json"),
        ("replay", "-c served.toml --rate api=1/hour --baseline served.toml --json trace.jsonl"),
        ("replay --decisions", "-c served.toml trace.jsonl"),
    ] {
        let mut command = binary();
        command.args(name.split(' ')).args(arguments.split(' ')).env("SLUICEGATE_CONTROL", server.control.to_string());
        for value in serde_json::Deserializer::from_str(&printed(&mut command)).into_iter() {
            read_fields(&format!("{name}: "), &value.unwrap(), &[], &mut facts);
        }
    }
    assert_kept("json-output.txt", &facts);
}

#[tokio::test]
async fn the_released_grpc_methods_are_there() {
    let server = Sluicegate::with_rate("1/min").args(["--grpc", "127.0.0.1:0"]).start();
    let origin = format!("http://{}", server.grpc.unwrap()).parse().unwrap();
    let channel = Client::builder(TokioExecutor::new()).http2_only(true).build_http();
    let mut grpc = tonic::client::Grpc::with_origin(channel, origin);
    for (method, is_there) in [
        ("/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit", true),
        ("/grpc.health.v1.Health/Check", true),
        ("/envoy.service.ratelimit.v3.RateLimitService/Other", false),
    ] {
        let reply = grpc.unary(tonic::Request::new(()), method.parse().unwrap(), ProstCodec::<(), ()>::default()).await;
        // An empty message is enough to reach a method, which may then find fault with it.
        let code = reply.map_or_else(|status| status.code(), |_| Code::Ok);
        assert_eq!(matches!(code, Code::Ok | Code::InvalidArgument), is_there, "{method}: {code:?}");
    }
}

/// Calls to one server, and what they showed.
struct Visit {
    server: Sluicegate,
    facts: Facts,
}

impl Visit {
    fn open_routes(&mut self) {
        for path in ["/", "/healthz", "/readyz", "/metrics"] {
            self.note(&format!("GET {path}"), self.call("GET", path));
        }
        for (path, item) in self.server.openapi()["paths"].as_object().unwrap() {
            let methods = item.as_object().unwrap().iter().filter(|(_, entry)| entry.get("responses").is_some());
            self.facts.extend(methods.map(|(method, _)| format!("GET /openapi.json: describes {method} {path}")));
        }
        self.note("POST /v1/check, no token", self.call("POST", "/v1/check").json("{}"));
        self.note("GET /v1/admin/status, no token", self.call("GET", "/v1/admin/status"));
    }

    fn decisions(&mut self) {
        let mut post = |path: &str, case: &str, body: Value| {
            self.note(&format!("POST {path}{case}"), self.call("POST", path).bearer(API_TOKEN).json(body))
        };
        let ann = json!({"user": "ann"});
        let everything = json!({"attributes": ann, "cost": 2, "rates": {"api": "2/hour"}, "reserve": true});
        let ticket = post("/v1/check", ", admitted", everything)["ticket"].take();
        post("/v1/check", ", refused", json!({"attributes": ann}));
        post("/v1/check", ", too costly", json!({"attributes": {"user": "bob"}, "cost": 3, "peek": true}));
        post("/v1/check", ", malformed", json!({"cost": "much"}));
        post("/v1/renew", "", json!({"ticket": ticket}));
        post("/v1/settle", "", json!({"ticket": ticket, "status": 200, "cost": {"requests": 2}}));
    }

    fn gateways(&mut self) {
        for (case, user) in [("admitted", None), ("refused", Some("ann"))] {
            let gate = Call::new("GET", &format!("http://{}/", self.server.gate));
            self.note(&format!("the gate, {case}"), gate.header("x-user", user.unwrap_or("gate")));
            for gateway in ["nginx", "traefik", "caddy"] {
                let path = format!("/v1/forward-auth/{gateway}");
                let call = self.call("GET", &path).header("x-sluicegate-token", API_TOKEN);
                let call = call.header("x-forwarded-method", "GET").header("x-forwarded-uri", "/");
                let call = call.header("x-forwarded-for", "192.0.2.7").header("x-user", user.unwrap_or(gateway));
                self.note(&format!("GET {path}, {case}"), call);
            }
        }
    }

    fn admin(&mut self) {
        let ann = json!({"attributes": {"user": "ann"}});
        let account = json!({
            "attributes": {"tier": "pro"}, "rates": {"api": "9/hour"}, "rates_expire": "2999-01-01", "billing_day": 15,
        });
        for (method, route, body) in [
            ("GET", "status", None),
            ("GET", "top?count=5", None),
            ("POST", "usage", Some(ann.clone())),
            ("POST", "reset", Some(json!({"attributes": {"user": "ann"}, "limit": "api"}))),
            ("POST", "ban", Some(json!({"attributes": {"user": "ann"}, "duration_ms": 60_000}))),
            ("POST", "unban", Some(ann)),
            ("PUT", "accounts/user/ann", Some(account)),
            ("PUT", "accounts/user/bob", Some(json!({}))),
            ("GET", "accounts/user/ann", None),
            ("GET", "accounts/user/nobody", None),
            ("GET", "accounts", None),
            ("GET", "accounts/user?count=1", None),
            ("DELETE", "accounts/user/ann", None),
        ] {
            let path = format!("/v1/admin/{route}");
            let call = self.call(method, &path).bearer(ADMIN_TOKEN);
            self.note(&format!("{method} {path}"), if let Some(body) = body { call.json(body) } else { call });
        }
    }

    fn call(&self, method: &str, path: &str) -> Call<'static> {
        Call::new(method, &format!("http://{}{path}", self.server.control))
    }

    /// Sends the call, notes its reply under `name`, and returns its JSON if it has any.
    fn note(&mut self, name: &str, call: Call<'_>) -> Value {
        let reply = call.send();
        self.facts.insert(format!("{name}: status {}", reply.status));
        let is_ours =
            |header: &&str| ["ratelimit", "retry-after", "x-sluicegate"].iter().any(|ours| header.contains(ours));
        let headers = reply.headers.keys().map(|header| header.as_str()).filter(is_ours);
        self.facts.extend(headers.map(|header| format!("{name}: header {header}")));
        let Some(media_type) = reply.header("content-type").filter(|it| it.ends_with("json")) else {
            return Value::Null;
        };
        self.facts.insert(format!("{name}: {media_type}"));
        read_fields(&format!("{name}: "), &reply.json(), &CODES, &mut self.facts);
        reply.json()
    }
}

/// Notes each field under `place` with its type, or with its text if it is one of `codes`.
fn read_fields(place: &str, value: &Value, codes: &[&str], facts: &mut Facts) {
    for (name, field) in value.as_object().into_iter().flatten() {
        let place = format!("{place}.{name}");
        let kind = match field {
            Value::String(_) if codes.contains(&name.as_str()) => &field.to_string(),
            Value::String(_) => "text",
            Value::Number(_) => "a number",
            Value::Bool(_) => "a flag",
            Value::Array(_) => "a list",
            Value::Object(_) => "an object",
            Value::Null => "null",
        };
        // Where the release gave null, its list says only that the field is there: it may have more to say today.
        facts.extend([format!("{place} is {kind}"), format!("{place} is there")]);
        read_fields(&place, field, codes, facts);
        for item in field.as_array().into_iter().flatten() {
            read_fields(&format!("{place}[]"), item, codes, facts);
        }
    }
}
