//! Contacting a policy's store ahead of time, to say what would go wrong. No counter or account is touched.
//!
//! This file finds the primaries as a limiter would. [`primary`] examines each one.

mod commands;
mod primary;
mod report;

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use redis::Value;

pub use self::report::StoreReport;
use self::report::{Grade, Section};
use super::address::{Address, Redirect};
use super::connector::Connector;
use super::discovery::{Source, seeds};
use super::failure::Failure;
use super::grouping::Grouping;
use super::layout::{Layout, slot_of};
use super::routes::{ALL_SLOTS, Owners};
use crate::Policy;
use crate::policy::StoreUrl;
use crate::store::Store;

/// The least time that a server is given for one step. It is long, so that a distant one can be measured.
const PATIENCE: Duration = Duration::from_secs(5);

struct Doctor<'a> {
    policy: &'a Policy,
    url: &'a StoreUrl,
    connector: Connector,
    layout: Layout,
    /// `None` for one address that has to be tested.
    grouping: Option<Grouping>,
}

impl StoreReport {
    /// Examines every primary of the policy's store: its version, TLS, login, ACL, eviction policy and persistence,
    /// and its round trip against the timeout. It needs a tokio runtime.
    pub async fn of(policy: &Policy) -> Self {
        let (settings, mut store) = (&policy.store, Section::new(policy.describe_store()));
        let Some(url) = &settings.url else {
            match settings.file.as_ref().map(|path| Store::examine_file(path, settings)) {
                None => store.add(Grade::Ok, "store", "counters stay in each process, so there is nothing to contact"),
                Some(Ok(Some(words))) => store.add(Grade::Ok, "file", words),
                Some(Ok(None)) => {
                    store.add(Grade::Unknown, "file", "a limiter has it open, so another would be refused")
                }
                Some(Err(error)) => store.add(Grade::Fail, "file", error),
            }
            return Self::new(vec![store]);
        };
        let connector = match Connector::new(url, settings) {
            Ok(connector) => connector,
            Err(error) => {
                store.add(Grade::Fail, "settings", error);
                store.add(Grade::Unknown, "the rest", "Redis was not contacted");
                return Self::new(vec![store]);
            }
        };
        let layout = Layout::new(&settings.prefix, settings.partitions);
        let mut doctor = Doctor { policy, url, connector, layout, grouping: Grouping::implied_by(&url.topology) };
        let owners = doctor.find_primaries(&mut store).await;
        let mut seen = BTreeSet::new();
        let primaries = owners.iter().filter(|(_, address)| seen.insert(address.to_string()));
        let sections = join_all(primaries.map(|(slots, address)| primary::examine(&doctor, address, slots))).await;
        Self::new([store].into_iter().chain(sections).collect())
    }
}

impl Doctor<'_> {
    async fn find_primaries(&mut self, section: &mut Section) -> Owners<Address> {
        let (seeds, service) = seeds(&self.url.topology);
        if self.grouping.is_none() {
            // Whatever is wrong with this address is reported when it is examined as the primary.
            if !self.in_time(self.redirects(&seeds[0])).await.unwrap_or(false) {
                return vec![(ALL_SLOTS, seeds[0].clone())];
            }
            self.grouping = Some(Grouping::BySlot);
        }
        let ask = |seed: &Address| self.in_time(Source::connect_and_ask(&self.connector, seed.clone(), service));
        let answers = join_all(seeds.iter().map(ask)).await;
        let owners = answers.iter().flatten().map(|(_, owners)| owners.clone()).next().unwrap_or_default();
        let topic = if service.is_some() { "Sentinel" } else { "Cluster" };
        for (seed, answer) in seeds.iter().zip(answers) {
            match answer {
                Ok(_) => section.add(Grade::Ok, topic, format_args!("{seed} says where to connect")),
                Err(failure) if owners.is_empty() => section.add(Grade::Fail, topic, format_args!("{seed}: {failure}")),
                Err(failure) => section.add(Grade::Warning, topic, format_args!("{seed}: {failure}")),
            }
        }
        let served: usize = owners.iter().map(|(slots, _)| slots.len()).sum();
        if owners.is_empty() {
            section.add(Grade::Unknown, "the rest", "no primary was found");
        } else if served < ALL_SLOTS.len() {
            section.add(Grade::Fail, topic, Failure::unserved_slot());
        }
        owners
    }

    /// Whether a URL for one node leads to a Cluster with other primaries.
    async fn redirects(&self, address: &Address) -> Result<bool, Failure> {
        let mut connection = self.connector.connect(address).await?;
        let keys: Vec<_> = self.layout.sample_tags(32).map(|tag| self.layout.scratch_key(tag)).collect();
        keys.iter().for_each(|key| connection.send(&commands::harmless_script(key)));
        for _ in &keys {
            if let Value::ServerError(error) = connection.reply().await?
                && let Some(Redirect::Moved(_)) = Redirect::read(&error, address)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_cluster(&self) -> bool {
        self.grouping == Some(Grouping::BySlot)
    }

    /// A key that does not exist, in one of these slots.
    fn scratch_key(&self, slots: &std::ops::RangeInclusive<u16>) -> String {
        let tag = (0..1_000_000).map(|number| number.to_string()).find(|tag| slots.contains(&slot_of(tag)));
        self.layout.scratch_key(&tag.unwrap_or_default())
    }

    /// The most calls that one request can need. A limit's first `per` attribute chooses its slot.
    fn most_calls(&self, grouping: Grouping) -> u32 {
        let limits = &self.policy.limits;
        let slots: BTreeSet<_> = limits.iter().map(|limit| limit.per.first()).collect();
        match grouping {
            Grouping::BySlot if self.policy.store.partitions > 1 => slots.len().max(1) as u32,
            Grouping::ByKey => limits.len().max(1) as u32,
            _ => 1,
        }
    }

    async fn in_time<T>(&self, step: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        tokio::time::timeout(PATIENCE.max(self.policy.store.timeout), step).await.unwrap_or(Err(Failure::timeout()))
    }
}
