//! The `sluicegate` binary.

mod commands;
mod replay;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A rate limiter for SaaS APIs.
#[derive(Parser)]
#[command(name = "sluicegate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the limiter
    Serve(commands::serve::Args),
    /// Check a policy and say each limit in words
    Validate(commands::validate::Args),
    /// Show which limits apply to a request, and why the others do not
    Explain(commands::explain::Args),
    /// Run a trace or an access log through a policy
    Replay(replay::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(args) => commands::serve::run(args),
        Command::Validate(args) => commands::validate::run(args),
        Command::Explain(args) => commands::explain::run(args),
        Command::Replay(args) => replay::run(args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
