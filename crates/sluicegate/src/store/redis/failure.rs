//! What can go wrong between here and Redis, in words that an operator can act on.

use std::fmt;

use redis::ServerError;

/// A failure, with a cause that holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub(super) struct Failure {
    pub(super) kind: FailureKind,
    cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FailureKind {
    Timeout,
    Connection,
    QueueFull,
    /// A password or an ACL.
    Denied,
    ReadOnly,
    OutOfMemory,
    /// The server is loading, busy, cut off from its Cluster, or unable to save or replicate.
    Unavailable,
    /// An error in one call, or a reply that makes no sense.
    Reply,
}

impl FailureKind {
    pub(super) const ALL: [Self; 8] = [
        Self::Timeout,
        Self::Connection,
        Self::QueueFull,
        Self::Denied,
        Self::ReadOnly,
        Self::OutOfMemory,
        Self::Unavailable,
        Self::Reply,
    ];

    /// The label in metrics.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Timeout => "timeout",
            Self::Connection => "connection",
            Self::QueueFull => "queue_full",
            Self::Denied => "denied",
            Self::ReadOnly => "read_only",
            Self::OutOfMemory => "out_of_memory",
            Self::Unavailable => "unavailable",
            Self::Reply => "reply",
        }
    }
}

impl Failure {
    pub(super) fn new(kind: FailureKind, cause: impl fmt::Display) -> Self {
        Self { kind, cause: cause.to_string() }
    }

    pub(super) fn timeout() -> Self {
        Self::new(FailureKind::Timeout, "no answer in time")
    }

    pub(super) fn connection(cause: impl fmt::Display) -> Self {
        Self::new(FailureKind::Connection, cause)
    }

    pub(super) fn nonsense(cause: impl fmt::Display) -> Self {
        Self::new(FailureKind::Reply, format_args!("unexpected reply: {cause}"))
    }

    /// A probe's script runs little but `TIME`, so a refusal from inside it most likely means that.
    pub(super) fn of_probe(error: &ServerError) -> Self {
        let mut failure = Self::from(error);
        if failure.cause.contains("@user_script") {
            failure.cause += "; if Redis refuses TIME in scripts, allow it or set `store.clock = \"caller\"`";
        }
        failure
    }

    /// Whether the next call would fail too, whatever its keys.
    pub(super) fn affects_every_call(&self) -> bool {
        !matches!(self.kind, FailureKind::Denied | FailureKind::Reply)
    }
}

impl From<&ServerError> for Failure {
    fn from(error: &ServerError) -> Self {
        let details = error.details().unwrap_or_default();
        // Inside a script, each version words a refusal by the ACL in its own way.
        let by_acl =
            ["can't run this command", "can't access", "ACL failure"].iter().any(|words| details.contains(words));
        let (kind, advice) = match error.code() {
            "NOAUTH" => {
                (FailureKind::Denied, "; give a password in the URL, `store.password_env` or `store.password_file`")
            }
            code if code == "NOPERM" || by_acl => {
                (FailureKind::Denied, "; docs/redis.md lists what the ACL must allow")
            }
            "READONLY" => (FailureKind::ReadOnly, "; looking for the primary"),
            "OOM" => (FailureKind::OutOfMemory, "; raise Redis's `maxmemory`"),
            "LOADING" | "BUSY" | "CLUSTERDOWN" | "MASTERDOWN" | "MISCONF" | "NOREPLICAS" => {
                (FailureKind::Unavailable, "")
            }
            _ => (FailureKind::Reply, ""),
        };
        Self::new(kind, format_args!("{} {}{advice}", error.code(), details.trim_end_matches(['.', ' '])))
    }
}
