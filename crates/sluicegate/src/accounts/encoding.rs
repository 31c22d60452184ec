//! A record as a field and its value, in Redis and in a file alike. See `docs/stored-format.md`.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::identity::Digest;
use super::{Account, Identity, Record};

/// Bytes, so that one record which is not text does not spoil the reply for the others.
pub(super) type Field = (Vec<u8>, Vec<u8>);

/// The first release warns of a kind of record that it does not know, but takes a ban whose value is no number for one
/// that was lifted. So later kinds pass for bans, of an attribute in capitals, which no real one has.
const LABEL: &str = "ban:LABEL";
const PAUSE: &str = "ban:PAUSE";

#[derive(Serialize, Deserialize)]
struct Stored {
    label: SmolStr,
    #[serde(deserialize_with = "Account::from_any_version")]
    account: Account,
}

#[derive(Serialize, Deserialize)]
struct Label {
    label: SmolStr,
}

#[derive(Serialize, Deserialize)]
struct Pause {
    until: u64,
}

/// A record's field, and its value, which is empty if the record is removed.
pub(super) fn encode(identity: &Identity, record: Record) -> (String, String) {
    let label = identity.label.clone();
    let (kind, value) = match record {
        Record::Account(account) => ("account", account.map(|account| json(&Stored { label, account }))),
        Record::Ban(until) => ("ban", until.map(|until| until.to_string())),
        Record::BanLabel(is_kept) => (LABEL, is_kept.then(|| json(&Label { label }))),
        Record::Pause(until) => (PAUSE, until.map(|until| json(&Pause { until }))),
    };
    (format!("{kind}:{}:{}", identity.attribute, identity.digest.hex()), value.unwrap_or_default())
}

pub(super) fn decode((field, value): &Field) -> Option<(Identity, Record)> {
    let field = &*String::from_utf8_lossy(field);
    let parse = || {
        let value = str::from_utf8(value).ok()?;
        let of_kind = |kind| Some((kind, field.strip_prefix(kind)?.strip_prefix(':')?));
        let (kind, rest) = ["account", LABEL, PAUSE, "ban"].into_iter().find_map(of_kind)?;
        let (attribute, digest) = rest.rsplit_once(':')?;
        let (label, record) = match (kind, value) {
            ("account", "") => (SmolStr::default(), Record::Account(None)),
            ("account", _) => serde_json::from_str(value)
                .ok()
                .map(|Stored { label, account }| (label, Record::Account(Some(account))))?,
            (LABEL, "") => (SmolStr::default(), Record::BanLabel(false)),
            (LABEL, _) => (serde_json::from_str::<Label>(value).ok()?.label, Record::BanLabel(true)),
            (PAUSE, "") => (SmolStr::default(), Record::Pause(None)),
            (PAUSE, _) => (SmolStr::default(), Record::Pause(Some(serde_json::from_str::<Pause>(value).ok()?.until))),
            _ => (SmolStr::default(), Record::Ban(value.parse().ok())),
        };
        Some((Identity { attribute: attribute.into(), digest: Digest::from_hex(digest)?, label }, record))
    };
    let record = parse();
    if record.is_none() {
        tracing::warn!(field, "a stored account cannot be read by this version, and is ignored");
    }
    record
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("text keys make JSON")
}
