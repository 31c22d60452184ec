//! Schemas of the library's types that write or read their JSON by hand, so that none can be derived.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Value;

use crate::accounts::BillingDay;
use crate::bounds::MAX_ATTRIBUTE_BYTES;
use crate::events::{Detail, Time};
use crate::request::Text;
use crate::{Event, Rate, Reason, ReportRow};

/// Gives a type a schema that is written wherever the type is used.
macro_rules! in_place {
    ($name:ident, $schema:tt) => {
        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

in_place!(Text, {"type": ["string", "integer", "null"], "maxLength": MAX_ATTRIBUTE_BYTES});
in_place!(Time, {"type": "string", "format": "date-time"});
in_place!(Rate, {"type": "string", "examples": ["100/min", "20/5s", "unlimited"]});
in_place!(BillingDay, {"type": ["integer", "string"]});

in_place!(Reason, {"enum": crate::recorder::REASONS.map(Reason::name)});

impl JsonSchema for Event {
    fn schema_name() -> Cow<'static, str> {
        "Event".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut kinds = Detail::json_schema(generator).to_value()["oneOf"].as_array().cloned().unwrap_or_default();
        let known: Vec<Value> = kinds.iter().map(|kind| kind["properties"]["type"]["const"].clone()).collect();
        let later = json_schema!({
            "description": "A type that a later release has added.",
            "properties": {"type": {"not": {"enum": known}}},
        });
        kinds.push(later.into());
        json_schema!({
            "description": "Also the body of a webhook. Later releases may add types and fields.",
            "type": "object",
            "required": ["id", "type", "timestamp"],
            "properties": {
                "id": {"type": "string"},
                "type": {"type": "string"},
                "timestamp": generator.subschema_for::<Time>(),
            },
            "oneOf": kinds,
        })
    }
}

impl JsonSchema for ReportRow {
    fn schema_name() -> Cow<'static, str> {
        "ReportRow".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        /// What one client used in one period.
        #[derive(JsonSchema)]
        #[expect(dead_code, reason = "only its schema is used")]
        struct Row {
            /// Its attributes, with credentials masked.
            client: BTreeMap<String, String>,
            period_start: Time,
            /// The first moment that is not in the period.
            period_end: Time,
            /// All that was admitted, after settlements. `included`, `credit` and `overage` add up to it.
            used: u64,
            /// The part within the rate.
            included: u64,
            /// The part that grants paid for.
            credit: u64,
            /// The part past both.
            overage: u64,
        }
        Row::json_schema(generator)
    }
}
