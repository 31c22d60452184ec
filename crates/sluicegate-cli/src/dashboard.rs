//! The dashboard's page.

use crate::server::Server;

/// Mounted under the `Host` guard, with no token.
pub(crate) fn routes() -> axum::Router<Server> {
    axum::Router::new()
}
