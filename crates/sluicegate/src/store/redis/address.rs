//! Where a server is, and a Cluster's ways of saying "not here".

use std::fmt;
use std::path::PathBuf;

use redis::ServerError;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Address {
    Tcp(String, u16),
    Unix(PathBuf),
}

impl Address {
    /// An address that this server gave for another. A Cluster leaves the host out to mean "the one you used".
    pub(super) fn neighbour(&self, host: &str, port: u16) -> Self {
        match (host, self) {
            ("" | "?", Self::Tcp(own, _)) => Self::Tcp(own.clone(), port),
            _ => Self::Tcp(host.trim_matches(['[', ']']).to_owned(), port),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

/// An answer given before a command runs, so that sending it again is safe.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Redirect {
    /// The slot has a new owner.
    Moved(Address),
    /// The slot is on its way there, and these keys have left.
    Ask(Address),
    /// The slot is moving, and these keys are not all in one place.
    TryAgain,
    /// These keys are in several slots.
    CrossSlot,
}

impl Redirect {
    pub(super) fn read(error: &ServerError, from: &Address) -> Option<Self> {
        let target = || {
            let (host, port) = error.details()?.split_once(' ')?.1.rsplit_once(':')?;
            Some(from.neighbour(host, port.parse().ok()?))
        };
        match error.code() {
            "MOVED" => target().map(Self::Moved),
            "ASK" => target().map(Self::Ask),
            "TRYAGAIN" => Some(Self::TryAgain),
            "CROSSSLOT" => Some(Self::CrossSlot),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(reply: &str) -> Option<Redirect> {
        let Ok(redis::Value::ServerError(error)) = redis::parse_redis_value(format!("-{reply}\r\n").as_bytes()) else {
            panic!("{reply} is not an error");
        };
        Redirect::read(&error, &Address::Tcp("seed".into(), 1))
    }

    #[test]
    fn a_redirect_may_name_an_ipv6_host_or_none() {
        assert_eq!(read("MOVED 7 2001:db8::1:7001"), Some(Redirect::Moved(Address::Tcp("2001:db8::1".into(), 7001))));
        assert_eq!(read("ASK 7 :7002"), Some(Redirect::Ask(Address::Tcp("seed".into(), 7002))));
        assert_eq!(read("MOVED 7"), None);
    }
}
