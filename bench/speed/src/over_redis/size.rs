//! What a counter takes in Redis, by `MEMORY USAGE`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use test_servers::Redis;

use super::{admits, connect, runtime};
use crate::report::table;
use crate::{ALGORITHMS, key};

pub(super) fn run(redis: &Redis) -> Result<()> {
    table(&["Counter", "Bytes in Redis"]);
    let logs = [100, 600, 1000].map(|entries| ("sliding-log", entries));
    for (algorithm, entries) in ALGORITHMS[1..].iter().map(|algorithm| (*algorithm, 1)).chain(logs) {
        redis.run::<()>(&["FLUSHALL"]);
        runtime()?.block_on(async {
            let limiter = connect(&redis.url(), &[algorithm], entries).await?;
            for _ in 0..entries {
                ensure!(admits(&limiter, &key(0)).await?, "a request was refused");
                // Requests in one millisecond would share an entry.
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            Ok(())
        })?;
        let name = redis.run::<Vec<String>>(&["KEYS", "*:api0:*"]).pop().context("no counter was written")?;
        let bytes: u64 = redis.run(&["MEMORY", "USAGE", &name, "SAMPLES", "0"]);
        let entries = if entries > 1 { format!(" of {}", redis.run::<u64>(&["ZCARD", &name])) } else { String::new() };
        println!("| {algorithm}{entries} | {bytes} |");
    }
    Ok(())
}
