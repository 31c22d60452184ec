//! The `sluicegate` binary.

mod admin;
mod commands;
mod control;
mod dashboard;
mod envoy;
mod forward_auth;
mod gate;
mod logging;
mod reload;
mod replay;
mod server;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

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
    let outcome = match Cli::parse().command {
        Command::Serve(args) => commands::serve::run(*args),
        Command::Validate(args) => commands::validate::run(args),
        Command::Explain(args) => commands::explain::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Admin(command) => commands::admin::run(command),
        Command::Completions { shell } => completions(shell),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // `generate` panics when a write fails, as it does on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "sluicegate", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
