//! The control port of a limiter.

use std::net::SocketAddr;

use sluicegate::Limiter;
use sluicegate::control::{Control, Serving};
use tokio::runtime::Runtime;

use crate::answer::Failure;

/// Dropping it frees the port, so a worker thread that is ended leaves none behind.
pub(crate) struct Port {
    serving: Option<Serving>,
    runtime: &'static Runtime,
}

impl Port {
    pub(crate) fn open(
        limiter: &Limiter,
        address: &str,
        runtime: &'static Runtime,
    ) -> Result<(Self, SocketAddr), Failure> {
        let _context = runtime.enter();
        let serving = Control::new(limiter.clone()).and_then(|control| control.serve(address));
        let serving = serving.map_err(|error| Failure::input(error).at_set_up())?;
        let address = serving.address();
        Ok((Self { serving: Some(serving), runtime }, address))
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        if let Some(serving) = self.serving.take() {
            self.runtime.block_on(serving.close());
        }
    }
}
