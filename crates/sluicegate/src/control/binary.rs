//! What `sluicegate serve` needs to put its own routes on the same port, behind the same kind of guards.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use serde_json::Value;

pub use super::browser::Hosts;
use super::guard::Exposure;
pub use super::guard::{ACTOR_HEADER, is_loopback};
pub use super::openapi::{fill_in, guard_described};
pub use super::problem::{JsonBody, Problem};
pub use super::secret::Secret;
pub use super::tokens::token_to_send;
use super::{Control, router};
use crate::{Error, Limiter};

/// What only the process around the limiter knows.
pub trait Process: Send + Sync + 'static {
    /// Whether it was told to stop.
    fn is_draining(&self) -> bool;
    /// Why the files on disk are not in force.
    fn reload_error(&self) -> Option<String>;
    /// More lines for `/metrics`.
    fn metrics(&self) -> String;
}

/// As [`Control::new`], but with the names of a flag, which beats its variable.
pub fn control(limiter: Limiter, hosts: &[String]) -> Result<Control, Error> {
    Control::with_hosts(limiter, hosts.into())
}

/// The whole of a port bound to `address`: the control plane, and `own` routes with their part of the OpenAPI document.
pub fn router(control: Control, address: SocketAddr, process: impl Process, own: Router, described: &Value) -> Router {
    let control = Control { exposure: Exposure::of_port(address), process: Some(Arc::new(process)), ..control };
    router::build(control, own, described)
}

/// Says how to open the admin API, if it is closed on a port bound to `address`.
pub fn closed_on(control: &Control, address: SocketAddr) -> Option<&'static str> {
    Control { exposure: Exposure::of_port(address), ..control.clone() }.closed()
}
