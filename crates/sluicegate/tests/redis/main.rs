//! The Redis store against real servers: every topology, and every way that they fail.
#![cfg(feature = "redis")]
#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper reports")]

mod access;
mod batching;
mod changes;
mod cluster;
mod counting;
mod data_loss;
mod degradation;
mod events;
mod fallback;
mod faults;
mod loading;
mod meters;
mod outages;
mod pauses;
mod polling;
mod proxies;
mod refusals;
mod scenarios;
mod support;
mod tickets;
mod tls;
mod traffic;
mod waiting;
mod write_back;
