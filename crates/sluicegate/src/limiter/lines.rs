//! The requests that wait on this instance, by the counter that each waits for.
//!
//! Only the first in a line asks the store, and the others sleep until they are first. With Redis, each line is also kept
//! there, merged with the other instances'.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::algorithm::Ahead;
use crate::store::{Charge, InstanceId, Key};

/// How many requests a policy's `max_wait` may hold at once, unless the front door says otherwise.
const MOST_HELD: usize = 10_000;
/// One client may have this small a part of them.
const CLIENTS_TO_FILL: usize = 10;
/// An order is a time in milliseconds, with room for this many requests in each.
const ORDERS_PER_MS: u64 = 1024;

pub(super) struct Lines {
    pub(super) instance: InstanceId,
    /// How many requests wait. It is all that a decision reads while none does.
    waiting: AtomicUsize,
    last_order: AtomicU64,
    table: Mutex<Table>,
}

#[derive(Default)]
pub(super) struct Table {
    lines: HashMap<Key, Line>,
    held: usize,
    held_by_client: HashMap<u128, usize>,
    most_held: usize,
    /// When the process stops, if it is about to.
    pub(super) closes: Option<Instant>,
}

#[derive(Default)]
struct Line {
    /// The order and the cost of each request that keeps room in the counter, lowest order first.
    standing: VecDeque<(u64, u64)>,
    /// Those that wait longer for this counter than for any other, by order.
    sleeping: BTreeMap<u64, Arc<Notify>>,
}

/// One waiting request's part in the lines.
pub(super) struct Seat {
    pub(super) order: u64,
    pub(super) wake: Arc<Notify>,
    /// Its charges to the counters in whose lines it stands.
    pub(super) standing: Vec<Charge>,
    sleeps_on: Option<Key>,
    held: Option<Held>,
}

/// A request that a policy's `max_wait` holds. It keeps a connection open, so there is a bound on how many may be.
#[derive(Clone, Copy)]
struct Held {
    client: Option<u128>,
}

impl Lines {
    pub(super) fn new(instance: InstanceId) -> Self {
        let table = Table { most_held: MOST_HELD, ..Table::default() }.into();
        Self { instance, waiting: 0.into(), last_order: 0.into(), table }
    }

    #[inline]
    pub(super) fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock()
    }

    /// The order of a request that arrives at this time on the store's clock. No two on one instance have the same.
    pub(super) fn next_order(&self, at_ms: u64) -> u64 {
        self.last_order.fetch_max(at_ms * ORDERS_PER_MS, Relaxed);
        self.last_order.fetch_add(1, Relaxed)
    }

    pub(super) fn seat(&self, order: u64) -> Seat {
        self.waiting.fetch_add(1, Relaxed);
        Seat { order, wake: Arc::default(), standing: Vec::new(), sleeps_on: None, held: None }
    }

    /// Gives a seat up, and returns the charges with which it stood.
    pub(super) fn leave(&self, mut seat: Seat) -> Vec<Charge> {
        let mut table = self.lock();
        table.sleep_on(&mut seat, None);
        seat.held.into_iter().for_each(|held| table.release(held));
        self.waiting.fetch_sub(1, Relaxed);
        table.step_out(&mut seat, |_| true)
    }

    /// Has the first request that waits for each of these counters ask again, since there may be more room.
    pub(super) fn wake_first<'a>(&self, keys: impl Iterator<Item = &'a Key>) {
        if self.waiting() > 0 {
            let table = self.lock();
            keys.filter_map(|key| table.lines.get(key)).for_each(Line::wake_first);
        }
    }

    pub(super) fn wake_all(&self) {
        self.lock().lines.values().flat_map(|line| line.sleeping.values()).for_each(|wake| wake.notify_one());
    }
}

