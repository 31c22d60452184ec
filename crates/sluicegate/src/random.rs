//! Bytes that nobody can guess.

use crate::Error;

pub(crate) fn bytes() -> Result<[u8; 16], Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Error::store(format!("the system gave no random bytes: {error}")))?;
    Ok(bytes)
}
