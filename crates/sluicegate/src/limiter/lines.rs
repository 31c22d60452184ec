//! The requests that wait on this instance, by the counter that each waits for.
//!
//! Only the first in a line asks the store, and the others sleep until they are first. With Redis, each line is also kept
//! there, merged with the other instances'.

mod held;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;

use self::held::{Held, Holder};
use crate::algorithm::Ahead;
use crate::store::{Charge, InstanceId, Key};

/// An order is a time in milliseconds, with room for this many requests in each.
const ORDERS_PER_MS: u64 = 1024;

pub(super) struct Lines {
    pub(super) instance: InstanceId,
    /// How many requests wait. It is all that a decision reads while none does.
    waiting: Arc<AtomicUsize>,
    table: Mutex<Table>,
}

#[derive(Default)]
pub(super) struct Table {
    lines: HashMap<Queue, Line>,
    last_order: u64,
    waiting: Arc<AtomicUsize>,
    pub(super) held: Held,
    /// When the process stops, if it is about to.
    pub(super) stops: Option<Instant>,
}

/// What the requests in a line wait for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Queue {
    Counter(Key),
    /// Their first decision on a counter, or for those before them to have acted on theirs.
    Arrival(Key),
    /// Something that concerns the request with this order alone, such as an operator's ban.
    Own(u64),
}

#[derive(Default)]
struct Line {
    /// The order and the cost of each request that keeps room in the counter, lowest order first.
    standing: VecDeque<(u64, u64)>,
    sleeping: BTreeMap<u64, Arc<Notify>>,
    /// Whether the store was away when it was last asked, so that it may have lost these places.
    is_unheard: bool,
}

/// One request's part in the lines.
pub(super) struct Seat {
    pub(super) order: u64,
    pub(super) wake: Arc<Notify>,
    /// Its charges to the counters in whose lines it stands.
    pub(super) standing: Vec<Charge>,
    sleeps_on: Option<Queue>,
    holder: Option<Holder>,
}

impl Lines {
    pub(super) fn new(instance: InstanceId) -> Self {
        let table = Table::default();
        Self { instance, waiting: table.waiting.clone(), table: table.into() }
    }

    #[inline]
    pub(super) fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock()
    }

    /// Has the first request that waits for each of these counters ask again, since there may be more room.
    pub(super) fn wake_first<'a>(&self, keys: impl Iterator<Item = &'a Key>) {
        if self.waiting() > 0 {
            let table = self.lock();
            keys.filter_map(|key| table.lines.get(&Queue::Counter(*key))).for_each(|line| line.wake_first_after(0));
        }
    }

    pub(super) fn wake_all(&self) {
        self.lock().lines.values().for_each(Line::wake_all);
    }
}

