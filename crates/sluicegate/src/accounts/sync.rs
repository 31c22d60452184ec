//! Keeping stored accounts the same on every instance, through Redis. See `docs/stored-format.md`.
//!
//! A hash holds the records, and a capped stream their latest changes. Each instance reads the hash once, then follows
//! the stream. If its place in the stream is gone, it reads the hash again.

use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, FromRedisValue, cmd};
use tokio::sync::{Mutex, SetOnce};

use super::encoding::{Field, decode, encode};
use super::stored::Replica;
use super::{AccountTable, Identity, Record};
use crate::Error;
use crate::store::{Layout, Link};

/// The time between two looks at the stream, unless `store.poll` is longer.
const POLL: Duration = Duration::from_millis(400);
/// Records in one reply, which holds Redis for about a millisecond.
const PAGE: usize = 1000;

pub(super) struct Follower {
    link: Link,
    records: String,
    changes: String,
    replica: Arc<Replica>,
    place: Mutex<Place>,
    tried: SetOnce<()>,
}

#[derive(Clone)]
enum Place {
    Lost,
    /// The id of the last change applied, if there has ever been one.
    After(Option<String>),
}

/// Stream entries: an id, then a field and its value.
type Changes = Vec<(String, Field)>;

impl Follower {
    /// Follows Redis until the link is closed.
    pub(super) fn start(link: Link, layout: &Layout, replica: Arc<Replica>) -> Arc<Self> {
        let [records, changes] = ["records", "changes"].map(|name| layout.shared_key("accounts", name));
        let follower =
            Arc::new(Self { link, records, changes, replica, place: Mutex::new(Place::Lost), tried: SetOnce::new() });
        tokio::spawn(follower.clone().follow());
        follower
    }

    /// Waits for the first attempt to read the records.
    pub(super) async fn ready(&self) {
        self.tried.wait().await;
    }

    /// Changes a record, if it is now `expected` or that is not given. Says whether there was one before.
    pub(super) async fn write(
        &self,
        identity: &Identity,
        record: Record,
        expected: Option<Record>,
    ) -> Result<bool, Error> {
        let (field, value) = encode(identity, record);
        let expected = expected.map(|record| encode(identity, record).1).unwrap_or_default();
        let mut write = cmd("EVAL");
        write
            .arg(include_str!("write.lua"))
            .arg(2)
            .arg(&self.records)
            .arg(&self.changes)
            .arg(field)
            .arg(value)
            .arg(expected);
        let was_there = self.query(write).await?;
        // The caller's next request should meet the change. If this fails, the next poll brings it.
        drop(self.catch_up().await);
        Ok(was_there)
    }

    async fn follow(self: Arc<Self>) {
        let mut failing = false;
        while !self.link.is_closed() {
            let outcome = self.catch_up().await;
            match &outcome {
                Err(_) if self.link.is_closed() => {}
                Err(error) if !failing => {
                    tracing::warn!("accounts cannot be read from Redis, so they stay as last seen: {error}")
                }
                Ok(()) if failing => tracing::info!("accounts are read from Redis again"),
                _ => {}
            }
            failing = outcome.is_err();
            let _ = self.tried.set(());
            self.link.next_poll(POLL, !failing).await;
        }
    }

    async fn catch_up(&self) -> Result<(), Error> {
        let mut place = self.place.lock().await;
        loop {
            let Place::After(last) = place.clone() else {
                *place = self.read_all().await?;
                continue;
            };
            let mut range = cmd("XRANGE");
            range.arg(&self.changes).arg(last.as_deref().unwrap_or("-")).arg("+").arg("COUNT").arg(PAGE);
            let changes: Changes = self.query(range).await?;
            if changes.first().map(|(id, _)| id) != last.as_ref() {
                *place = Place::Lost;
                continue;
            }
            if let [_, .., (newest, _)] = &changes[..] {
                let records: Vec<_> = changes[1..].iter().filter_map(|(_, field)| decode(field)).collect();
                self.replica.change(|table| {
                    for (identity, record) in records {
                        table.apply(identity, record);
                    }
                });
                *place = Place::After(Some(newest.clone()));
            }
            if changes.len() < PAGE {
                return Ok(());
            }
        }
    }

    /// What changes during the scan is in the stream after the place that this returns.
    async fn read_all(&self) -> Result<Place, Error> {
        let mut newest = cmd("XREVRANGE");
        newest.arg(&self.changes).arg("+").arg("-").arg("COUNT").arg(1);
        let last = self.query::<Changes>(newest).await?.pop().map(|(id, _)| id);

        let (mut table, mut cursor) = (AccountTable::default(), 0_u64);
        loop {
            let mut scan = cmd("HSCAN");
            scan.arg(&self.records).arg(cursor).arg("COUNT").arg(PAGE);
            let page: Vec<Field>;
            (cursor, page) = self.query(scan).await?;
            for (identity, record) in page.iter().filter_map(decode) {
                table.apply(identity, record);
            }
            if cursor == 0 {
                break;
            }
        }
        let old = self.replica.change(|own| std::mem::replace(own, table));
        if !old.is_empty() {
            // Freeing a million accounts would hold up the requests on this thread.
            tokio::task::spawn_blocking(|| drop(old));
        }
        Ok(Place::After(last))
    }

    async fn query<T: FromRedisValue>(&self, command: Cmd) -> Result<T, Error> {
        let reply = self.link.query(&self.records, command).await?;
        T::from_redis_value(reply).map_err(|_| Error::store(format!("the key {} holds something else", self.records)))
    }
}
