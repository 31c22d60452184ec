//! One HTTP/1.1 request on a connection of its own.

use std::fmt::Display;

use http::HeaderMap;
use serde_json::Value;
use test_servers::PATIENCE;

use super::contract;

#[must_use = "nothing happens until it is sent"]
pub(crate) struct Call<'a> {
    request: http::request::Builder,
    body: Option<Vec<u8>>,
    openapi: Option<&'a Value>,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl<'a> Call<'a> {
    pub(crate) fn new(method: &str, url: &str) -> Self {
        Self { request: http::Request::builder().method(method).uri(url), body: None, openapi: None }
    }

    /// Adds a line, even if there is one of that name.
    pub(crate) fn header(self, name: &str, value: impl Display) -> Self {
        Self { request: self.request.header(name, value.to_string()), ..self }
    }

    pub(crate) fn bearer(self, token: &str) -> Self {
        self.header("authorization", format!("Bearer {token}"))
    }

    pub(crate) fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Some(body.into()), ..self }
    }

    /// Sends a `Value`, or any text, as `application/json`.
    pub(crate) fn json(self, body: impl Display) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    #[track_caller]
    pub(crate) fn send(self) -> Reply {
        self.try_send().expect("a reply")
    }

    #[track_caller]
    pub(crate) fn try_send(self) -> Result<Reply, ureq::Error> {
        let config = ureq::Agent::config_builder().http_status_as_error(false).allow_non_standard_methods(true);
        let agent = config.proxy(None).max_redirects(0).timeout_global(Some(PATIENCE)).build().new_agent();
        let request = self.request.body(())?;
        let response = match &self.body {
            Some(body) => agent.run(request.clone().map(|()| body.as_slice())),
            None => agent.run(request.clone()),
        };
        let (head, mut body) = response?.into_parts();
        let reply = Reply { status: head.status.as_u16(), headers: head.headers, body: body.read_to_string()? };
        if let Some(openapi) = self.openapi {
            contract::check(openapi, &request, self.body.as_deref(), &reply);
        }
        Ok(reply)
    }

    pub(super) fn held_to(self, openapi: &'a Value) -> Self {
        Self { openapi: Some(openapi), ..self }
    }
}

impl Reply {
    /// The first line of this name.
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().expect("a header in ASCII"))
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }

    /// The `detail` of a reply that must be a problem with this status.
    #[track_caller]
    pub(crate) fn problem(&self, status: u16) -> String {
        assert_eq!((self.status, self.header("content-type")), (status, Some("application/problem+json")), "{self:?}");
        self.json()["detail"].as_str().expect("a detail").to_owned()
    }
}
