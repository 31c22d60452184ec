//! Where instances post their summaries in Redis, and read each other's. See `docs/stored-format.md`.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use redis::{Cmd, FromRedisValue, cmd};
use smol_str::SmolStr;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Member;
use crate::Error;
use crate::limiter::Shared;
use crate::limiter::activity::{KEPT_MS, Summary};
use crate::store::{Layout, Link, Store};

/// A summary takes as much work as eight decisions or so. While traffic goes on, there is one after this many, or else
/// after this long.
const DECISIONS: u64 = 1000;
const EVERY: Duration = Duration::from_millis(Summary::EVERY_MS);
/// When traffic has paused for this long, one goes at once. It is also the least time between two, unless `store.poll` is.
const PAUSE: Duration = Duration::from_secs(1);
/// Only this many of the newest are read.
const MAX_MEMBERS: usize = 1000;
/// Summaries in one reply, which is then half a mebibyte at most.
const PAGE: usize = 32;
const TAG: &str = "instances";

pub(in crate::limiter) struct Board {
    link: Link,
    layout: Layout,
    /// This instance's name among the heartbeats.
    id: String,
    list: String,
    /// What the last summary that Redis took was made from.
    published: Mutex<Option<News>>,
    /// Each summary that was read, by its instance and with its time, so that it is read only once.
    read: parking_lot::Mutex<HashMap<String, (u64, Arc<Summary>)>>,
}

/// A summary is worth sending only when this has changed.
#[derive(PartialEq)]
struct News {
    decisions: u64,
    condition: (Vec<SmolStr>, Option<SmolStr>),
}

impl Board {
    pub(in crate::limiter) fn on(store: &Store) -> Option<Self> {
        let ((link, layout), id) = store.link().zip(store.instance_id())?;
        let list = layout.shared_key(TAG, "summaries");
        Some(Self { link, layout, id: id.into(), list, published: Mutex::default(), read: Default::default() })
    }

    /// Watches the limiter, and publishes until the store is dropped.
    pub(in crate::limiter) fn start(shared: &Arc<Shared>) {
        let Some(link) = shared.board.as_ref().map(|board| board.link.clone()) else { return };
        shared.watched_at(shared.clock.now_ms());
        let shared = Arc::downgrade(shared);
        tokio::spawn(async move {
            // What starts after a pause is news at once.
            let (mut decisions, mut due) = (0, None);
            loop {
                link.next_poll(PAUSE, true).await;
                let Some(now) = shared.upgrade().map(|shared| shared.recorder.decisions()) else { return };
                let has_paused = std::mem::replace(&mut decisions, now) == now;
                if has_paused || due.is_none_or(|(count, time)| now >= count || Instant::now() >= time) {
                    Self::publish(&shared).await;
                    due = (!has_paused).then(|| (now + DECISIONS, Instant::now() + EVERY));
                }
            }
        });
    }

    /// Sends a summary if there is news. An instance that has never had traffic has none.
    ///
    /// A failure needs no word of its own: the store logs its troubles, and the next summary holds all that this did.
    pub(in crate::limiter) async fn publish(shared: &Weak<Shared>) {
        // The store is not kept alive while Redis is awaited, or dropping a limiter would not close it.
        let Some(board) = shared.upgrade().and_then(|shared| shared.board.clone()) else { return };
        let mut published = board.published.lock().await;
        let Some((news, command)) = shared.upgrade().and_then(|shared| board.news(&shared, published.as_ref())) else {
            return;
        };
        if board.query::<()>(command).await.is_ok() {
            *published = Some(news);
        }
    }

    /// The other instances that have a summary, and how many more are running.
    pub(super) async fn read(&self, now: u64) -> Result<(Vec<Member>, usize), Error> {
        let mut newest = cmd("ZRANGE");
        newest.arg(&self.list).arg(0).arg(MAX_MEMBERS - 1).arg("REV").arg("WITHSCORES");
        let mut live = cmd("ZRANGE");
        live.arg(self.layout.shared_key(TAG, "live")).arg(0).arg(-1);
        let (mut listed, mut live) =
            tokio::try_join!(self.query::<Vec<(String, u64)>>(newest), self.query::<Vec<String>>(live))?;
        listed.retain(|(id, _)| *id != self.id);
        live.retain(|id| *id != self.id);

        let mut known = self.read.lock().clone();
        let changed: Vec<_> = listed.iter().filter(|(id, at)| known.get(id).is_none_or(|(own, _)| own != at)).collect();
        for page in changed.chunks(PAGE) {
            let mut get = cmd("MGET");
            get.arg(page.iter().map(|(id, _)| self.key_of(id)).collect::<Vec<_>>());
            for ((id, at), text) in page.iter().zip(self.query::<Vec<Option<Vec<u8>>>>(get).await?) {
                let summary = text.and_then(|text| serde_json::from_slice::<Summary>(&text).ok());
                known.extend(summary.map(|summary| (id.clone(), (*at, Arc::new(summary)))));
            }
        }
        let current = listed.iter().filter_map(|(id, _)| known.remove_entry(id));
        let current: HashMap<_, _> =
            current.filter(|(_, (_, summary))| summary.at.saturating_add(KEPT_MS) >= now).collect();
        let member = |(id, (_, summary)): (_, &(_, Arc<Summary>))| Member {
            summary: summary.clone(),
            is_running: live.contains(id),
        };
        let (members, silent) =
            (current.iter().map(member).collect(), live.iter().filter(|id| !current.contains_key(*id)).count());
        *self.read.lock() = current;
        Ok((members, silent))
    }

    fn news(&self, shared: &Shared, published: Option<&News>) -> Option<(News, Cmd)> {
        let decisions = Some(shared.recorder.decisions()).filter(|count| *count > 0)?;
        let news = Some(News { decisions, condition: shared.condition() }).filter(|news| Some(news) != published)?;
        let summary = shared.summary(Summary::ACTIVE);
        let mut command = cmd("EVAL");
        command.arg(include_str!("publish.lua")).arg(2).arg(&self.list).arg(self.key_of(&self.id));
        command.arg(&self.id).arg(summary.at).arg(KEPT_MS).arg(summary.into_text());
        Some((news, command))
    }

    fn key_of(&self, id: &str) -> String {
        self.layout.shared_key(TAG, &format!("summary:{id}"))
    }

    async fn query<T: FromRedisValue>(&self, command: Cmd) -> Result<T, Error> {
        // Whoever asks during an outage should hear of it at once.
        if let Some((primary, false)) = self.link.primary_of(&self.list) {
            return Err(Error::store(format!("Redis at {primary}, which holds their summaries, does not answer")));
        }
        self.link.query_as(&self.list, command).await
    }
}
