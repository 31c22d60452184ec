//! The admin API and `/metrics`.

use crate::control::Routes;

/// Mounted under the admin guard.
pub(crate) fn routes() -> Routes {
    Routes::new("{}")
}

/// Mounted with no guard.
pub(crate) fn open_routes() -> Routes {
    Routes::new("{}")
}
