//! An exact rate limiter for SaaS APIs, in memory or shared through Redis.
//!
//! A [`Policy`] says what to limit. A [`Limiter`] turns each [`Request`] into a [`Decision`].
//!
//! ```
//! use sluicegate::{Limiter, Request};
//!
//! # #[tokio::main] async fn main() -> Result<(), sluicegate::Error> {
//! let limiter = Limiter::new(r#"limits.api = { per = "user", rate = "1/min" }"#.parse()?)?;
//! let request = Request::new().with("user", "u1");
//! assert!(limiter.check(&request).await?.allowed());
//! assert!(!limiter.check(&request).await?.allowed());
//! # Ok(()) }
//! ```
//!
//! [`http`] has the tower layer, and the parts to put a limiter in front of any other HTTP server.
//!
//! | Feature | Adds |
//! |---|---|
//! | `redis` | Limits shared through Redis or Valkey: one node, Cluster or Sentinel. It turns on `metrics` |
//! | `file` | Counters, accounts and bans kept in a file, so that they outlast a restart |
//! | `tower` | The layer for axum and other tower servers |
//! | `jwt` | Attributes from a verified bearer JWT |
//! | `metrics` | Metrics for Prometheus, top clients, look-ups and the list of bans |
//! | `control` | The dashboard and the admin API, on a port of their own or inside an axum app. It turns on `metrics` |
//! | `webhook` | Delivery of [events](Event) to the policy's `events.webhook_url` |

#![forbid(unsafe_code)]

mod accounts;
mod advice;
mod algorithm;
mod bounds;
mod clock;
pub mod control;
mod cost;
mod decimal;
mod decision;
mod error;
mod events;
mod fingerprint;
#[cfg(any(feature = "metrics", feature = "redis"))]
mod histogram;
pub mod http;
#[cfg(any(feature = "jwt", feature = "webhook"))]
mod https;
mod limiter;
pub mod metrics;
mod policy;
mod random;
mod rate;
#[cfg_attr(not(feature = "metrics"), path = "recorder/disabled.rs")]
mod recorder;
mod request;
mod shown;
mod store;
mod tally;
mod ticket;
mod units;

pub use self::accounts::{Account, AccountUpdate, ListedAccount};
pub use self::algorithm::Algorithm;
pub use self::clock::Clock;
pub use self::decision::{Decision, LimitDecision, Reason};
pub use self::error::{Error, ErrorKind};
pub use self::events::{Event, EventQuery, acting_as};
pub use self::limiter::{
    Accounts, BoundLimit, Client, Explanation, Grant, Granted, Guard, Limiter, Observer, Pause, Report, ReportQuery,
    ReportRow,
};
#[cfg(feature = "metrics")]
pub use self::limiter::{Ban, Bans, LookUp, Top, TopClient};
#[doc(hidden)]
pub use self::limiter::{Step, Waiter};
pub use self::policy::{LimitBuilder, LimitInfo, Policy, PolicyBuilder, PriceBuilder};
pub use self::rate::Rate;
pub use self::request::Request;
#[cfg(feature = "redis")]
pub use self::store::StoreReport;
pub use self::ticket::{Settlement, Ticket};
pub use self::units::parse_duration;
