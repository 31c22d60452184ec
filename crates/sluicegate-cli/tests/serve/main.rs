//! `sluicegate serve`, run as its users run it.

mod api;
mod connections;
mod crowds;
mod disconnects;
mod docs;
mod drain;
mod exactness;
mod forwarding;
mod grpc;
mod guards;
mod hops;
mod limiting;
mod logs;
mod protocols;
mod reload;
mod start;
mod streams;
#[path = "../support/mod.rs"]
mod support;
mod tickets;
mod true_costs;
mod upstream_failures;
mod waiting;
mod wire;
