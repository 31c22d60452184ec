//! `sluicegate serve`, run as its users run it.

mod api;
mod connections;
mod docs;
mod drain;
mod exactness;
mod forwarding;
mod guards;
mod limiting;
mod logs;
mod protocols;
mod reload;
mod start;
#[path = "../support/mod.rs"]
mod support;
mod tickets;
mod upstream_failures;
mod wire;
