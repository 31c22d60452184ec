//! The OpenAPI document: what every control plane has, and how the parts of its routes are joined to that.

mod signature;
mod types;

use serde_json::{Value, json};

pub(super) use self::signature::{Schemas, Signature};
use super::guard::Exposure;

pub(super) fn document(exposure: Exposure, parts: [&Value; 2]) -> Value {
    let mut document = frame();
    if exposure == Exposure::Unknown {
        let metrics = &mut document["paths"]["/metrics"]["get"];
        metrics["security"] = guard_described(Some("adminToken"))["security"].take();
        fill_in(metrics, &guard_described(Some("adminToken")));
    }
    for part in parts {
        for (name, _) in members(&part["components"]["schemas"]) {
            assert!(document["components"]["schemas"].get(name).is_none(), "two schemas are named `{name}`");
        }
        fill_in(&mut document, part);
    }
    // Relative to the document, since an app may mount it under any path.
    fill_in(&mut document, &json!({"servers": [{"url": "."}]}));
    document
}

/// What a guard adds to the description of each operation behind it. `token` names a security scheme.
pub fn guard_described(token: Option<&str>) -> Value {
    let Some(token) = token else { return json!({"security": []}) };
    json!({
        "security": [{token: []}, {"tokenHeader": []}, {}],
        "responses": {
            "401": {"$ref": "#/components/responses/Unauthorized"},
            "403": {"$ref": "#/components/responses/Forbidden"},
        },
    })
}

/// Copies what `target` lacks from `source`, at every depth. A reference is kept whole or not at all.
pub fn fill_in(target: &mut Value, source: &Value) {
    let Some(target) = target.as_object_mut().filter(|own| !own.contains_key("$ref")) else { return };
    for (name, value) in members(source) {
        match target.get_mut(name) {
            Some(own) if value.get("$ref").is_none() => fill_in(own, value),
            Some(_) => {}
            None => drop(target.insert(name.clone(), value.clone())),
        }
    }
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn frame() -> Value {
    let problem = |description: &str| {
        let schema = json!({"$ref": "#/components/schemas/Problem"});
        json!({"description": description, "content": {"application/problem+json": {"schema": schema}}})
    };
    let open = |id: &str, tag: &str, summary: &str, media_type: &str, kind: &str| {
        let reply = json!({"description": format!("{summary}."), "content": {media_type: {"schema": {"type": kind}}}});
        json!({"get": {"operationId": id, "tags": [tag], "summary": summary, "security": [], "responses": {"200": reply}}})
    };
    let text = json!({"type": "string"});
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Sluicegate",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Sluicegate's control plane. On loopback a group of routes is open until its token is set. \
                            Off loopback it is closed until then. A read-only token gets 403 where `x-changes` is true.",
            "license": {"name": "MIT OR Apache-2.0", "identifier": "MIT OR Apache-2.0"},
        },
        "paths": {
            "/metrics": open("getMetrics", "admin", "Metrics for Prometheus", "text/plain", "string"),
            "/openapi.json": open("openapi", "probes", "This document", "application/json", "object"),
        },
        "components": {
            "securitySchemes": {
                "adminToken": {"type": "http", "scheme": "bearer", "description": "An admin token, such as the value of SLUICEGATE_ADMIN_TOKEN."},
                "tokenHeader": {"type": "apiKey", "in": "header", "name": "X-Sluicegate-Token", "description": "The same token, where the Authorization header is someone else's."},
            },
            "responses": {
                "Problem": problem("The request was not carried out. `detail` says what to change."),
                "Unauthorized": problem("The token is missing or wrong."),
                "Forbidden": problem("The route is closed until its token is set, the token is read-only, or the request names a foreign Host or Origin."),
            },
            "schemas": {
                "Problem": {
                    "description": "Problem details, as in RFC 9457.",
                    "type": "object",
                    "required": ["type", "title", "status", "detail"],
                    "properties": {"type": text, "title": text, "status": {"type": "integer"}, "detail": text},
                },
            },
        },
    })
}
