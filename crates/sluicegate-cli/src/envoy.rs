//! Envoy's rate limit service.

use tokio::net::TcpListener;

use crate::server::Server;

/// Serves `listener` until `shutdown` resolves and the calls in flight are answered.
pub(crate) async fn serve(
    _listener: TcpListener,
    _server: Server,
    _shutdown: impl Future<Output = ()> + Send + 'static,
) -> anyhow::Result<()> {
    anyhow::bail!("`--grpc` is not built yet")
}
