//! Holds an exchange to the OpenAPI document, so that every test of the control port also tests the document.

use serde_json::Value;

use super::Reply;

const DOCUMENT: &str = "file:///openapi.json";

/// Panics if the status is not documented, or if the reply or an accepted body does not fit its schema.
#[track_caller]
pub(super) fn check(openapi: &Value, request: &http::Request<()>, body: Option<&[u8]>, reply: &Reply) {
    let (method, path) = (request.method().as_str().to_lowercase(), request.uri().path());
    let mut templates = openapi["paths"].as_object().expect("the document's paths").keys();
    let Some(template) = templates.find(|template| matches(template, path)) else { return };
    let operation = format!("/paths/{}/{method}", escaped(template));
    if openapi.pointer(&operation).is_none() {
        return;
    }

    let statuses = [reply.status.to_string(), format!("{}XX", reply.status / 100), "default".into()];
    let response = statuses.iter().find_map(|status| resolve(openapi, format!("{operation}/responses/{status}")));
    let Some(response) = response else { panic!("{method} {template} does not document {reply:?}") };
    if let Some(media_type) = reply.header("content-type").filter(|media_type| media_type.ends_with("json")) {
        validate(openapi, &response, media_type, &reply.json());
    }

    let accepted = body.filter(|_| reply.status < 300).and_then(|body| serde_json::from_slice(body).ok());
    if let Some((body, described)) = accepted.zip(resolve(openapi, format!("{operation}/requestBody"))) {
        validate(openapi, &described, "application/json", &body);
    }
}

fn matches(template: &str, path: &str) -> bool {
    template.split('/').count() == path.split('/').count()
        && template.split('/').zip(path.split('/')).all(|(own, sent)| own == sent || own.starts_with('{'))
}

/// Where the object at `pointer` really is, if there is one.
fn resolve(openapi: &Value, pointer: String) -> Option<String> {
    Some(openapi.pointer(&pointer)?["$ref"].as_str().map_or(pointer, |target| target.trim_start_matches('#').into()))
}

#[track_caller]
fn validate(openapi: &Value, message: &str, media_type: &str, value: &Value) {
    let pointer = format!("{message}/content/{}/schema", escaped(media_type));
    if openapi.pointer(&format!("{message}/content/*~1*")).is_some() && openapi.pointer(&pointer).is_none() {
        return;
    }
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource(DOCUMENT, openapi.clone()).expect("the document is a resource");
    let location = format!("{DOCUMENT}#{}", pointer.replace('{', "%7B").replace('}', "%7D"));
    let schema = compiler.compile(&location, &mut schemas).unwrap_or_else(|error| panic!("{pointer}: {error:#}"));
    if let Err(error) = schemas.validate(value, schema) {
        panic!("{value} does not fit the OpenAPI document: {error:#}");
    }
}

fn escaped(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}
