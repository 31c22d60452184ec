//! The `[store]` table of a policy.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoreSettings {
    /// `None` keeps counters in memory.
    pub(crate) url: Option<StoreUrl>,
    /// For the whole call: queue, connect and redirects.
    pub(crate) timeout: Duration,
    /// The cap on all in-process counters, in bytes.
    pub(crate) max_memory: usize,
    /// The start of every key's name. It has no braces.
    pub(crate) prefix: String,
    /// From 1 to 1,024.
    pub(crate) partitions: u16,
    /// How many instances share a limit while Redis is away, if not the number last seen there.
    pub(crate) instances: Option<u32>,
    pub(crate) clock: StoreClock,
    pub(crate) refusal_cache: bool,
    /// The name of a variable that holds the password.
    pub(crate) password_env: Option<String>,
    pub(crate) password_file: Option<PathBuf>,
    /// PEM files: a private CA, and a client certificate with its key.
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) cert_file: Option<PathBuf>,
    pub(crate) key_file: Option<PathBuf>,
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self {
            url: None,
            timeout: Duration::from_millis(100),
            max_memory: 256 << 20,
            prefix: "sg".into(),
            partitions: 32,
            instances: None,
            clock: StoreClock::Redis,
            refusal_cache: true,
            password_env: None,
            password_file: None,
            ca_file: None,
            cert_file: None,
            key_file: None,
        }
    }
}

/// Whose clock shared limits follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StoreClock {
    Redis,
    /// For a Redis that refuses `TIME` in scripts.
    Caller,
}

/// What a limit does while its store cannot answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum OnFailure {
    // Tickets hold a variant's position, so new ones go last.
    /// Enforce this instance's share in memory.
    #[default]
    Local,
    Allow,
    Deny,
}

/// Where Redis is. It prints without its password.
#[derive(Clone, PartialEq)]
pub(crate) struct StoreUrl {
    pub(crate) topology: Topology,
    pub(crate) tls: bool,
    pub(crate) user: Option<String>,
    pub(crate) password: Option<String>,
    pub(crate) database: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Topology {
    Node(String, u16),
    Unix(PathBuf),
    Cluster(Vec<(String, u16)>),
    Sentinel { sentinels: Vec<(String, u16)>, name: String },
}

impl fmt::Debug for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreUrl").field("topology", &self.topology).field("tls", &self.tls).finish_non_exhaustive()
    }
}
