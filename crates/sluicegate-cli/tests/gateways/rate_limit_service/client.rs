//! A gRPC client for the server's `--grpc` port.

use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tonic::Status;
use tonic::client::Grpc;
use tonic_health::pb::health_client::HealthClient;
use tonic_prost::ProstCodec;

use super::messages::{Descriptor, Pair, RateLimitRequest, RateLimitResponse};
use crate::support::{Launch, Sluicegate};

pub(super) const SERVICE: &str = "envoy.service.ratelimit.v3.RateLimitService";

type Channel = Client<HttpConnector, tonic::body::Body>;

pub(super) struct Service {
    pub(super) server: Sluicegate,
    pub(super) token: Option<&'static str>,
    channel: Channel,
}

pub(super) fn descriptor(entries: &[(&str, &str)]) -> Descriptor {
    let entries = entries.iter().map(|(key, value)| Pair { key: (*key).into(), value: value.to_string().into() });
    Descriptor { entries: entries.collect(), ..Descriptor::default() }
}

impl Service {
    pub(super) fn start(policy: &str) -> Self {
        Self::launch(Sluicegate::with_policy(policy))
    }

    pub(super) fn launch(launch: Launch) -> Self {
        let channel = Client::builder(TokioExecutor::new()).http2_only(true).build_http();
        Self { server: launch.args(["--grpc", "127.0.0.1:0"]).start(), token: None, channel }
    }

    pub(super) async fn ask(&self, descriptors: impl IntoIterator<Item = Descriptor>) -> RateLimitResponse {
        self.call(0, descriptors).await.unwrap()
    }

    /// A call in the domain `web`.
    pub(super) async fn call(
        &self,
        hits_addend: u32,
        descriptors: impl IntoIterator<Item = Descriptor>,
    ) -> Result<RateLimitResponse, Status> {
        let descriptors = descriptors.into_iter().collect();
        let mut request = tonic::Request::new(RateLimitRequest { domain: "web".into(), descriptors, hits_addend });
        if let Some(token) = self.token {
            request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        }
        let mut grpc = Grpc::with_origin(self.channel.clone(), self.origin());
        let method = format!("/{SERVICE}/ShouldRateLimit").parse().unwrap();
        grpc.unary(request, method, ProstCodec::default()).await.map(tonic::Response::into_inner)
    }

    pub(super) fn health(&self) -> HealthClient<Channel> {
        HealthClient::with_origin(self.channel.clone(), self.origin())
    }

    fn origin(&self) -> http::Uri {
        format!("http://{}", self.server.grpc.unwrap()).parse().unwrap()
    }
}
