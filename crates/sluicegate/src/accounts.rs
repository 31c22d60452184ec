//! Accounts: what billing knows about an attribute's value. Every instance holds them all in memory.

mod account;
mod bans;
mod billing_day;
pub(crate) mod csv;
mod digests;
mod directory;
mod encoding;
mod identity;
mod masking;
mod pauses;
#[cfg(feature = "metrics")]
mod search;
mod stored;
mod supplied;
#[cfg(feature = "redis")]
mod sync;
mod table;
mod update;
mod warnings;
#[cfg(feature = "redis")]
mod witness;

pub use self::account::Account;
pub(crate) use self::account::parse_time;
pub(crate) use self::billing_day::BillingDay;
pub(crate) use self::directory::Directory;
pub(crate) use self::identity::{Identity, parse_digest};
pub(crate) use self::pauses::Pauses;
pub(crate) use self::stored::{Record, StoredAccounts};
pub(crate) use self::table::AccountTable;
pub use self::update::AccountUpdate;
#[cfg(feature = "redis")]
pub(crate) use self::witness::{OnLateWrite, Witness};
#[cfg(feature = "metrics")]
pub(crate) use self::{identity::parse_mask, search::SearchCursor};

/// One account of a [listing](crate::Accounts::list).
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[cfg_attr(
    feature = "control",
    derive(schemars::JsonSchema),
    schemars(description = "An account, and what it is the account of.")
)]
#[non_exhaustive]
pub struct ListedAccount {
    /// The attribute that the account is a value of.
    pub attribute: String,
    /// The value, masked if it is a credential.
    pub label: String,
    /// `sha256:` and the value's digest. It names the account to the other methods, and is a listing's cursor.
    pub id: String,
    /// Whether it comes from one of the policy's files.
    pub from_file: bool,
    /// What is known of it.
    pub account: Account,
}
