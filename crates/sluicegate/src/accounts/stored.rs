//! The accounts and bans that were set while running: this instance's copy, and the way to change it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{RwLock, RwLockReadGuard};

use super::{Account, AccountTable, Identity};
use crate::Error;
use crate::policy::StoreSettings;
use crate::store::Store;

pub(crate) struct StoredAccounts {
    replica: Arc<Replica>,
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
    pub(crate) fn open(_store: &Store, _settings: &StoreSettings) -> Self {
        Self { replica: Arc::default() }
    }

    pub(crate) async fn ready(&self) {}

    pub(super) fn is_shared(&self) -> bool {
        false
    }

    /// `None` if there are no records.
    #[inline]
    pub(super) fn read(&self) -> Option<RwLockReadGuard<'_, AccountTable>> {
        self.replica.occupied.load(Ordering::Acquire).then(|| self.replica.table.read())
    }

    pub(crate) async fn write(&self, identity: Identity, record: Record) -> Result<(), Error> {
        self.remove(identity, record).await.map(drop)
    }

    /// Says whether there was such a record before.
    pub(crate) async fn remove(&self, identity: Identity, record: Record) -> Result<bool, Error> {
        Ok(self.replica.change(|table| table.apply(identity, record)))
    }

    /// Removes bans that are over, so that they do not pile up.
    pub(crate) async fn prune_bans(&self, now: u64) {
        self.replica.change(|table| {
            let lapsed: Vec<_> = table.lapsed_bans(now).collect();
            lapsed.into_iter().for_each(|(identity, _)| drop(table.apply(identity, Record::Ban(None))));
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
