//! Envoy's `redis_proxy`, which spreads keys over servers that know nothing of each other.

use std::process::Command;

use crate::{Process, Redis, free_port, gateway, wait_for_port};

/// One endpoint before two shards. It sends a script to the shard of its first key, whatever the other keys are.
#[derive(Debug)]
pub struct ShardingProxy {
    /// The servers behind it.
    pub shards: [Redis; 2],
    port: u16,
    _envoy: Process,
}

impl ShardingProxy {
    /// Starts all three. Without `hash_tags`, which is Envoy's default, a key's whole name picks its shard.
    pub fn start(hash_tags: bool) -> Self {
        let (shards, port) = ([(); 2].map(|()| Redis::start()), free_port());
        let address = |port| format!("address: {{ socket_address: {{ address: 127.0.0.1, port_value: {port} }} }}");
        let [own, first, second] = [port, shards[0].port(), shards[1].port()].map(address);
        let config = format!(
            r#"
static_resources:
  listeners:
  - {own}
    filter_chains:
    - filters:
      - name: envoy.filters.network.redis_proxy
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.redis_proxy.v3.RedisProxy
          stat_prefix: redis
          settings: {{ op_timeout: 60s, enable_hashtagging: {hash_tags} }}
          prefix_routes: {{ catch_all_route: {{ cluster: shards }} }}
  clusters:
  - name: shards
    lb_policy: MAGLEV
    load_assignment:
      cluster_name: shards
      endpoints:
      - lb_endpoints:
        - endpoint: {{ {first} }}
        - endpoint: {{ {second} }}
"#
        );
        let args = ["--config-yaml", &config, "--concurrency", "1", "--disable-hot-restart"];
        let envoy = Process::spawn(Command::new(gateway("envoy")).args(args));
        wait_for_port(port);
        Self { shards, port, _envoy: envoy }
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// `redis://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }
}
