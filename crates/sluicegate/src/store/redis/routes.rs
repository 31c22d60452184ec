//! Which primary owns each slot. A lone primary owns them all.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::Context;
use super::address::Address;
use super::breaker::Breaker;
use super::failure::Failure;
use super::node::Node;
use super::stats::ShardStats;
use crate::policy::{StoreUrl, Topology};

pub(super) const ALL_SLOTS: RangeInclusive<u16> = 0..=16_383;

pub(super) type Owners<T> = Vec<(RangeInclusive<u16>, T)>;

pub(super) struct Routes {
    pub(super) context: Arc<Context>,
    partitions: u16,
    /// In the order of their slots. Empty until a primary has been found.
    owners: ArcSwap<Owners<Arc<Node>>>,
    /// The owners, and the servers that redirects have led to.
    nodes: Mutex<HashMap<Address, Arc<Node>>>,
    /// Stands for the whole store until a primary has been found.
    search: Breaker,
    searched: watch::Sender<bool>,
}

impl Routes {
    pub(super) fn new(url: &StoreUrl, partitions: u16, context: Arc<Context>) -> Self {
        let (search, searched) = (Breaker::new(url.to_string()), watch::Sender::new(false));
        let routes =
            Self { context, partitions, owners: ArcSwap::default(), nodes: Mutex::default(), search, searched };
        match &url.topology {
            Topology::Node(host, port) => routes.install(vec![(ALL_SLOTS, Address::Tcp(host.clone(), *port))]),
            Topology::Unix(path) => routes.install(vec![(ALL_SLOTS, Address::Unix(path.clone()))]),
            Topology::Cluster(_) | Topology::Sentinel { .. } => {}
        }
        routes
    }

    /// Waits only for the first search, which uses up the `allowance`.
    pub(super) async fn owner(&self, slot: u16, allowance: &mut Duration) -> Option<Arc<Node>> {
        match self.known_owner(slot) {
            None if !self.search.was_tried() => Box::pin(self.await_search(allowance)).await,
            known => return known.or_else(|| self.known_owner(slot)),
        }
        self.known_owner(slot)
    }

    /// The node for an address, started if it is new. `home` is a partition that it is thought to own.
    pub(super) fn node_at(&self, address: Address, home: u16) -> Arc<Node> {
        let start = |address: &Address| Arc::new(Node::start(address.clone(), home, &self.context));
        self.nodes.lock().entry(address).or_insert_with_key(start).clone()
    }

    pub(super) fn install(&self, mut owners: Owners<Address>) {
        owners.sort_by_key(|(slots, _)| *slots.start());
        let before = self.primaries();
        let with_node = |(slots, address): (RangeInclusive<u16>, Address)| {
            let home = (0..self.partitions).find(|partition| slots.contains(&self.context.layout.slot(*partition)));
            let node = self.node_at(address, home.unwrap_or(0));
            home.inspect(|home| node.server.home.store(*home, Relaxed));
            (slots, node)
        };
        self.owners.store(Arc::new(owners.into_iter().map(with_node).collect()));
        self.context.primaries.store(self.primaries().len() as u32, Relaxed);
        let (before, after) = (names(before), names(self.primaries()));
        if !before.is_empty() && before != after {
            tracing::info!(before, after, "Redis's primaries have changed");
        }
        self.nodes.lock().retain(|_, node| Arc::strong_count(node) > 1);
        self.search.close();
        self.searched.send_replace(true);
    }

    /// Routes that are known stay in use.
    pub(super) fn search_failed(&self, failure: &Failure) {
        if !self.has_primaries() {
            self.search.open(failure);
            self.searched.send_replace(true);
        }
    }

    pub(super) fn has_primaries(&self) -> bool {
        !self.owners.load().is_empty()
    }

    pub(super) fn primaries(&self) -> Vec<Arc<Node>> {
        let mut nodes: Vec<_> = self.owners.load().iter().map(|(_, node)| node.clone()).collect();
        nodes.sort_by(|a, b| a.server.breaker.name().cmp(b.server.breaker.name()));
        nodes.dedup_by(|a, b| Arc::ptr_eq(a, b));
        nodes
    }

    pub(super) fn all_breakers(&self, test: impl Fn(&Breaker) -> bool) -> bool {
        test(&self.search) && self.owners.load().iter().all(|(_, node)| test(&node.server.breaker))
    }

    pub(super) fn is_healthy(&self) -> bool {
        self.all_breakers(|breaker| !breaker.is_open())
    }

    /// Whether the slot has a primary that is worth waiting for.
    pub(super) fn is_up(&self, slot: u16) -> bool {
        self.known_owner(slot).is_some_and(|node| !node.server.breaker.is_open())
    }

    pub(super) fn is_any_up(&self) -> bool {
        self.owners.load().iter().any(|(_, node)| !node.server.breaker.is_open())
    }

    pub(super) fn shards(&self) -> Vec<ShardStats> {
        let shard = |breaker: &Breaker, server| ShardStats {
            address: breaker.name().into(),
            failure: breaker.cause().or_else(|| self.context.degradation.cause_at(breaker.name())),
            server,
        };
        match self.primaries().as_slice() {
            [] => vec![shard(&self.search, None)],
            nodes => nodes.iter().map(|node| shard(&node.server.breaker, node.info.lock().clone())).collect(),
        }
    }

    fn known_owner(&self, slot: u16) -> Option<Arc<Node>> {
        let owners = self.owners.load();
        let (slots, node) = owners.get(owners.partition_point(|(slots, _)| *slots.end() < slot))?;
        slots.contains(&slot).then(|| node.clone())
    }

    async fn await_search(&self, allowance: &mut Duration) {
        let (mut searched, deadline) = (self.searched.subscribe(), Instant::now() + *allowance);
        tokio::select! {
            biased;
            _ = searched.wait_for(|searched| *searched) => {}
            () = self.context.sleep_until(deadline) => {}
        }
        *allowance = deadline.saturating_duration_since(Instant::now());
    }
}

fn names(nodes: Vec<Arc<Node>>) -> String {
    nodes.iter().map(|node| node.server.breaker.name()).collect::<Vec<_>>().join(",")
}
