//! Accepts HTTP/1.1 and HTTP/2 connections, caps their number, closes those that stall, and drains them.

mod activity;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ConnectInfo;
use bytes::Bytes;
use futures_util::FutureExt;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Response, StatusCode, Version};
use http_body::Body;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tower::ServiceExt;

use self::activity::{Activity, Busy, Finding, Watchdog, Watched};
use super::Server;
use crate::logging::Sampled;

const BACKLOG: u32 = 4096;
const MAX_HEAD_BYTES: u32 = 64 << 10;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What one port allows its connections.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) connections: u32,
    /// For a request's headers, from their first byte.
    pub(crate) header_timeout: Duration,
    /// Between requests.
    pub(crate) idle_timeout: Duration,
    /// With a request in flight and no byte moving either way.
    pub(crate) stall_timeout: Duration,
}

struct Port {
    server: Server,
    bounds: Bounds,
    http: auto::Builder<TokioExecutor>,
    room: Arc<Semaphore>,
}

pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Connections inherit it. Nothing else ends a silent WebSocket whose peer has vanished.
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// [`serve`] for a router, whose handlers can extract `ConnectInfo<SocketAddr>`.
pub(crate) async fn serve_router(
    listener: TcpListener,
    server: Server,
    router: axum::Router,
    shutdown: impl Future<Output = ()>,
) {
    let connected = move |peer| {
        let router = router.clone();
        move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo::<SocketAddr>(peer));
            router.clone().oneshot(request).map(|Ok(response)| response)
        }
    };
    serve(listener, server, connected, shutdown).await;
}

/// Answers each connection's requests with the handler that `connected` makes for its peer.
///
/// After `shutdown` it closes the port and returns once every connection has ended. Dropping it cuts them off.
pub(crate) async fn serve<H, F, B>(
    listener: TcpListener,
    server: Server,
    connected: impl Fn(SocketAddr) -> H,
    shutdown: impl Future<Output = ()>,
) where
    H: Fn(Request<Incoming>) -> F + Send + 'static,
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let bounds = server.bounds();
    let mut http = auto::Builder::new(TokioExecutor::new());
    // The watchdog keeps the time, since hyper's header timeout would also cut idle connections.
    http.http1().header_read_timeout(None).writev(false).max_buf_size(MAX_HEAD_BYTES as usize);
    http.http2().max_header_list_size(MAX_HEAD_BYTES);
    let port = Arc::new(Port { server, bounds, http, room: Arc::new(Semaphore::new(bounds.connections as usize)) });

    let (close, closing) = watch::channel(());
    let accepting = async {
        loop {
            let (stream, peer, place) = port.accept(&listener).await;
            tokio::spawn(port.clone().converse(stream, place, connected(peer), closing.clone()));
        }
    };
    tokio::select! {
        () = accepting => {}
        () = shutdown => {}
    }
    drop(listener);
    close.send_replace(());
    drop(port.room.acquire_many(bounds.connections).await);
}

impl Port {
    /// At the cap, new connections wait in the kernel's queue.
    async fn accept(&self, listener: &TcpListener) -> (TcpStream, SocketAddr, OwnedSemaphorePermit) {
        if self.is_full() && Sampled::Connections.admit() {
            tracing::warn!(open = self.bounds.connections, "new connections must wait; raise --max-connections");
        }
        let place = self.room.clone().acquire_owned().await.expect("the semaphore is never closed");
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => return (stream, peer, place),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if Sampled::Connections.admit() {
                        tracing::warn!(%error, "cannot accept a connection");
                    }
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            }
        }
    }

    async fn converse<H, F, B>(
        self: Arc<Self>,
        stream: TcpStream,
        place: OwnedSemaphorePermit,
        handler: H,
        mut closing: watch::Receiver<()>,
    ) where
        H: Fn(Request<Incoming>) -> F,
        F: Future<Output = Response<B>> + Send + 'static,
        B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        // It fails only on a connection that has already gone, which the first read will find.
        let _ = stream.set_nodelay(true);
        let activity = Arc::new(Activity::default());
        let (server, shared) = (self.server.clone(), activity.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            let busy = shared.begin(request.version());
            // Telling a client to go elsewhere is safer than closing on it as it sends its next request.
            let is_last = server.is_draining() && request.version() < Version::HTTP_2;
            handler(request).map(move |mut response| {
                if is_last && response.status() != StatusCode::SWITCHING_PROTOCOLS {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response.map(|body| Busy::new(body, busy)))
            })
        });
        let stream = TokioIo::new(Watched::new(stream, activity.clone(), place));
        let mut connection = pin!(self.http.serve_connection_with_upgrades(stream, service));
        let mut watchdog = Watchdog::new(&activity, self.bounds);
        loop {
            let watching = async {
                tokio::select! {
                    finding = watchdog.wait(|| self.is_full()) => finding,
                    told = closing.changed() => if told.is_ok() { Finding::Spare } else { Finding::Stalled },
                }
            };
            tokio::select! {
                biased;
                // An error here is the client's: hyper has answered it, if it could.
                _ = connection.as_mut() => return,
                finding = watching => match finding {
                    Finding::Spare => {
                        activity.dismiss();
                        connection.as_mut().graceful_shutdown();
                    }
                    Finding::Stalled => return,
                },
            }
        }
    }

    fn is_full(&self) -> bool {
        self.room.available_permits() == 0
    }
}
