//! The file's tables: making them, reading them in full, and committing to them.

use std::io;
use std::path::Path;

use redb::{Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition, WriteTransaction};

use super::RecordChange;
use super::backend::LockedFile;
use super::log::{Batch, Log};
use super::{events, meters, row};
use crate::Error;
use crate::store::MemoryStore;
use crate::store::events::EventChanges;

/// It changes only when this release could no longer use the file. A table that is not known here is left as it is.
const FORMAT: u32 = 1;
/// Each page is read or written once, so a larger cache would gain nothing.
const CACHE_BYTES: usize = 4 << 20;

const ABOUT: TableDefinition<&str, &[u8]> = TableDefinition::new("sluicegate");
const COUNTERS: TableDefinition<u64, &[u8]> = TableDefinition::new("counters");
const ACCOUNTS: TableDefinition<&str, &str> = TableDefinition::new("accounts");

/// What a file holds besides its counters.
pub(super) struct Contents {
    pub(super) secret: [u8; 16],
    pub(super) records: Vec<(Vec<u8>, Vec<u8>)>,
    pub(super) log: Log,
    pub(super) events: EventChanges,
}

/// The value that a change found in its first field, and so whether it was made.
pub(super) struct SwapResult {
    pub(super) before: Vec<u8>,
    pub(super) is_made: bool,
}

/// Why a file cannot be opened.
pub(super) enum Fault {
    InUse,
    Io(io::Error),
    Damaged(String),
    Newer(String),
}

/// Makes a store in an empty file. It is put together in memory, so that a failure leaves no half of one.
pub(super) fn create(file: &LockedFile, secret: [u8; 16]) -> Result<(), Fault> {
    let scratch = file.scratch()?;
    let build = || -> Result<(), redb::Error> {
        let database = open(scratch.clone())?;
        let transaction = begin(&database)?;
        transaction.open_table(ABOUT)?.insert("format", FORMAT.to_le_bytes().as_slice())?;
        transaction.open_table(ABOUT)?.insert("secret", secret.as_slice())?;
        transaction.open_table(COUNTERS)?;
        transaction.open_table(ACCOUNTS)?;
        transaction.commit()?;
        Ok(database.close()?)
    };
    build()?;
    Ok(file.fill(&scratch)?)
}

/// Verifies every page's checksum, and puts the counters in `memory`. It writes nothing to the file.
pub(super) fn read(file: &LockedFile, memory: &MemoryStore, now: u64) -> Result<Contents, Fault> {
    let database = open(file.scratch()?)?;
    let read = || -> Result<Result<Contents, Fault>, redb::Error> {
        let transaction = database.begin_read()?;
        let about = transaction.open_table(ABOUT)?;
        let format = u32::from_le_bytes(fixed(&about, "format")?);
        if format != FORMAT {
            return Ok(Err(Fault::Newer(format!("its format is {format}, and this release reads format {FORMAT}"))));
        }
        let (mut next_row, mut bytes, mut copies) = (0, 0, 0);
        for entry in transaction.open_table(COUNTERS)?.iter()? {
            let (number, row) = entry?;
            let count = row::decode(row.value(), |limit, saved| memory.restore(limit, saved, now));
            copies += count.ok_or_else(|| redb::Error::Corrupted("a row of counters cannot be read".into()))?;
            (next_row, bytes) = (number.value().saturating_add(1), bytes + row.value().len());
        }
        meters::read(&transaction, memory)?;
        let mut records = Vec::new();
        for entry in transaction.open_table(ACCOUNTS)?.iter()? {
            let (field, value) = entry?;
            records.push((field.value().into(), value.value().into()));
        }
        let log = Log::new(next_row, bytes, memory.stats(now).keys as f64 / copies.max(1) as f64, now);
        Ok(Ok(Contents { secret: fixed(&about, "secret")?, records, log, events: events::read(&transaction)? }))
    };
    read()?
}

/// Without the check, redb would trust a damaged file, and might panic.
pub(super) fn open(backend: impl StorageBackend) -> Result<Database, redb::Error> {
    Ok(Database::builder()
        .set_cache_size(CACHE_BYTES)
        .set_check_integrity_on_open(true)
        .create_with_backend(backend)?)
}

/// Writes all of it or none. It says what each change met.
pub(super) fn commit(
    database: &Database,
    batch: &Batch,
    changes: &[&RecordChange],
) -> Result<Vec<SwapResult>, redb::Error> {
    let (transaction, mut outcomes) = (begin(database)?, Vec::new());
    let (mut counters, mut accounts) = (transaction.open_table(COUNTERS)?, transaction.open_table(ACCOUNTS)?);
    for (row, number) in batch.rows.iter().zip(batch.first_row..) {
        counters.insert(number, row.as_slice())?;
    }
    if let Some(first_kept) = batch.supersedes_before {
        counters.retain_in(..first_kept, |_, _| false)?;
    }
    for RecordChange { fields, expected, .. } in changes {
        let before: Vec<u8> = accounts.get(fields[0].0.as_str())?.map(|own| own.value().into()).unwrap_or_default();
        let is_made = expected.as_ref().is_none_or(|expected| *expected == before);
        for (field, value) in fields.iter().filter(|_| is_made) {
            match value.as_str() {
                "" => accounts.remove(field.as_str())?,
                value => accounts.insert(field.as_str(), value)?,
            };
        }
        outcomes.push(SwapResult { before, is_made });
    }
    drop((counters, accounts));
    events::write(&transaction, &batch.events)?;
    meters::write(&transaction, &batch.meters)?;
    transaction.commit()?;
    Ok(outcomes)
}

/// After a commit in one phase, redb would take damage for a crash, and go back to the commit before without a word.
fn begin(database: &Database) -> Result<WriteTransaction, redb::Error> {
    let mut transaction = database.begin_write()?;
    transaction.set_two_phase_commit(true);
    Ok(transaction)
}

fn fixed<const N: usize>(
    about: &impl ReadableTable<&'static str, &'static [u8]>,
    name: &str,
) -> Result<[u8; N], redb::Error> {
    let value = about.get(name)?.and_then(|value| value.value().try_into().ok());
    value.ok_or_else(|| redb::Error::Corrupted(format!("it has no {name}")))
}

impl Fault {
    pub(super) fn about(self, path: &Path) -> Error {
        let problem = match self {
            Self::InUse => "is in use by another process or limiter; give each its own file, or share limits through \
                            Redis"
                .into(),
            Self::Io(error) if error.kind() == io::ErrorKind::NotFound => {
                "cannot be made; make its folder first".into()
            }
            Self::Io(error) => format!("cannot be opened: {error}"),
            Self::Damaged(cause) => format!(
                "is damaged, or is not Sluicegate's ({cause}). It was left untouched; put back a copy, or move it away \
                 to start with nothing counted"
            ),
            Self::Newer(cause) => {
                format!("is from a newer release ({cause}). It was left untouched; upgrade Sluicegate")
            }
        };
        Error::policy(format!("the store's file {} {problem}", path.display()))
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<redb::Error> for Fault {
    fn from(error: redb::Error) -> Self {
        match error {
            // The others are redb's own, about what it found.
            redb::Error::Io(error) if error.raw_os_error().is_some() => Self::Io(error),
            error => Self::Damaged(error.to_string()),
        }
    }
}
