//! The least that a limiter can ask of Redis in a script: the commands of the peers' fixed window, and nothing else.
//!
//! It is sent from Rust, as ours are, so that a difference between clients is not taken for one between scripts.

use anyhow::Result;
use test_servers::{Redis, redis};

use super::WINDOW_SECONDS;

const SCRIPT: &str = "
    local left_ms = redis.call('PTTL', KEYS[1])
    if left_ms > 0 then return {redis.call('INCR', KEYS[1]), left_ms} end
    redis.call('SET', KEYS[1], 1, 'PX', ARGV[1])
    return {1, tonumber(ARGV[1])}";

/// A function that makes a number of decisions, one at a time over the keys in turn, and counts those admitted.
pub(super) fn driver(server: &Redis, keys: &[String], amount: usize) -> impl FnMut(usize) -> Result<usize> {
    let (digest, mut connection) = (server.run::<String>(&["SCRIPT", "LOAD", SCRIPT]), server.connection());
    move |decisions| {
        let mut admitted = 0;
        for key in keys.iter().cycle().take(decisions) {
            let (count, _left_ms): (usize, u64) =
                redis::cmd("EVALSHA").arg((&digest, 1, key, WINDOW_SECONDS * 1000)).query(&mut connection)?;
            admitted += usize::from(count <= amount);
        }
        Ok(admitted)
    }
}
