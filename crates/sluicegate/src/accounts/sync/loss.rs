//! Noticing that Redis has lost its data, and saying what went with it.
//!
//! Each primary holds a marker: a random value under a key that never expires. It is replicated, saved and resharded
//! with the counters, so if it is missing, or another instance has had to make it anew, they are gone too.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use redis::cmd;

use super::{Follower, TAG};
use crate::Error;
use crate::accounts::table::Tally;

/// The time between two looks at the markers, unless `store.poll` is longer.
const EVERY: Duration = Duration::from_secs(2);
const CURE: &str = "turn on `appendonly` or add a replica, and do not flush this Redis";

/// The value that each marker's key had when it was last read.
#[derive(Default)]
pub(super) struct Markers(BTreeMap<String, Vec<u8>>);

impl Markers {
    /// Looks at the markers again and again, given whether the last look reached them all.
    pub(super) async fn watch(mut self, follower: &Follower, mut was_answered: bool) {
        while !follower.link.is_closed() {
            follower.link.next_poll_of_each_primary(EVERY, was_answered).await;
            was_answered = self.check(follower).await;
        }
    }

    /// Logs one line for all the primaries that have lost their data. Says whether every primary answered.
    pub(super) async fn check(&mut self, follower: &Follower) -> bool {
        let link = &follower.link;
        let wanted = link.key_on_each_primary(TAG, "marker");
        // After a reshard, a marker that is no longer wanted is read one last time.
        let mut keys: Vec<_> = self.0.keys().chain(&wanted).cloned().collect();
        keys.sort_unstable();
        keys.dedup();
        let replaced = follower.take_replaced();
        let values = join_all(keys.iter().map(|key| read_or_make(follower, key))).await;

        let all_answered = !wanted.is_empty() && values.iter().all(Result::is_ok);
        let (mut primaries, mut gone) = (Vec::new(), Tally::default());
        for (key, value) in keys.into_iter().zip(values) {
            let is_beside_accounts = key.contains(&format!("{{{TAG}}}"));
            let Ok(value) = value else {
                if is_beside_accounts {
                    follower.note_replaced(replaced);
                }
                continue;
            };
            if self.0.remove(&key).is_some_and(|before| before != value) {
                primaries.extend(link.primary_of(&key).map(|(name, _)| name));
                if is_beside_accounts {
                    gone = replaced.max(follower.drop_lost_records().await);
                }
            }
            if wanted.contains(&key) {
                self.0.insert(key, value);
            }
        }
        if !primaries.is_empty() {
            primaries.sort_unstable();
            primaries.dedup();
            log(&primaries.join(","), gone);
        }
        all_answered
    }
}

/// One command, since some hosts bill for each. Redis takes `NX` with `GET` from version 7.0.
async fn read_or_make(follower: &Follower, key: &str) -> Result<Vec<u8>, Error> {
    if !follower.link.primary_of(key).is_some_and(|(_, is_up)| is_up) {
        return Err(Error::store("its primary is away"));
    }
    let new = hex::encode(crate::random::bytes()?);
    let mut set = cmd("SET");
    set.arg(key).arg(&new).arg("NX").arg("GET");
    let old: Option<Vec<u8>> = follower.link.query_as(key, set).await?;
    Ok(old.unwrap_or(new.into()))
}

fn log(redis: &str, Tally { accounts, bans }: Tally) {
    let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let records = match accounts + bans {
        0 => "no accounts or operators' bans were there".into(),
        _ => format!("{} and {} are gone; set them again", counted(accounts, "account"), counted(bans, "ban")),
    };
    tracing::error!(
        redis,
        "Redis has lost its data: its counters start from zero, and {records}. To keep them, {CURE}"
    );
}
