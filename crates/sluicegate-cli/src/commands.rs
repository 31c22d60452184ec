//! One file for each subcommand, and the flags that they share.

pub(crate) mod admin;
pub(crate) mod doctor;
pub(crate) mod explain;
pub(crate) mod rates;
pub(crate) mod serve;
pub(crate) mod validate;
