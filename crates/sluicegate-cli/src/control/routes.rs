//! Routes that are built from their OpenAPI description, so that neither can have what the other lacks.

use std::collections::BTreeMap;

use axum::Router;
use axum::handler::Handler;
use axum::routing::{self, MethodFilter};
use http::Method;
use serde_json::Value;
use sluicegate::control::binary::fill_in;

use crate::server::Server;

/// A part of the OpenAPI document, and a handler for each of its operations.
///
/// The parts are compiled in, so a mismatch is a bug: it panics at start-up, and so in every test of the server.
pub(crate) struct Routes {
    description: Value,
    /// The method and path of each `operationId` that has no handler yet.
    unhandled: BTreeMap<String, (Method, String)>,
    router: Router<Server>,
}

impl Routes {
    /// `description` is JSON with `paths`, and any `components` that they add to the document.
    pub(crate) fn new(description: &str) -> Self {
        let description: Value = serde_json::from_str(description).expect("an OpenAPI part is JSON");
        let mut unhandled = BTreeMap::new();
        for (path, item) in members(&description["paths"]) {
            for (method, operation) in members(item).filter(|(_, operation)| operation.get("responses").is_some()) {
                let id = operation["operationId"].as_str().expect("an operation has an `operationId`");
                let method = method.to_uppercase().parse().expect("an operation is under a method's name");
                unhandled.insert(id.to_owned(), (method, path.clone()));
            }
        }
        Self { description, unhandled, router: Router::new() }
    }

    /// Handles the operation with this `operationId`, at the method and path that the description gives it.
    pub(crate) fn operation<T: 'static>(mut self, id: &str, handler: impl Handler<T, Server>) -> Self {
        let (method, path) = self.take(id);
        let method = MethodFilter::try_from(method).expect("an operation has a standard method");
        Self { router: self.router.route(&path, routing::on(method, handler)), ..self }
    }

    /// Handles the operation's path whatever the method, for gateways that repeat the end client's.
    pub(crate) fn any_method<T: 'static>(mut self, id: &str, handler: impl Handler<T, Server>) -> Self {
        let (_, path) = self.take(id);
        Self { router: self.router.route(&path, routing::any(handler)), ..self }
    }

    /// Adds the description to `document`, with the entries of `common` in each operation.
    pub(super) fn describe_in(mut self, document: &mut Value, common: &Value) -> Router<Server> {
        assert!(self.unhandled.is_empty(), "these operations have no handler: {:?}", self.unhandled);
        let paths = self.description.get_mut("paths").and_then(Value::as_object_mut);
        let items = paths.into_iter().flat_map(|paths| paths.values_mut()).filter_map(Value::as_object_mut);
        for operation in items.flat_map(|item| item.values_mut()).filter(|entry| entry.get("responses").is_some()) {
            fill_in(operation, common);
        }
        fill_in(document, &self.description);
        self.router
    }

    fn take(&mut self, id: &str) -> (Method, String) {
        self.unhandled.remove(id).unwrap_or_else(|| panic!("the OpenAPI part has no operation `{id}` left to handle"))
    }
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
