//! The accounts and bans that were set while running: this instance's copy, and the way to change it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{RwLock, RwLockReadGuard};

use super::digests::RecentDigests;
#[cfg(feature = "redis")]
use super::sync::Follower;
use super::{Account, AccountTable, Identity};
use crate::Error;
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

#[derive(Default)]
pub(super) struct Replica {
    table: RwLock<AccountTable>,
    /// Lets a limiter with no stored accounts skip the lock, which threads would contend for.
    occupied: AtomicBool,
}

impl StoredAccounts {
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub(crate) fn open(store: &Store) -> Self {
        let replica = Arc::<Replica>::default();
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

    /// Says whether there was such a record before.
    pub(crate) async fn write(&self, identity: Identity, record: Record) -> Result<bool, Error> {
        #[cfg(feature = "redis")]
        if let Some(follower) = &self.follower {
            return follower.write(&identity, record, None).await;
        }
        Ok(self.replica.change(|table| table.apply(identity, record)))
    }

    /// Removes a few bans that are over. Each new ban calls this, so they do not pile up.
    pub(crate) async fn prune_bans(&self, now: u64) {
        #[cfg(feature = "redis")]
        if let Some(follower) = &self.follower {
            let lapsed = self.replica.table.read().lapsed_bans(now);
            for (identity, until) in lapsed {
                // Another instance may have just banned it again.
                drop(follower.write(&identity, Record::Ban(None), Some(Record::Ban(Some(until)))).await);
            }
            return;
        }
        self.replica.change(|table| {
            for (identity, _) in table.lapsed_bans(now) {
                table.apply(identity, Record::Ban(None));
            }
        });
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
