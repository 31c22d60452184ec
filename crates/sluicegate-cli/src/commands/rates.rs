//! The policy that `--config` and `--rate` make, for any command that takes both.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use sluicegate::{LimitBuilder, Policy, Rate};

/// The name of the limit that `--rate` alone makes.
const LIMIT: &str = "default";

/// `RATE` or `LIMIT=RATE`.
#[derive(Clone)]
pub(crate) struct NamedRate(Option<String>, Rate);

pub(crate) fn policy(file: Option<&Path>, rates: &[NamedRate]) -> Result<Policy> {
    match (file, rates) {
        (Some(file), rates) => rates.iter().try_fold(Policy::from_file(file)?, replace_rate),
        (None, []) => bail!("there is no policy; pass a rate, as in `--rate 100/min`, or a file with --config"),
        (None, [NamedRate(name, rate)]) => {
            let limit = LimitBuilder::new(name.as_deref().unwrap_or(LIMIT), rate.to_string());
            Policy::builder().limit(limit).build().context("--rate")
        }
        (None, _) => bail!("--rate makes one limit; for several, write a policy file and pass it with --config"),
    }
}

fn replace_rate(policy: Policy, NamedRate(name, rate): &NamedRate) -> Result<Policy> {
    let names: Vec<_> = policy.limits().map(|limit| limit.name().to_owned()).collect();
    let name = match (name, names.as_slice()) {
        (Some(name), _) | (None, [name]) => name,
        (None, []) => bail!("--rate has no limit to change in the policy file; add one there"),
        (None, [first, ..]) => bail!("the policy has several limits, so --rate must name one, as in {first}={rate}"),
    };
    policy.with_rate(name, *rate).context("--rate")
}

impl FromStr for NamedRate {
    type Err = sluicegate::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, rate) = text.rsplit_once('=').map_or((None, text), |(name, rate)| (Some(name.trim().into()), rate));
        Ok(Self(name, rate.parse()?))
    }
}
