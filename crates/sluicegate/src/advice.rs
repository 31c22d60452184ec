//! What a policy may do but is unlikely to mean.

mod account_files;
mod unreachable;

use std::collections::BTreeSet;

use self::account_files::AccountFiles;
use crate::cost::Cost;
use crate::policy::spelling::{closest, joined};
use crate::policy::{BUILT_IN, Condition, Limit, OnMissing, Policy, Price, Source, Test, Trust, info, names};

impl Policy {
    /// What is allowed but likely a mistake, a sentence each. It reads the account files.
    pub fn warnings(&self) -> Vec<String> {
        let files = AccountFiles::of(self);
        let mut warnings = Vec::from_iter(anonymous_callers(self));
        warnings.extend(unsupplied_attributes(self, &files));
        warnings.extend(stars_in_exact_values(self));
        warnings.extend(unreachable::rates(&self.limits));
        warnings.extend(uncounted_prices(self));
        warnings.extend(self.limits.iter().filter_map(short_metered_window));
        warnings.extend(misplaced_trust(self));
        warnings.extend(files.misnamed_columns(self));
        warnings.extend(files.mistyped_tiers(self));
        warnings.extend(files.unused_keys);
        let store = &self.store;
        if store.url.as_ref().is_some_and(|url| !url.tls) && (store.ca_file.is_some() || store.cert_file.is_some()) {
            warnings.push(
                "the store will not open, since it has certificates and a URL with no TLS; start that with `rediss`"
                    .into(),
            );
        }
        warnings
    }

    /// A line of words for each account file that has a header row: whose accounts it holds, and which columns count.
    #[doc(hidden)]
    pub fn describe_accounts(&self) -> Vec<String> {
        AccountFiles::of(self).describe()
    }
}

fn anonymous_callers(policy: &Policy) -> Option<String> {
    // What every request has. A `first_of` comes after its parts, so one pass will do.
    let mut always: Vec<&str> = BUILT_IN.into_iter().filter(|name| *name != names::TIER).collect();
    for rule in &policy.attributes {
        if matches!(&rule.source, Source::FirstOf(parts) if parts.iter().any(|part| always.contains(&part.as_str()))) {
            always.push(&rule.name);
        }
    }
    let meets_them = |limit: &&Limit| {
        let has_key =
            limit.on_missing != OnMissing::Skip || limit.per.iter().all(|name| always.contains(&name.as_str()));
        let can_match = limit.when.as_ref().is_none_or(|when| {
            when.alternatives.iter().any(|all| all.iter().all(|one| always.contains(&one.attribute.as_str())))
        });
        let is_charged = limit.unit == Cost::REQUESTS
            || limit.cost_header.is_some()
            || policy.prices.iter().any(|price| price.of(&limit.unit).is_some());
        has_key && can_match && is_charged && (limit.rate.default.0.is_some() || limit.on_missing == OnMissing::Deny)
    };
    let enforced = || policy.limits.iter().filter(|limit| !limit.shadow);
    let met: Vec<&Limit> = enforced().filter(meets_them).collect();
    let advice = "add a limit with per = \"ip\", or count by a `first_of` that ends in \"ip\"";
    if enforced().next().is_none() {
        Some("no limit is enforced, so anonymous callers meet no limit, and nor do others".into())
    } else if met.is_empty() {
        Some(format!("anonymous callers meet no limit; {advice}"))
    } else if met.iter().all(|limit| limit.when.is_some()) && enforced().any(|limit| limit.when.is_none()) {
        let met = joined(met.iter().map(|limit| format!("`{}`", limit.name)), "or");
        Some(format!("anonymous callers meet no limit except where {met} applies; {advice}"))
    } else {
        None
    }
}

