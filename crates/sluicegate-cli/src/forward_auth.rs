//! Checks on behalf of nginx, Traefik and Caddy.

use crate::control::Routes;

/// Mounted under the decision guard.
pub(crate) fn routes() -> Routes {
    Routes::new("{}")
}
