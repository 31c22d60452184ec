//! The policy that the flags and the file add up to, at the start and at each reload.

use std::path::{Path, PathBuf};

use anyhow::Context;
use sluicegate::Policy;

use crate::commands::rates::{self, NamedRate};

#[derive(clap::Args)]
pub(crate) struct PolicySource {
    /// The policy file, which is reloaded when it changes
    #[arg(short, long, env = "SLUICEGATE_CONFIG", value_name = "FILE", help_heading = "Policy")]
    config: Option<PathBuf>,
    /// A rate for each address, such as 100/min; with --config, LIMIT=RATE replaces a limit's default rate
    #[arg(long, env = "SLUICEGATE_RATE", value_name = "RATE", help_heading = "Policy")]
    rate: Vec<NamedRate>,
    /// Where counters live: memory, file:PATH, or a URL such as redis://127.0.0.1:6379 [default: the policy's, or memory]
    #[arg(long, env = "SLUICEGATE_STORE", value_name = "URL", hide_env_values = true, help_heading = "Policy")]
    store: Option<String>,
}

impl PolicySource {
    pub(crate) fn file(&self) -> Option<&Path> {
        self.config.as_deref()
    }

    pub(crate) fn load(&self) -> anyhow::Result<Policy> {
        let policy = rates::policy(self.file(), &self.rate)?;
        match &self.store {
            Some(url) => policy.with_store(url).context("--store"),
            None => Ok(policy),
        }
    }
}