impl Table {
    /// How many counters have a line.
    pub(super) fn len(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn has_line(&self, key: &Key) -> bool {
        self.lines.contains_key(key)
    }

    pub(super) fn hold_at_most(&mut self, requests: usize) {
        self.most_held = requests;
    }

    /// Those that stand in a counter's line before `order`.
    pub(super) fn ahead(&self, key: &Key, order: u64) -> Ahead {
        self.lines.get(key).map_or_else(Ahead::default, |line| {
            Ahead::new(line.place_of(order) as u64, line.standing.iter().map(|(_, cost)| *cost))
        })
    }

    /// Says whether that is new.
    pub(super) fn stand(&mut self, seat: &mut Seat, charge: &Charge) -> bool {
        if seat.stands_with(charge) {
            return false;
        }
        let line = self.lines.entry(charge.key).or_default();
        line.standing.insert(line.place_of(seat.order), (seat.order, charge.cost));
        seat.standing.push(charge.clone());
        true
    }

    /// Takes a seat out of some of its lines, and returns the charges with which it stood in those.
    pub(super) fn step_out(&mut self, seat: &mut Seat, leaves: impl Fn(&Charge) -> bool) -> Vec<Charge> {
        let step_out =
            |charge: &Charge| self.change(charge.key, |line| _ = line.standing.remove(line.place_of(seat.order)));
        seat.standing.extract_if(.., |charge| leaves(charge)).inspect(step_out).collect()
    }

    /// Moves a seat among the sleepers, and wakes whoever is first where it was.
    pub(super) fn sleep_on(&mut self, seat: &mut Seat, key: Option<Key>) {
        if let Some(before) = std::mem::replace(&mut seat.sleeps_on, key).filter(|before| Some(*before) != key) {
            let was_first = self.is_first_on(&before, seat.order);
            self.change(before, |line| drop(line.sleeping.remove(&seat.order)));
            self.lines.get(&before).filter(|_| was_first).into_iter().for_each(Line::wake_first);
        }
        if let Some(key) = key {
            self.lines.entry(key).or_default().sleeping.insert(seat.order, seat.wake.clone());
        }
    }

    pub(super) fn is_first(&self, seat: &Seat) -> bool {
        seat.sleeps_on.is_none_or(|key| self.is_first_on(&key, seat.order))
    }

    fn is_first_on(&self, key: &Key, order: u64) -> bool {
        self.lines.get(key).and_then(|line| line.sleeping.keys().next()) == Some(&order)
    }

    fn change(&mut self, key: Key, change: impl FnOnce(&mut Line)) {
        let Some(line) = self.lines.get_mut(&key) else { return };
        change(line);
        if line.standing.is_empty() && line.sleeping.is_empty() {
            self.lines.remove(&key);
        }
    }

    /// Counts a seat among the held, unless that would pass a bound.
    pub(super) fn hold(&mut self, seat: &mut Seat, client: Option<u128>) -> bool {
        let of_client = client.and_then(|client| self.held_by_client.get(&client).copied()).unwrap_or_default();
        let has_room = self.held < self.most_held && of_client < self.most_held.div_ceil(CLIENTS_TO_FILL);
        if has_room {
            seat.held = Some(Held { client });
            self.held += 1;
            self.held_by_client.extend(client.map(|client| (client, of_client + 1)));
        }
        has_room
    }

    fn release(&mut self, Held { client }: Held) {
        self.held -= 1;
        if let Some((client, count @ 2..)) = client.and_then(|client| self.held_by_client.remove_entry(&client)) {
            self.held_by_client.insert(client, count - 1);
        }
    }
}

impl Line {
    fn place_of(&self, order: u64) -> usize {
        self.standing.partition_point(|(own, _)| *own < order)
    }

    fn wake_first(&self) {
        self.sleeping.values().take(1).for_each(|wake| wake.notify_one());
    }
}

impl Seat {
    pub(super) fn is_held(&self) -> bool {
        self.held.is_some()
    }

    pub(super) fn stands_with(&self, charge: &Charge) -> bool {
        self.standing.iter().any(|own| is_same_place(own, charge))
    }
}

/// Whether two charges keep the same room in the same line.
pub(super) fn is_same_place(one: &Charge, other: &Charge) -> bool {
    (one.key, one.cost) == (other.key, other.cost)
}
