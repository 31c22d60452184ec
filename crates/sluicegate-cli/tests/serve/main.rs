//! `sluicegate serve`, run as its users run it.

#[path = "../support/mod.rs"]
mod support;
