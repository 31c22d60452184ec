//! The table of meters. It is made by the first, so a file may lack it.

use redb::{ReadTransaction, ReadableTable, TableDefinition, TableError, WriteTransaction};

use crate::store::MemoryStore;

const METERS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("meters");

pub(super) fn read(transaction: &ReadTransaction, memory: &MemoryStore) -> Result<(), redb::Error> {
    let table = match transaction.open_table(METERS) {
        Err(TableError::TableDoesNotExist(_)) => return Ok(()),
        table => table?,
    };
    for row in table.iter()? {
        let (key, value) = row?;
        let restored = memory.restore_meter(key.value(), value.value());
        restored.ok_or_else(|| redb::Error::Corrupted("a meter cannot be read".into()))?;
    }
    Ok(())
}

/// A row with no value is removed.
pub(super) fn write(transaction: &WriteTransaction, rows: &[(Vec<u8>, Option<Vec<u8>>)]) -> Result<(), redb::Error> {
    if rows.is_empty() {
        return Ok(());
    }
    let mut table = transaction.open_table(METERS)?;
    for (key, value) in rows {
        match value {
            Some(value) => table.insert(key.as_slice(), value.as_slice())?,
            None => table.remove(key.as_slice())?,
        };
    }
    Ok(())
}
