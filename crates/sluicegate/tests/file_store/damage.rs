//! Files that cannot be used are reported, and left as they are.

use std::fs;

use redb::{Database, ReadableDatabase, TableDefinition, WriteTransaction};

use crate::{POLICY, Place, START, check, user};

async fn filled() -> (Place, Vec<u8>) {
    let place = Place::new();
    place.fill().await;
    let bytes = fs::read(&place.file).unwrap();
    (place, bytes)
}

/// Why a file of these bytes is refused, or `None` if all that was put in it is still there.
fn refusal(place: &Place, bytes: &[u8]) -> Option<String> {
    fs::write(&place.file, bytes).unwrap();
    place.clock.set(START);
    let error = place.try_open(POLICY).map(|limiter| place.assert_filled(&limiter)).err()?.to_string();
    assert!(fs::read(&place.file).unwrap() == bytes, "the file was changed: {error}");
    assert!(error.contains("store.db is ") && error.contains("It was left untouched"), "{error}");
    Some(error)
}

fn edited(place: &Place, edit: impl FnOnce(&WriteTransaction)) -> Vec<u8> {
    let database = Database::create(&place.file).unwrap();
    let transaction = database.begin_write().unwrap();
    edit(&transaction);
    transaction.commit().unwrap();
    drop(database);
    fs::read(&place.file).unwrap()
}

fn add_row(transaction: &WriteTransaction, row: &[u8]) {
    transaction.open_table(TableDefinition::<u64, &[u8]>::new("counters")).unwrap().insert(1000, row).unwrap();
}

#[tokio::test]
async fn a_truncated_file_or_garbage_is_refused() {
    let ((place, bytes), rng) = (filled().await, &mut test_servers::seeded(1));
    let garbage: Vec<_> = bytes.iter().map(|_| rng.u8(..)).collect();
    let with_a_header = [&bytes[..4096], &garbage[4096..]].concat();
    let cut = [1, 9, 100, 320, 4096, 5000, bytes.len() / 2, bytes.len() - 1].map(|len| &bytes[..len]);
    for bytes in cut.into_iter().chain([&garbage[..], &with_a_header, POLICY.as_bytes(), &[0; 8192]]) {
        assert!(refusal(&place, bytes).is_some_and(|error| error.contains("is damaged")), "{} bytes", bytes.len());
    }
}

#[tokio::test]
async fn a_flipped_bit_is_reported_or_changes_nothing() {
    let ((place, stopped), rng) = (filled().await, &mut test_servers::seeded(2));
    let limiter = place.open(POLICY);
    assert!(check(&limiter, &user("bob")).allowed());
    limiter.flush().await.unwrap();
    let crashed = fs::read(&place.file).unwrap();
    drop(limiter);

    for bytes in [stopped, crashed] {
        // Much of a file is unused, so only the header and the bytes that hold something are chosen from.
        let in_use: Vec<_> = (0..bytes.len()).filter(|at| !matches!(bytes[*at], 0 | 0xff)).collect();
        let refused = (0..150).filter(|round| {
            let at = if round % 3 == 0 { rng.usize(..320) } else { in_use[rng.usize(..in_use.len())] };
            let mut bytes = bytes.clone();
            bytes[at] ^= 1 << rng.u8(..8);
            refusal(&place, &bytes).is_some()
        });
        assert!(refused.count() > 20);
    }
}

#[tokio::test]
async fn a_sound_database_with_other_contents_is_refused() {
    let (place, _) = filled().await;
    let senseless = edited(&place, |transaction| add_row(transaction, &[3, 1, 2]));
    assert!(refusal(&place, &senseless).unwrap().contains("a row of counters cannot be read"));
    let newer = edited(&place, |transaction| {
        let mut about = transaction.open_table(TableDefinition::<&str, &[u8]>::new("sluicegate")).unwrap();
        about.insert("format", [2, 0, 0, 0].as_slice()).unwrap();
    });
    assert!(refusal(&place, &newer).unwrap().contains("is from a newer release (its format is 2"));
    fs::remove_file(&place.file).unwrap();
    let foreign = edited(&place, |transaction| add_row(transaction, &[]));
    assert!(refusal(&place, &foreign).unwrap().contains("is not Sluicegate's"));
}

#[tokio::test]
async fn a_table_that_a_later_release_adds_is_kept() {
    const LATER: TableDefinition<u64, u64> = TableDefinition::new("later");
    let (place, _) = filled().await;
    let bytes = edited(&place, |transaction| drop(transaction.open_table(LATER).unwrap().insert(1, 2).unwrap()));
    assert_eq!(refusal(&place, &bytes), None);
    assert!(check(&place.open(POLICY), &user("bob")).allowed());
    let database = Database::open(&place.file).unwrap();
    let table = database.begin_read().unwrap().open_table(LATER).unwrap();
    assert_eq!(redb::ReadableTable::get(&table, 1).unwrap().unwrap().value(), 2);
}

#[test]
fn a_path_that_cannot_be_a_file_says_why() {
    let mut place = Place::new();
    fs::create_dir(&place.file).unwrap();
    assert!(place.try_open(POLICY).unwrap_err().to_string().contains("it is not a plain file"));
    place.file.push("missing/store.db");
    assert!(place.try_open(POLICY).unwrap_err().to_string().ends_with("make its folder first"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_is_deleted_while_in_use_fails_writes_and_no_decision() {
    let place = Place::new();
    let limiter = place.open(POLICY);
    fs::remove_file(&place.file).unwrap();
    assert!(check(&limiter, &user("ann")).allowed());
    assert!(limiter.flush().await.unwrap_err().to_string().contains("it was deleted or replaced while in use"));
}
