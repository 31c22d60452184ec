//! An account or a ban as a field and its value, in Redis and in a file alike. See `docs/stored-format.md`.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::identity::Digest;
use super::{Account, Identity, Record};

/// Bytes, so that one record which is not text does not spoil the reply for the others.
pub(super) type Field = (Vec<u8>, Vec<u8>);

#[derive(Serialize, Deserialize)]
struct Stored {
    label: SmolStr,
    #[serde(deserialize_with = "Account::from_any_version")]
    account: Account,
}

/// A record's field, and its value, which is empty if the record is removed.
pub(super) fn encode(identity: &Identity, record: Record) -> (String, String) {
    let json = |account| {
        serde_json::to_string(&Stored { label: identity.label.clone(), account }).expect("text keys make JSON")
    };
    let (kind, value) = match record {
        Record::Account(account) => ("account", account.map(json)),
        Record::Ban(until) => ("ban", until.map(|until| until.to_string())),
    };
    (format!("{kind}:{}:{}", identity.attribute, identity.digest.hex()), value.unwrap_or_default())
}

pub(super) fn decode((field, value): &Field) -> Option<(Identity, Record)> {
    let field = &*String::from_utf8_lossy(field);
    let parse = || {
        let value = str::from_utf8(value).ok()?;
        let (kind, rest) = field.split_once(':')?;
        let (attribute, digest) = rest.rsplit_once(':')?;
        let (label, record) = match (kind, value) {
            ("account", "") => (SmolStr::default(), Record::Account(None)),
            ("account", _) => serde_json::from_str(value)
                .ok()
                .map(|Stored { label, account }| (label, Record::Account(Some(account))))?,
            ("ban", _) => (SmolStr::default(), Record::Ban(value.parse().ok())),
            _ => return None,
        };
        Some((Identity { attribute: attribute.into(), digest: Digest::from_hex(digest)?, label }, record))
    };
    let record = parse();
    if record.is_none() {
        tracing::warn!(field, "a stored account cannot be read by this version, and is ignored");
    }
    record
}
