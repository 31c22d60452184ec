//! The `[events]` table of a policy.

use http::Uri;

/// It has no `Debug`, since the URL's path or query may hold a secret.
#[derive(Clone, PartialEq)]
pub(crate) struct WebhookSettings {
    pub(crate) url: Uri,
    /// The name of the variable that holds the signing secret.
    pub(crate) secret_env: String,
}
