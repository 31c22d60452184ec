//! The `sluicegate` binary.

#![cfg_attr(fuzzing, no_main, allow(dead_code, reason = "libFuzzer has its own `main`"))]

mod commands;
mod control;
mod envoy;
mod forward_auth;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod gate;
mod logging;
mod reload;
mod replay;
mod server;
mod terminal;
mod tls;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A rate limiter for SaaS APIs.
#[derive(Parser)]
#[command(name = "sluicegate", version, after_help = "Try it: sluicegate serve --rate 5/10s")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the limiter
    Serve(Box<commands::serve::Args>),
    /// Check a policy and say each limit in words
    Validate(commands::validate::Args),
    /// Contact the store and say what would go wrong
    Doctor(commands::doctor::Args),
    /// Show which limits apply to a request, and why the others do not
    Explain(commands::explain::Args),
    /// Run a trace or an access log through a policy
    Replay(replay::Args),
    #[command(flatten)]
    Admin(commands::admin::Command),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let outcome = match parse().command {
        Command::Serve(args) => commands::serve::run(*args),
        Command::Validate(args) => commands::validate::run(args),
        Command::Doctor(args) => commands::doctor::run(args),
        Command::Explain(args) => commands::explain::run(args),
        Command::Replay(args) => replay::run(args, io::stdout().lock()),
        Command::Admin(command) => commands::admin::run(command),
        Command::Completions { shell } => completions(shell),
    };
    outcome.unwrap_or_else(|error| {
        // The reader, such as `head`, has all that it wants. The causes are not searched, as one may be a socket's.
        if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// An empty variable counts as unset, since that is how a template or a compose file leaves one out.
fn parse() -> Cli {
    let is_empty = |variable| std::env::var_os(variable).is_some_and(|value| value.is_empty());
    let unless_empty = |flag: clap::Arg| {
        if flag.get_env().map(ToOwned::to_owned).is_some_and(is_empty) { flag.env(None) } else { flag }
    };
    let matches = Cli::command().mut_subcommands(|command| command.mut_args(unless_empty)).try_get_matches();
    matches.and_then(|matches| Cli::from_arg_matches(&matches)).unwrap_or_else(|error| without_keys(error).exit())
}

/// What stands where a name and a value belong, or is left over, may be a key, and an error can end up in a log.
fn without_keys(mut error: clap::Error) -> clap::Error {
    let argument = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let is_pair = ["=VALUE", "=RATE"].iter().any(|form| argument.contains(form));
    let hidden = ContextValue::String("...".into());
    match error.kind() {
        ErrorKind::ValueValidation if is_pair => error.insert(ContextKind::InvalidValue, hidden),
        ErrorKind::UnknownArgument if !argument.starts_with('-') && argument.contains('=') => {
            error.insert(ContextKind::InvalidArg, hidden)
        }
        _ => None,
    };
    error
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // `generate` panics when a write fails, as it does on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "sluicegate", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
