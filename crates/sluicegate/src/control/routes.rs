//! The table of admin routes. One entry gives a route its handler, its guard and its place in the OpenAPI document.

use axum::Router;
use axum::handler::Handler;
use axum::middleware::from_fn_with_state;
use axum::routing::{self, MethodFilter, MethodRouter};
use http::Method;
use serde_json::{Value, json};

use super::openapi::{Schemas, Signature, fill_in, guard_described};
use super::{Control, guard};

/// Whether a read-only token may use a route. The method does not tell, since look-ups are POSTs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Reads,
    Changes,
}

/// The table is compiled in, so a mistake in it panics when a router is built, and so in every test of one.
#[derive(Default)]
pub(super) struct Routes {
    entries: Vec<Entry>,
    schemas: Schemas,
}

struct Entry {
    method: Method,
    path: String,
    effect: Effect,
    handler: MethodRouter<Control>,
    operation: Value,
}

impl Routes {
    /// Adds a route that changes nothing. `route` is a method and a path under `/v1/admin`, such as `GET /top`.
    pub(super) fn reads<H, T, A>(self, route: &str, id: &str, summary: &str, handler: H) -> Self
    where
        H: Handler<T, Control> + Signature<A>,
        T: 'static,
    {
        let (method, path) = route.split_once(' ').expect("a route is a method and a path");
        let method: Method = method.parse().expect("a route starts with a method");
        let filter = MethodFilter::try_from(method.clone()).expect("a route has a standard method");
        let Self { mut entries, mut schemas } = self;

        let tag = if path.starts_with("/accounts") { "accounts" } else { "admin" };
        let mut operation = json!({"operationId": id, "summary": summary, "tags": [tag]});
        H::describe(&mut operation, &mut schemas);
        fill_in(&mut operation, &guard_described(Some("adminToken")));
        let (path, handler) = (format!("/v1/admin{path}"), routing::on(filter, handler));
        entries.push(Entry { method, path, effect: Effect::Reads, handler, operation });
        Self { entries, schemas }
    }

    /// The same for a route that changes something, which a read-only token may not use.
    pub(super) fn changes<H, T, A>(self, route: &str, id: &str, summary: &str, handler: H) -> Self
    where
        H: Handler<T, Control> + Signature<A>,
        T: 'static,
    {
        self.reads(route, id, summary, handler).with_last(|entry| entry.effect = Effect::Changes)
    }

    /// Gives the last route an example of its body. Every route that takes a body needs one.
    pub(super) fn example(self, body: Value) -> Self {
        self.with_last(|entry| entry.operation["requestBody"]["content"]["application/json"]["example"] = body)
    }

    /// Says more about the last route than its summary does.
    pub(super) fn details(self, text: &str) -> Self {
        self.with_last(|entry| entry.operation["description"] = text.into())
    }

    /// The guarded routes, and their part of the OpenAPI document.
    pub(super) fn finish(self, control: &Control) -> (Router<Control>, Value) {
        let (mut router, mut paths) = (Router::new(), json!({}));
        for Entry { method, path, effect, handler, mut operation } in self.entries {
            let body = operation.pointer("/requestBody/content/application~1json");
            assert!(body.is_none_or(|body| body.get("example").is_some()), "{method} {path} needs an example");
            operation["x-changes"] = (effect == Effect::Changes).into();
            paths[&path][method.as_str().to_lowercase()] = operation;
            let guard = from_fn_with_state((control.clone(), effect), guard::admin);
            router = router.route(&path, handler.route_layer(guard));
        }
        (router, json!({"paths": paths, "components": {"schemas": self.schemas.into_named()}}))
    }

    fn with_last(mut self, change: impl FnOnce(&mut Entry)) -> Self {
        change(self.entries.last_mut().expect("a route comes before what is said of it"));
        self
    }
}
