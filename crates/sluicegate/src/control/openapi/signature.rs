//! Describes an operation from the types that its handler takes and returns. Their doc comments are the descriptions.

use axum::extract::{Path, Query, State};
use axum::response::NoContent;
use axum::{Extension, Json};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::members;
use crate::control::problem::{JsonBody, Problem};

/// Replies are named under `components`. Requests are written in place, since a type that travels both ways has more
/// required fields as a reply.
pub(in crate::control) struct Schemas {
    requests: SchemaGenerator,
    replies: SchemaGenerator,
}

impl Default for Schemas {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|own| own.definitions_path = "/components/schemas".into());
        Self {
            requests: settings.clone().for_deserialize().with(|own| own.inline_subschemas = true).into_generator(),
            replies: settings.for_serialize().into_generator(),
        }
    }
}

impl Schemas {
    pub(in crate::control) fn into_named(mut self) -> Map<String, Value> {
        self.replies.take_definitions(true)
    }

    /// Each field of `T` is a parameter in the path or the query.
    fn parameters<T: JsonSchema>(&mut self, operation: &mut Value, place: &str) {
        let whole = self.requests.subschema_for::<T>().to_value();
        let mut all = operation.get("parameters").and_then(Value::as_array).cloned().unwrap_or_default();
        for (name, schema) in members(&whole["properties"]) {
            let required = whole["required"].as_array().is_some_and(|names| names.iter().any(|own| own == name));
            let mut parameter = json!({"name": name, "in": place, "required": required, "schema": schema});
            if let Some(description) = schema.get("description") {
                parameter["description"] = description.clone();
            }
            // A parameter can be left out, but cannot be null.
            if let Some([kind, _null]) = schema["type"].as_array().map(Vec::as_slice) {
                parameter["schema"]["type"] = kind.clone();
            }
            all.push(parameter);
        }
        operation["parameters"] = all.into();
    }
}

/// A handler's argument or result.
pub(in crate::control) trait Part {
    fn describe(_operation: &mut Value, _schemas: &mut Schemas) {}
}

impl<T> Part for State<T> {}
impl<T> Part for Extension<T> {}

impl<T: JsonSchema> Part for Path<T> {
    fn describe(operation: &mut Value, schemas: &mut Schemas) {
        schemas.parameters::<T>(operation, "path");
    }
}

impl<T: JsonSchema> Part for Query<T> {
    fn describe(operation: &mut Value, schemas: &mut Schemas) {
        schemas.parameters::<T>(operation, "query");
    }
}

impl<T: JsonSchema> Part for JsonBody<T> {
    fn describe(operation: &mut Value, schemas: &mut Schemas) {
        let schema = schemas.requests.subschema_for::<T>();
        operation["requestBody"] = json!({"required": true, "content": {"application/json": {"schema": schema}}});
    }
}

impl<T: JsonSchema> Part for Json<T> {
    fn describe(operation: &mut Value, schemas: &mut Schemas) {
        let schema = schemas.replies.subschema_for::<T>();
        let named = schemas.replies.definitions().get(&*T::schema_name());
        let description = named.and_then(|own| own["description"].as_str()).unwrap_or("The reply.");
        operation["responses"]["200"] =
            json!({"description": description, "content": {"application/json": {"schema": schema}}});
    }
}

impl Part for NoContent {
    fn describe(operation: &mut Value, _: &mut Schemas) {
        operation["responses"]["204"] = json!({"description": "It is done."});
    }
}

/// A handler that can fail may find the store away.
impl Part for Problem {
    fn describe(operation: &mut Value, _: &mut Schemas) {
        operation["responses"]["503"] = json!({"$ref": "#/components/responses/Problem"});
    }
}

impl Part for axum::extract::rejection::PathRejection {}
impl Part for axum::extract::rejection::QueryRejection {}

impl<T: Part, E: Part> Part for Result<T, E> {
    fn describe(operation: &mut Value, schemas: &mut Schemas) {
        T::describe(operation, schemas);
        E::describe(operation, schemas);
    }
}

/// An async function whose `Arguments` and result are all [`Part`]s.
pub(in crate::control) trait Signature<Arguments> {
    fn describe(operation: &mut Value, schemas: &mut Schemas);
}

macro_rules! signature {
    ($($argument:ident),+) => {
        impl<F, R, $($argument: Part),+> Signature<($($argument,)+)> for F
        where
            F: FnOnce($($argument),+) -> R,
            R: Future<Output: Part>,
        {
            fn describe(operation: &mut Value, schemas: &mut Schemas) {
                $($argument::describe(operation, schemas);)+
                R::Output::describe(operation, schemas);
                operation["responses"]["4XX"] = json!({"$ref": "#/components/responses/Problem"});
            }
        }
    };
}

signature!(A);
signature!(A, B);
signature!(A, B, C);
signature!(A, B, C, D);
