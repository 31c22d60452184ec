//! What release 0.1.0 gave its users, as a program that uses the library and as lists of what the binary has.
//!
//! Nothing in this folder is ever edited to pass: a failure here is a break for those users, so mend the product.
//! The wording of messages is left free. A later release adds files of its own.

#![allow(clippy::unwrap_used, reason = "a helper of a test fails as the test would")]
#![allow(deprecated, reason = "a deprecated item must still work")]

mod binary;
mod library;
#[path = "../support/mod.rs"]
mod support;
