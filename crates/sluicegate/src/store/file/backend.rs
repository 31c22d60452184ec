//! The file under the database.
//!
//! The lock is ours and not redb's, so that it holds while the database is reopened after a failed write.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};

use super::database::Fault;

/// How long to wait for a process or a limiter that is just letting go of the file.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

/// A file that no other limiter can open while this lives.
pub(super) struct LockedFile {
    file: File,
    path: PathBuf,
}

/// Reads and writes the file, and leaves its lock alone.
#[derive(Debug)]
pub(super) struct Direct(FileBackend);

/// Reads the file, and keeps writes in memory. redb writes to any file that it opens, even one that it then rejects.
#[derive(Clone, Debug)]
pub(super) struct Scratch(Arc<(FileBackend, Mutex<Edits>)>);

#[derive(Debug)]
struct Edits {
    len: u64,
    /// How much of the file has never been cut off.
    original_len: u64,
    /// Each with its offset, oldest first.
    writes: Vec<(u64, Vec<u8>)>,
}

impl LockedFile {
    /// Makes the file if there is none, for its owner's eyes only.
    pub(super) fn to_write(path: &Path) -> Result<Self, Fault> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        Self::open(path, options.create(true))
    }

    /// Fails wherever [`to_write`](Self::to_write) would, but gives `None` in place of making the file.
    #[cfg(feature = "redis")]
    pub(super) fn to_read(path: &Path) -> Result<Option<Self>, Fault> {
        if path.try_exists()? {
            return Self::open(path, &mut OpenOptions::new()).map(Some);
        }
        let probe = path.with_added_extension(format!("probe-{}", fastrand::u64(..)));
        File::create_new(&probe)?;
        fs::remove_file(probe)?;
        Ok(None)
    }

    fn open(path: &Path, options: &mut OpenOptions) -> Result<Self, Fault> {
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a plain file; name one, as in \"file:data/sluicegate.db\"").into());
        }
        let (file, start) = (options.read(true).write(true).open(path)?, Instant::now());
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { file, path: path.into() }),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) if start.elapsed() > LOCK_PATIENCE => return Err(Fault::InUse),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PATIENCE / 50),
            }
        }
    }

    pub(super) fn is_empty(&self) -> io::Result<bool> {
        Ok(self.file.metadata()?.len() == 0)
    }

    /// Writes to a file that has lost its name would succeed, and no start would find them.
    pub(super) fn check_not_deleted(&self) -> io::Result<()> {
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::nlink(&self.file.metadata()?) == 0 {
            return Err(io::Error::other("it was deleted or replaced while in use, which only a restart mends"));
        }
        Ok(())
    }

    pub(super) fn direct(&self) -> io::Result<Direct> {
        Ok(Direct(FileBackend::new(self.file.try_clone()?)))
    }

    pub(super) fn scratch(&self) -> io::Result<Scratch> {
        let len = self.file.metadata()?.len();
        let edits = Edits { len, original_len: len, writes: Vec::new() };
        Ok(Scratch(Arc::new((self.direct()?.0, edits.into()))))
    }

    /// Gives an empty file its first contents in one write, and empties it again if they do not fit.
    pub(super) fn fill(&self, scratch: &Scratch) -> io::Result<()> {
        let mut image = vec![0; scratch.0.1.lock().len as usize];
        scratch.read(0, &mut image).map_err(io::Error::other)?;
        (&self.file)
            .write_all(&image)
            .and_then(|()| self.file.sync_all())
            .inspect_err(|_| drop(self.file.set_len(0)))?;
        // This makes the file's name durable, on the systems that need and allow it.
        drop(File::open(self.path.with_file_name(".")).and_then(|folder| folder.sync_all()));
        Ok(())
    }
}

/// Closing would not do, if a child process has just inherited the handle.
impl Drop for LockedFile {
    fn drop(&mut self) {
        drop(self.file.unlock());
    }
}

impl StorageBackend for Direct {
    fn len(&self) -> Result<u64, BackendError> {
        self.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.0.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.0.set_len(len)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.0.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.0.write(offset, data)
    }
}

impl StorageBackend for Scratch {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.1.lock().len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (file, edits) = (&self.0.0, self.0.1.lock());
        let end = offset.checked_add(out.len() as u64).filter(|end| *end <= edits.len);
        let end = end.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?;
        let (original, added) = out.split_at_mut((edits.original_len.clamp(offset, end) - offset) as usize);
        file.read(offset, original)?;
        added.fill(0);
        for (start, data) in &edits.writes {
            let (from, to) = (offset.max(*start), end.min(start + data.len() as u64));
            if from < to {
                let within = |base: u64| (from - base) as usize..(to - base) as usize;
                out[within(offset)].copy_from_slice(&data[within(*start)]);
            }
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let edits = &mut *self.0.1.lock();
        (edits.len, edits.original_len) = (len, edits.original_len.min(len));
        edits.writes.iter_mut().for_each(|(start, data)| data.truncate(len.saturating_sub(*start) as usize));
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.0.1.lock().writes.push((offset, data.into()));
        Ok(())
    }
}
