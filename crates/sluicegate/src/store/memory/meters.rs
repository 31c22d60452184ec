//! One shard's meters: each client's credit, its grants' ids and its periods. None of it is ever evicted.

#[cfg(feature = "file")]
mod saving;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use serde::{Deserialize, Serialize};

use crate::algorithm::{Balance, Credit, FixedWindow, Rule, Run, Source, Totals, period_at};
use crate::bounds::METER_KEPT_MS;
use crate::store::meter::{BookId, Bookmark, ClientLabels, Meter, PeriodId, Selection, Statement};

type Digest = [u8; 16];

const GRANT_BYTES: usize = in_tree::<((Digest, Digest), u64)>();

#[derive(Default)]
pub(super) struct Meters {
    clients: BTreeMap<Digest, Client>,
    periods: BTreeMap<PeriodId, Totals>,
    /// The amount of each client's grants, by the digest of their ids.
    grants: BTreeMap<(Digest, Digest), u64>,
    pub(super) bytes: usize,
    swept_to: Digest,
    /// What differs from its copy in a file, if the store has one.
    pub(super) changed: Option<BTreeSet<RowId>>,
}

#[derive(Serialize, Deserialize)]
struct Client {
    book: BookId,
    labels: ClientLabels,
    credit: Credit,
    /// The period that was changed last.
    latest: PeriodId,
}

/// One entry of the three maps.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct RowId {
    client: Digest,
    row: Row,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Row {
    Client,
    Period { end: u64, window_ms: u64 },
    Grant(Digest),
}

/// Which of a client's periods an operation concerns.
#[derive(Clone, Copy)]
pub(super) struct Reach<'a> {
    pub(super) meter: &'a Meter,
    pub(super) rule: &'a Rule,
    /// The end of the period, if that is over. Otherwise it is the current one.
    pub(super) ended: Option<u64>,
    /// The limit's plain counter, if its window is open. What it counted before the limit was metered is taken over.
    pub(super) counter: Option<FixedWindow>,
    pub(super) now: u64,
}

impl Meters {
    pub(super) fn knows(&self, meter: &Meter) -> bool {
        self.clients.contains_key(&meter.digest)
    }

    pub(super) fn balance(&self, reach: Reach<'_>) -> Balance {
        let client = self.clients.get(&reach.meter.digest);
        let (id, latest) = (reach.period(client), client.map(|client| client.latest));
        let (no_credit, unopened) = (Credit::default(), reach.open(id, latest));
        let totals = self.periods.get(&id).unwrap_or(&unopened);
        let mut balance = totals.balance(client.map_or(&no_credit, |client| &client.credit), reach.now);
        balance.used.included += reach.unmetered(totals);
        balance
    }

    pub(super) fn change(&mut self, reach: Reach<'_>, change: impl FnOnce(&mut Totals, &mut Credit)) -> Balance {
        let Reach { meter, now, .. } = reach;
        let client = self.clients.get(&meter.digest);
        let (id, latest) = (reach.period(client), client.map(|client| client.latest));
        if !self.periods.contains_key(&id) {
            self.sweep(2, now);
            self.begin(id, reach.open(id, latest), latest);
        }
        let client = self.clients.entry(meter.digest).or_insert_with(|| {
            let client = Client { book: meter.book, labels: Vec::new(), credit: Credit::default(), latest: id };
            self.bytes += client.bytes();
            client
        });
        let totals = self.periods.entry(id).or_default();
        let (before, credit_before) = (client.bytes() + totals.heap_bytes(), client.credit.left(now));
        if latest != Some(id) {
            (client.latest, client.labels) = (id, meter.client.clone());
        }
        totals.add(Run { day: meter.day, source: Source::Rate, amount: reach.unmetered(totals) });
        change(totals, &mut client.credit);
        self.bytes = self.bytes + client.bytes() + totals.heap_bytes() - before;

        let balance = totals.balance(&client.credit, now);
        self.note_period(id);
        if latest != Some(id) || balance.credit != credit_before {
            self.note(meter.digest, Row::Client);
        }
        balance
    }

    pub(super) fn credit(&self, meter: &Meter) -> Option<&Credit> {
        self.clients.get(&meter.digest).map(|client| &client.credit)
    }

    /// The amount of the client's grant with this id, if it has had one.
    pub(super) fn granted(&self, meter: &Meter, id: Digest) -> Option<u64> {
        self.grants.get(&(meter.digest, id)).copied()
    }

    pub(super) fn mark_granted(&mut self, client: Digest, id: Digest, amount: u64) {
        self.grants.insert((client, id), amount);
        self.bytes += GRANT_BYTES;
        self.note(client, Row::Grant(id));
    }

