//! `sluicegate explain`. A word of the request may be a credential, so no message repeats one.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use sluicegate::http::{HttpLimiter, Incoming};
use sluicegate::{Explanation, Limiter, Policy, Request};
use tracing::Level;

const EXAMPLES: &str = "Examples:
  sluicegate explain -c policy.toml user=u1 tier=pro
  sluicegate explain -c policy.toml POST /api/upload -H 'x-api-key: k1' --peer 10.0.4.7";
/// An address that is reserved for documentation, and so is nobody's proxy.
const STRANGER: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The policy file
    #[arg(short, long, env = "SLUICEGATE_CONFIG", value_name = "FILE")]
    config: PathBuf,
    /// A method and a path or URL, or attributes as NAME=VALUE, or both
    #[arg(value_name = "REQUEST")]
    words: Vec<String>,
    /// A header, as 'Name: value'
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// The body, as JSON or a form, which makes the method POST unless one is given
    #[arg(short = 'd', long)]
    body: Option<String>,
    /// The address that the connection comes from [default: 192.0.2.1]
    #[arg(long, value_name = "ADDRESS")]
    peer: Option<IpAddr>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The words of the command line, sorted.
#[derive(Default)]
struct Described<'a> {
    method: Option<&'a str>,
    target: Option<&'a str>,
    attributes: Vec<(&'a str, &'a str)>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let described = Described::parse(&args.words)?;
    let limiter = Limiter::new(Policy::from_file(&args.config)?.for_dry_run()?)?;
    let has_http_flag = !args.headers.is_empty() || args.body.is_some() || args.peer.is_some();
    let is_http = has_http_flag || described.method.or(described.target).is_some() || described.attributes.is_empty();
    let request = if is_http { from_http(&args, &described, &limiter)? } else { Request::new() };
    let request = described.attributes.iter().fold(request, |request, (name, value)| request.with(*name, *value));
    print(&limiter.explain(&request)?, args.json)?;
    Ok(ExitCode::SUCCESS)
}

/// The attributes that the gate would find.
fn from_http(args: &Args, described: &Described<'_>, limiter: &Limiter) -> anyhow::Result<Request<'static>> {
    let headers = args.headers.iter().map(|line| header(line)).collect::<Option<HeaderMap>>();
    let mut headers = headers.context("write each header as -H 'Name: value'")?;
    if let Some(body) = &args.body {
        let is_json = body.trim_start().starts_with('{');
        let content_type = if is_json { "application/json" } else { "application/x-www-form-urlencoded" };
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
    }
    // What the gate would log, such as why a token is anonymous, is part of the answer.
    tracing_subscriber::fmt()
        .with_max_level(Level::WARN)
        .without_time()
        .with_target(false)
        .with_writer(io::stderr)
        .init();
    let method = described.method.unwrap_or(if args.body.is_some() { "POST" } else { "GET" });
    let incoming = Incoming::new(method, described.target.unwrap_or("/"), &headers, args.peer.unwrap_or(STRANGER))
        .body(args.body.as_deref().unwrap_or_default().as_bytes());
    // A JWT may need its key to be fetched.
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let policy = HttpLimiter::new(limiter.clone())?.policy();
        match policy.request(&incoming).await {
            Ok(request) => Ok(request.into_owned()),
            Err(rejection) => bail!("the gate would answer {}: {rejection}", rejection.status()),
        }
    })
}

fn header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}

fn print(explanation: &Explanation, as_json: bool) -> anyhow::Result<()> {
    let text = if as_json { serde_json::to_string_pretty(explanation)? + "\n" } else { explanation.to_string() };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

impl<'a> Described<'a> {
    fn parse(words: &'a [String]) -> anyhow::Result<Self> {
        // A key in base64 is no name with a value.
        let is_padding = |value: &str| !value.is_empty() && value.chars().all(|c| c == '=');
        let mut described = Self::default();
        for (word, number) in words.iter().zip(1..) {
            let before_value = word.split('=').next().unwrap_or_default();
            let is_target = word.starts_with('/') || before_value.contains("://");
            let is_method = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphabetic());
            match word.split_once('=') {
                _ if is_target && described.target.is_none() => described.target = Some(word),
                None if is_method && number == 1 => described.method = Some(word),
                Some((name, value)) if !name.is_empty() && !name.contains(['/', '?']) && !is_padding(value) => {
                    described.attributes.push((name, value));
                }
                _ => bail!("cannot read word {number} of the request; write a method, one /path or URL, or NAME=VALUE"),
            }
        }
        Ok(described)
    }
}
