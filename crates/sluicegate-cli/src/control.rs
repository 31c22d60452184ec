//! The control port.

mod problem;
mod routes;

pub(crate) use self::problem::{JsonBody, Problem};
pub(crate) use self::routes::Routes;
