//! What the limiter counts about itself.
//!
//! With the `metrics` feature, `Limiter::metrics` gives it to Prometheus, and `Limiter::snapshot` to your own code.
//! Without it, a decision records nothing.

#[cfg(feature = "metrics")]
mod counters;
#[cfg(not(feature = "metrics"))]
mod disabled;
#[cfg(any(feature = "metrics", feature = "redis"))]
mod histogram;
#[cfg(feature = "metrics")]
mod prometheus;
#[cfg(feature = "metrics")]
mod recorder;
#[cfg(all(feature = "metrics", feature = "redis"))]
mod redis;
#[cfg(feature = "metrics")]
mod snapshot;
#[cfg(test)]
#[cfg(feature = "metrics")]
mod tests;
#[cfg(feature = "metrics")]
mod text;

#[cfg(not(feature = "metrics"))]
pub(crate) use self::disabled::{Metrics, PolicyMetrics};
#[cfg(any(feature = "metrics", feature = "redis"))]
pub(crate) use self::histogram::{Buckets, Histogram};
#[cfg(feature = "metrics")]
pub(crate) use self::recorder::{Metrics, PolicyMetrics};
#[cfg(feature = "metrics")]
pub use self::snapshot::{Counts, Snapshot, StoreHealth};
