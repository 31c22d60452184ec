//! Counters in Redis.

mod layout;
mod script;
