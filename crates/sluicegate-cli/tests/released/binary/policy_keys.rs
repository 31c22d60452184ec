//! Written against release 0.1.0, and never edited to pass: if it fails, mend the binary.
//!
//! The keys of a policy, with their choices and defaults.

use serde_json::Value;

use super::{Facts, assert_kept, printed};
use crate::support::binary;

#[test]
fn every_released_policy_key_is_in_the_schema() {
    let schema = serde_json::from_str(&printed(binary().args(["validate", "--schema"]))).unwrap();
    let mut facts = Facts::new();
    read_schema(&schema, &schema, "", &mut facts);
    assert_kept("policy-keys.txt", &facts);
}

#[test]
fn a_policy_with_the_released_keys_is_valid() {
    let mut validate = binary();
    validate.args(["validate", "keys.toml"]).env("JWT_SECRET", "thirty-two bytes, or a few more than that");
    assert!(printed(&mut validate).contains("quota"));
}

/// `key` is where `part` applies, such as `limits.*.rate`. A list has the key of its items.
fn read_schema(schema: &Value, part: &Value, key: &str, facts: &mut Facts) {
    let child = |name: &str| if key.is_empty() { name.into() } else { format!("{key}.{name}") };
    for (word, value) in part.as_object().into_iter().flatten() {
        let list = value.as_array().into_iter().flatten();
        match word.as_str() {
            "$ref" => read_schema(schema, schema.pointer(&value.as_str().unwrap()[1..]).unwrap(), key, facts),
            "allOf" | "anyOf" | "oneOf" => list.for_each(|part| read_schema(schema, part, key, facts)),
            "items" => read_schema(schema, value, key, facts),
            "additionalProperties" => read_schema(schema, value, &child("*"), facts),
            "properties" => {
                for (name, part) in value.as_object().unwrap() {
                    facts.insert(child(name));
                    read_schema(schema, part, &child(name), facts);
                }
            }
            "enum" => facts.extend(list.map(|choice| format!("{key} may be {choice}"))),
            "default" => facts.extend([format!("{key} is {value} by default")]),
            _ => {}
        }
    }
}
