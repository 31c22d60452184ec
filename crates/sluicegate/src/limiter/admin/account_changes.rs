//! Setting and updating an account, with all that a caller may want to be told.

use crate::accounts::{Identity, Record};
use crate::events::Time;
use crate::limiter::{Accounts, Shared};
use crate::{Account, AccountUpdate, Error};

pub(crate) const NO_ACCOUNT: &str = "there is no such account to update; check its spelling, or create it with `set`";

/// A change that was made.
#[cfg_attr(not(feature = "control"), allow(dead_code, reason = "only the admin API reads it all"))]
pub(crate) struct Saved {
    pub(crate) account: Account,
    /// What the account had, and no longer has.
    pub(crate) dropped: Option<Account>,
    pub(crate) changed: bool,
    /// Whether a row of an account file was in force until now.
    pub(crate) replaced_row: bool,
    pub(crate) warnings: Vec<String>,
}

impl Accounts<'_> {
    pub(crate) async fn replace(&self, attribute: &str, value: &str, account: Account) -> Result<Saved, Error> {
        let (limiter, Shared { store, accounts, .. }) = (self.0, &*self.0.0.shared);
        let (identity, warnings) = self.examine(attribute, value, &account)?;
        let (subject, record) = (limiter.subject_of(&identity), Record::Account(Some(account.clone())));
        let before = match accounts.write(store, identity.clone(), record.clone()).await? {
            Some(Record::Account(before)) => before,
            _ => None,
        };
        limiter.log_record("account.set", &identity, subject, &Record::Account(before.clone()), &record).await;
        let changed = before.as_ref() != Some(&account);
        Ok(self.conclude(&identity, before, account, changed, warnings))
    }

    /// `None` if there is no such account.
    pub(crate) async fn patch(
        &self,
        attribute: &str,
        value: &str,
        update: &AccountUpdate,
    ) -> Result<Option<Saved>, Error> {
        let (limiter, Shared { store, accounts, .. }) = (self.0, &*self.0.0.shared);
        accounts.refresh().await?;
        let (mut identity, mut warnings) = self.examine(attribute, value, &update.set)?;
        // An account that is named by its digest keeps its label.
        let Some(listed) = limiter.with_directory(|directory| directory.find(&identity)) else { return Ok(None) };
        identity.label = listed.label.into();
        let (subject, row) = (limiter.subject_of(&identity), self.row_of(&identity));
        let next = |stored: Option<&Account>| {
            let Some(current) = stored.or(row.as_ref()) else { return Ok(None) };
            let next = update.applied_to(current.clone());
            next.check_size()?;
            Ok((next != *current).then_some(next))
        };
        let (before, written) = accounts.update(store, &identity, next).await?;
        let changed = written.is_some();
        let Some(account) = written.or_else(|| before.clone()).or(row) else { return Ok(None) };
        if changed {
            let [old, new] = [before.clone(), Some(account.clone())].map(Record::Account);
            limiter.log_record("account.update", &identity, subject, &old, &new).await;
        }
        let is_over = |end: &u64| *end <= limiter.now_ms() && update.set.rates().next().is_some();
        if let Some(end) = account.rates_expire.filter(is_over) {
            warnings.push(format!("the account's own rates ended at {}; change or remove `rates_expire`", Time(end)));
        }
        Ok(Some(self.conclude(&identity, before, account, changed, warnings)))
    }

    /// Checks the fields that are given for an account, and says what looks like a slip.
    fn examine(&self, attribute: &str, value: &str, fields: &Account) -> Result<(Identity, Vec<String>), Error> {
        let policy = self.0.policy();
        let identity = Identity::new(&policy, attribute, value)?;
        fields.check(&policy)?;
        self.0.with_directory(|directory| {
            directory.check_room(&identity)?;
            let warnings = directory.warnings(&policy, &identity.attribute, fields);
            Ok((identity, warnings))
        })
    }

    /// `stored` is what the store had before.
    fn conclude(
        &self,
        identity: &Identity,
        stored: Option<Account>,
        account: Account,
        changed: bool,
        warnings: Vec<String>,
    ) -> Saved {
        for warning in &warnings {
            self.0.0.shared.accounts.warnings.warn(&format!("{}={}", identity.attribute, identity.label), warning);
        }
        let row = self.row_of(identity).filter(|_| stored.is_none());
        let replaced_row = changed && row.is_some();
        let dropped = stored.or(row).and_then(|before| before.dropped_by(&account));
        Saved { account, dropped, changed, replaced_row, warnings }
    }

    fn row_of(&self, identity: &Identity) -> Option<Account> {
        self.0.0.compiled.load().file_accounts.account(identity).cloned()
    }
}
