//! Written against release 0.1.0, and never edited to pass: if it fails, mend the library.
//!
//! Between them, these modules use every item of the library's documentation.

mod accounts;
mod decisions;
mod http;
mod policies;
mod signatures;
mod tickets;
mod traits;

use std::time::Duration;

use sluicegate::{Clock, Decision, Limiter, Request};

/// 2027-01-15T08:00:00Z.
const START_MS: u64 = 1_800_000_000_000;
const MINUTE: Duration = Duration::from_secs(60);

/// A limiter in memory, whose clock stands still.
fn limiter(policy: &str) -> Limiter {
    Limiter::with_clock(policy.parse().unwrap(), Clock::manual(START_MS)).unwrap()
}

fn user(name: &str) -> Request<'_> {
    Request::new().with("user", name)
}

fn remaining(decision: &Decision) -> Vec<u64> {
    decision.limits().map(|limit| limit.remaining()).collect()
}

/// What the client has left under each of its limits.
async fn left(limiter: &Limiter, client: &Request<'_>) -> Vec<u64> {
    remaining(&limiter.usage(client).await.unwrap())
}
