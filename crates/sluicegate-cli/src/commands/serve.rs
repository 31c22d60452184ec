//! `sluicegate serve`: opens the ports, serves until it is told to stop, and drains.

mod args;
mod banner;
mod source;

use std::net::SocketAddr;
use std::num::NonZero;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sluicegate::Limiter;
use sluicegate::http::HttpLimiter;
use tokio::net::TcpListener;
use tokio::runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::sleep;

pub(crate) use self::args::Args;
use self::banner::Banner;
pub(crate) use self::source::PolicySource;
use crate::gate::{Upstream, UpstreamUrl};
use crate::reload::Loader;
use crate::server::listener::{self, Bounds};
use crate::server::{Server, Tokens};
use crate::{control, envoy, gate, logging};

/// Time for the tickets of the last requests to reach the store. One that misses it expires with its lease.
const LAST_SETTLEMENTS: Duration = Duration::from_millis(100);

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    logging::start(args.log_format, args.log_level);
    allow_open_files(args.max_connections);
    let workers =
        args.workers.map_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get), usize::from);
    let runtime = match workers {
        1 => runtime::Builder::new_current_thread().enable_all().build(),
        workers => runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build(),
    }?;
    let outcome = runtime.block_on(serve(args));
    // Dropping it would wait for a DNS look-up that hangs.
    runtime.shutdown_background();
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn serve(args: Args) -> anyhow::Result<()> {
    let mut stops = Stops { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? };
    let hangups = signal(SignalKind::hangup())?;
    let bounds = Bounds {
        connections: args.max_connections,
        header_timeout: args.header_timeout,
        idle_timeout: args.idle_timeout,
        // A client that waits for a slow upstream is owed its 504.
        stall_timeout: args.idle_timeout.max(args.upstream_timeout.max(args.header_timeout) + Duration::from_secs(1)),
    };
    let url = args.upstream.as_deref().map(UpstreamUrl::parse).transpose()?;
    let is_a_loop = url.as_ref().is_some_and(|url| url.is_at(args.listen));
    ensure!(!is_a_loop, "--upstream is the gate's own address, {}; choose another with --listen", args.listen);
    let upstream = |url| Upstream::new(url, args.upstream_timeout, args.rewrite_host, args.upstream_http2);
    let upstream = url.clone().map(upstream).transpose()?;
    let mut loader = Loader::new(args.policy);
    let front = HttpLimiter::new(Limiter::new(loader.load()?)?)?;
    let server = Server::new(front, Tokens::from_env(args.open_decisions)?, bounds);

    let (gate_port, control_port) = (bind(args.listen, "--listen")?, bind(args.control, "--control")?);
    let grpc_port = args.grpc.map(|address| bind(address, "--grpc")).transpose()?;
    let banner = Banner {
        gate: gate_port.local_addr()?,
        control: control_port.local_addr()?,
        grpc: grpc_port.as_ref().map(TcpListener::local_addr).transpose()?,
        upstream: url.as_ref(),
    };
    let router = control::router(&server, banner.control, &args.control_host);
    loader.keep_in_force(server.clone(), hangups)?;
    tokio::spawn(logging::keep_sampling());
    tokio::spawn(crate::admin::keep_sampling(server.clone()));
    server.limiter().ready().await;
    banner.print(&server, args.log_format);

    let (mut traffic, mut control) = (Ports::default(), Ports::default());
    traffic.open(|closed| gate::serve(gate_port, server.clone(), upstream, closed).map(Ok));
    if let Some(port) = grpc_port {
        traffic.open(|closed| envoy::serve(port, server.clone(), closed));
    }
    control.open(|closed| listener::serve_router(control_port, server.clone(), router, closed).map(Ok));

    let delay = tokio::select! {
        is_terminate = stops.next() => if is_terminate { args.drain_delay } else { Duration::ZERO },
        Some(ended) = traffic.serving.join_next() => return ended?,
    };
    server.start_draining();
    tracing::info!(delay_ms = delay.as_millis() as u64, "draining; another signal stops at once");
    let draining = async {
        sleep(delay).await;
        // Probes must pass, and apps must be able to settle, for as long as the gate has requests in flight.
        let ended = traffic.drain().then(|()| control.drain());
        if tokio::time::timeout(args.drain_timeout, ended).await.is_err() {
            tracing::warn!("cutting off the connections that outlasted --drain-timeout");
        }
    };
    tokio::select! {
        () = draining => {}
        _ = stops.next() => {}
    }
    drop((traffic, control));
    sleep(LAST_SETTLEMENTS).await;
    logging::end_period();
    tracing::info!("stopped");
    Ok(())
}

/// Ports that close together. Dropping them cuts off their connections.
#[derive(Default)]
struct Ports {
    serving: JoinSet<anyhow::Result<()>>,
    closers: Vec<oneshot::Sender<()>>,
}

impl Ports {
    fn open<F>(&mut self, serve: impl FnOnce(BoxFuture<'static, ()>) -> F)
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let (closer, closed) = oneshot::channel();
        self.closers.push(closer);
        self.serving.spawn(serve(closed.map(drop).boxed()));
    }

    async fn drain(&mut self) {
        self.closers.clear();
        while self.serving.join_next().await.is_some() {}
    }
}

struct Stops {
    terminate: Signal,
    interrupt: Signal,
}

impl Stops {
    /// Waits for a signal to stop, and says whether it was SIGTERM. Someone who presses Ctrl-C has no balancer to wait for.
    async fn next(&mut self) -> bool {
        tokio::select! {
            _ = self.terminate.recv() => true,
            _ = self.interrupt.recv() => false,
        }
    }
}

fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    listener::bind(address).with_context(|| format!("cannot listen on {address}; choose another address with {flag}"))
}

/// Most systems start a process with room for 1,024 files, and let it take more.
fn allow_open_files(connections: u32) {
    // Three ports, the gate's connections to the upstream, and some to spare.
    let wanted = 4 * u64::from(connections) + 1024;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = wanted.min(maximum.unwrap_or(wanted));
    if current.is_some_and(|current| current < raised) {
        // If it is refused, a connection that cannot be accepted is logged with the cause.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum });
    }
}
