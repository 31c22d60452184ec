//! The memory store, kept in a file. See `docs/file-store.md`.
//!
//! Decisions use memory alone. One thread copies what they changed to a log of counters in the file, twice a second.

mod backend;
mod database;
mod events;
mod log;
mod meters;
mod row;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use self::backend::LockedFile;
use self::database::{Contents, Fault};
use self::writer::{Job, Writer};
use super::{LocalLog, MemoryStore};
use crate::fingerprint::Secret;
use crate::{Clock, Error};

pub(crate) struct FileStore {
    pub(super) memory: Arc<MemoryStore>,
    pub(crate) events: Arc<LocalLog>,
    /// The file's own, since keys in memory are made with it.
    pub(super) secret: Secret,
    /// The accounts and bans that were in the file, until they are taken.
    records: Mutex<Vec<(Vec<u8>, Vec<u8>)>>,
    #[cfg_attr(not(feature = "metrics"), allow(dead_code, reason = "only metrics read it"))]
    health: Arc<Mutex<FileHealth>>,
    /// `None` only while it is dropped.
    writer: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
}

/// Whether the file takes writes.
#[derive(Clone)]
#[cfg_attr(not(feature = "metrics"), allow(dead_code, reason = "only metrics read it all"))]
pub(crate) struct FileHealth {
    pub(crate) path: PathBuf,
    /// Why the last write failed, if it did.
    pub(crate) failure: Option<String>,
    pub(crate) errors: u64,
}

/// A change to records that belong together, such as an operator's ban and its label.
pub(crate) struct RecordChange {
    /// Each with its value, which is empty to remove the record.
    pub(crate) fields: Vec<(String, String)>,
    /// If given, the change is made only if this is the first field's value.
    pub(crate) expected: Option<Vec<u8>>,
    /// Called once the change is on disk, in the order of the changes, even if the caller has stopped waiting.
    pub(crate) then: Box<dyn FnOnce() + Send>,
}

impl FileStore {
    /// Loads the file, or makes it. Nothing is written to one that cannot be read in full.
    pub(super) fn open(path: &Path, max_memory: usize, clock: &Clock) -> Result<Self, Error> {
        let memory = Arc::new(MemoryStore::to_be_saved(max_memory));
        let load = || {
            let file = LockedFile::to_write(path)?;
            if file.is_empty()? {
                database::create(&file, crate::random::bytes().map_err(std::io::Error::other)?)?;
            }
            Ok((database::read(&file, &memory, clock.now_ms())?, file))
        };
        let (Contents { secret, records, log, events }, file) = load().map_err(|fault: Fault| fault.about(path))?;

        let events = Arc::new(LocalLog::restored(events, max_memory));
        let health = Arc::new(Mutex::new(FileHealth { path: path.into(), failure: None, errors: 0 }));
        let writer = Writer::new(file, log, memory.clone(), events.clone(), clock.clone(), health.clone());
        let (jobs, queue) = mpsc::channel();
        let thread = thread::Builder::new().name("sluicegate-file".into()).spawn(move || writer.run(&queue));
        let writer = Some((jobs, thread.map_err(|error| Fault::from(error).about(path))?));
        Ok(Self { memory, events, secret: Secret::from_key(&secret), records: records.into(), health, writer })
    }

    /// Says in words how a limiter would find the file, or `None` if one has it open. It changes nothing.
    #[cfg(feature = "redis")]
    pub(super) fn examine(path: &Path, max_memory: usize) -> Result<Option<String>, Error> {
        let (memory, now) = (MemoryStore::to_be_saved(max_memory), Clock::system().now_ms());
        let read = || match LockedFile::to_read(path)? {
            Some(file) if !file.is_empty()? => database::read(&file, &memory, now).map(Some),
            _ => Ok(None),
        };
        match read() {
            Ok(Some(Contents { records, .. })) => Ok(Some(format!(
                "it is sound; counters: {}, accounts and operators' bans: {}",
                memory.stats(now).keys,
                // Labels and pauses have a word in capitals in their fields.
                records.iter().filter(|(field, _)| !field.iter().any(u8::is_ascii_uppercase)).count()
            ))),
            Ok(None) => Ok(Some("it holds nothing yet, and can be written".into())),
            Err(Fault::InUse) => Ok(None),
            Err(fault) => Err(fault.about(path)),
        }
    }

    /// Each with its field. Only the first call gets them.
    pub(crate) fn take_records(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        std::mem::take(&mut self.records.lock())
    }

    /// Waits until all that has been counted is on disk, and `change` too. Gives the value that its first field had.
    pub(crate) async fn write(&self, change: Option<RecordChange>) -> Result<Vec<u8>, Error> {
        let (reply, answer) = oneshot::channel();
        if let Some((jobs, _)) = &self.writer {
            drop(jobs.send(Job { change, reply }));
        }
        answer.await.unwrap_or_else(|_| Err(Error::store("the thread that writes the store's file has stopped")))
    }

    #[cfg(feature = "metrics")]
    pub(crate) fn health(&self) -> FileHealth {
        self.health.lock().clone()
    }
}

/// Waits for the last write, after which the file is free for another limiter.
impl Drop for FileStore {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.writer.take() {
            drop(jobs);
            drop(thread.join());
        }
    }
}
