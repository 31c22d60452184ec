//! The policy that the flags and the file add up to, at the start and at each reload.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use sluicegate::{Policy, Rate};

/// The name of the limit that `--rate` alone makes.
const LIMIT: &str = "default";

#[derive(clap::Args)]
pub(crate) struct PolicySource {
    /// The policy file, which is reloaded when it changes
    #[arg(short, long, env = "SLUICEGATE_CONFIG", value_name = "FILE", help_heading = "Policy")]
    config: Option<PathBuf>,
    /// A rate for each address, such as 100/min; with --config, LIMIT=RATE replaces a limit's default rate
    #[arg(long, env = "SLUICEGATE_RATE", value_name = "RATE", value_parser = named_rate, help_heading = "Policy")]
    rate: Vec<(Option<String>, Rate)>,
    /// Where counters live: memory, or a URL such as redis://127.0.0.1:6379 [default: the policy's, or memory]
    #[arg(long, env = "SLUICEGATE_STORE", value_name = "URL", hide_env_values = true, help_heading = "Policy")]
    store: Option<String>,
}

impl PolicySource {
    pub(crate) fn file(&self) -> Option<&Path> {
        self.config.as_deref()
    }

    pub(crate) fn load(&self) -> anyhow::Result<Policy> {
        let policy = match (self.file(), self.rate.as_slice()) {
            (Some(file), rates) => rates.iter().try_fold(Policy::from_file(file)?, replace_rate)?,
            (None, []) => bail!("there is no policy; pass a rate, as in `--rate 100/min`, or a file with --config"),
            (None, [(name, rate)]) => {
                let limit =
                    serde_json::json!({"limits": {name.as_deref().unwrap_or(LIMIT): {"rate": rate.to_string()}}});
                Policy::from_json(&limit.to_string()).context("--rate")?
            }
            (None, _) => bail!("--rate makes one limit; for several, write a policy file and pass it with --config"),
        };
        match &self.store {
            Some(url) => policy.with_store(url).context("--store"),
            None => Ok(policy),
        }
    }
}

fn replace_rate(policy: Policy, (name, rate): &(Option<String>, Rate)) -> anyhow::Result<Policy> {
    let names: Vec<_> = policy.limits().map(|limit| limit.name().to_owned()).collect();
    let name = match (name, names.as_slice()) {
        (Some(name), _) | (None, [name]) => name,
        (None, []) => bail!("--rate has no limit to change in the policy file; add one there"),
        (None, [first, ..]) => bail!("the policy has several limits, so --rate must name one, as in {first}={rate}"),
    };
    policy.with_rate(name, *rate).context("--rate")
}

fn named_rate(text: &str) -> Result<(Option<String>, Rate), sluicegate::Error> {
    let (name, rate) = text.split_once('=').map_or((None, text), |(name, rate)| (Some(name.trim().to_owned()), rate));
    Ok((name, rate.parse()?))
}
