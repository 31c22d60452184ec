//! HTTP as a front door, seen from outside: through the tower layer, in front of an axum app.

#![cfg(feature = "tower")]
#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails")]

mod address;
mod examples;
mod form_body;
mod identity;
mod json_body;
#[cfg(feature = "jwt")]
mod jwt;
mod layer;
mod pauses;
mod prompts;
mod replies;
mod support;
mod tickets;
mod true_costs;
