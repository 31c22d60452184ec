//! The accounts and bans that were set while running: this instance's copy, and the way to change it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{RwLock, RwLockReadGuard};

use super::digests::RecentDigests;
#[cfg(feature = "file")]
use super::encoding::{decode, encode};
#[cfg(feature = "redis")]
use super::sync::Follower;
use super::{Account, AccountTable, Identity};
use crate::Error;
#[cfg(feature = "file")]
use crate::store::RecordChange;
use crate::store::Store;

pub(crate) struct StoredAccounts {
    replica: Arc<Replica>,
    /// Here because it outlasts a change of policy, as these accounts do.
    pub(super) digests: RecentDigests,
    #[cfg(feature = "redis")]
    follower: Option<Arc<Follower>>,
}

/// What is said of an identity. `None` removes it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Record {
    Account(Option<Account>),
    /// When an operator's ban ends.
    Ban(Option<u64>),
}

impl Record {
    /// What removes a record of this kind.
    pub(crate) fn removal(&self) -> Self {
        match self {
            Self::Account(_) => Self::Account(None),
            Self::Ban(_) => Self::Ban(None),
        }
    }
}

#[derive(Default)]
pub(super) struct Replica {
    table: RwLock<AccountTable>,
    /// Lets a limiter with no stored accounts skip the lock, which threads would contend for.
    occupied: AtomicBool,
}

impl StoredAccounts {
    #[cfg_attr(not(any(feature = "file", feature = "redis")), expect(unused_variables))]
    pub(crate) fn open(store: &Store) -> Self {
        let replica = Arc::<Replica>::default();
        #[cfg(feature = "file")]
        if let Some(file) = store.file() {
            let records = file.take_records().into_iter().filter_map(|field| decode(&field));
            replica.change(|table| {
                for (identity, record) in records {
                    table.apply(identity, record);
                }
            });
        }
        Self {
            #[cfg(feature = "redis")]
            follower: store.link().map(|(link, layout)| Follower::start(link, &layout, replica.clone())),
            replica,
            digests: RecentDigests::default(),
        }
    }

    pub(crate) async fn ready(&self) {
        #[cfg(feature = "redis")]
        if let Some(follower) = &self.follower {
            follower.ready().await;
        }
    }

    #[inline]
    pub(crate) fn is_loaded(&self) -> bool {
        #[cfg(feature = "redis")]
        if let Some(follower) = &self.follower {
            return follower.is_loaded();
        }
        true
    }

    /// Waits for the first load while Redis answers, and says whether it is done.
    pub(crate) async fn await_load(&self) -> bool {
        #[cfg(feature = "redis")]
        if let Some(follower) = &self.follower {
            return follower.await_load().await;
        }
        true
    }

    /// `None` if there are no records.
    #[inline]
    pub(super) fn read(&self) -> Option<RwLockReadGuard<'_, AccountTable>> {
        self.replica.occupied.load(Ordering::Acquire).then(|| self.replica.table.read())
    }

    /// Gives the record that was there before, if there was one.
    pub(crate) async fn write(
        &self,
        store: &Store,
        identity: Identity,
        record: Record,
    ) -> Result<Option<Record>, Error> {
        self.write_if(store, identity, record, None).await
    }

    /// Removes a few bans that are over. Each new ban calls this, so they do not pile up.
    pub(crate) async fn prune_bans(&self, store: &Store, now: u64) {
        let lapsed = self.replica.table.read().lapsed_bans(now);
        for (identity, until) in lapsed {
            // Another caller may have just banned it again.
            drop(self.write_if(store, identity, Record::Ban(None), Some(until)).await);
        }
    }

    /// Changes a record, unless `ban_end` is given and the record is no longer a ban that ends then.
    #[cfg_attr(not(feature = "file"), expect(unused_variables))]
    async fn write_if(
        &self,
        store: &Store,
        identity: Identity,
        record: Record,
        ban_end: Option<u64>,
    ) -> Result<Option<Record>, Error> {
        #[cfg(feature = "redis")]
        if let Some(follower) = &self.follower {
            return follower.write(&identity, record, ban_end.map(|end| Record::Ban(Some(end)))).await;
        }
        #[cfg(feature = "file")]
        if let Some(file) = store.file() {
            let (field, value) = encode(&identity, record.clone());
            let expected = ban_end.map(|end| encode(&identity, Record::Ban(Some(end))).1);
            let (replica, removal, (tell, mut before)) =
                (self.replica.clone(), record.removal(), tokio::sync::oneshot::channel());
            let then = Box::new(move || _ = tell.send(replica.change(|table| table.replace(identity, record))));
            let was_there = file.write(Some(RecordChange { field, value, expected, then })).await?;
            return Ok(was_there.then(|| before.try_recv().ok().flatten().unwrap_or(removal)));
        }
        Ok(self.replica.change(|table| {
            let is_made = ban_end.is_none() || ban_end == table.ban_end(&identity);
            is_made.then(|| table.replace(identity, record))?
        }))
    }
}

impl Replica {
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut AccountTable) -> T) -> T {
        let mut table = self.table.write();
        let result = change(&mut table);
        self.occupied.store(!table.is_empty(), Ordering::Release);
        result
    }
}
