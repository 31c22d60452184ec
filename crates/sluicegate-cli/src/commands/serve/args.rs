//! The flags of `serve`. Each has a variable, which it beats.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use clap::builder::BoolishValueParser;
use sluicegate::control::binary::Hosts;

use super::PolicySource;
use crate::logging;

const MAX_DURATION: Duration = Duration::from_secs(24 * 3600);

#[derive(clap::Args)]
#[command(after_help = "\
Tokens come from the environment alone:
  SLUICEGATE_API_TOKEN    guards decisions, over HTTP and gRPC
  SLUICEGATE_ADMIN_TOKEN  guards the admin API

Examples:
  sluicegate serve --rate 5/10s
  sluicegate serve --config policy.toml --upstream http://127.0.0.1:3000")]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) policy: PolicySource,

    /// Where the gate listens
    #[arg(long, env = "SLUICEGATE_LISTEN", value_name = "ADDRESS", value_parser = address)]
    #[arg(default_value = "127.0.0.1:8080", help_heading = "Ports")]
    pub(super) listen: SocketAddr,
    /// Where the decision API, admin, metrics and the dashboard listen
    #[arg(long, env = "SLUICEGATE_CONTROL", value_name = "ADDRESS", value_parser = address)]
    #[arg(default_value = "127.0.0.1:8081", help_heading = "Ports")]
    pub(super) control: SocketAddr,
    /// Where Envoy's rate limit service listens [default: nowhere]
    #[arg(long, env = "SLUICEGATE_GRPC", value_name = "ADDRESS", value_parser = address, help_heading = "Ports")]
    pub(super) grpc: Option<SocketAddr>,
    /// Give decisions without a token even off loopback
    #[arg(long, env = "SLUICEGATE_OPEN_DECISIONS", value_parser = BoolishValueParser::new(), help_heading = "Ports")]
    pub(super) open_decisions: bool,
    /// More names by which a browser may reach the control port
    #[arg(long, env = "SLUICEGATE_CONTROL_HOST", value_name = "NAME", value_parser = Hosts::name)]
    #[arg(value_delimiter = ',', help_heading = "Ports")]
    pub(super) control_host: Vec<String>,

    /// The app that gets admitted requests [default: none, and the gate answers them 200]
    #[arg(long, env = "SLUICEGATE_UPSTREAM", value_name = "URL", hide_env_values = true, help_heading = "Upstream")]
    pub(super) upstream: Option<String>,
    /// How long to wait for the upstream's response headers
    #[arg(long, env = "SLUICEGATE_UPSTREAM_TIMEOUT", value_name = "TIME", value_parser = timeout)]
    #[arg(default_value = "60s", help_heading = "Upstream")]
    pub(super) upstream_timeout: Duration,
    /// Speak HTTP/2 to the upstream, as gRPC needs
    #[arg(long, env = "SLUICEGATE_UPSTREAM_HTTP2", value_parser = BoolishValueParser::new())]
    #[arg(help_heading = "Upstream")]
    pub(super) upstream_http2: bool,
    /// Send the upstream's own name as Host, in place of the client's
    #[arg(long, env = "SLUICEGATE_REWRITE_HOST", value_parser = BoolishValueParser::new(), help_heading = "Upstream")]
    pub(super) rewrite_host: bool,

    /// Threads that serve requests [default: one for each CPU]
    #[arg(long, env = "SLUICEGATE_WORKERS", value_name = "N", help_heading = "Connections")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub(super) workers: Option<u16>,
    /// The most connections open at once on each port
    #[arg(long, env = "SLUICEGATE_MAX_CONNECTIONS", value_name = "N", help_heading = "Connections")]
    #[arg(default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    pub(super) max_connections: u32,
    /// How long a client has to send a request's headers
    #[arg(long, env = "SLUICEGATE_HEADER_TIMEOUT", value_name = "TIME", value_parser = timeout)]
    #[arg(default_value = "10s", help_heading = "Connections")]
    pub(super) header_timeout: Duration,
    /// How long a silent connection is kept; make it longer than your balancer's
    #[arg(long, env = "SLUICEGATE_IDLE_TIMEOUT", value_name = "TIME", value_parser = timeout)]
    #[arg(default_value = "75s", help_heading = "Connections")]
    pub(super) idle_timeout: Duration,
    /// After SIGTERM, how long to go on serving while /readyz fails
    #[arg(long, env = "SLUICEGATE_DRAIN_DELAY", value_name = "TIME", value_parser = duration)]
    #[arg(default_value = "0s", help_heading = "Connections")]
    pub(super) drain_delay: Duration,
    /// After that, how long requests in flight have to finish
    #[arg(long, env = "SLUICEGATE_DRAIN_TIMEOUT", value_name = "TIME", value_parser = duration)]
    #[arg(default_value = "20s", help_heading = "Connections")]
    pub(super) drain_timeout: Duration,

    /// How to write the log, which goes to standard error
    #[arg(long, env = "SLUICEGATE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    #[arg(ignore_case = true, help_heading = "Log")]
    pub(super) log_format: logging::Format,
    /// The least that is worth a line
    #[arg(long, env = "SLUICEGATE_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    #[arg(ignore_case = true, help_heading = "Log")]
    pub(super) log_level: logging::Level,
}

/// A port alone stays on loopback. `:8080` is every interface, as it is in Go's and Caddy's settings.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = match text.trim().trim_start_matches("http://").trim_end_matches('/') {
        port if port.parse::<u16>().is_ok() => format!("127.0.0.1:{port}"),
        port if port.starts_with(':') => format!("0.0.0.0{port}"),
        whole => whole.to_owned(),
    };
    let found = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or("write an address and a port, such as 127.0.0.1:8080, 0.0.0.0:8080 or [::]:8080")
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let text = if text.ends_with(|c: char| c.is_ascii_digit()) { text + "s" } else { text };
    let duration = sluicegate::parse_duration(&text).ok();
    duration.filter(|duration| *duration <= MAX_DURATION).ok_or("write a time such as 500ms, 30s or 2m, up to 24h")
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|timeout| timeout.as_millis() >= 10).ok_or("a timeout is from 10ms to 24h")
}
