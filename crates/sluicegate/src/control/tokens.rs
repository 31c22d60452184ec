//! The admin tokens, and who has each.

mod file;
mod syntax;

use http::HeaderMap;
use schemars::JsonSchema;
use serde::Serialize;

pub(super) use self::file::TokenFile;
use super::secret::Secret;
use crate::Error;

const VARIABLE: &str = "SLUICEGATE_ADMIN_TOKEN";
const FILE_VARIABLE: &str = "SLUICEGATE_ADMIN_TOKEN_FILE";

pub(super) const MAX_NAME_CHARS: usize = 50;
/// Besides being hard to guess, this keeps a name whose token was deleted from becoming a token itself.
const MIN_TOKEN_CHARS: usize = 16;

/// Who makes a call, by the token that it carries.
// Every admin handler can take it as `Extension<Caller>`.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub(super) struct Caller {
    /// Null for a token with no name, and where none is needed.
    pub(super) name: Option<String>,
    /// Whether the routes that change something refuse this token.
    pub(super) read_only: bool,
}

#[derive(Clone)]
pub(super) struct Token {
    secret: Secret,
    caller: Caller,
}

/// Where tokens come from.
#[derive(Clone)]
pub(super) struct Tokens {
    pub(super) fixed: Vec<Token>,
    pub(super) files: Vec<TokenFile>,
}

/// What the tokens in force say of one call.
#[derive(Default)]
pub(super) struct Lookup {
    /// `None` if the call carries none of them.
    pub(super) caller: Option<Caller>,
    pub(super) any_has_name: bool,
    pub(super) any_file_is_broken: bool,
}

impl Token {
    /// An error quotes neither the name nor the secret, since the two may have been swapped.
    pub(super) fn new(name: Option<&str>, read_only: bool, secret: &str) -> Result<Self, &'static str> {
        let is_plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "._-@+".contains(c));
        if name.is_some_and(|name| !is_plain(name) || !(1..=MAX_NAME_CHARS).contains(&name.chars().count())) {
            return Err("a token's name has 1 to 50 letters, digits and `._-@+`");
        }
        if secret.trim().len() < MIN_TOKEN_CHARS {
            return Err("a token has 16 characters or more; make one with `openssl rand -hex 32`");
        }
        let secret = Secret::new(secret).ok_or("a token goes in a header, so it must be ASCII with no spaces")?;
        Ok(Self { secret, caller: Caller { name: name.map(String::from), read_only } })
    }
}

impl Tokens {
    pub(super) fn from_env() -> Result<Self, Error> {
        let unnamed = Secret::from_env(VARIABLE)?.map(|secret| Token { secret, caller: Caller::default() });
        Ok(Self { fixed: Vec::from_iter(unnamed), files: Vec::from_iter(TokenFile::from_env(FILE_VARIABLE)?) })
    }

    /// Whether a call needs a token. A file counts whatever it now holds, so emptying it opens nothing.
    pub(super) fn are_set(&self) -> bool {
        !self.fixed.is_empty() || !self.files.is_empty()
    }

    pub(super) async fn look_up(&self, headers: &HeaderMap) -> Lookup {
        let mut of_files = Vec::new();
        for file in &self.files {
            of_files.push(file.tokens().await);
        }
        let all = || self.fixed.iter().chain(of_files.iter().flatten().flat_map(|tokens| tokens.iter()));
        let carried = all().filter(|token| token.secret.is_in(headers)).map(|token| &token.caller);
        Lookup {
            // A token that is given in two places has the lesser rights.
            caller: carried.max_by_key(|caller| (caller.read_only, caller.name.is_some())).cloned(),
            any_has_name: all().any(|token| token.caller.name.is_some()),
            any_file_is_broken: of_files.iter().any(Option::is_none),
        }
    }
}

/// The token that a command sends: the variable's, or else the only one in the file.
pub fn token_to_send() -> Result<Option<String>, Error> {
    if let Some(secret) = Secret::from_env(VARIABLE)? {
        return Ok(Some(secret.reveal().into()));
    }
    let Some(source) = file::Source::from_env(FILE_VARIABLE) else { return Ok(None) };
    match &*source.read().map_err(Error::input)? {
        [token] => Ok(Some(token.secret.reveal().into())),
        _ => Err(Error::input(format!(
            "{FILE_VARIABLE} names a file with several tokens; name one that has only yours, or set {VARIABLE}"
        ))),
    }
}
