//! One file for each subcommand.

pub(crate) mod admin;
pub(crate) mod explain;
pub(crate) mod serve;
pub(crate) mod validate;