/// One warning for each attribute, at its first use.
fn unsupplied_attributes(policy: &Policy, files: &AccountFiles<'_>) -> Vec<String> {
    let built_in = BUILT_IN.into_iter().filter(|name| *name != names::TIER);
    let defined = policy.attributes.iter().map(|rule| rule.name.as_str());
    let supplied: Vec<&str> = built_in.chain(defined).chain(files.attributes()).collect();
    let mut seen: BTreeSet<&str> = supplied.iter().copied().collect();
    let warn = |(user, name): (String, &str)| {
        let advice = match closest(name, supplied.iter().copied()) {
            Some(word) => format!("did you mean `{word}`?"),
            None => {
                "unless your code passes it, define it in [attributes] or give it a column in an account file".into()
            }
        };
        format!("{user} uses the attribute `{name}`, which nothing supplies; {advice}")
    };
    policy.attribute_uses().filter(|(_, name)| seen.insert(name)).map(warn).collect()
}

/// The value is not repeated, since it may be most of a credential. A framework's `route` may well have a star in it.
fn stars_in_exact_values(policy: &Policy) -> BTreeSet<String> {
    let starred = policy.conditions().filter(|(_, condition)| match &condition.test {
        Test::Values(values) | Test::ValuesInAnyCase(values) => {
            condition.attribute != names::ROUTE && values.exact.iter().any(|value| value.contains('*'))
        }
        Test::Ranges(_) | Test::Paths(_) => false,
    });
    let warn = |(user, Condition { attribute, .. }): (String, &Condition)| {
        format!(
            "{user} compares `{attribute}` with a value that has `*` in it, which matches only a star; \
             for a pattern, write {attribute} = {{ like = \"prefix-*\" }}"
        )
    };
    starred.map(warn).collect()
}

/// A price whose units are all misspelt reads nothing and charges nobody.
fn uncounted_prices(policy: &Policy) -> BTreeSet<String> {
    let is_counted = |price: &&Price| policy.limits.iter().any(|limit| price.of(&limit.unit).is_some());
    let warn = |price: &Price| {
        let units = joined(price.units.iter().map(|own| format!("`{}`", own.unit)), "and");
        format!("a price is in {units}, which no limit counts; give a limit that `unit`")
    };
    policy.variable_prices().filter(|price| !is_counted(price)).map(warn).collect()
}

fn short_metered_window(limit: &Limit) -> Option<String> {
    const HOUR_MS: u64 = 3_600_000;
    let shortest = limit.rates().filter_map(|rate| Some(rate.0?.1.nominal_ms())).min()?;
    (limit.metering.is_some() && shortest < HOUR_MS).then(|| {
        format!(
            "limit `{}` is metered in windows of {}, and each is kept for 400 days for each client, which takes much \
             memory; meter a longer one, such as \"1000/month\" or \"0/month\"",
            limit.name,
            info::duration(shortest)
        )
    })
}

fn misplaced_trust(policy: &Policy) -> Vec<String> {
    let proxies = &policy.http.trusted_proxies;
    let mut warnings = Vec::new();
    for rule in &policy.attributes {
        let fault = match (&rule.source, rule.trust) {
            (Source::Jwt(_), _) if policy.jwt.is_none() => {
                "comes from a JWT, but no token can be verified, so every token is anonymous; add a [jwt] table"
            }
            (_, Some(Trust::SetByProxy)) if proxies.is_empty() => {
                "is set by a proxy, but no proxy is trusted, so it is always absent; set `trusted_proxies` in [http]"
            }
            (_, Some(Trust::Client)) if rule.name == names::TIER => {
                "is the client's choice, so anyone may have the best rate; take it from an account or a JWT"
            }
            _ => continue,
        };
        warnings.push(format!("attribute `{}` {fault}", rule.name));
    }
    if proxies.iter().any(|range| range.prefix_len() == 0) {
        warnings
            .push("every address is a trusted proxy, so any client can forge its own; list only your proxies".into());
    }
    if proxies.is_empty() && policy.http.client_ip_header.is_some() {
        warnings.push("`client_ip_header` is unused, since no proxy is trusted; set `trusted_proxies`".into());
    }
    warnings
}
