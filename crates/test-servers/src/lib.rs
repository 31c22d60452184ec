//! Real servers on free loopback ports, for tests and benchmarks, and seeded input to send them.
//!
//! Everything here blocks, panics with the cause when it cannot do its job, and stops what it started when dropped.

mod certificate;
mod cluster;
mod doubt;
mod gateway;
mod port;
mod process;
mod proxy;
mod random;
mod receiver;
mod relay;
mod sentinel;
mod server;
mod wait;

pub use redis;

pub use crate::certificate::{Certificate, TlsRedis};
pub use crate::cluster::Cluster;
pub use crate::doubt::Doubt;
pub use crate::gateway::gateway;
pub use crate::port::free_port;
pub use crate::process::Process;
pub use crate::proxy::ShardingProxy;
pub use crate::random::{damaged, seeded};
pub use crate::receiver::{Post, Receiver};
pub use crate::relay::Relay;
pub use crate::sentinel::Sentinel;
pub use crate::server::Redis;
pub use crate::wait::{PATIENCE, wait_for_port, wait_until};
