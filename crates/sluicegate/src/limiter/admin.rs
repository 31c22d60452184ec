//! What an operator does to a client, an account or a limit, and the events that record it.

mod account_changes;
mod adjust;
mod audit;
mod ban;
#[cfg(feature = "metrics")]
mod ban_list;
mod grant;
#[cfg(feature = "redis")]
mod late_changes;
mod pause;
mod reset;
mod usage;

pub(crate) use self::account_changes::NO_ACCOUNT;
#[cfg(feature = "metrics")]
pub use self::ban_list::{Ban, Bans};
pub use self::grant::{Grant, Granted};
pub use self::pause::Pause;
#[cfg(feature = "control")]
pub(crate) use self::{account_changes::Saved, ban::Lifted, reset::Cleared};
use crate::Error;
use crate::policy::Limit;

fn out_of_reach(limit: &Limit) -> Error {
    let why = "only a digest of the credential is on record, and no instance lists it now";
    Error::input(format!(
        "nothing was changed, since its counter under `{}` cannot be found: {why}; give the credential itself",
        limit.name
    ))
}

fn lacks_client(limit: &Limit) -> Error {
    Error::input(format!("`{}` counts by {}; give the client's value of each", limit.name, limit.per.join(" and ")))
}
