//! The schema and the reference are held to the parser, whose messages list the keys and the values that it takes.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sluicegate::Policy;

use crate::run;

/// A table of fixed keys: where the schema has it, where a policy has it, and companions that some keys need.
struct Table {
    pointer: &'static str,
    keys: &'static [&'static str],
    companions: Value,
}

fn tables() -> [Table; 10] {
    let table = |pointer, keys, companions| Table { pointer, keys, companions };
    let rate = |algorithm| json!({"rate": "1/day", "algorithm": algorithm});
    [
        table("", &[], json!([{}])),
        table(
            "/definitions/limit",
            &["limits", "a"],
            json!([{}, {"concurrency": 1}, rate("token-bucket"), rate("fixed-window")]),
        ),
        table(
            "/definitions/price",
            &["prices"],
            json!([{"when": {"path": "/"}, "cost": 1}, {"when": {"path": "/"}, "cost": {"tokens": 1}, "actual": {"tokens": "a"}}]),
        ),
        table(
            "/definitions/attribute",
            &["attributes", "a"],
            json!([{}, {"trust": "client"}, {"trust": "client", "query": "q"}]),
        ),
        table("/definitions/value", &["block", "path"], json!([{}])),
        table("/definitions/accounts", &["accounts"], json!([{}])),
        table(
            "/definitions/store",
            &["store"],
            json!([{"sentinel_password_env": "A"}, {"cert_file": "a", "key_file": "b"}]),
        ),
        table("/definitions/http", &["http"], json!([{"refusal_body": "a"}, {}])),
        table("/definitions/jwt", &["jwt"], json!([{}, {"secret_env": "A"}])),
        table("/definitions/events", &["events"], json!([{"webhook_url": "https://example.com/", "secret_env": "A"}])),
    ]
}

impl Table {
    /// A policy that the parser takes and that has `key = value` in this table, or else the last message.
    fn policy_with(&self, key: &str, value: &Value) -> Result<Value, String> {
        let mut message = String::new();
        for companions in self.companions.as_array().unwrap() {
            let mut policy = json!({"limits": {"z": {"rate": "1/s"}}});
            let table = self.keys.iter().fold(&mut policy, |table, key| &mut table[key]);
            if !self.keys.is_empty() {
                *table = companions.clone();
            }
            table[key] = value.clone();
            match Policy::from_json(&policy.to_string()) {
                Ok(_) => return Ok(policy),
                Err(error) => message = error.to_string(),
            }
        }
        Err(message)
    }

    /// The words that the parser offers in place of `key = "?"`.
    fn offered(&self, key: &str) -> BTreeSet<String> {
        let message = self.policy_with(key, &json!("?")).err().filter(|message| message.contains(": unknown "));
        message.unwrap_or_default().split('`').skip(1).step_by(2).map(String::from).collect()
    }

    fn properties<'a>(&self, schema: &'a Value) -> &'a serde_json::Map<String, Value> {
        schema.pointer(self.pointer).unwrap()["properties"].as_object().unwrap()
    }
}

fn schema() -> Value {
    serde_json::from_str(&run(&[], &["validate", "--schema"]).out).unwrap()
}

fn validator() -> impl Fn(&Value) -> Result<(), String> {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:policy", schema()).unwrap();
    let index = compiler.compile("urn:policy", &mut schemas).unwrap();
    move |policy| schemas.validate(policy, index).map_err(|error| format!("{error:#}"))
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_default()
}

#[test]
fn the_schema_and_the_reference_have_exactly_the_parsers_keys_and_choices() {
    let (schema, reference) = (schema(), fs::read_to_string(in_repository("docs/policy.md")).unwrap());
    for table in tables() {
        let properties = table.properties(&schema);
        assert_eq!(table.offered("?"), properties.keys().cloned().collect());
        for (key, property) in properties {
            let choices = [list(&property["enum"]), list(&property["items"]["enum"])].concat();
            let choices: BTreeSet<_> = choices.iter().map(|choice| choice.as_str().unwrap().to_owned()).collect();
            assert_eq!(table.offered(key), choices, "{key}");

            let spellings = [format!("`{key}`"), format!("{key} = "), format!("[{key}]"), format!("[{key}.")];
            assert!(spellings.iter().any(|spelling| reference.contains(spelling)), "the reference lacks {key}");
            assert!(choices.iter().all(|choice| reference.contains(&format!("\"{choice}\""))), "{choices:?}");
        }
    }
}

#[test]
fn what_the_schema_suggests_passes_both() {
    let (schema, validate) = (schema(), validator());
    for table in tables() {
        for (key, property) in table.properties(&schema) {
            let mut values = [list(&property["examples"]), list(&property["enum"])].concat();
            values.extend(["default", "minimum", "maximum"].iter().filter_map(|word| property.get(word).cloned()));
            values.extend((property["type"] == "boolean").then_some(json!(true)));
            assert!(!values.is_empty() || table.keys.is_empty(), "{key} has no example");
            for value in values {
                let policy = table.policy_with(key, &value).unwrap_or_else(|error| panic!("{value}: {error}"));
                assert_eq!(validate(&policy), Ok(()), "{policy}");
            }
            for (bound, step) in [("minimum", -1), ("maximum", 1)] {
                let past = property[bound].as_i64().map(|bound| json!(bound + step));
                assert!(past.is_none_or(|past| table.policy_with(key, &past).is_err()), "the {bound} of {key}");
            }
        }
    }
}

#[test]
fn the_schema_passes_the_recipes_and_fails_mistakes() {
    let validate = validator();
    let files = fs::read_dir(in_repository("examples/recipes")).unwrap().map(|entry| entry.unwrap().path());
    let recipes: Vec<_> = files.filter(|path| path.extension().is_some_and(|end| end == "toml")).collect();
    assert_eq!(recipes.len(), 10);
    for path in recipes.into_iter().chain([in_repository("crates/sluicegate/tests/policy/example.toml")]) {
        assert_eq!(validate(&toml::from_str(&fs::read_to_string(path).unwrap()).unwrap()), Ok(()));
    }
    for limit in [json!({}), json!({"rate": "1/s", "pre": "ip"}), json!({"rate": {"pro": "1/s"}}), json!({"rate": 5})] {
        assert!(validate(&json!({"limits": {"api": limit}})).is_err(), "{limit}");
    }
}
