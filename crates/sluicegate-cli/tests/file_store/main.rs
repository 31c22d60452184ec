//! `--store file:PATH`, through the binary.
#![cfg(test)]

mod commands;
mod crashes;
#[cfg(target_os = "linux")]
mod full_disk;
#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use self::support::{Launch, Reply, Sluicegate};

const QUOTA: &str = "limits.quota = { per = 'user', algorithm = 'sliding-window', rate = '1000000000/300d' }";

/// A file that outlasts the servers that use it.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("store.db")
    }

    fn launch(&self) -> Launch {
        Sluicegate::with_policy(QUOTA).env("SLUICEGATE_STORE", format!("file:{}", self.file().display()))
    }
}

impl Sluicegate {
    fn charge(&self, user: &str) -> Value {
        self.check(json!({"attributes": {"user": user}}))
    }

    fn used(&self, user: &str) -> u64 {
        let decision = self.check(json!({"attributes": {"user": user}, "peek": true}));
        1_000_000_000 - decision["limits"][0]["remaining"].as_u64().unwrap()
    }

    fn set_account(&self, user: &str) -> Reply {
        let account = json!({"attributes": {"tier": "pro"}});
        self.control("PUT", &format!("/v1/admin/accounts/user/{user}")).json(account).send()
    }

    fn has_account(&self, user: &str) -> bool {
        self.control("GET", &format!("/v1/admin/accounts/user/{user}")).send().status == 200
    }

    /// Sends SIGTERM, and returns the exit code.
    fn stop(&mut self) -> Option<i32> {
        self.signal("TERM");
        self.process.wait().code()
    }
}
