//! Keeping stored accounts the same on every instance, through Redis. See `docs/stored-format.md`.
//!
//! A hash holds the records, and a capped stream their latest changes. Each instance reads the hash once, then follows
//! the stream. If its place in the stream is gone, it reads the hash again.

mod first_load;
mod loss;
mod write;

use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, FromRedisValue, cmd};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, SetOnce};

use self::first_load::{FirstLoad, LONGEST_HOLD};
use self::loss::Markers;
use super::AccountTable;
use super::encoding::{Field, decode};
use super::stored::Replica;
use super::table::Tally;
use crate::store::{Layout, Link};
use crate::{Clock, Error};

/// The hash tag of the records and their changes.
const TAG: &str = "accounts";
/// The time between two looks at the stream, unless `store.poll` is longer.
const POLL: Duration = Duration::from_millis(400);
/// Records in one reply, which holds Redis for about a millisecond.
const PAGE: usize = 1000;

pub(super) struct Follower {
    link: Link,
    runtime: Handle,
    records: String,
    changes: String,
    /// How the key of each write's receipt starts.
    receipts: String,
    replica: Arc<Replica>,
    place: Mutex<StreamPosition>,
    tried: SetOnce<()>,
    first_load: FirstLoad,
    /// The most that a copy held when it was replaced, since Redis was last seen to have its data.
    replaced: parking_lot::Mutex<Tally>,
}

#[derive(Clone)]
enum StreamPosition {
    Lost,
    /// The id of the last change applied, if there has ever been one.
    After(Option<String>),
}

/// Stream entries: an id, then a field and its value.
type Changes = Vec<(String, Field)>;

/// Lets go of whoever waits for the follower's task, if its runtime shuts down first.
struct Running(Arc<Follower>);

impl Follower {
    /// Follows Redis until the link is closed.
    pub(super) fn start(link: Link, layout: &Layout, replica: Arc<Replica>) -> Arc<Self> {
        let [records, changes, receipts] = ["records", "changes", "receipt"].map(|name| layout.shared_key(TAG, name));
        let follower = Arc::new(Self {
            link,
            runtime: Handle::current(),
            records,
            changes,
            receipts,
            replica,
            place: Mutex::new(StreamPosition::Lost),
            tried: SetOnce::new(),
            first_load: FirstLoad::default(),
            replaced: parking_lot::Mutex::default(),
        });
        tokio::spawn(Self::run(Running(follower.clone())));
        follower
    }

    /// Waits for the first attempt to read the records.
    pub(super) async fn ready(&self) {
        self.tried.wait().await;
    }

    #[inline]
    pub(super) fn is_loaded(&self) -> bool {
        self.first_load.is_done()
    }

    /// Waits for the first reading of the records while Redis answers, and says whether it is done.
    pub(super) async fn await_load(&self) -> bool {
        self.first_load.wait().await
    }

    async fn run(running: Running) {
        let this = &*running.0;
        let following = async {
            let was_answered = this.catch_up().await.is_ok();
            // Before the limiter is ready, so that no count is made whose loss could go unnoticed.
            let mut markers = Markers::default();
            let are_marked = was_answered && markers.check(this).await;
            let _ = this.tried.set(());
            tokio::select! {
                () = this.follow(was_answered) => {}
                () = markers.watch(this, are_marked) => {}
            }
        };
        let guarding = async {
            this.first_load.guard(LONGEST_HOLD, || this.link.probe(&this.records)).await;
            std::future::pending().await
        };
        tokio::select! {
            () = following => {}
            () = guarding => {}
        }
    }

    async fn follow(&self, mut was_answered: bool) {
        while !self.link.is_closed() {
            self.link.next_poll(POLL, was_answered).await;
            // Until there is a copy, the first load logs its own troubles.
            let has_copy = self.is_loaded();
            let outcome = self.catch_up().await;
            match &outcome {
                _ if !has_copy || self.link.is_closed() => {}
                Err(error) if was_answered => {
                    tracing::warn!("accounts cannot be read from Redis, so they stay as last seen: {error}")
                }
                Ok(()) if !was_answered => tracing::info!("accounts are read from Redis again"),
                _ => {}
            }
            was_answered = outcome.is_ok();
        }
    }

