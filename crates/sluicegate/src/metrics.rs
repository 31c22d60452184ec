//! What the limiter counts about itself.
//!
//! With the `metrics` feature, `Limiter::metrics` gives it to Prometheus, and `Limiter::snapshot` to your own code.
//! Without it, a decision records nothing.

#![cfg(feature = "metrics")]

#[cfg(any(feature = "redis", feature = "webhook"))]
mod events;
mod prometheus;
#[cfg(feature = "redis")]
mod redis;
mod snapshot;
#[cfg(test)]
mod tests;
mod text;

pub use self::snapshot::{Counts, Snapshot, StoreHealth};
