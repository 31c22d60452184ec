//! Keeps a web page in the operator's browser from using the control port.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::Request;
use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{StatusCode, Uri};

use super::problem::Problem;
use crate::Error;

const VARIABLE: &str = "SLUICEGATE_CONTROL_HOST";

/// The names by which a browser may reach the port.
#[derive(Clone)]
pub struct Hosts {
    /// Off loopback the port has names that it cannot know, and a token guards it instead.
    takes_any: bool,
    listed: Arc<[String]>,
}

impl Hosts {
    /// On loopback, `listed` are what it answers to besides `localhost`.
    pub fn new(on_loopback: bool, listed: Arc<[String]>) -> Self {
        Self { takes_any: !on_loopback, listed }
    }

    /// The host alone, from a name that may be written as a URL or with a port.
    pub fn name(text: &str) -> Result<String, &'static str> {
        let name = text.trim().rsplit("://").next().unwrap_or_default().trim_end_matches('/');
        let authority = name.parse::<Authority>().map_err(|_| "write a name such as limits.example.com")?;
        Ok(authority.host().to_owned())
    }

    pub(super) fn names_from_env() -> Result<Vec<String>, Error> {
        let list = std::env::var_os(VARIABLE).unwrap_or_default();
        let list = list.to_string_lossy();
        let names = list.split(',').filter(|name| !name.trim().is_empty()).map(Self::name);
        names.collect::<Result<_, _>>().map_err(|advice| Error::input(format!("{VARIABLE}: {advice}")))
    }

    /// A page can point its own name at 127.0.0.1, but the browser still sends that name.
    pub(super) fn check_host(&self, request: &Request) -> Result<(), Problem> {
        if self.takes_any || host(request).is_some_and(|host| is_local(host.host()) || self.lists(host.host())) {
            return Ok(());
        }
        let detail = "this port answers to localhost; to reach it by another name, list that in \
                      SLUICEGATE_CONTROL_HOST or --control-host";
        Err(Problem::new(StatusCode::FORBIDDEN, detail))
    }

    /// Only a browser sends `Origin`, and only this port's own page may.
    pub fn check_origin(&self, request: &Request) -> Result<(), Problem> {
        let Some(origin) = request.headers().get(ORIGIN) else { return Ok(()) };
        let origin = Uri::try_from(origin.as_bytes()).ok().filter(|origin| origin.scheme().is_some());
        match origin.as_ref().and_then(Uri::authority) {
            Some(origin) if self.lists(origin.host()) => Ok(()),
            Some(origin) if Some(origin) == host(request).as_ref() => self.check_host(request),
            _ => Err(Problem::new(
                StatusCode::FORBIDDEN,
                "a page from another origin may not use this port; if a proxy renames it, list the name in \
                 SLUICEGATE_CONTROL_HOST or --control-host",
            )),
        }
    }

    fn lists(&self, name: &str) -> bool {
        self.listed.iter().any(|listed| listed.eq_ignore_ascii_case(name))
    }
}

fn host(request: &Request) -> Option<Authority> {
    request.uri().authority().cloned().or_else(|| request.headers().get(HOST)?.as_bytes().try_into().ok())
}

fn is_local(name: &str) -> bool {
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    name.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.to_canonical().is_loopback())
}
