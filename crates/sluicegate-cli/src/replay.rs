//! `sluicegate replay`: what a policy would have done to logged traffic.
//!
//! `input` gives requests in time order, `engine` decides them, and `run` tallies the decisions into a `summary`,
//! which is shown as JSON, by `terminal` or by `html`.

mod census;
mod compare;
mod coverage;
mod delays;
mod demand;
mod engine;
mod html;
mod identity;
mod input;
mod missing;
mod run;
mod sentences;
mod suggest;
mod summary;
mod table;
mod tally;
mod terminal;
mod timeline;
mod words;

use std::fs;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use sluicegate::{Decision, LimitDecision, Policy};

#[cfg(any(test, fuzzing))]
pub(crate) use self::input::Reader;
use self::input::{Input, Options, Secrets};
use self::run::Run;
use crate::commands::rates::{self, NamedRate};
use crate::terminal::printable_json;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Access logs or traces, plain or compressed, merged by time; `-` or none is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The policy to try. Its store is never touched
    #[arg(short, long, value_name = "FILE", required_unless_present = "rate")]
    config: Option<PathBuf>,
    /// Try another default rate for a limit, as in api=30/min. Without --config, a rate for each address
    #[arg(long, value_name = "[LIMIT=]RATE")]
    rate: Vec<NamedRate>,
    /// A policy to compare with: who is newly refused, and who is newly let through
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    reading: Options,
    /// Print one decision a line, as JSON, in time order
    #[arg(long)]
    decisions: bool,
    /// Print the summary as JSON, with every refused client
    #[arg(long)]
    json: bool,
    /// Also write a self-contained report with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// How many clients each table of the summary and the report lists
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
}

pub(crate) fn run(mut args: Args, out: impl Write) -> Result<ExitCode> {
    let secrets = Secrets::default();
    let policy = secrets.masked_in(rates::policy(args.config.as_deref(), &args.rate)?);
    let baseline = args.baseline.as_ref().map(Policy::from_file).transpose()?.map(|own| secrets.masked_in(own));
    let mut run = Run::new(&policy, args.baseline.as_deref().zip(baseline.as_ref()))?;
    args.check_files()?;
    let progress = args.progress();
    let mut input = Input::open(&args.files, &args.reading, (&policy, baseline.as_ref()), secrets, &progress)?;
    let mut out = BufWriter::new(out);
    let mut prints = args.decisions;
    let mut decided = |decision: &Decision| {
        if prints {
            match writeln!(out, "{}", serde_json::to_string(&DecisionLine::of(decision))?) {
                // The reader has left, but the report is still wanted.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe && args.html.is_some() => prints = false,
                written => written?,
            }
        }
        Ok(())
    };
    input.replay(|entry, request, baseline_request| run.arrive(entry, request, baseline_request, &mut decided))?;
    run.pass_until(u64::MAX, &mut decided)?;
    progress.finish_and_clear();

    let summary = run.finish(&input, words::policy_name(args.config.as_deref(), !args.rate.is_empty()));
    if let Some(path) = &args.html {
        fs::write(path, html::page(&summary, args.top)).with_context(|| format!("cannot write {}", path.display()))?;
    }
    match (args.json, args.decisions) {
        (true, true) => writeln!(out, "{}", printable_json(&serde_json::to_string(&summary)?))?,
        (true, false) => writeln!(out, "{}", printable_json(&serde_json::to_string_pretty(&summary)?))?,
        (false, true) => terminal::skipped(&mut io::stderr(), &summary)?,
        (false, false) => terminal::summary(&mut out, &summary, args.top)?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn check_files(&mut self) -> Result<()> {
        if self.files.is_empty() {
            if io::stdin().is_terminal() {
                bail!("name a log file, or pipe one in");
            }
            self.files.push("-".into());
        }
        // In `--html *.log`, the shell makes the first log the report's name.
        let is_html = |path: &PathBuf| path.extension().is_some_and(|e| e.eq_ignore_ascii_case("html") || e == "htm");
        if let Some(path) = self.html.as_ref().filter(|path| path.is_file() && !is_html(path)) {
            bail!("the report would overwrite {}; give --html a name that ends in .html", path.display());
        }
        Ok(())
    }

    /// It draws only on a terminal, and has a length only if every file has one.
    fn progress(&self) -> ProgressBar {
        let size = |path: &PathBuf| Some(fs::metadata(path).ok().filter(fs::Metadata::is_file)?.len());
        let (bar, template) = match self.files.iter().map(size).sum() {
            _ if self.decisions && io::stdout().is_terminal() => return ProgressBar::hidden(),
            Some(bytes) => (ProgressBar::new(bytes), "{wide_bar} {bytes} of {total_bytes}, {eta} left"),
            None => (ProgressBar::no_length(), "{spinner} {bytes} read"),
        };
        let style = ProgressStyle::with_template(template).expect("the template is well formed");
        bar.with_style(style).with_finish(ProgressFinish::AndClear)
    }
}

/// A decision without its ticket, which is random, so that two replays print the same.
#[derive(Serialize)]
struct DecisionLine<'d> {
    allowed: bool,
    retry_after_ms: Option<u128>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waited_ms: Option<u128>,
    limits: Vec<&'d LimitDecision>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    shadows: Vec<&'d LimitDecision>,
}

impl<'d> DecisionLine<'d> {
    fn of(decision: &'d Decision) -> Self {
        Self {
            allowed: decision.allowed(),
            retry_after_ms: decision.retry_after().map(|wait| wait.as_millis()),
            waited_ms: Some(decision.waited().as_millis()).filter(|ms| *ms > 0),
            limits: decision.limits().collect(),
            shadows: decision.shadows().collect(),
        }
    }
}
