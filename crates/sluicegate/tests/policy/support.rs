//! A limiter in memory, on a clock that the test moves.

use std::fs;
use std::path::{Path, PathBuf};

use futures_util::FutureExt;
use sluicegate::{Clock, Decision, ErrorKind, Limiter, Policy, Request, Settlement};
use tempfile::TempDir;

pub(crate) const EXAMPLE: &str = include_str!("example.toml");
pub(crate) const MINUTE: u64 = 60_000;

pub(crate) struct Engine {
    pub(crate) limiter: Limiter,
    clock: Clock,
}

impl Engine {
    pub(crate) fn new(policy: Policy) -> Self {
        let clock = Clock::manual(unix_ms("2027-01-10T12:00:00Z"));
        Self { limiter: Limiter::with_clock(policy.with_store("memory").unwrap(), clock.clone()).unwrap(), clock }
    }

    pub(crate) fn check(&self, request: &Request<'_>) -> Decision {
        self.limiter.check(request).now_or_never().unwrap().unwrap()
    }

    pub(crate) fn settle(&self, decision: &Decision, settlement: &Settlement) {
        if let Some(ticket) = decision.ticket() {
            assert!(self.limiter.settle(ticket, settlement).now_or_never().unwrap().unwrap());
        }
    }

    /// Checks a request, and settles it with the app's status.
    pub(crate) fn serve(&self, request: &Request<'_>, status: u16) -> Decision {
        let decision = self.check(request);
        self.settle(&decision, &Settlement::new().status(status));
        decision
    }

    /// How many of `tries` are admitted, one after another, when the app answers `status`.
    pub(crate) fn admitted(&self, request: &Request<'_>, tries: usize, status: u16) -> usize {
        (0..tries).filter(|_| self.serve(request, status).allowed()).count()
    }

    /// The name and capacity of each limit that a request meets.
    pub(crate) fn capacities(&self, request: &Request<'_>) -> String {
        let decision = self.limiter.peek(request).now_or_never().unwrap().unwrap();
        decision.limits().map(|limit| format!("{} {}", limit.name(), limit.limit())).collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn advance(&self, ms: u64) {
        self.clock.set(self.clock.now_ms() + ms);
    }

    pub(crate) fn set_time(&self, time: &str) {
        self.clock.set(unix_ms(time));
    }
}

pub(crate) fn call<'a>(method: &'a str, path: &'a str) -> Request<'a> {
    Request::new().with("ip", "192.0.2.1").with("method", method).with("path", path)
}

pub(crate) fn refusers(decision: &Decision) -> Vec<&str> {
    decision.limits().filter(|limit| !limit.allowed()).map(|limit| limit.name()).collect()
}

#[track_caller]
pub(crate) fn policy(text: &str) -> Policy {
    Policy::from_toml(text).unwrap_or_else(|error| panic!("{error}"))
}

/// The message of a policy that does not load.
#[track_caller]
pub(crate) fn error(text: &str) -> String {
    let error = Policy::from_toml(text).expect_err(text);
    assert_eq!(error.kind(), ErrorKind::Policy);
    error.to_string()
}

/// A new folder with `policy.toml` and `accounts.csv`, and the policy read from it.
pub(crate) fn with_accounts(policy: &str, accounts: impl AsRef<[u8]>) -> (TempDir, Policy) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("policy.toml"), policy).unwrap();
    fs::write(folder.path().join("accounts.csv"), accounts).unwrap();
    let policy = Policy::from_file(folder.path().join("policy.toml")).unwrap();
    (folder, policy)
}

pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn unix_ms(time: &str) -> u64 {
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond().try_into().unwrap()
}
