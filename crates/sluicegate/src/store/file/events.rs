//! The tables of the event log. They are made by the first event, so a file may lack them.

use redb::{ReadTransaction, ReadableTable, TableDefinition, TableError, WriteTransaction};

use crate::store::events::{Entry, EventChanges, Position};

const EVENTS: TableDefinition<(u64, u64), &str> = TableDefinition::new("events");
const MARKS: TableDefinition<u128, u64> = TableDefinition::new("event_marks");
const CURSOR: TableDefinition<(), (u64, u64)> = TableDefinition::new("webhook_cursor");

pub(super) fn read(transaction: &ReadTransaction) -> Result<EventChanges, redb::Error> {
    let mut saved = EventChanges::default();
    let events = match transaction.open_table(EVENTS) {
        Err(TableError::TableDoesNotExist(_)) => return Ok(saved),
        events => events?,
    };
    for row in events.iter()? {
        let (key, text) = row?;
        saved.entries.push(Entry { position: position(key.value()), text: text.value().into() });
    }
    for row in transaction.open_table(MARKS)?.iter()? {
        let (id, until) = row?;
        saved.marks.push((id.value(), Some(until.value())));
    }
    saved.cursor = transaction.open_table(CURSOR)?.get(())?.map(|cursor| position(cursor.value()));
    Ok(saved)
}

pub(super) fn write(transaction: &WriteTransaction, changes: &EventChanges) -> Result<(), redb::Error> {
    if changes.is_empty() {
        return Ok(());
    }
    let (mut events, mut marks) = (transaction.open_table(EVENTS)?, transaction.open_table(MARKS)?);
    for Entry { position, text } in &changes.entries {
        events.insert(key(*position), &**text)?;
    }
    events.retain_in(..key(changes.oldest), |_, _| false)?;
    for (id, until) in &changes.marks {
        match until {
            Some(until) => marks.insert(id, until)?,
            None => marks.remove(id)?,
        };
    }
    let mut cursor = transaction.open_table(CURSOR)?;
    changes.cursor.map(|position| cursor.insert((), key(position))).transpose()?;
    Ok(())
}

fn key(Position { ms, number }: Position) -> (u64, u64) {
    (ms, number)
}

fn position((ms, number): (u64, u64)) -> Position {
    Position { ms, number }
}

#[cfg(test)]
mod tests {
    use redb::ReadableDatabase;
    use redb::backends::InMemoryBackend;

    use super::*;

    #[test]
    fn the_webhooks_cursor_is_written_and_read_as_released() {
        const RELEASED: TableDefinition<(), (u64, u64)> = TableDefinition::new("webhook_cursor");
        let database = redb::Database::builder().create_with_backend(InMemoryBackend::new()).unwrap();
        let (transaction, cursor) = (database.begin_write().unwrap(), Some(Position { ms: 1800, number: 7 }));
        write(&transaction, &EventChanges { cursor, ..EventChanges::default() }).unwrap();
        transaction.commit().unwrap();

        let transaction = database.begin_read().unwrap();
        assert_eq!(transaction.open_table(RELEASED).unwrap().get(()).unwrap().unwrap().value(), (1800, 7));
        assert_eq!(read(&transaction).unwrap().cursor, cursor);
    }
}
