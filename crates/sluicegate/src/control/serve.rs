//! The control plane on a port of its own.

use std::fmt::Display;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use axum::extract::ConnectInfo;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use tower_layer::Layer;

use super::Control;
use super::guard::Exposure;
use crate::Error;

/// The port shares the app's open files, and must not use them up. More connections wait to be accepted.
const MAX_CONNECTIONS: usize = 256;
/// How long a connection may take to send a request's head, or stay idle before it does.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// Accepting fails while the process is out of files, and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A port that [`Control::serve`] has opened. It stays open when this is dropped.
#[derive(Debug)]
pub struct Serving {
    address: SocketAddr,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Control {
    /// Opens a port, such as `"127.0.0.1:8081"`, and serves it in the background on the current Tokio runtime.
    ///
    /// On loopback the admin API is open until there is a token. On any other address it is closed until then, whatever
    /// [`on_loopback`](Self::on_loopback) and [`behind_own_auth`](Self::behind_own_auth) have said.
    pub fn serve(self, address: impl ToSocketAddrs + Display) -> Result<Serving, Error> {
        let failed =
            |cause: &dyn Display| Error::input(format!("cannot serve the control plane on {address}: {cause}"));
        let runtime = Handle::try_current().map_err(|_| failed(&"call `serve` inside a Tokio runtime"))?;
        let (listener, address) = bind(&address).map_err(|error| failed(&error))?;
        let router = Self { exposure: Exposure::of_port(address), ..self }.router();
        let (stop, stopped) = oneshot::channel();
        Ok(Serving { address, stop, task: runtime.spawn(accept(listener, router, stopped)) })
    }
}

impl Serving {
    /// Where it listens, which tells the port that was chosen for port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Closes the port and cuts off its connections. The port is free when this returns.
    pub async fn close(self) {
        // Both fail only if the runtime has shut down, which has closed the port too.
        let _ = self.stop.send(());
        let _ = self.task.await;
    }
}

fn bind(address: impl ToSocketAddrs) -> std::io::Result<(TcpListener, SocketAddr)> {
    // Only one address of a name is tried, or `localhost` would move to IPv6 unnoticed when its port is taken.
    let chosen = address.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    let listener = std::net::TcpListener::bind(chosen.as_slice())?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    Ok((TcpListener::from_std(listener)?, address))
}

async fn accept(listener: TcpListener, router: Router, stopped: oneshot::Receiver<()>) {
    let mut connections = JoinSet::new();
    let accepting = async {
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, peer)) => drop(connections.spawn(answer(stream, peer, router.clone()))),
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                },
            }
        }
    };
    tokio::select! {
        () = accepting => {}
        Ok(()) = stopped => {}
    }
    connections.shutdown().await;
}

async fn answer(stream: TcpStream, peer: SocketAddr, router: Router) {
    let service = TowerToHyperService::new(Extension(ConnectInfo(peer)).layer(router));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    // A connection that fails is its client's business.
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}
