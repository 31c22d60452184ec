//! The dashboard's `replies.d.ts` is made from the OpenAPI document, so that `tsc` holds the page to the API.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{self, Sluicegate};

const FILE: &str = "crates/sluicegate/src/control/dashboard/replies.d.ts";
const COMMAND: &str = "UPDATE_TYPES=1 cargo test --workspace --all-features --test operate dashboard_types";

#[test]
fn the_pages_types_are_those_of_the_admin_api() {
    let types = declarations(Sluicegate::with_rate("1/s").start().openapi());
    if std::env::var_os("UPDATE_TYPES").is_some() {
        std::fs::write(support::repository(FILE), &types).unwrap();
    }
    assert!(crate::read(FILE) == types, "the admin API's replies have changed; run `{COMMAND}`");
}

/// Each admin route's reply, and the schemas that those refer to.
fn declarations(document: &Value) -> String {
    let mut writer = Writer { document, named: BTreeMap::new() };
    let mut routes = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let reply = operation.pointer("/responses/200/content/application~1json/schema");
            if let Some((route, reply)) = path.strip_prefix("/v1/admin/").zip(reply) {
                routes.push(format!("  '{} {route}': {};\n", method.to_uppercase(), writer.type_of(reply, "  ")));
            }
        }
    }
    routes.sort();
    let named: String = writer.named.iter().map(|(name, text)| format!("\nexport type {name} = {text};\n")).collect();
    let heading = format!("// The admin API's replies, generated from its OpenAPI document by:\n// {COMMAND}\n");
    format!("{heading}\nexport type Replies = {{\n{}}};\n{named}", routes.concat())
}

struct Writer<'a> {
    document: &'a Value,
    named: BTreeMap<String, String>,
}

impl Writer<'_> {
    fn type_of(&mut self, schema: &Value, indent: &str) -> String {
        if let Some(reference) = schema["$ref"].as_str() {
            let name = reference.rsplit('/').next().unwrap();
            let text = self.type_of(self.document.pointer(&reference[1..]).unwrap(), "");
            self.named.insert(name.into(), text);
            return name.into();
        }
        if let Some(values) = schema.get("const").map(std::slice::from_ref).or(list(&schema["enum"])) {
            return values.iter().map(Value::to_string).collect::<Vec<_>>().join(" | ");
        }
        let kinds = list(&schema["type"]).unwrap_or(std::slice::from_ref(&schema["type"]));
        let own: Vec<_> = kinds.iter().filter_map(|kind| Some(self.of_kind(kind.as_str()?, schema, indent))).collect();
        // The case that stands for the types of later releases would keep `tsc` from telling the others apart.
        let cases = list(&schema["oneOf"]).or(list(&schema["anyOf"])).unwrap_or_default().iter();
        let cases = cases.filter(|case| case.pointer("/properties/type/not").is_none());
        let cases: Vec<_> = cases.map(|case| self.type_of(case, indent)).collect();
        match (own.join(" | "), cases.join(" | ")) {
            (own, cases) if own.is_empty() && cases.is_empty() => "unknown".into(),
            (own, cases) if own.is_empty() || cases.is_empty() => own + &cases,
            (own, cases) => format!("({own}) & ({cases})"),
        }
    }

    fn of_kind(&mut self, kind: &str, schema: &Value, indent: &str) -> String {
        match (kind, schema["properties"].as_object()) {
            ("integer", _) => "number".into(),
            ("array", _) => format!("Array<{}>", self.type_of(&schema["items"], indent)),
            ("object", None) => format!("Record<string, {}>", self.type_of(&schema["additionalProperties"], indent)),
            ("object", Some(properties)) => {
                let (required, inner) = (list(&schema["required"]).unwrap_or_default(), format!("{indent}  "));
                let line = |(name, property): (&String, &Value)| {
                    let mark = if required.iter().any(|own| own == name) { "" } else { "?" };
                    format!("{inner}{name}{mark}: {};\n", self.type_of(property, &inner))
                };
                let mut lines: Vec<_> = properties.iter().map(line).collect();
                lines.sort();
                format!("{{\n{}{indent}}}", lines.concat())
            }
            (other, _) => other.into(),
        }
    }
}

fn list(value: &Value) -> Option<&[Value]> {
    value.as_array().map(Vec::as_slice)
}
