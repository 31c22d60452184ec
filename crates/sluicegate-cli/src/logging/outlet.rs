//! Standard error, written so that nothing waits for whoever reads it.
//!
//! Lines for a pipe, socket or terminal go through a bounded queue to a thread of their own. When the reader is stuck
//! and the queue is full they are dropped, and the log says how many once it moves again.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

const MAX_QUEUED_BYTES: usize = 256 << 10;
/// How long the last lines have to leave before the process exits without them.
const LAST_LINES: Duration = Duration::from_millis(500);

/// Each `write` to it is one whole line.
pub(crate) enum Outlet {
    /// A file has no reader to wait for, and written directly it keeps every line, even through a crash.
    File(File),
    Queue(Sender<Vec<u8>>, Arc<Backlog>),
}

#[derive(Default)]
pub(crate) struct Backlog {
    queued_bytes: AtomicUsize,
    dropped_lines: AtomicU64,
}

impl Outlet {
    pub(super) fn open() -> io::Result<Self> {
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        if stderr.metadata()?.is_file() {
            return Ok(Self::File(stderr));
        }
        let (sender, lines) = mpsc::channel();
        let backlog = Arc::new(Backlog::default());
        let outlet = Self::Queue(sender, backlog.clone());
        thread::Builder::new().name("log".into()).spawn(move || backlog.write_out(lines, stderr))?;
        Ok(outlet)
    }

    /// Waits a short while for the queue to empty.
    pub(crate) fn finish(&self) {
        let Self::Queue(_, backlog) = self else { return };
        let began = Instant::now();
        while backlog.queued_bytes.load(Relaxed) > 0 && began.elapsed() < LAST_LINES {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Write for &Outlet {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match *self {
            Outlet::File(file) => return (&*file).write(line),
            Outlet::Queue(_, backlog) if backlog.queued_bytes.load(Relaxed) >= MAX_QUEUED_BYTES => {
                backlog.dropped_lines.fetch_add(1, Relaxed);
            }
            Outlet::Queue(sender, backlog) => {
                backlog.queued_bytes.fetch_add(line.len(), Relaxed);
                sender.send(line.to_vec()).map_err(io::Error::other)?;
            }
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Backlog {
    fn write_out(&self, lines: Receiver<Vec<u8>>, mut stderr: File) {
        for line in lines {
            if stderr.write_all(&line).is_err() {
                self.dropped_lines.fetch_add(1, Relaxed);
            } else if self.queued_bytes.load(Relaxed) < MAX_QUEUED_BYTES / 2 + line.len() {
                // The report goes through the queue too, so it waits until there is room for it.
                self.report_dropped();
            }
            self.queued_bytes.fetch_sub(line.len(), Relaxed);
        }
    }

    fn report_dropped(&self) {
        let count = self.dropped_lines.swap(0, Relaxed);
        if count > 0 {
            tracing::error!(count, "log lines were dropped, since standard error was not being read");
        }
    }
}
