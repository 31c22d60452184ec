//! Telling Redis what it missed: the costs that were admitted without it, and the settlements that it did not answer.
//!
//! They go in parcels. Redis marks each parcel as made in the same call that makes it, so one whose reply was lost is
//! simply sent again. Only a few go at a time, and live decisions pass between them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::Stores;
use super::local::Arrival;
use crate::store::redis::{Miss, ONCE_FOR};
use crate::store::{Amendment, Change, Outcome};

/// How many amendments are sent together, and how many of those may share a call.
const AT_ONCE: usize = 256;
const PARCEL_SIZE: usize = 128;
/// The pause after a pass is ten times what the pass took, within these bounds, so that debts to a shard that is still
/// away do not keep this process busy.
const LEAST_PAUSE: Duration = Duration::from_millis(50);
const MOST_PAUSE: Duration = Duration::from_secs(1);

/// Hears what became of each amendment that was made late.
pub(super) type Watch = Box<dyn Fn(&Amendment, Outcome) + Send + Sync>;

/// Amendments that Redis did not answer, and that are made whole or not at all however often they are sent.
pub(super) struct Backlog {
    waiting: Mutex<VecDeque<Amendment>>,
    most: usize,
    /// The settlements that are waiting, or in a parcel.
    unsettled: AtomicUsize,
    has_dropped: AtomicBool,
}

struct Parcel {
    id: u128,
    amendments: Arc<[Amendment]>,
    /// When it was first sent with no reply.
    in_doubt_since: Option<Instant>,
}

impl Backlog {
    pub(super) fn new(max_bytes: usize) -> Self {
        let most = (max_bytes / size_of::<Amendment>()).max(AT_ONCE);
        Self { waiting: Mutex::default(), most, unsettled: 0.into(), has_dropped: false.into() }
    }

    /// When it is full the oldest goes, since its lease is the likeliest to be over.
    pub(super) fn push(&self, amendment: Amendment) {
        self.unsettled.fetch_add(settlements(std::slice::from_ref(&amendment)), Relaxed);
        let mut waiting = self.waiting.lock();
        if waiting.is_empty() {
            self.has_dropped.store(false, Relaxed);
        } else if waiting.len() >= self.most {
            if !self.has_dropped.swap(true, Relaxed) {
                tracing::warn!("too many settlements wait for Redis, so the oldest are lost; raise `store.max_memory`");
            }
            self.done(waiting.pop_front().as_slice());
        }
        waiting.push_back(amendment);
    }

    pub(super) fn unsettled(&self) -> usize {
        self.unsettled.load(Relaxed)
    }

    fn len(&self) -> usize {
        self.waiting.lock().len()
    }

    /// Looks at the next few. Those that cannot be sent yet go to the back.
    fn take(&self, can_send: impl Fn(&Amendment) -> bool) -> Vec<Amendment> {
        let mut waiting = self.waiting.lock();
        let count = waiting.len().min(AT_ONCE);
        let (taken, kept): (Vec<_>, Vec<_>) = waiting.drain(..count).partition(can_send);
        waiting.extend(kept);
        taken
    }

    fn done(&self, amendments: &[Amendment]) {
        self.unsettled.fetch_sub(settlements(amendments), Relaxed);
    }
}

pub(super) async fn run(stores: &Stores) {
    let mut unanswered = Vec::new();
    loop {
        stores.local.owing.notified().await;
        while !unanswered.is_empty() || stores.backlog.len() > 0 || stores.local.owes(stores.clock.now_ms()) {
            let began = Instant::now();
            if stores.redis.is_any_up() {
                send_all(stores, &mut unanswered).await;
            }
            sleep((10 * began.elapsed()).clamp(LEAST_PAUSE, MOST_PAUSE)).await;
        }
    }
}

/// Goes once through all there is. Settlements come first, since clients are waiting for their slots.
async fn send_all(stores: &Stores, unanswered: &mut Vec<Parcel>) {
    let Stores { redis, local, backlog, clock, .. } = stores;
    for parcel in std::mem::take(unanswered) {
        unanswered.extend(parcel.send(stores).await);
    }
    let (mut cursor, mut backlog_rounds) = (usize::MAX, backlog.len().div_ceil(AT_ONCE));
    // Parcels cannot be merged or dropped for room as debts can, so no more are packed while many are stuck.
    while cursor > 0 && unanswered.len() < AT_ONCE {
        let amendments = match backlog_rounds.checked_sub(1) {
            Some(left) => {
                backlog_rounds = left;
                backlog.take(|amendment| redis.is_up_for(&amendment.key))
            }
            None => local.take_payments(&mut cursor, AT_ONCE, |key| redis.is_up_for(key), clock.now_ms()),
        };
        let sent = pack(stores, amendments).into_iter().map(|parcel| parcel.send(stores));
        unanswered.extend(join_all(sent).await.into_iter().flatten());
        tokio::task::yield_now().await;
    }
}

fn pack(stores: &Stores, amendments: Vec<Amendment>) -> Vec<Parcel> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for amendment in amendments {
        groups.entry(stores.redis.group_of(&amendment.key)).or_default().push(amendment);
    }
    let parcel = |amendments: &[_]| Parcel { id: stores.new_id(), amendments: amendments.into(), in_doubt_since: None };
    groups.values().flat_map(|group| group.chunks(PARCEL_SIZE)).map(parcel).collect()
}

impl Parcel {
    /// Gives the parcel back if it has to be sent again.
    async fn send(mut self, stores: &Stores) -> Option<Self> {
        // Well before Redis forgets the mark, after which it would make the parcel twice.
        let is_too_old = |since: Instant| since.elapsed() > ONCE_FOR - Duration::from_secs(60);
        let sent = Instant::now();
        let arrival = if self.in_doubt_since.is_some_and(is_too_old) {
            tracing::warn!(
                counters = self.amendments.len(),
                "Redis may lack some charges that were admitted without it"
            );
            Arrival::Unknown
        } else {
            let outcomes = match stores.redis.amend_once(self.id, &self.amendments).await {
                Ok(outcomes) => outcomes,
                Err(miss) => {
                    let is_in_doubt = matches!(miss, Miss::Unanswered(Some(_)));
                    self.in_doubt_since = self.in_doubt_since.or(is_in_doubt.then_some(sent));
                    return Some(self);
                }
            };
            if let Some(watch) = stores.watch.get() {
                self.amendments.iter().zip(outcomes).for_each(|(amendment, outcome)| watch(amendment, outcome));
            }
            Arrival::Arrived
        };
        stores.forget_refusals_of(&self.amendments);
        stores.backlog.done(&self.amendments);
        stores.local.resolve(&self.amendments, arrival, stores.clock.now_ms());
        None
    }
}

fn settlements(amendments: &[Amendment]) -> usize {
    amendments.iter().filter(|amendment| matches!(amendment.change, Change::Settle { .. })).count()
}
