//! Stands in for `jwt` in a build without that feature, and refuses a policy that needs it.

use serde_json::Value;

use crate::{Error, Limiter, Policy};

#[derive(Clone)]
pub(super) enum Verifier {}

impl Verifier {
    pub(super) fn open(policy: &Policy, _: &Limiter, _: Option<&Self>) -> Result<Option<Self>, Error> {
        match policy.jwt {
            Some(_) => Err(Error::policy("the policy has a [jwt] table, which needs sluicegate's cargo feature `jwt`")),
            None => Ok(None),
        }
    }

    pub(super) async fn claims(&self, _: &str, _: u64) -> Option<Value> {
        match *self {}
    }
}
