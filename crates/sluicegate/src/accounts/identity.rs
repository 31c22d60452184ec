//! Whose an account or a ban is. Values are kept only as digests, and as labels that are safe to show.

use std::ops::RangeInclusive;

use sha2::{Digest as _, Sha256};
use smol_str::{SmolStr, StrExt, format_smolstr};

use crate::bounds::MAX_ATTRIBUTE_BYTES;
use crate::policy::Source;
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

pub(super) const DIGEST_PREFIX: &str = "sha256:";
/// How many of a digest's hex digits stand for a credential.
const MASK_DIGITS: usize = 12;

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
