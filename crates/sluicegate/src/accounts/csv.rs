//! Account files.

use std::path::Path;

use super::{Account, Identity};
use crate::{Error, Policy};

/// Calls `each` for every account in the file.
pub(super) fn read(path: &Path, _policy: &Policy, _each: impl FnMut(Identity, Account)) -> Result<(), Error> {
    Err(Error::policy(format!("cannot read the account file {}", path.display())))
}
