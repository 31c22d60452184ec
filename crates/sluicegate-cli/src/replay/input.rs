//! Log files as one stream of requests in time order.
//!
//! `parser` finds each line's format, and a `template`, a `table` or `json` names its fields. `columns` says which of
//! those a replay wants, and `packing` keeps them. Once `merge` has put the line in order, `gate` finds its attributes.

mod columns;
mod copies;
mod cut;
mod escape;
mod file;
mod formats;
mod gaps;
mod gate;
mod json;
mod merge;
mod notes;
mod packing;
mod parser;
mod proxies;
#[cfg(any(test, fuzzing))]
mod reader;
mod record;
mod secrets;
mod skipped;
mod source;
mod table;
mod template;
#[cfg(test)]
mod tests;
mod time;
mod trace;
mod wrappers;

use std::borrow::Cow;
use std::path::PathBuf;

use anyhow::{Result, bail};
use http::HeaderMap;
use indicatif::ProgressBar;
use sluicegate::{Policy, Request};

use self::columns::{Columns, Mapping};
use self::copies::Copies;
use self::gaps::Gaps;
use self::gate::{Gate, Logged};
use self::merge::Merge;
use self::parser::Parser;
#[cfg(any(test, fuzzing))]
pub(crate) use self::reader::Reader;
pub(super) use self::secrets::Secrets;
use self::skipped::Skipped;
pub(super) use self::skipped::SkippedLine;
use self::template::Layout;

const MAX_LINE_BYTES: usize = 1 << 20;
const TOO_LONG: &str = "it is over 1 MiB long";

/// What is wrong with a line. It never repeats the line's text, which may hold credentials.
type SkipReason = Cow<'static, str>;

/// The flags that say how to read a log.
#[derive(clap::Args, Default)]
pub(super) struct Options {
    /// The layout of a text line, as nginx's log_format gives it: '$time_iso8601 $remote_addr "$request" $status'
    #[arg(long, value_name = "TEXT")]
    log_format: Vec<Layout>,
    /// Read an attribute, `time` or `status` from a field of the log, as in api_key=http_x_api_key
    #[arg(long, value_name = "NAME=FIELD")]
    field: Vec<Mapping>,
    /// Read a cost from a field of the log, as in tokens=usage.total_tokens
    #[arg(long, value_name = "UNIT=FIELD")]
    cost: Vec<Mapping>,
    /// How far from its place in time a line may be
    #[arg(long, value_name = "LINES", default_value_t = 100_000)]
    reorder: usize,
}

/// One logged request.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) at_ms: u64,
    pub(super) status: Option<u16>,
    body: Body,
}

#[derive(Clone)]
enum Body {
    /// The values of a log line, as `packing` joins them.
    Packed(Box<str>),
    Trace(Box<Request<'static>>),
}

/// Where an entry was read.
#[derive(Clone, Copy)]
struct Place {
    file: u32,
    line: u64,
    /// Of the line's text.
    hash: u32,
}

pub(super) struct Input {
    merge: Merge,
    reorder: usize,
    parser: Parser,
    gate: Gate,
    /// A baseline may trust other proxies, or find a client elsewhere.
    baseline: Option<Gate>,
    copies: Copies,
    gaps: Gaps,
    pub(super) skipped: Skipped,
}

impl Input {
    /// `-` is standard input. The bar follows the bytes read.
    pub(super) fn open(
        paths: &[PathBuf],
        options: &Options,
        (policy, baseline): (&Policy, Option<&Policy>),
        secrets: Secrets,
        progress: &ProgressBar,
    ) -> Result<Self> {
        let policies: Vec<_> = [policy].into_iter().chain(baseline).collect();
        let columns = Columns::new(&policies, &options.field, &options.cost);
        let (gaps, mut copies) = (Gaps::new(policy, &columns, paths.len()), Copies::default());
        let mut parser = Parser::new(columns, &options.log_format, secrets);
        let merge = Merge::open(paths, &mut parser, progress, |batch| copies.add_file(batch))?;
        let (gate, baseline) = (Gate::new(policy)?, baseline.map(Gate::new).transpose()?);
        Ok(Self { merge, reorder: options.reorder, parser, gate, baseline, copies, gaps, skipped: Skipped::default() })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.merge.files.iter().map(|file| &*file.name)
    }

    /// Calls `each` for every request in time order, as the policy reads it and then as the baseline does.
    ///
    /// A request that `each` rejects with a [`sluicegate::Error`] is skipped. Any other error ends the replay.
    pub(super) fn replay(
        &mut self,
        mut each: impl FnMut(&Entry, &Request<'_>, &Request<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut headers, mut now, mut replayed) = (HeaderMap::new(), 0, false);
        while let count @ 1.. = self.merge.advance(self.reorder, &mut self.parser, &mut self.skipped)? {
            let (entries, files) = self.merge.take(count);
            for (entry, place) in entries {
                let mut skip = |reason: &str| self.skipped.add(&files[place.file as usize].name, place.line, reason);
                if entry.at_ms < now {
                    skip("it is too far out of order");
                    self.skipped.late += 1;
                    continue;
                }
                now = entry.at_ms;
                if self.copies.is_repeat(now, place) {
                    continue;
                }
                let outcome = match &entry.body {
                    Body::Trace(request) => each(&entry, request, request),
                    Body::Packed(values) => {
                        let logged = Logged::unpack(values, &self.parser.columns, &mut headers);
                        let of_baseline = self.baseline.as_ref().map(|gate| gate.request(&logged, now));
                        match (&self.gate.request(&logged, now), &of_baseline) {
                            (Err(fault), _) | (_, Some(Err(fault))) => {
                                skip(fault);
                                continue;
                            }
                            (Ok(request), of_baseline) => {
                                self.gaps.observe(place.file as usize, now, &logged, request, &self.gate);
                                each(&entry, request, of_baseline.iter().flatten().next().unwrap_or(request))
                            }
                        }
                    }
                };
                match (outcome.map_err(anyhow::Error::downcast::<sluicegate::Error>), &entry.body) {
                    (Ok(()), _) => replayed = true,
                    (Err(error), Body::Packed(_)) => skip(&error?.to_string()),
                    (Err(error), Body::Trace(_)) => skip(&trace::without_quotations(&error?.to_string())),
                }
            }
        }
        match self.skipped.examples.first() {
            _ if replayed => Ok(()),
            Some(SkippedLine { file, line, reason }) => bail!("no request could be replayed; {file}:{line}: {reason}"),
            None => bail!("{} is empty\n\n{}", self.merge.files[0].name, file::EXPECTED_FORMS),
        }
    }
}