    /// The chosen periods among the next few, and where those end if there are more.
    pub(super) fn page(
        &self,
        book: BookId,
        selection: Selection,
        after: Option<PeriodId>,
    ) -> (Vec<Statement>, Option<PeriodId>) {
        let periods = self.periods.range((after.map_or(Unbounded, Excluded), Unbounded));
        let statement = |(id, totals): (&PeriodId, &Totals)| {
            let client = self.clients.get(&id.digest).filter(|client| client.book == book && selection.has(totals))?;
            Some(Statement { client: client.labels.clone(), totals: totals.clone(), is_lost: false })
        };
        let last = periods.clone().nth(Bookmark::PAGE - 1).map(|(id, _)| *id);
        (periods.take(Bookmark::PAGE).filter_map(statement).collect(), last)
    }

    /// Looks at the next `count` clients in turn, and drops their old periods, and them too if that leaves nothing.
    pub(super) fn sweep(&mut self, count: usize, now: u64) {
        for _ in 0..count.min(self.clients.len()) {
            let mut later = self.clients.range((Excluded(self.swept_to), Unbounded));
            let Some((&digest, client)) = later.next().or(self.clients.first_key_value()) else { return };
            let (has_credit, bytes) = (client.credit.left(now) > 0, client.bytes());
            self.swept_to = digest;
            while let Some(id) = self.oldest(digest).filter(|id| id.end + METER_KEPT_MS < now) {
                self.bytes -= self.periods.remove(&id).as_ref().map_or(0, period_bytes);
                self.note_period(id);
            }
            if !has_credit && self.oldest(digest).is_none() {
                self.clients.remove(&digest);
                self.bytes -= bytes;
                self.note(digest, Row::Client);
            }
        }
    }

    fn begin(&mut self, id: PeriodId, totals: Totals, latest: Option<PeriodId>) {
        let follows = |latest: &PeriodId| (latest.window_ms, latest.end) == (id.window_ms, totals.start);
        if let Some(latest) = latest.filter(follows) {
            self.periods.entry(latest).and_modify(|before| before.next_end = id.end);
            self.note_period(latest);
        }
        self.bytes += period_bytes(&totals);
        self.periods.insert(id, totals);
    }

    fn oldest(&self, digest: Digest) -> Option<PeriodId> {
        let mut periods = self.periods.range(PeriodId { digest, ..PeriodId::default() }..);
        periods.next().map(|(id, _)| *id).filter(|id| id.digest == digest)
    }

    fn note_period(&mut self, PeriodId { digest, end, window_ms }: PeriodId) {
        self.note(digest, Row::Period { end, window_ms });
    }

    fn note(&mut self, client: Digest, row: Row) {
        self.changed.iter_mut().for_each(|changed| _ = changed.insert(RowId { client, row }));
    }
}

impl Reach<'_> {
    /// A period that has begun keeps its end, whatever the time zone or the billing day has since become.
    fn period(&self, client: Option<&Client>) -> PeriodId {
        let Meter { digest, window_ms, .. } = *self.meter;
        let latest = client.map(|client| client.latest).filter(|own| own.window_ms == window_ms && self.now < own.end);
        let known = self.ended.or(latest.map(|own| own.end)).or(self.counter.map(|counter| counter.end));
        PeriodId { digest, end: known.unwrap_or_else(|| period_at(self.rule, self.now)[1]), window_ms }
    }

    /// A period with nothing used. It starts no earlier than the client's `latest` ended.
    fn open(&self, PeriodId { end, window_ms, .. }: PeriodId, latest: Option<PeriodId>) -> Totals {
        let [start, next_end] = match period_at(self.rule, self.now.min(end.saturating_sub(1))) {
            [start, own_end, next_end] if own_end == end => [start, next_end],
            _ => [end.saturating_sub(self.rule.window_ms), end + self.rule.window_ms],
        };
        let before = latest.filter(|latest| latest.window_ms == window_ms && latest.end < end);
        Totals { start: before.map_or(start, |before| start.max(before.end)), end, next_end, ..Totals::default() }
    }

    fn unmetered(&self, totals: &Totals) -> u64 {
        let counter = self.counter.filter(|counter| counter.end == totals.end);
        counter.map_or(0, |counter| counter.count.saturating_sub(totals.used.included))
    }
}

impl Client {
    fn bytes(&self) -> usize {
        let text = self.labels.iter().map(|(_, label)| if label.is_heap_allocated() { label.len() + 32 } else { 0 });
        let labels = size_of_val(&self.labels[..]) + text.sum::<usize>();
        in_tree::<(Digest, Self)>() + labels + self.credit.heap_bytes()
    }
}

fn period_bytes(totals: &Totals) -> usize {
    in_tree::<(PeriodId, Totals)>() + totals.heap_bytes()
}

/// A tree's nodes are about two thirds full, and the allocator adds a little to each buffer.
const fn in_tree<T>() -> usize {
    size_of::<T>() * 3 / 2 + 16
}
