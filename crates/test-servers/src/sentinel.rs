//! A primary and its replica, watched by a Sentinel.

use std::collections::HashMap;

use crate::{Redis, wait_until};

const NAME: &str = "limits";

/// A primary, a replica, and one Sentinel that promotes the replica about a second after the primary is lost.
#[derive(Debug)]
pub struct Sentinel {
    /// The Sentinel itself.
    pub sentinel: Redis,
    /// The first primary.
    pub primary: Redis,
    /// The first replica.
    pub replica: Redis,
}

impl Sentinel {
    /// Starts all three and waits until a failover could succeed.
    pub fn start() -> Self {
        let primary = Redis::start();
        let replica = Redis::start_with(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
        wait_until("the replica is in step", || replica.info("master_link_status").as_deref() == Some("up"));
        let config = format!(
            "sentinel monitor {NAME} 127.0.0.1 {} 1\n\
             sentinel down-after-milliseconds {NAME} 1000\n\
             sentinel failover-timeout {NAME} 5000\n",
            primary.port()
        );
        let sentinel = Redis::start_configured(&config, &["--sentinel"]);
        wait_until("the Sentinel knows the replica", || {
            let replicas: Vec<HashMap<String, String>> = sentinel.run(&["SENTINEL", "REPLICAS", NAME]);
            replicas.iter().any(|replica| replica["flags"] == "slave" && replica["master-link-status"] == "ok")
        });
        Self { sentinel, primary, replica }
    }

    /// `redis+sentinel://127.0.0.1:PORT/limits`.
    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/{NAME}", self.sentinel.address())
    }

    /// The port of the server that the Sentinel now names as the primary.
    pub fn primary_port(&self) -> u16 {
        self.sentinel.run::<(String, u16)>(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", NAME]).1
    }

    /// Orders a failover while the primary still runs.
    pub fn fail_over(&self) {
        wait_until("a failover starts", || self.sentinel.try_run::<()>(&["SENTINEL", "FAILOVER", NAME]).is_ok());
    }
}
