//! What becomes of a request when the app might see another value for an attribute than we do.
//!
//! A client must gain nothing by making a value doubtful, and lose nothing where no limit depends on it.

use http::StatusCode;

use super::dependence::Dependence;
use super::{HttpPolicy, Incoming, Rejection, body};
use crate::bounds::MAX_ATTRIBUTE_BYTES;
use crate::policy::{AttributeRule, Source, Trust};

/// The value of an attribute that could not be read, so that all such requests share one counter.
const UNREADABLE: &str = "(unreadable)";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Doubt {
    /// It was sent twice, with different values.
    Repeated,
    /// The body is longer than `max_body`.
    Oversized,
    /// It is not in the form that its source calls for, as when a body is not a JSON object.
    Unreadable,
    /// It is too long to be kept whole, and a pattern must see all of it.
    TooLong,
    /// It is a segment of the path, and which one depends on whether the app resolves dot segments.
    Ambiguous,
}

impl HttpPolicy {
    /// The value to count the request under, or why it is turned away.
    #[cold]
    pub(super) fn in_doubt(
        &self,
        doubt: Doubt,
        rule: &AttributeRule,
        dependence: Dependence,
        incoming: &Incoming<'_>,
    ) -> Result<Option<String>, Rejection> {
        if dependence == Dependence::Nothing {
            return Ok(None);
        }
        if rule.source.is_in_body() && incoming.body.is_none() {
            self.warned.of_unreadable.call_once(|| {
                let name = &rule.name;
                tracing::warn!("`{name}` is never readable; map requests to `axum::body::Body` before the layer");
            });
        }
        // With `trust = "accounts"` the shared value would be dropped as unknown, and the request would escape the limit.
        let may_share = doubt == Doubt::Unreadable
            && rule.trust != Some(Trust::Accounts)
            && !matches!(rule.source, Source::BodyField(_));
        // A client that sends the field in a form can be told from the others, and must not share their counter.
        if may_share
            && dependence < Dependence::Condition
            && let Source::JsonField(keys) = &rule.source
            && let Ok(Some(value)) = body::field(incoming, keys, self.max_body(incoming))
        {
            return Ok(Some(value.into_owned()));
        }
        match dependence {
            Dependence::Noted => Ok(Some(UNREADABLE.into())),
            Dependence::Counter if may_share => {
                self.warn_of_shared_counter(rule);
                Ok(Some(UNREADABLE.into()))
            }
            _ => Err(self.turn_away(doubt, rule, incoming)),
        }
    }

    fn warn_of_shared_counter(&self, AttributeRule { name, source, .. }: &AttributeRule) {
        self.warned.of_unreadable.call_once(|| {
            let cure = match source {
                Source::JsonField(_) => "write `body` in place of `json`",
                _ => "give the limit on_missing = \"deny\"",
            };
            tracing::warn!(
                "a request's `{name}` cannot be read, and all such requests share one counter; to refuse them, {cure}"
            );
        });
    }

    fn turn_away(&self, doubt: Doubt, rule: &AttributeRule, incoming: &Incoming<'_>) -> Rejection {
        let AttributeRule { name, source, .. } = rule;
        let detail = match (doubt, source) {
            (Doubt::Repeated, _) => format!("the request gives two values for {name}; send one"),
            (Doubt::Oversized, _) => return Rejection::too_large(self.max_body(incoming)),
            (Doubt::TooLong, _) => format!("{name} may be {MAX_ATTRIBUTE_BYTES} bytes at most"),
            (Doubt::Ambiguous, _) => format!("the path gives two values for {name}; send it without `.` or `..`"),
            (Doubt::Unreadable, Source::BasicUser) => "the Basic credentials are not Base64".to_owned(),
            (Doubt::Unreadable, Source::BodyField(_)) => {
                format!("cannot read {name}; send it as one value in a JSON object or a form, in UTF-8, uncompressed")
            }
            (Doubt::Unreadable, _) => format!("cannot read {name}; send a JSON object in UTF-8, uncompressed"),
        };
        Rejection::new(StatusCode::BAD_REQUEST, detail)
    }
}
