//! Which store `store.url` names, and whether that outlasts a restart.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::spelling::joined;
use super::{Limit, Policy, StoreSettings, StoreUrl};
use crate::algorithm::Algorithm;
use crate::bounds::DAY_MS;

impl StoreSettings {
    /// A file's relative path starts from `folder`. The error says what to write instead.
    pub(super) fn set_url(&mut self, text: &str, folder: &Path) -> Result<(), String> {
        (self.url, self.file) = match text.trim().split_once(':') {
            Some((scheme, path)) if scheme.eq_ignore_ascii_case("file") => (None, Some(folder.join(file_path(path)?))),
            _ => (StoreUrl::parse(text)?, None),
        };
        Ok(())
    }

    /// Whether what it holds outlasts the process.
    pub(crate) fn is_durable(&self) -> bool {
        self.url.is_some() || self.file.is_some()
    }
}

/// What follows `file:` is a path as it stands, unless it is the rest of a URL such as `file:///data/my%20limits.db`.
fn file_path(text: &str) -> Result<PathBuf, &'static str> {
    let path = match text.strip_prefix("//") {
        Some(path) => percent_decode_str(path).decode_utf8().ok().filter(|path| path.starts_with('/')),
        None => Some(text.trim_start().into()),
    };
    let path = path.filter(|path| !path.is_empty() && !path.ends_with('/') && !path.contains(char::is_control));
    path.map(|path| path.as_ref().into())
        .ok_or("write `file:` and a file's path, as in \"file:sluicegate.db\" or \"file:/var/lib/sluicegate/store.db\"")
}

impl Policy {
    /// A sentence on the limits of a day or more that are kept only in memory, if there are any.
    ///
    /// It is not among the [warnings](Self::warnings), since the store may be given only when the policy is served.
    #[doc(hidden)]
    pub fn restart_note(&self) -> Option<String> {
        let is_quota = |limit: &&Limit| {
            let is_long =
                limit.rates().any(|rate| rate.0.is_some_and(|(n, window)| n > 0 && window.nominal_ms() >= DAY_MS));
            limit.metering.is_some() || (is_long && !limit.shadow && limit.algorithm != Algorithm::Concurrency)
        };
        let quotas: Vec<_> = self.limits.iter().filter(is_quota).map(|limit| format!("`{}`", limit.name)).collect();
        (!quotas.is_empty() && !self.store.is_durable()).then(|| {
            format!(
                "a quota of a day or more is only in memory, so a restart forgets what was used under {}; to keep it, \
                 set the store (`store.url` or --store) to \"file:sluicegate.db\" or to a Redis",
                joined(quotas, "and")
            )
        })
    }
}
