//! Which keys may share a script call, and how to find that out from an endpoint.
//!
//! A Cluster refuses a call whose keys are in several slots. A sharding proxy says nothing: it sends the call to the
//! shard of its first key, where the other keys start again from zero. Its `INFO` may be that of any one shard. So an
//! endpoint gets calls of any keys only once it has shown that it finds each key where a script has left it.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use redis::Value;

use super::Split;
use super::address::{Address, Redirect};
use super::connection::Connection;
use super::failure::Failure;
use super::layout::Layout;
use super::script::Work;
use crate::policy::Topology;
use crate::store::Key;

/// Two shards pass for one server if all of these keys fall on one of them.
const MARKERS: usize = 32;
const MARK: &str = "#!lua\nfor _, key in ipairs(KEYS) do redis.call('SET', key, '', 'PX', '10000') end";

pub(super) const TAGS_IGNORED: &str = "a proxy before Redis ignores hash tags, so each call holds one counter, which \
    is exact but slow; turn hash tags on in the proxy (`enable_hashtagging` in Envoy)";

/// From the widest to the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Grouping {
    /// One server, which takes any keys together.
    Any = 1,
    /// A Cluster, or a proxy that follows hash tags.
    BySlot,
    /// A proxy that hashes a key's whole name.
    ByKey,
}

/// What has been found so far. It never widens, since a proxy that is down to one shard may get the others back.
pub(super) struct KnownGrouping(AtomicU8);

impl Grouping {
    /// `None` for one address, which has to be tested.
    pub(super) fn implied_by(topology: &Topology) -> Option<Self> {
        match topology {
            Topology::Cluster(_) => Some(Self::BySlot),
            Topology::Sentinel { .. } => Some(Self::Any),
            Topology::Node(..) | Topology::Unix(_) => None,
        }
    }

    /// Tests an endpoint with short-lived keys of its own. The outer error says that the connection is lost, and the
    /// inner that the server would not run the test.
    pub(super) async fn of(
        connection: &mut Connection,
        address: &Address,
        layout: &Layout,
    ) -> Result<Result<Self, Failure>, Failure> {
        let spread: Vec<_> = layout.sample_tags(MARKERS).collect();
        for (tags, grouping) in [(&spread, Self::Any), (&vec![spread[0]; MARKERS], Self::BySlot)] {
            let keys: Vec<_> = tags.iter().map(|tag| layout.scratch_key(tag)).collect();
            connection.send(redis::cmd("EVAL").arg(MARK).arg(keys.len()).arg(&keys));
            // A proxy splits this by key, and so finds only the markers that belong where the script ran.
            connection.send(redis::cmd("DEL").arg(&keys));
            match (connection.reply().await?, connection.reply().await?) {
                (Value::ServerError(error), _) | (_, Value::ServerError(error)) => {
                    return Ok(Redirect::read(&error, address).map(|_| Self::BySlot).ok_or(Failure::from(&error)));
                }
                (_, found) if found == Value::Int(MARKERS as i64) => return Ok(Ok(grouping)),
                _ => {}
            }
        }
        Ok(Ok(Self::ByKey))
    }

    /// Keys with the same group may share a call.
    pub(super) fn group(self, key: &Key) -> u128 {
        match self {
            Self::Any => 0,
            Self::BySlot => key.partition.into(),
            Self::ByKey => u128::from_le_bytes(key.digest),
        }
    }

    /// How this work must be split, if no one call can hold it.
    pub(super) fn split(self, work: &Work) -> Option<Split> {
        let mut groups = work.keys().map(|key| self.group(key));
        let first = groups.next()?;
        groups.any(|group| group != first).then_some(if self == Self::ByKey { Split::ByKey } else { Split::BySlot })
    }

    /// How many calls this work takes.
    pub(super) fn calls(self, work: &Work) -> usize {
        work.keys().map(|key| self.group(key)).collect::<std::collections::BTreeSet<_>>().len()
    }
}

impl KnownGrouping {
    pub(super) fn new(known: Option<Grouping>) -> Self {
        Self(known.map_or(0, |grouping| grouping as u8).into())
    }

    pub(super) fn found(&self) -> Option<Grouping> {
        let known = self.0.load(Relaxed);
        [Grouping::Any, Grouping::BySlot, Grouping::ByKey].into_iter().find(|grouping| *grouping as u8 == known)
    }

    /// What calls must keep to now.
    pub(super) fn in_force(&self) -> Grouping {
        self.found().unwrap_or(Grouping::BySlot)
    }

    pub(super) fn narrow_to(&self, grouping: Grouping) {
        let is_news = self.0.fetch_max(grouping as u8, Relaxed) < grouping as u8;
        match grouping {
            Grouping::BySlot if is_news => tracing::info!("this Redis is sharded; grouping calls by slot from now on"),
            Grouping::ByKey if is_news => tracing::warn!("{TAGS_IGNORED}"),
            _ => {}
        }
    }
}
