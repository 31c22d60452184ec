//! Why the limiter could not do what it was asked. A refusal is a decision, not an error.

/// Why the limiter could not do what it was asked. The message says what to change.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: Box<str>,
}

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A request, ticket or account is malformed or past a bound. Nothing was charged.
    Input,
    /// A policy, or a file that it names, cannot be used.
    Policy,
    /// The store could not be reached, or the system gave no random bytes. A decision is degraded instead of failing
    /// for the store.
    Store,
}

impl Error {
    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    #[cold]
    pub(crate) fn input(message: impl Into<Box<str>>) -> Self {
        Self { kind: ErrorKind::Input, message: message.into() }
    }

    pub(crate) fn policy(message: impl Into<Box<str>>) -> Self {
        Self { kind: ErrorKind::Policy, message: message.into() }
    }

    pub(crate) fn store(message: impl Into<Box<str>>) -> Self {
        Self { kind: ErrorKind::Store, message: message.into() }
    }
}
