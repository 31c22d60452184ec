//! A Redis Cluster of three shards.

use crate::{Redis, free_port, wait_until};

const SHARDS: usize = 3;
const SLOTS: usize = 16_384;

/// Three primaries with a third of the slots each. The shards that are left keep serving when one is lost.
#[derive(Debug)]
pub struct Cluster {
    /// The three first primaries, then their replicas in the same order.
    pub nodes: Vec<Redis>,
}

impl Cluster {
    /// Starts three primaries and waits until they serve.
    pub fn start() -> Self {
        Self::start_with(false, &[])
    }

    /// Starts three primaries, each with a replica that takes over a few seconds after it is lost.
    pub fn start_with_replicas() -> Self {
        Self::start_with(true, &["--cluster-node-timeout", "1000", "--cluster-replica-validity-factor", "0"])
    }

    /// Starts a Cluster with more arguments for every node.
    pub fn start_with(replicas: bool, args: &[&str]) -> Self {
        let buses: Vec<_> = (0..SHARDS * (1 + usize::from(replicas))).map(|_| free_port().to_string()).collect();
        let nodes: Vec<_> = buses.iter().map(|bus| start_node(bus, args)).collect();
        for (shard, node) in nodes[..SHARDS].iter().enumerate() {
            let (first, last) = (shard * SLOTS / SHARDS, (shard + 1) * SLOTS / SHARDS - 1);
            node.run::<()>(&["CLUSTER", "ADDSLOTSRANGE", &first.to_string(), &last.to_string()]);
            node.run::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(shard + 1).to_string()]);
        }
        for (index, node) in nodes.iter().enumerate() {
            for (other, bus) in nodes.iter().zip(&buses).take(index) {
                node.run::<()>(&["CLUSTER", "MEET", "127.0.0.1", &other.port().to_string(), bus]);
            }
        }
        for (replica, primary) in nodes[SHARDS..].iter().zip(&nodes) {
            let id = id_of(primary);
            wait_until("a replica knows its primary", || replica.try_run::<()>(&["CLUSTER", "REPLICATE", &id]).is_ok());
        }
        for replica in &nodes[SHARDS..] {
            wait_until("a replica is in step", || replica.info("master_link_status").as_deref() == Some("up"));
        }
        for node in &nodes {
            wait_until("the Cluster is whole", || {
                node.run::<String>(&["CLUSTER", "INFO"]).contains("cluster_slots_ok:16384")
                    && node.run::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
                    && node.run::<String>(&["CLUSTER", "NODES"]).matches("slave").count() == nodes.len() - SHARDS
            });
        }
        Self { nodes }
    }

    /// `redis+cluster://` and the three first primaries.
    pub fn url(&self) -> String {
        let seeds: Vec<_> = self.nodes[..SHARDS].iter().map(Redis::address).collect();
        format!("redis+cluster://{}", seeds.join(","))
    }

    /// The slot of a key.
    pub fn slot_of(&self, key: &str) -> u16 {
        self.nodes[0].run(&["CLUSTER", "KEYSLOT", key])
    }

    /// Starts to move a slot between two nodes, given by their places in [`nodes`](Self::nodes).
    pub fn begin_move(&self, slot: u16, from: usize, to: usize) {
        let (slot, from, to) = (slot.to_string(), &self.nodes[from], &self.nodes[to]);
        to.run::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id_of(from)]);
        from.run::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id_of(to)]);
    }

    /// Moves up to `count` keys of a slot whose move has begun, and says how many there were.
    pub fn move_keys(&self, slot: u16, from: usize, to: usize, count: usize) -> usize {
        let (from, port) = (&self.nodes[from], self.nodes[to].port().to_string());
        let keys: Vec<String> = from.run(&["CLUSTER", "GETKEYSINSLOT", &slot.to_string(), &count.to_string()]);
        if !keys.is_empty() {
            let mut migrate = vec!["MIGRATE", "127.0.0.1", &port, "", "0", "60000", "KEYS"];
            migrate.extend(keys.iter().map(String::as_str));
            from.run::<()>(&migrate);
        }
        keys.len()
    }

    /// Moves the rest of a slot's keys, ten at a time as `redis-cli` does, and hands the slot over.
    pub fn finish_move(&self, slot: u16, from: usize, to: usize) {
        while self.move_keys(slot, from, to, 10) > 0 {}
        let owner = id_of(&self.nodes[to]);
        for node in [to, from] {
            self.nodes[node].run::<()>(&["CLUSTER", "SETSLOT", &slot.to_string(), "NODE", &owner]);
        }
    }
}

fn start_node(bus: &str, args: &[&str]) -> Redis {
    let cluster = ["--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-require-full-coverage", "no"];
    Redis::start_with(&[&cluster, args].concat())
}

fn id_of(node: &Redis) -> String {
    node.run(&["CLUSTER", "MYID"])
}
