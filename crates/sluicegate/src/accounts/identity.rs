//! Whose an account or a ban is. Values are kept only as digests, and as labels that are safe to show.

use std::ops::RangeInclusive;

use sha2::{Digest as _, Sha256};
use smol_str::{SmolStr, StrExt, format_smolstr};

use crate::bounds::MAX_ATTRIBUTE_BYTES;
use crate::policy::{Source, Trust};
use crate::shown::shown;
use crate::{Error, Policy};

/// SHA-256, because that is how billing systems export keys. As two big-endian numbers it sorts as its bytes do, and
/// compares several times faster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Digest(u128, u128);

impl Digest {
    pub(super) fn from_bytes(bytes: [u8; 32]) -> Self {
        let half = |start: usize| u128::from_be_bytes(std::array::from_fn(|n| bytes[start + n]));
        Self(half(0), half(16))
    }

    pub(super) fn from_hex(digits: &str) -> Option<Self> {
        hex::FromHex::from_hex(digits).ok().map(Self::from_bytes)
    }

    pub(super) fn hex(&self) -> String {
        hex::encode([self.0, self.1].map(u128::to_be_bytes).as_flattened())
    }
}

const DIGEST_PREFIX: &str = "sha256:";
/// How many of a digest's hex digits stand for a credential.
const MASK_DIGITS: usize = 12;
/// A longer value is no name, and is kept as a credential is.
const MAX_NAME_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Identity {
    pub(crate) attribute: SmolStr,
    pub(super) digest: Digest,
    pub(crate) label: SmolStr,
}

impl Identity {
    /// `value` is in clear, or is `sha256:` and a digest in hex.
    pub(crate) fn new(policy: &Policy, attribute: &str, value: &str) -> Result<Self, Error> {
        let attribute = attribute.to_ascii_lowercase_smolstr();
        if attribute.is_empty() || value.is_empty() || attribute.len().max(value.len()) > MAX_ATTRIBUTE_BYTES {
            return Err(Error::input(format!(
                "name an attribute and its value, each of 1 to {MAX_ATTRIBUTE_BYTES} bytes"
            )));
        }
        if let Some(Source::FirstOf(choices)) = policy.attribute(&attribute).map(|rule| &rule.source) {
            let attribute = shown(&attribute);
            return Err(Error::input(format!(
                "`{attribute}` is a `first_of`; name one of its parts: {}",
                choices.join(", ")
            )));
        }
        if let Some(digest) = parse_digest(value) {
            return Ok(Self { attribute, digest, label: masked(&digest) });
        }
        let value = policy.normal_value(&attribute, value);
        let digest = digest(&value);
        let label = if policy.is_credential(&attribute) { masked(&digest) } else { value.as_ref().into() };
        Ok(Self { attribute, digest, label })
    }

    /// A label that was stored under an earlier policy is masked if the attribute has since become a credential.
    #[cfg(feature = "metrics")]
    pub(crate) fn shown_under(self, policy: &Policy) -> Self {
        if policy.is_credential(&self.attribute) { Self { label: masked(&self.digest), ..self } } else { self }
    }

    /// Whether the label says more than the digest does.
    pub(super) fn is_named(&self) -> bool {
        self.label != masked(&self.digest)
    }
}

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

pub(super) fn digest(value: &str) -> Digest {
    Digest::from_bytes(Sha256::digest(value).into())
}

pub(super) fn id(digest: &Digest) -> String {
    format!("{DIGEST_PREFIX}{}", digest.hex())
}

pub(crate) fn parse_digest(id: &str) -> Option<Digest> {
    let (_, digits) =
        id.split_at_checked(DIGEST_PREFIX.len()).filter(|(start, _)| start.eq_ignore_ascii_case(DIGEST_PREFIX))?;
    Digest::from_hex(digits)
}

/// The digests that a masked credential could stand for.
pub(crate) fn parse_mask(mask: &str) -> Option<RangeInclusive<Digest>> {
    let padded = |digit: &str| parse_digest(&(mask.to_owned() + &digit.repeat(64 - MASK_DIGITS)));
    (mask.len() == DIGEST_PREFIX.len() + MASK_DIGITS).then(|| Some(padded("0")?..=padded("f")?))?
}

pub(super) fn masked(digest: &Digest) -> SmolStr {
    format_smolstr!("{DIGEST_PREFIX}{}", &digest.hex()[..MASK_DIGITS])
}
