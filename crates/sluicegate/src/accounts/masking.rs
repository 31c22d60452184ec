//! Which values are credentials, and what people and other instances are shown in their place.

use smol_str::SmolStr;

use super::identity::{DIGEST_PREFIX, digest, id, masked, parse_digest, parse_mask};
use crate::Policy;
use crate::policy::{Source, Trust};

/// A longer value is no name, and is kept as a credential is.
const MAX_NAME_BYTES: usize = 256;

impl Policy {
    /// A value, already in its normal form, as people may be shown it.
    pub(crate) fn label(&self, attribute: &str, value: &str) -> SmolStr {
        if self.is_credential(attribute) { masked(&digest(value)) } else { value.into() }
    }

    /// The same for a record that is kept for long, where a value that is too long for a name is masked too.
    pub(crate) fn short_label(&self, attribute: &str, value: &str) -> SmolStr {
        match value.len() {
            0 => SmolStr::default(),
            1..=MAX_NAME_BYTES => self.label(attribute, value),
            _ => masked(&digest(value)),
        }
    }

    /// The same as [`short_label`](Self::short_label), for a value that may be an id, or masked already.
    pub(crate) fn shown(&self, attribute: &str, value: &str) -> SmolStr {
        match parse_digest(value) {
            Some(digest) => masked(&digest),
            None if parse_mask(value).is_some() => value.into(),
            None => self.short_label(attribute, value),
        }
    }

    /// The same for a value as an operator typed it, which is not yet in its normal form.
    pub(crate) fn shown_as_given(&self, attribute: &str, value: &str) -> SmolStr {
        self.shown(attribute, &self.normal_value(attribute, value))
    }

    /// A value as other instances may be told it.
    pub(crate) fn value_or_id(&self, attribute: &str, value: &str) -> SmolStr {
        if self.needs_id(attribute, value) { id(&digest(value)).into() } else { value.into() }
    }

    /// One that looks like an id gets an id of its own, so that no client can pose as another.
    pub(crate) fn needs_id(&self, attribute: &str, value: &str) -> bool {
        let is_like_an_id =
            value.get(..DIGEST_PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(DIGEST_PREFIX));
        is_like_an_id || value.len() > MAX_NAME_BYTES || self.is_credential(attribute)
    }

    /// Whether knowing a value could be enough to pass for its owner, going by its name and where it is read from.
    #[doc(hidden)]
    pub fn is_credential(&self, attribute: &str) -> bool {
        const SECRETS: [&str; 9] =
            ["key", "token", "secret", "passw", "auth", "credential", "session", "cookie", "bearer"];
        // Names are short, and `contains` would spend longer on getting ready than on looking.
        let sounds_secret = |name: &str| {
            (0..name.len()).any(|at| SECRETS.iter().any(|word| name.as_bytes()[at..].starts_with(word.as_bytes())))
        };
        sounds_secret(attribute)
            || self.masks.as_ref().is_some_and(|masks| masks(attribute))
            || self.attribute(attribute).is_some_and(|rule| match &rule.source {
                // A path is in every access log already.
                Source::PathParameter { .. } => false,
                _ if rule.trust == Some(Trust::Accounts) => true,
                Source::Bearer | Source::HeaderOrBearer(_) | Source::Cookie(_) => true,
                Source::Header(name) => sounds_secret(name.as_str()),
                Source::Query(name) => sounds_secret(&name.to_ascii_lowercase()),
                Source::JsonField(keys) | Source::BodyField(keys) => {
                    keys.iter().any(|key| sounds_secret(&key.to_ascii_lowercase()))
                }
                _ => false,
            })
    }
}
