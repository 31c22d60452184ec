//! The `[store]` table of a policy.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoreSettings {
    /// Where Redis is. `None` keeps counters in memory.
    pub(crate) url: Option<StoreUrl>,
    /// Where counters in memory are saved. There is none beside a `url`.
    pub(crate) file: Option<PathBuf>,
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
    /// The least time between the questions that an instance asks Redis by itself.
    pub(crate) poll: Option<Duration>,
    /// In place of the URL's.
    pub(crate) password: Option<PasswordSource>,
    /// The Sentinels' own login. There is a user only with a password.
    pub(crate) sentinel_user: Option<String>,
    pub(crate) sentinel_password: Option<PasswordSource>,
    /// PEM files: a private CA, and a client certificate with its key.
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) cert_file: Option<PathBuf>,
    pub(crate) key_file: Option<PathBuf>,
    /// The name that every server's certificate must have, in place of its address.
    pub(crate) tls_server_name: Option<String>,
    pub(crate) tls_verify: bool,
}

/// Where a password is kept.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PasswordSource {
    /// In the environment, under this name.
    Variable(String),
    File(PathBuf),
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self {
            url: None,
            file: None,
            timeout: Duration::from_millis(100),
            max_memory: 256 << 20,
            prefix: "sg".into(),
            partitions: 32,
            instances: None,
            clock: StoreClock::Redis,
            refusal_cache: true,
            poll: None,
            password: None,
            sentinel_user: None,
            sentinel_password: None,
            ca_file: None,
            cert_file: None,
            key_file: None,
            tls_server_name: None,
            tls_verify: true,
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
