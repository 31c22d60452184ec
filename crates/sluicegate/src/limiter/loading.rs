//! Waiting for the accounts that are in Redis, so that nobody is served at the wrong tier while they load.

use super::{Accounts, Limiter};
use crate::Error;

impl Limiter {
    /// Waits while the accounts first load from a Redis that answers, and says whether they are there.
    ///
    /// It is boxed only when it has to wait, so that the futures of its callers stay small.
    #[inline]
    pub(super) async fn await_accounts(&self) -> bool {
        let accounts = &self.0.shared.accounts;
        accounts.is_loaded() || Box::pin(accounts.await_load()).await
    }
}

impl Accounts<'_> {
    /// Whether the accounts and bans in Redis have been read since the start. With any other store it is true.
    ///
    /// Until they have, a decision waits for them while Redis answers, and is otherwise
    /// [degraded](crate::Decision::degraded). Once true, it stays so through any outage.
    pub fn loaded(&self) -> bool {
        self.0.0.shared.accounts.is_loaded()
    }
}

pub(super) fn not_loaded() -> Error {
    Error::store("the accounts in Redis are not loaded yet; it is safe to try again")
}
