//! One log file, read a batch of lines at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;

use super::{Columns, Entry, Place, Skipped};

/// A batch's earliest time places it in the merge, so one line with a wrong date does not hold its file back.
const BATCH_LINES: usize = 128;
const MAX_LINE_BYTES: usize = 1 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(super) const EXPECTED_FORMS: &str = r#"Each line must be UTF-8 text, plain or in gzip, in one of these forms:
  common or combined  192.0.2.1 - - [01/Mar/2027:09:30:00 +0000] "GET /a HTTP/1.1" 200 512
  nginx JSON          {"time_iso8601":"2027-03-01T09:30:00+00:00","remote_addr":"192.0.2.1","request_uri":"/a"}
  Caddy JSON          {"ts":1803893400.25,"request":{"client_ip":"192.0.2.1","method":"GET","uri":"/a"}}
  Traefik JSON        {"StartUTC":"2027-03-01T09:30:00.25Z","ClientHost":"192.0.2.1","RequestPath":"/a"}
  trace               {"at_ms":1803893400250,"attributes":{"user":"u1"},"cost":1}
For other JSON, name the fields, as in --field time=when --field ip=client.address"#;

pub(super) struct LogFile {
    number: usize,
    name: String,
    reader: Box<dyn BufRead>,
    line: u64,
    batch: Vec<(Entry, Place)>,
    earliest_ms: Option<u64>,
    any_readable: bool,
    first_fault: Option<(u64, String)>,
}

impl LogFile {
    pub(super) fn open(number: usize, path: &Path, progress: &ProgressBar) -> Result<Self> {
        let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
        let reader = reader(path, progress).with_context(|| format!("cannot read {name}"))?;
        let batch = Vec::new();
        Ok(Self { number, name, reader, line: 0, batch, earliest_ms: None, any_readable: false, first_fault: None })
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// The earliest time in the waiting batch, or `None` at the end of the file.
    pub(super) fn earliest_ms(&self) -> Option<u64> {
        self.earliest_ms
    }

    pub(super) fn take_batch(&mut self) -> impl Iterator<Item = (Entry, Place)> {
        self.batch.drain(..)
    }

    /// Fails if the file ends with unreadable lines and no readable one.
    pub(super) fn read_batch(&mut self, columns: &mut Columns, skipped: &mut Skipped) -> Result<()> {
        let mut bytes = Vec::new();
        while self.batch.len() < BATCH_LINES && self.next_line(&mut bytes)? {
            let text = bytes.to_str_lossy();
            let parsed = match text.trim_start_matches('\u{feff}').trim() {
                _ if bytes.len() > MAX_LINE_BYTES => Err("it is over 1 MiB long".into()),
                "" => continue,
                line => super::parse(line, columns),
            };
            match parsed {
                Ok(entry) => self.batch.push((entry, Place { file: self.number, line: self.line })),
                Err(reason) => {
                    skipped.add(&self.name, self.line, &reason);
                    self.first_fault.get_or_insert((self.line, reason));
                }
            }
        }
        self.earliest_ms = self.batch.iter().map(|(entry, _)| entry.at_ms).min();
        self.any_readable |= self.earliest_ms.is_some();
        if let (false, Some((line, reason))) = (self.any_readable, &self.first_fault) {
            bail!("{} has no readable line; line {line}: {reason}\n\n{EXPECTED_FORMS}", self.name);
        }
        Ok(())
    }

    /// Of a line that is too long, it keeps one byte more than the bound.
    fn next_line(&mut self, bytes: &mut Vec<u8>) -> Result<bool> {
        bytes.clear();
        self.line += 1;
        let mut read = || {
            let length = (&mut self.reader).take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', bytes)?;
            if length > MAX_LINE_BYTES && !bytes.ends_with(b"\n") {
                self.reader.skip_until(b'\n')?;
            }
            io::Result::Ok(length > 0)
        };
        read().with_context(|| format!("cannot read {} at line {}", self.name, self.line))
    }
}

fn reader(path: &Path, progress: &ProgressBar) -> io::Result<Box<dyn BufRead>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut reader = BufReader::with_capacity(64 << 10, progress.wrap_read(source));
    let is_gzip = reader.fill_buf()?.starts_with(&GZIP_MAGIC);
    Ok(if is_gzip { Box::new(BufReader::new(MultiGzDecoder::new(reader))) } else { Box::new(reader) })
}
