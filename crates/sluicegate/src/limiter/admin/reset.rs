//! Forgetting what a client has used.

use serde::Serialize;
use smol_str::SmolStr;

use super::lacks_client;
use super::usage::{Counters, standing};
use crate::events::Labels;
use crate::limiter::Limiter;
use crate::limiter::attributes::Attributes;
use crate::limiter::limit::CompiledLimit;
use crate::limiter::named::Named;
use crate::policy::OnMissing;
use crate::store::Change;
use crate::{Error, Request};

/// What a reset clears under one limit.
#[derive(Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
pub(crate) struct Cleared {
    pub(crate) limit: SmolStr,
    /// Whose counter it is, which may be the tenant of the key that was named.
    client: Labels,
    /// What it had used. Null if the store could not say.
    pub(super) used: Option<u64>,
    unit: SmolStr,
    pub(super) was_banned: bool,
    /// Whether the window is a day or longer.
    is_quota: bool,
}

impl Limiter {
    /// Forgets a client's usage, and the bans it earned, under every limit whose `per` attributes it has.
    ///
    /// Returns those limits' names. A limit that everyone shares is left alone.
    pub async fn reset(&self, client: &Request<'_>) -> Result<Vec<String>, Error> {
        let cleared = self.reset_named(&Named::literally(client), None, false).await?;
        Ok(cleared.into_iter().map(|own| own.limit.into()).collect())
    }

    /// The same as [`reset`](Self::reset), under one limit, which may be one that everyone shares.
    pub async fn reset_limit(&self, client: &Request<'_>, limit: &str) -> Result<(), Error> {
        self.reset_named(&Named::literally(client), Some(limit), false).await.map(drop)
    }

    /// Says what it clears. A `dry_run` only says so.
    pub(crate) async fn reset_named(
        &self,
        client: &Named<'_>,
        limit: Option<&str>,
        dry_run: bool,
    ) -> Result<Vec<Cleared>, Error> {
        let policy = self.policy();
        let only = limit.map(|name| policy.limit_named(name)).transpose()?;
        let is_chosen = |limit: &CompiledLimit, attributes: &Attributes<'_>| match only {
            Some(only) => {
                only.name == limit.limit.name
                    && (limit.missing(attributes).is_none() || names_the_nameless(limit, attributes))
            }
            None => !limit.per.is_empty() && limit.missing(attributes).is_none(),
        };
        let counters = self.counters(client, is_chosen).await?;
        if let Some(only) = only.filter(|_| counters.is_empty()) {
            return Err(lacks_client(only));
        }
        if !dry_run && !counters.is_empty() {
            self.amend_all(&counters, Change::Reset).await?;
            let names: Vec<_> = counters.iter().map(|own| own.fullest().name().to_owned()).collect();
            self.log_reset(&client.request, &names, &standing(&counters)).await;
        }
        let cleared = |own: Counters| {
            let (before, was_banned) = (own.fullest(), own.is_banned());
            let (limit, unit) = (before.name().into(), before.unit().into());
            let used = (!standing([&own]).degraded()).then(|| before.used());
            Cleared { limit, unit, used, was_banned, is_quota: own.is_quota, client: own.client }
        };
        Ok(counters.into_iter().map(cleared).collect())
    }
}

/// Whether the operator means the counter that requests with no value share, and has not merely left a value out.
fn names_the_nameless(limit: &CompiledLimit, attributes: &Attributes<'_>) -> bool {
    let is_part = |name| limit.parts(attributes).any(|(own, _)| own == name);
    limit.limit.on_missing == OnMissing::Shared && attributes.request.attributes().all(|(name, _)| is_part(name))
}
