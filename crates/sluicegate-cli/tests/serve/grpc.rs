//! What a real gRPC client makes of the gate's refusals and errors.

use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use sluicegate::Limiter;
use sluicegate::http::RateLimitLayer;
use tonic::{Code, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::Layer;

use crate::support::Sluicegate;

/// A gate whose app is not there, so that an admitted call fails too.
fn gate(policy: &str) -> Sluicegate {
    let nobody = format!("127.0.0.1:{}", test_servers::free_port());
    Sluicegate::with_policy(policy).args(["--upstream", &nobody, "--upstream-http2"]).start()
}

async fn call(server: &Sluicegate) -> Status {
    let channel = Client::builder(TokioExecutor::new()).http2_only(true).build_http();
    let mut client = HealthClient::with_origin(channel, format!("http://{}", server.gate).parse().expect("a URL"));
    client.check(HealthCheckRequest::default()).await.expect_err("a failure")
}

fn pushback(status: &Status) -> Option<i32> {
    status.metadata().get("grpc-retry-pushback-ms")?.to_str().ok()?.parse().ok()
}

#[tokio::test]
async fn a_refused_call_is_resource_exhausted_with_its_wait_and_a_failed_one_is_unavailable() {
    let server = gate("limits.api = { rate = '1/hour', status = 503 }");
    let failed = call(&server).await;
    assert_eq!((failed.code(), pushback(&failed)), (Code::Unavailable, None));
    assert!(failed.message().starts_with("the upstream could not be reached"), "{failed}");

    let refused = call(&server).await;
    assert_eq!(refused.code(), Code::ResourceExhausted);
    assert!(matches!(pushback(&refused), Some(3_500_000..=3_600_000)), "{refused:?}");
    assert!(refused.message().starts_with("The limit 'api' has no room"), "{refused}");
    assert!(refused.metadata().contains_key("ratelimit"));
}

#[tokio::test]
async fn a_call_that_waiting_cannot_help_is_told_not_to_retry() {
    for (policy, code) in [
        ("limits.api.rate = '0/hour'", Code::ResourceExhausted),
        ("block.ip = '127.0.0.1'\nlimits.api.rate = '1/hour'", Code::PermissionDenied),
        ("limits.api = { per = 'user', rate = '1/hour', on_missing = 'deny', status = 401 }", Code::Unauthenticated),
    ] {
        let refused = call(&gate(policy)).await;
        assert_eq!((refused.code(), pushback(&refused)), (code, Some(-1)), "{policy}");
    }
}

#[test]
fn a_gateways_check_of_a_grpc_call_is_never_refused_with_a_200() {
    let server = Sluicegate::with_rate("0/hour").start();
    for (path, status) in [("/a".into(), 429), ("/a".repeat(4000), 414)] {
        assert_eq!(server.request("POST", &path).header("content-type", "application/grpc").send().status, status);
    }
}

#[tokio::test]
async fn the_tower_layer_refuses_a_call_to_a_tonic_service_in_the_same_way() {
    let limiter = Limiter::new("limits.api = { per = [], rate = '1/hour' }".parse().unwrap()).unwrap();
    let (_reporter, service) = tonic_health::server::health_reporter();
    let mut client = HealthClient::new(RateLimitLayer::new(limiter).unwrap().layer(service));
    client.check(HealthCheckRequest::default()).await.unwrap();
    let refused = client.check(HealthCheckRequest::default()).await.unwrap_err();
    assert_eq!(refused.code(), Code::ResourceExhausted);
    assert!(matches!(pushback(&refused), Some(3_500_000..=3_600_000)), "{refused:?}");
}
