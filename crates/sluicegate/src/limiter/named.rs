//! A client as an operator names it, who may have only a credential's mask.
//!
//! A counter's key is made from the credential itself. So an instance that meets one notes, under a name made from the
//! credential's id, where its counters are. That [`Alias`] lets every instance reach them, and none learns the credential.

#![cfg_attr(not(feature = "metrics"), allow(dead_code, reason = "only metrics note where counters are"))]

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::Limiter;
use super::attributes::{Attributes, Scope};
use super::compiled::CompiledPolicy;
use super::limit::{CompiledLimit, Offer};
use crate::accounts::Directory;
use crate::store::{Charge, Key};
use crate::{Error, Policy, Request};

/// The most counters that are noted for one client.
const MAX_ALIASES: usize = 8;

/// Attributes with their values.
pub(crate) type Pairs = Vec<(SmolStr, SmolStr)>;

#[derive(Clone)]
pub(crate) struct Named<'a> {
    pub(crate) request: Request<'a>,
    /// The ids that stand for values in the request.
    pub(super) ids: Vec<SmolStr>,
    pub(super) aliases: Vec<Alias>,
}

/// Where one counter of a client is.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Alias {
    #[serde(with = "hex")]
    name: [u8; 8],
    #[serde(with = "hex")]
    key: [u8; 16],
    partition: u16,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    meter: Option<Meter>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Meter(#[serde(with = "hex")] [u8; 16]);

impl Alias {
    /// For the counters that a request's values alone lead to, in every tier. Those of the limit `first` come first.
    pub(super) fn all(
        compiled: &CompiledPolicy,
        attributes: &Attributes<'_>,
        first: Option<&CompiledLimit>,
        now: u64,
    ) -> Vec<Self> {
        let mut aliases = Vec::<Self>::new();
        for limit in first.into_iter().chain(&compiled.limits).filter(|limit| limit.missing(attributes).is_none()) {
            let parts = || limit.parts(attributes);
            if !parts().any(|(name, value)| compiled.policy.needs_id(name, value)) {
                continue;
            }
            let parts: Vec<_> = parts().map(|(name, value)| (name, compiled.policy.value_or_id(name, value))).collect();
            for offer in limit.offer(attributes, now).into_iter().chain(limit.tier_offers()) {
                let name = Self::name(limit, offer, &parts);
                if aliases.len() == MAX_ALIASES {
                    return aliases;
                } else if aliases.iter().all(|own| own.name != name) {
                    let Charge { key: Key { digest, partition }, meter, .. } = limit.charge(offer, attributes, now);
                    aliases.push(Self { name, key: digest, partition, meter: meter.map(|meter| Meter(meter.digest)) });
                }
            }
        }
        aliases
    }

    fn name(limit: &CompiledLimit, offer: Offer<'_>, parts: &[(&str, SmolStr)]) -> [u8; 8] {
        let seed = limit.seed.in_window(limit.limit.algorithm, offer.allowance.window);
        let key = seed.shared_key(parts.iter().map(|(name, value)| (*name, value.as_str())), 1);
        std::array::from_fn(|at| key.digest[at])
    }
}

impl<'a> Named<'a> {
    /// Takes every value as it is, as for the calling code, whose values may be a client's own text.
    pub(crate) fn literally(request: &Request<'a>) -> Self {
        Self { request: request.clone(), ids: Vec::new(), aliases: Vec::new() }
    }

    pub(super) fn into_owned(self) -> Named<'static> {
        Named { request: self.request.into_owned(), ids: self.ids, aliases: self.aliases }
    }

    /// Whether there is any way to its counters.
    pub(super) fn is_reachable(&self) -> bool {
        self.ids.is_empty() || !self.aliases.is_empty()
    }

    /// One of its values, in the normal form, as a sighting would have it.
    pub(super) fn value_or_id(&self, policy: &Policy, attribute: &str, value: &str) -> SmolStr {
        if self.is_id(value) { value.into() } else { policy.value_or_id(attribute, value) }
    }

    /// Whether the request has this in place of a value.
    pub(super) fn is_id(&self, value: &str) -> bool {
        self.ids.iter().any(|id| id == value)
    }

    /// `None` if the counter cannot be found, for lack of a value of which only the id is known.
    pub(super) fn charge(
        &self,
        limit: &CompiledLimit,
        offer: Offer<'_>,
        attributes: &Attributes<'_>,
        now: u64,
    ) -> Option<Charge> {
        let mut charge = limit.charge(offer, attributes, now);
        let parts = || limit.parts(attributes);
        if !parts().any(|(_, value)| self.is_id(value)) {
            return Some(charge);
        }
        let parts: Vec<_> =
            parts().map(|(name, value)| (name, self.value_or_id(attributes.policy, name, value))).collect();
        let name = Alias::name(limit, offer, &parts);
        let alias = self.aliases.iter().find(|alias| alias.name == name)?;
        charge.key = Key { digest: alias.key, partition: alias.partition };
        if let Some(meter) = &mut charge.meter {
            let meter = std::sync::Arc::make_mut(meter);
            meter.digest = alias.meter?.0;
            meter.client =
                parts.iter().map(|(name, value)| ((*name).into(), attributes.policy.shown(name, value))).collect();
        }
        Some(charge)
    }
}

impl Limiter {
    /// Looks at a client as the policy sees it.
    pub(super) fn with_named<T>(
        &self,
        named: &Named<'_>,
        scope: Scope,
        look: impl FnOnce(&CompiledPolicy, &Directory<'_>, &Attributes<'_>) -> T,
    ) -> Result<T, Error> {
        let compiled = self.0.compiled.load();
        compiled.check_input(&named.request)?;
        let directory = Directory::new(&compiled.file_accounts, &self.0.shared.accounts);
        let directory = if named.ids.is_empty() { directory } else { directory.for_operator() };
        let mut attributes = Attributes::new(&compiled, &named.request);
        attributes.resolve(&directory, scope);
        Ok(look(&compiled, &directory, &attributes))
    }
}
