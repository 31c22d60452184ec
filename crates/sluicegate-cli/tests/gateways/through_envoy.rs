//! Holds our declaration of Envoy's messages to a real Envoy, field by field.

use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::json;
use test_servers::wait_until;
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::hosts::with_sluicegate;
use crate::stack::{Example, Stack, documented};
use crate::support::Sluicegate;

/// The example with other `rate_limits`, and more settings for its filter.
fn with_rate_limits(policy: &str, rate_limits: &str, settings: &str) -> Stack {
    let replace = |config: String| {
        let Some((before, rest)) = config.split_once("rate_limits:\n") else { return config };
        let after = &rest[rest.find("                  - name: envoy.filters.http.router").unwrap()..];
        let lines = rate_limits.lines().chain(settings.lines()).map(|line| format!("{:22}{line}\n", ""));
        format!("{before}rate_limits:\n{}{after}", lines.collect::<String>())
    };
    let policy = format!("exempt = {{ path = '/healthz' }}\n{policy}");
    Example::EnvoyRateLimit.start_with(Sluicegate::with_policy(&policy), &[], replace)
}

const BY_KEY: &str = "- actions: [{ request_headers: { header_name: x-api-key, descriptor_key: api_key } }]";

#[test]
fn tokens_are_charged_after_the_response_even_past_the_limit() {
    let stack = with_rate_limits(&documented("toml"), &documented("yaml"), "");
    let spend = |key, tokens: u32| stack.get("/").header("x-api-key", key).header("x-tokens", tokens).send();
    let remaining =
        || stack.sluicegate.check(json!({"attributes": {"api_key": "k"}}))["limits"][0]["remaining"].clone();
    assert_eq!(spend("k", 30_000).status, 200);
    wait_until("the first report is charged", || remaining() == 10_000);
    assert_eq!(spend("k", 30_000).status, 200);
    wait_until("the second report is charged", || remaining() == 0);
    assert_eq!(spend("k", 1).json()["violated-policies"], json!(["tokens"]));
    assert_eq!(spend("another", 1).status, 200);
}

#[test]
fn envoy_reads_a_status_as_we_mean_it() {
    let policy = "[http]\nheaders = []\n[limits.api]\nper = 'api_key'\nrate = '10/week'";
    let rate_limits = format!("{BY_KEY}\n  hits_addend: {{ number: 4 }}");
    let stack = with_rate_limits(policy, &rate_limits, "enable_x_ratelimit_headers: DRAFT_VERSION_03");
    let reply = stack.get("/").header("x-api-key", "k").send();
    let envoys = ["limit", "remaining", "reset"].map(|name| reply.header(&format!("x-ratelimit-{name}")));
    assert_eq!(envoys, [Some(r#"10, 10;w=604800;name="api""#), Some("6"), Some("604800")]);
}

#[test]
fn a_descriptors_own_rate_replaces_the_policys() {
    let rate_limits = format!("{BY_KEY}\n  limit: {{ rate_limit: {{ requests_per_unit: 2, unit: HOUR }} }}");
    let stack = with_rate_limits("[limits.api]\nper = 'api_key'\nrate = '100/s'", &rate_limits, "");
    let replies = [(); 3].map(|()| stack.get("/").header("x-api-key", "k").send());
    assert_eq!(replies.each_ref().map(|reply| reply.status), [200, 200, 429]);
    assert_eq!(replies[0].header("ratelimit-policy"), Some(r#""api";q=2;w=3600"#));
}

#[test]
fn negative_hits_are_logged_and_change_nothing() {
    let rate_limits = format!("{BY_KEY}\n  hits_addend: {{ number: 4, is_negative_hits: true }}");
    let stack = with_rate_limits("[limits.api]\nper = 'api_key'\nrate = '10/hour'", &rate_limits, "");
    let remaining =
        || stack.sluicegate.check(json!({"attributes": {"api_key": "k"}}))["limits"][0]["remaining"].clone();
    assert_eq!(remaining(), 9);
    assert_eq!(stack.get("/").header("x-api-key", "k").send().status, 200);
    stack.sluicegate.wait_for_log("is_negative_hits");
    assert_eq!(remaining(), 8);
}

#[test]
fn ext_authz_can_send_the_body_for_a_json_attribute() {
    let policy = crate::stack::policy(
        "[attributes]\nemail = { json = 'email', trust = 'client' }\n[limits.mail]\nper = 'email'\nrate = '1/min'",
    );
    let setting = format!("with_request_body: {{ max_request_bytes: 16384 }}\n{:22}failure_mode_allow:", "");
    let add = |config: String| config.replace("failure_mode_allow:", &setting);
    let stack = Example::EnvoyExtAuthz.start_with(Sluicegate::with_policy(&policy), &[], add);
    let send = |email| stack.request("POST", "/reset").json(json!({"email": email})).send().status;
    assert_eq!(["a@example.com", "b@example.com", "a@example.com"].map(send), [200, 200, 429]);
}

#[test]
fn only_ext_authz_limits_a_direct_response() {
    let status = |example| with_sluicegate(example, "[limits.none]\nrate = '0/s'").get("/fixed").send().status;
    assert_eq!([Example::EnvoyExtAuthz, Example::EnvoyRateLimit].map(status), [429, 200]);
}

/// The status and pushback with which Envoy ends a gRPC call that never reached the app.
async fn grpc_refusal(stack: &Stack) -> (Code, Option<i64>) {
    let channel = Client::builder(TokioExecutor::new()).http2_only(true).build_http();
    let origin = format!("http://127.0.0.1:{}", stack.port).parse().unwrap();
    let status = HealthClient::with_origin(channel, origin).check(HealthCheckRequest::default()).await.unwrap_err();
    let pushback = status.metadata().get("grpc-retry-pushback-ms").map(|ms| ms.to_str().unwrap().parse().unwrap());
    (status.code(), pushback)
}

#[test]
fn a_refused_grpc_call_ends_as_resource_exhausted() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let refusal = |example: Example, rate| {
        let stack = example.start(&format!("[limits.calls]\nrate = '{rate}'"));
        stack.get("/").send();
        runtime.block_on(grpc_refusal(&stack))
    };
    assert_eq!(refusal(Example::EnvoyRateLimit, "1/hour"), (Code::ResourceExhausted, None));
    assert_eq!(refusal(Example::EnvoyExtAuthz, "0/hour"), (Code::ResourceExhausted, Some(-1)));
    let (code, pushback) = refusal(Example::EnvoyExtAuthz, "1/hour");
    assert_eq!(code, Code::ResourceExhausted);
    assert!((3_500_000..=3_600_000).contains(&pushback.unwrap()));
}