impl Table {
    /// How many lines there are.
    pub(super) fn len(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn until_stop(&self) -> Duration {
        self.stops.map_or(Duration::MAX, |stops| stops.saturating_duration_since(Instant::now()))
    }

    pub(super) fn has_line(&self, key: Key) -> bool {
        self.lines.contains_key(&Queue::Counter(key))
    }

    /// Those that stand in a counter's line before `order`.
    pub(super) fn ahead(&self, key: Key, order: u64) -> Ahead {
        self.lines.get(&Queue::Counter(key)).map_or_else(Ahead::default, |line| {
            Ahead::new(line.place_of(order) as u64, line.standing.iter().map(|(_, cost)| *cost))
        })
    }

    /// A seat for a request that comes at this time on the store's clock, and may have to wait for the counter `key`.
    pub(super) fn arrive(&mut self, at_ms: u64, key: Option<Key>) -> Seat {
        self.last_order = (self.last_order + 1).max(at_ms * ORDERS_PER_MS);
        let (order, wake, standing) = (self.last_order, Arc::default(), Vec::new());
        let mut seat = Seat { order, wake, standing, sleeps_on: None, holder: None };
        self.sleep_on(&mut seat, key.map(Queue::Arrival));
        seat
    }

    /// Gives a seat up, and returns the charges with which it stood.
    pub(super) fn leave(&mut self, mut seat: Seat) -> Vec<Charge> {
        self.sleep_on(&mut seat, None);
        if let Some(holder) = seat.holder.take() {
            self.held.release(holder);
        }
        self.step_out(&mut seat, |_| true)
    }

    /// Counts a seat among the [`Held`], if it is not yet. It is false if that would pass a bound.
    pub(super) fn hold(&mut self, seat: &mut Seat, client: impl FnOnce() -> Option<u128>) -> bool {
        seat.holder = seat.holder.take().or_else(|| self.held.take(client()));
        seat.holder.is_some()
    }

    /// Has a seat stand in a charge's line, and says whether that is new.
    pub(super) fn stand(&mut self, seat: &mut Seat, charge: &Charge) -> bool {
        let is_new = !seat.stands_with(charge);
        if is_new {
            let line = self.lines.entry(Queue::Counter(charge.key)).or_default();
            line.standing.insert(line.place_of(seat.order), (seat.order, charge.cost));
            seat.standing.push(charge.clone());
        }
        is_new
    }

    /// Takes a seat out of some of its lines, and returns the charges with which it stood in those.
    pub(super) fn step_out(&mut self, seat: &mut Seat, leaves: impl Fn(&Charge) -> bool) -> Vec<Charge> {
        let left: Vec<_> = seat.standing.extract_if(.., |charge| leaves(charge)).collect();
        for charge in &left {
            self.remove(Queue::Counter(charge.key), seat.order, |line| {
                _ = line.standing.remove(line.place_of(seat.order))
            });
        }
        left
    }

    /// Has a seat wait for a counter, about which the store either did or did not answer, or else by itself.
    pub(super) fn wait_for(&mut self, seat: &mut Seat, counter: Option<(Key, bool)>) {
        let queue = counter.map_or(Queue::Own(seat.order), |(key, _)| Queue::Counter(key));
        if !seat.is_waiting() {
            // A wake-up from the arrival queue may be pending. Use a new `Notify`, or it would be taken for this
            // request's turn.
            self.sleep_on(seat, None);
            seat.wake = Arc::default();
        }
        self.sleep_on(seat, Some(queue));
        let (line, is_heard) = (self.lines.entry(queue).or_default(), counter.is_none_or(|(_, is_heard)| is_heard));
        if std::mem::replace(&mut line.is_unheard, !is_heard) && is_heard {
            // By asking, each takes its place again.
            line.wake_all();
        }
    }

    pub(super) fn sleep_on(&mut self, seat: &mut Seat, queue: Option<Queue>) {
        if seat.sleeps_on == queue {
            return;
        }
        self.waiting.fetch_sub(seat.is_waiting().into(), Relaxed);
        if let Some(before) = std::mem::replace(&mut seat.sleeps_on, queue) {
            self.remove(before, seat.order, |line| drop(line.sleeping.remove(&seat.order)));
        }
        if let Some(queue) = queue {
            self.lines.entry(queue).or_default().sleeping.insert(seat.order, seat.wake.clone());
        }
        self.waiting.fetch_add(seat.is_waiting().into(), Relaxed);
    }

    pub(super) fn is_first(&self, seat: &Seat) -> bool {
        seat.sleeps_on
            .and_then(|queue| self.lines.get(&queue)?.sleeping.keys().next())
            .is_none_or(|first| *first == seat.order)
    }

    pub(super) fn is_behind_arrival(&self, seat: &Seat) -> bool {
        !seat.is_waiting() && !self.is_first(seat)
    }

    /// If the request that is taken out was ahead of all who sleep there, the first of them is woken.
    fn remove(&mut self, queue: Queue, order: u64, take_out: impl FnOnce(&mut Line)) {
        let Some(line) = self.lines.get_mut(&queue) else { return };
        take_out(line);
        line.wake_first_after(order);
        if line.standing.is_empty() && line.sleeping.is_empty() {
            self.lines.remove(&queue);
        }
    }
}

impl Line {
    fn place_of(&self, order: u64) -> usize {
        self.standing.partition_point(|(own, _)| *own < order)
    }

    fn wake_first_after(&self, order: u64) {
        if let Some((_, wake)) = self.sleeping.first_key_value().filter(|(first, _)| **first > order) {
            wake.notify_one();
        }
    }

    fn wake_all(&self) {
        self.sleeping.values().for_each(|wake| wake.notify_one());
    }
}

impl Seat {
    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.sleeps_on, Some(Queue::Counter(_) | Queue::Own(_)))
    }

    /// The counter that it waits for.
    pub(super) fn awaits(&self) -> Option<Key> {
        if let Some(Queue::Counter(key)) = self.sleeps_on { Some(key) } else { None }
    }

    pub(super) fn stands_with(&self, charge: &Charge) -> bool {
        self.standing.iter().any(|own| is_same_place(own, charge))
    }
}

/// Whether two charges keep the same room in the same line.
pub(super) fn is_same_place(one: &Charge, other: &Charge) -> bool {
    (one.key, one.cost) == (other.key, other.cost)
}
