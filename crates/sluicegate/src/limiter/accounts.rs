//! Reading and changing a limiter's accounts, and waiting for those in Redis to load.

use std::fmt;

use super::Limiter;
use super::admin::NO_ACCOUNT;
use crate::accounts::{Identity, Record, parse_digest};
use crate::{Account, AccountUpdate, Error, ListedAccount};

/// A limiter's accounts: those in the policy's files, and those set here, which take their place.
///
/// Wherever a value is asked for, `sha256:` and its SHA-256 in hex will do instead.
///
/// ```
/// # use sluicegate::{Account, Limiter, Request};
/// # #[tokio::main] async fn main() -> Result<(), sluicegate::Error> {
/// let limiter = Limiter::new(r#"limits.api = { per = "tenant", rate = { default = "60/min", pro = "600/min" } }"#.parse()?)?;
/// limiter.accounts().set("api_key", "k-1", Account::new().with("tenant", "acme").with("tier", "pro")).await?;
///
/// let decision = limiter.check(&Request::new().with("api_key", "k-1")).await?;
/// assert_eq!(decision.limits().map(|limit| limit.remaining()).collect::<Vec<_>>(), [599]);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy)]
pub struct Accounts<'a>(pub(super) &'a Limiter);

impl Accounts<'_> {
    /// Creates an account, or replaces it whole. With Redis, it is in force on every instance within two seconds.
    ///
    /// A tier or an attribute that the policy does not know is kept, and logged as a warning.
    pub async fn set(&self, attribute: &str, value: &str, account: Account) -> Result<(), Error> {
        self.replace(attribute, value, account).await.map(drop)
    }

    /// Changes only the fields given, and returns the account. Updates at the same moment all take effect, on any instance.
    ///
    /// It starts from a file's row if that is the account in force. It is an error if there is no such account.
    ///
    /// ```
    /// # use sluicegate::{Account, AccountUpdate, Limiter};
    /// # #[tokio::main] async fn main() -> Result<(), sluicegate::Error> {
    /// # let limiter = Limiter::new("limits.api = { per = 'tenant', rate = { default = '6/min', pro = '60/min' } }".parse()?)?;
    /// let accounts = limiter.accounts();
    /// accounts.set("tenant", "acme", Account::new().rate("api", "9/min".parse()?).billing_day("15")?).await?;
    ///
    /// let upgrade = AccountUpdate::new(Account::new().with("tier", "pro")).without_rate("api");
    /// assert_eq!(accounts.update("tenant", "acme", &upgrade).await?, Account::new().with("tier", "pro").billing_day("15")?);
    /// # Ok(()) }
    /// ```
    pub async fn update(&self, attribute: &str, value: &str, update: &AccountUpdate) -> Result<Account, Error> {
        let saved = self.patch(attribute, value, update).await?;
        saved.map(|saved| saved.account).ok_or_else(|| Error::input(NO_ACCOUNT))
    }

    /// Deletes an account that was [set](Self::set), and says whether there was one. A file's account is then in force again.
    pub async fn delete(&self, attribute: &str, value: &str) -> Result<bool, Error> {
        let identity = Identity::new(&self.0.policy(), attribute, value)?;
        self.0.write_and_log(identity, Record::Account(None)).await
    }

    /// The account in force on this instance.
    pub fn get(&self, attribute: &str, value: &str) -> Option<Account> {
        self.find(attribute, value).map(|listed| listed.account)
    }

    /// The same as [`get`](Self::get), with its label and where it comes from.
    pub fn find(&self, attribute: &str, value: &str) -> Option<ListedAccount> {
        let identity = Identity::new(&self.0.policy(), attribute, value).ok()?;
        self.0.with_directory(|directory| directory.find(&identity))
    }

    /// The attributes that have accounts, in the order they are looked up.
    pub fn attributes(&self) -> Vec<String> {
        self.0.with_directory(|directory| directory.kinds().into_iter().map(String::from).collect())
    }

    /// Up to `count` accounts of an attribute, in the order of their ids, after the id `after`.
    pub fn list(&self, attribute: &str, after: Option<&str>, count: usize) -> Result<Vec<ListedAccount>, Error> {
        let not_an_id = || Error::input("to go on with a listing, give the `id` of its last account");
        let after = after.map(|id| parse_digest(id).ok_or_else(not_an_id)).transpose()?;
        Ok(self.0.with_directory(|directory| directory.list(&attribute.to_ascii_lowercase(), after, count)))
    }

    /// Whether what is set here outlasts the process: true with Redis or a file, false with the memory store.
    pub fn durable(&self) -> bool {
        self.0.policy().store.is_durable()
    }

    /// Whether the accounts and bans in Redis have been read since the start. With any other store it is true.
    ///
    /// Until they have, a decision waits for them while Redis answers, and is otherwise
    /// [degraded](crate::Decision::degraded). Once true, it stays so through any outage.
    pub fn loaded(&self) -> bool {
        self.0.0.shared.accounts.is_loaded()
    }
}

impl fmt::Debug for Accounts<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Accounts").field("attributes", &self.attributes()).finish_non_exhaustive()
    }
}

impl Limiter {
    /// Waits while the accounts first load from a Redis that answers, and says whether they are there.
    ///
    /// It is boxed only when it has to wait, so that the futures of its callers stay small.
    #[inline]
    pub(super) async fn await_accounts(&self) -> bool {
        let accounts = &self.0.shared.accounts;
        accounts.is_loaded() || Box::pin(accounts.await_load()).await
    }

    /// A client's account says which of a limit's counters is its own, so a remedy must not go without.
    pub(super) async fn need_accounts(&self) -> Result<(), Error> {
        if self.await_accounts().await { Ok(()) } else { Err(not_loaded()) }
    }
}

pub(super) fn not_loaded() -> Error {
    Error::store("the accounts in Redis are not loaded yet; it is safe to try again")
}
