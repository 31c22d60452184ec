//! The servers under test, each with a network of its own between it and Redis.

use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};
use test_servers::{PATIENCE, Redis, Relay, wait_until};
use ureq::Agent;

use crate::plans;
use crate::support::Sluicegate;

pub(crate) const INSTANCES: usize = 3;
/// `store.timeout`: long enough that a healthy Redis on a busy machine answers within it.
pub(crate) const TIMEOUT: Duration = Duration::from_millis(400);

pub(crate) struct Fleet {
    pub(crate) instances: [Instance; INSTANCES],
    pub(crate) relays: [Relay; INSTANCES],
}

pub(crate) struct Instance {
    pub(crate) server: Sluicegate,
    /// It keeps its connections open, or a long run would use up the ports.
    agent: Agent,
}

impl Fleet {
    pub(crate) fn start(redis: &Redis) -> Self {
        let relays = [(); INSTANCES].map(|()| Relay::start(redis.port()));
        Self { instances: relays.each_ref().map(|relay| Instance::start(&relay.url())), relays }
    }

    /// The ledger is for one window, so a run that would cross into the next waits for it.
    pub(crate) fn avoid_the_end_of_the_month(&self, length: Duration) {
        let body = json!({"attributes": {"user": "calendar", "plan": "0"}});
        let left = self.instances[0].post("check", &body).1["limits"][0]["reset_ms"].as_u64().unwrap();
        let left = Duration::from_millis(left);
        if left < length + PATIENCE {
            thread::sleep(left);
        }
    }
}

impl Instance {
    /// Returns once it is on Redis.
    pub(crate) fn start(url: &str) -> Self {
        let server = Sluicegate::with_policy(&plans::policy(0)).args(["--store", url]).start();
        let config = Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(PATIENCE));
        let instance = Self { server, agent: config.max_idle_connections_per_host(10).build().new_agent() };
        let peek = json!({"attributes": plans::attributes(0), "peek": true});
        wait_until("the instance is on Redis", || instance.post("check", &peek).1["degraded"] == false);
        instance
    }

    /// The status and body of the reply from a route under `/v1`.
    pub(crate) fn post(&self, route: &str, body: &Value) -> (u16, Value) {
        let request = self.agent.post(format!("http://{}/v1/{route}", self.server.control));
        let mut reply = request.content_type("application/json").send(body.to_string()).unwrap();
        (reply.status().as_u16(), serde_json::from_reader(reply.body_mut().as_reader()).unwrap())
    }

    /// Returns once that edition of the policy is in force.
    pub(crate) fn reload(&self, edition: usize) {
        let reloads = || self.server.logs().matches("reloaded the policy").count();
        let before = reloads();
        fs::write(self.server.path("next.toml"), plans::policy(edition)).unwrap();
        fs::rename(self.server.path("next.toml"), self.server.path("policy.toml")).unwrap();
        self.server.signal("HUP");
        wait_until("the policy is reloaded", || reloads() > before);
    }
}