    pub(super) async fn catch_up(&self) -> Result<(), Error> {
        let outcome = self.read_changes().await;
        match &outcome {
            Ok(()) => self.first_load.finish(),
            Err(_) if self.link.is_closed() => {}
            Err(error) => self.first_load.interrupt(error),
        }
        outcome
    }

    async fn read_changes(&self) -> Result<(), Error> {
        let mut place = self.place.lock().await;
        loop {
            let StreamPosition::After(last) = place.clone() else {
                *place = self.read_all().await?;
                continue;
            };
            let mut range = cmd("XRANGE");
            range.arg(&self.changes).arg(last.as_deref().unwrap_or("-")).arg("+").arg("COUNT").arg(PAGE);
            let changes: Changes = self.query(range).await?;
            if changes.first().map(|(id, _)| id) != last.as_ref() {
                *place = StreamPosition::Lost;
                continue;
            }
            if let [_, .., (newest, _)] = &changes[..] {
                let records: Vec<_> = changes[1..].iter().filter_map(|(_, field)| decode(field)).collect();
                self.replica.change(|table| {
                    for (identity, record) in records {
                        table.apply(identity, record);
                    }
                });
                *place = StreamPosition::After(Some(newest.clone()));
            }
            if changes.len() < PAGE {
                return Ok(());
            }
        }
    }

    /// What changes during the scan is in the stream after the place that this returns.
    async fn read_all(&self) -> Result<StreamPosition, Error> {
        let mut newest = cmd("XREVRANGE");
        newest.arg(&self.changes).arg("+").arg("-").arg("COUNT").arg(1);
        let last = self.query::<Changes>(newest).await?.pop().map(|(id, _)| id);

        let (mut table, mut cursor) = (AccountTable::default(), 0_u64);
        loop {
            let mut scan = cmd("HSCAN");
            scan.arg(&self.records).arg(cursor).arg("COUNT").arg(PAGE);
            let page: Vec<Field>;
            (cursor, page) = self.query(scan).await?;
            self.first_load.advance();
            // Page after page of this would slow the requests that share a thread with it.
            let filling = self.runtime.spawn_blocking(move || {
                for (identity, record) in page.iter().filter_map(decode) {
                    table.apply(identity, record);
                }
                table
            });
            table = filling.await.map_err(|_| Error::store("the limiter's runtime has shut down"))?;
            if cursor == 0 {
                break;
            }
        }
        let old = self.replica.change(|own| std::mem::replace(own, table));
        self.note_replaced(old.tally(Clock::system().now_ms()));
        Ok(StreamPosition::After(last))
    }

    fn note_replaced(&self, tally: Tally) {
        let mut replaced = self.replaced.lock();
        *replaced = replaced.max(tally);
    }

    fn take_replaced(&self) -> Tally {
        std::mem::take(&mut self.replaced.lock())
    }

    /// Replaces a copy that is from before Redis lost its data, if a poll has not done so, and says what it held.
    async fn drop_lost_records(&self) -> Tally {
        let mut place = self.place.lock().await;
        // A stream that was empty looks the same after the loss.
        if matches!(*place, StreamPosition::After(None)) {
            *place = StreamPosition::Lost;
        }
        drop(place);
        if self.catch_up().await.is_err() {
            self.note_replaced(self.replica.change(|table| table.tally(Clock::system().now_ms())));
        }
        self.take_replaced()
    }

    async fn query<T: FromRedisValue>(&self, command: Cmd) -> Result<T, Error> {
        self.link.query_as(&self.records, command).await
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.first_load.give_up();
        let _ = self.0.tried.set(());
    }
}
