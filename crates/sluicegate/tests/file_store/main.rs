//! The file store through the library's public API. The binary's tests have crashes and a full disk.
#![cfg(feature = "file")]
#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails")]

mod damage;
mod events;
#[cfg(feature = "metrics")]
mod every_table;
mod meters;
mod pauses;
mod restarts;
mod size;

use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use sluicegate::{Account, Clock, Decision, Error, Limiter, Policy, Reason, Request};
use tempfile::TempDir;

/// 2027-01-15T08:00:00Z, the start of an hour.
const START: u64 = 1_800_000_000_000;
const MINUTE: u64 = 60_000;
const POLICY: &str = include_str!("policy.toml");
const API_KEY: &str = "sk-live-hunter2";

/// A file's place, and a clock that the test moves.
struct Place {
    file: PathBuf,
    clock: Clock,
    _folder: TempDir,
}

impl Place {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { file: folder.path().join("store.db"), clock: Clock::manual(START), _folder: folder }
    }

    fn try_open(&self, policy: &str) -> Result<Limiter, Error> {
        let policy = Policy::from_toml(policy)?.with_store(&format!("file:{}", self.file.display()))?;
        Limiter::with_clock(policy, self.clock.clone())
    }

    fn open(&self, policy: &str) -> Limiter {
        self.try_open(policy).unwrap()
    }

    fn pass(&self, ms: u64) {
        self.clock.set(self.clock.now_ms() + ms);
    }

    /// Puts one of everything in the file, under [`POLICY`], and takes twenty minutes over it.
    async fn fill(&self) {
        let limiter = self.open(POLICY);
        assert!(check(&limiter, &user("ann").cost(30)).allowed());
        assert!(check(&limiter, &user("reset").cost(30)).allowed());
        self.pass(20 * MINUTE);
        assert!(check(&limiter, &user("ann").cost(7)).allowed());
        assert_eq!([(); 2].map(|()| check(&limiter, &login("guesser")).allowed()), [true, false]);
        limiter
            .accounts()
            .set("api_key", API_KEY, Account::new().with("user", "ann").with("region", "eu"))
            .await
            .unwrap();
        limiter.ban("user", "mallory", Duration::from_secs(7200)).await.unwrap();
        limiter.reset(&user("reset")).await.unwrap();
    }

    /// Checks for all that [`fill`](Self::fill) did.
    fn assert_filled(&self, limiter: &Limiter) {
        self.clock.set(START + 25 * MINUTE);
        assert_eq!(used(limiter, &Request::new().with("api_key", API_KEY)), [37, 37, 12, 37]);
        assert_eq!(used(limiter, &user("reset")), [0; 4]);
        for (client, minutes) in [(login("guesser"), 24 * 60 - 5), (user("mallory"), 115)] {
            let (decision, wait) = (check(limiter, &client), Duration::from_millis(minutes * MINUTE));
            assert_eq!((decision.reason(), decision.retry_after()), (Some(Reason::Banned), Some(wait)));
        }
        // Each cost of the log kept its own time.
        self.clock.set(START + 60 * MINUTE);
        assert_eq!(used(limiter, &user("ann")), [7, 37, 0, 37]);
    }
}

/// A decision never waits for the disk, so it is ready when first polled.
fn check(limiter: &Limiter, request: &Request<'_>) -> Decision {
    limiter.check(request).now_or_never().unwrap().unwrap()
}

fn used(limiter: &Limiter, client: &Request<'_>) -> Vec<u64> {
    limiter.usage(client).now_or_never().unwrap().unwrap().limits().map(|limit| limit.used()).collect()
}

fn user(name: impl ToString) -> Request<'static> {
    Request::new().with("user", name.to_string()).with("region", "eu")
}

fn login(name: &str) -> Request<'_> {
    Request::new().with("login", name)
}
