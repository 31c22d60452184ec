//! The accounts, bans and pauses that were set while running: this instance's copy, and the way to change it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{RwLock, RwLockReadGuard};

use super::digests::RecentDigests;
use super::encoding::{decode, encode};
#[cfg(feature = "redis")]
use super::sync::Follower;
use super::warnings::WarningLog;
#[cfg(feature = "redis")]
use super::witness::Witnesses;
use super::{Account, AccountTable, Identity, Pauses};
use crate::Error;
#[cfg(feature = "file")]
use crate::store::RecordChange;
use crate::store::Store;

/// Of callers who update one account at once, one succeeds in each round.
const MAX_ROUNDS: usize = 1000;

pub(crate) struct StoredAccounts {
    replica: Arc<Replica>,
    /// Here because it outlasts a change of policy, as these accounts do.
    pub(super) digests: RecentDigests,
    pub(crate) warnings: WarningLog,
    #[cfg(feature = "redis")]
    follower: Option<Arc<Follower>>,
    #[cfg(feature = "redis")]
    pub(crate) witnesses: Witnesses,
}

/// What is said of an identity. `None` removes it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Record {
    Account(Option<Account>),
    /// When an operator's ban ends.
    Ban(Option<u64>),
    /// Whether the identity's label is kept beside its ban.
    BanLabel(bool),
    /// When a limit's pause ends.
    Pause(Option<u64>),
}

impl Record {
    /// What removes a record of this kind.
    pub(crate) fn removal(&self) -> Self {
        match self {
            Self::Account(_) => Self::Account(None),
            Self::Ban(_) => Self::Ban(None),
            Self::BanLabel(_) => Self::BanLabel(false),
            Self::Pause(_) => Self::Pause(None),
        }
    }

    /// What is written in one step with it.
    fn companion(&self, identity: &Identity) -> Option<Self> {
        match self {
            Self::Ban(Some(_)) => identity.is_named().then_some(Self::BanLabel(true)),
            Self::Ban(None) => Some(Self::BanLabel(false)),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Replica {
    table: RwLock<AccountTable>,
    /// Lets a limiter with no stored accounts skip the lock, which threads would contend for.
    occupied: AtomicBool,
    pauses: Arc<Pauses>,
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
            #[cfg(feature = "redis")]
            witnesses: Witnesses::default(),
            replica,
            digests: RecentDigests::default(),
            warnings: WarningLog::default(),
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

    pub(crate) fn pauses(&self) -> &Arc<Pauses> {
        &self.replica.pauses
    }

    /// Brings this copy up to date with what other instances have changed.
    pub(crate) async fn refresh(&self) -> Result<(), Error> {
        #[cfg(feature = "redis")]
        if let Some(follower) = &self.follower {
            return follower.catch_up().await;
        }
        Ok(())
    }

    /// Gives the record that was there before, if there was one.
    pub(crate) async fn write(
        &self,
        store: &Store,
        identity: Identity,
        record: Record,
    ) -> Result<Option<Record>, Error> {
        let removal = record.removal();
        let before = self.swap(store, &identity, record, None).await?;
        Ok((!before.is_empty()).then(|| decoded(&identity, removal, before)))
    }

    /// Writes what `next` makes of an account, if anything, and asks again if the account was changed meanwhile. Gives
    /// the account that was stored, and what was written.
    pub(crate) async fn update(
        &self,
        store: &Store,
        identity: &Identity,
        next: impl Fn(Option<&Account>) -> Result<Option<Account>, Error>,
    ) -> Result<(Option<Account>, Option<Account>), Error> {
        let mut value = value_in(&self.replica.table.read(), identity, &Record::Account(None));
        for _ in 0..MAX_ROUNDS {
            let before = match decoded(identity, Record::Account(None), value.clone()) {
                Record::Account(account) => account,
                _ => None,
            };
            let Some(account) = next(before.as_ref())? else { return Ok((before, None)) };
            let found = self.swap(store, identity, Record::Account(Some(account.clone())), Some(value.clone())).await?;
            if found == value {
                return Ok((before, Some(account)));
            }
            value = found;
        }
        Err(Error::store("too many callers are changing this account at once; it is safe to try again"))
    }

    /// Removes a few bans that are over. Each new ban calls this, so they do not pile up.
    pub(crate) async fn prune_bans(&self, store: &Store, now: u64) {
        let lapsed = self.replica.table.read().lapsed_bans(now);
        for (identity, until) in lapsed {
            // Another caller may have just banned it again.
            let expected = encode(&identity, Record::Ban(until)).1.into();
            drop(self.swap(store, &identity, Record::Ban(None), Some(expected)).await);
        }
    }

    /// Writes a record, unless `expected` is given and is not its value now. Gives the value that it had, which is
    /// empty for none.
    #[cfg_attr(not(feature = "file"), expect(unused_variables))]
    async fn swap(
        &self,
        store: &Store,
        identity: &Identity,
        record: Record,
        expected: Option<Vec<u8>>,
    ) -> Result<Vec<u8>, Error> {
        let companion = record.companion(identity);
        let records: Vec<_> = std::iter::once(record).chain(companion).collect();
        #[cfg(any(feature = "file", feature = "redis"))]
        let fields = || records.iter().map(|record| encode(identity, record.clone())).collect::<Vec<_>>();
        #[cfg(feature = "redis")]
        if let Some(follower) = &self.follower {
            let report = self.witnesses.oldest().map(|own| own.prepare(identity, &records[0], expected.is_some()));
            let (identity, removal) = (identity.clone(), records[0].removal());
            let unreported = move |before| {
                if let Some(report) = report {
                    report(decoded(&identity, removal, before));
                }
            };
            return follower.swap(fields(), expected, unreported).await;
        }
        let apply = |table: &mut AccountTable, identity: &Identity, records: Vec<Record>| {
            records.into_iter().for_each(|record| table.apply(identity.clone(), record));
        };
        #[cfg(feature = "file")]
        if let Some(file) = store.file() {
            let (fields, replica, identity) = (fields(), self.replica.clone(), identity.clone());
            let then = Box::new(move || replica.change(|table| apply(table, &identity, records)));
            return file.write(Some(RecordChange { fields, expected, then })).await;
        }
        Ok(self.replica.change(|table| {
            let before = value_in(table, identity, &records[0]);
            if expected.is_none_or(|expected| expected == before) {
                apply(table, identity, records);
            }
            before
        }))
    }
}

/// The value that a table has in the place of `record`.
fn value_in(table: &AccountTable, identity: &Identity, record: &Record) -> Vec<u8> {
    let (identity, record) = table.held(identity, record);
    encode(&identity, record).1.into()
}

/// The record that a value holds, or `removal` if it cannot be read.
fn decoded(identity: &Identity, removal: Record, value: Vec<u8>) -> Record {
    let field = encode(identity, removal.clone()).0;
    decode(&(field.into(), value)).map_or(removal, |(_, record)| record)
}

impl Replica {
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut AccountTable) -> T) -> T {
        let mut table = self.table.write();
        let result = change(&mut table);
        self.occupied.store(!table.is_empty(), Ordering::Release);
        self.pauses.follow(&table.pauses);
        result
    }
}
