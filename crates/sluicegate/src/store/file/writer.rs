//! The one thread that writes to the file.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redb::Database;
use tokio::sync::oneshot;

use super::backend::LockedFile;
use super::database::SwapResult;
use super::log::{Batch, Log};
use super::{FileHealth, RecordChange, database};
use crate::store::{LocalLog, MemoryStore};
use crate::{Clock, Error};

/// From the start of one write to that of the next. It leaves half of the promised second for the write itself.
const PERIOD: Duration = Duration::from_millis(500);
/// The pause after a write that failed. The next one starts by reading the whole file.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// A caller who waits for the disk.
pub(super) struct Job {
    pub(super) change: Option<RecordChange>,
    pub(super) reply: oneshot::Sender<Result<Vec<u8>, Error>>,
}

pub(super) struct Writer {
    /// It is opened again after a failure, since redb then refuses all else. It comes before the file, so that it closes
    /// while the lock is still held.
    database: Option<Database>,
    file: LockedFile,
    log: Log,
    /// A batch whose commit failed. Until it is written, later changes stay noted in the memory store.
    unwritten: Option<Batch>,
    memory: Arc<MemoryStore>,
    events: Arc<LocalLog>,
    clock: Clock,
    health: Arc<Mutex<FileHealth>>,
}

impl Writer {
    pub(super) fn new(
        file: LockedFile,
        log: Log,
        memory: Arc<MemoryStore>,
        events: Arc<LocalLog>,
        clock: Clock,
        health: Arc<Mutex<FileHealth>>,
    ) -> Self {
        Self { database: None, file, log, unwritten: None, memory, events, clock, health }
    }

    /// Writes until the queue is closed, and once more after that. Jobs that arrive together share a commit.
    pub(super) fn run(mut self, queue: &Receiver<Job>) {
        let mut due = Instant::now() + PERIOD;
        // If this fails, the first write tries again and reports it.
        self.database = self.open().ok();
        loop {
            let first = queue.recv_timeout(due.saturating_duration_since(Instant::now()));
            let is_last = matches!(first, Err(RecvTimeoutError::Disconnected));
            due = Instant::now() + PERIOD;
            let is_written = self.serve(first.into_iter().chain(queue.try_iter()).collect());
            if !is_written && is_last {
                let path = self.health.lock().path.clone();
                tracing::error!(file = %path.display(), "the store closed with counts that its file did not take");
            }
            if is_last {
                return;
            }
            if !is_written {
                due = Instant::now() + RETRY_PAUSE;
            }
        }
    }

    /// Says whether everything was written.
    fn serve(&mut self, jobs: Vec<Job>) -> bool {
        let changes: Vec<_> = jobs.iter().filter_map(|job| job.change.as_ref()).collect();
        let written = self.events.clone().while_writing(|| self.write(&changes));
        let mut outcomes = self.note(written).map(Vec::into_iter);
        for Job { change, reply } in jobs {
            let answer = outcomes.as_mut().map_err(|error| error.clone()).map(|outcomes| {
                let Some((change, met)) = change.and_then(|change| Some((change, outcomes.next()?))) else {
                    return Vec::new();
                };
                if met.is_made {
                    (change.then)();
                }
                met.before
            });
            drop(reply.send(answer));
        }
        outcomes.is_ok()
    }

    fn write(&mut self, changes: &[&RecordChange]) -> Result<Vec<SwapResult>, redb::Error> {
        if let Some(batch) = self.unwritten.take() {
            self.commit(batch, &[])?;
        }
        let batch = self.log.next_batch(&self.memory, &self.events, self.clock.now_ms());
        if batch.is_empty() && changes.is_empty() { Ok(Vec::new()) } else { self.commit(batch, changes) }
    }

    fn commit(&mut self, batch: Batch, changes: &[&RecordChange]) -> Result<Vec<SwapResult>, redb::Error> {
        let commit = AssertUnwindSafe(|| {
            self.file.check_not_deleted()?;
            let database = self.database.take().map_or_else(|| self.open(), Ok)?;
            let outcomes = database::commit(&database, &batch, changes)?;
            self.database = Some(database);
            Ok(outcomes)
        });
        // redb may panic on a page that was damaged after it checked the file.
        let outcomes = catch_unwind(commit).unwrap_or_else(|_| Err(redb::Error::Corrupted("redb panicked".into())));
        outcomes.inspect_err(|_| self.unwritten = Some(batch))
    }

    fn open(&self) -> Result<Database, redb::Error> {
        database::open(self.file.direct()?)
    }

    /// Logs when writes start to fail, and when they work again.
    fn note<T>(&self, written: Result<T, redb::Error>) -> Result<T, Error> {
        let failure = written.as_ref().err().map(ToString::to_string);
        let (path, before) = {
            let health = &mut *self.health.lock();
            health.errors += u64::from(failure.is_some());
            (health.path.clone(), std::mem::replace(&mut health.failure, failure.clone()))
        };
        let file = path.display();
        match (before, failure) {
            (None, Some(error)) => tracing::error!(
                %file,
                error,
                "the store's file cannot be written; limits hold, but a restart would forget what is counted from now"
            ),
            (Some(_), None) => tracing::warn!(%file, "the store's file is written again, and is up to date"),
            _ => {}
        }
        written.map_err(|error| Error::store(format!("the store's file {file} cannot be written: {error}")))
    }
}
