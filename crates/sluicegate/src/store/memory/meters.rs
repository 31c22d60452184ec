//! One shard's meters: each client's credit, its grants' ids and its periods.

mod gap;
mod period_choice;
#[cfg(feature = "file")]
mod saving;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use serde::{Deserialize, Serialize};

use self::gap::Gap;
pub(super) use self::period_choice::PeriodChoice;
use crate::algorithm::{Balance, Credit, Run, Source, Totals};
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
    /// By the book, then zeros, and last the byte that picks this shard.
    gaps: BTreeMap<Digest, Gap>,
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

/// One entry of those maps. A gap has its own key as its client.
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
    Gap,
}

impl Meters {
    pub(super) fn knows(&self, meter: &Meter) -> bool {
        self.clients.contains_key(&meter.digest)
    }

    pub(super) fn balance(&self, choice: PeriodChoice<'_>) -> Balance {
        let client = self.clients.get(&choice.meter.digest);
        let latest = client.map(|client| client.latest);
        let id = choice.period(latest);
        let (no_credit, unopened) = (Credit::default(), choice.open(id, latest));
        let totals = self.periods.get(&id).unwrap_or(&unopened);
        let mut balance = totals.balance(client.map_or(&no_credit, |client| &client.credit), choice.now);
        balance.used.included += choice.unmetered(totals);
        balance.rate = choice.rate(totals);
        balance
    }

    /// While memory `is_full`, a client's new period takes the place of its oldest.
    pub(super) fn change(
        &mut self,
        choice: PeriodChoice<'_>,
        is_full: bool,
        change: impl FnOnce(&mut Totals, &mut Credit),
    ) -> Balance {
        let PeriodChoice { meter, now, .. } = choice;
        let latest = self.clients.get(&meter.digest).map(|client| client.latest);
        let id = choice.period(latest);
        if !self.periods.contains_key(&id) {
            self.sweep(2, now);
            if is_full {
                self.give_up_oldest(meter, now);
            }
            self.begin(id, choice.open(id, latest), latest);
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
        totals.add(Run { day: meter.day, source: Source::Rate, amount: choice.unmetered(totals) });
        totals.rate = choice.rate(totals);
        change(totals, &mut client.credit);
        self.bytes = self.bytes + client.bytes() + totals.heap_bytes() - before;

        let balance = totals.balance(&client.credit, now);
        self.note_period(id);
        if latest != Some(id) || balance.credit != credit_before {
            self.note(meter.digest, Row::Client);
        }
        balance
    }

    #[cfg(feature = "metrics")]
    pub(super) fn period(&self, id: PeriodId) -> Option<&Totals> {
        self.periods.get(&id)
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

    /// Notes that the totals of a period, with these boundaries, will be short.
    pub(super) fn note_gap(&mut self, meter: &Meter, period: [u64; 3]) {
        let key = gap_key(meter.book, meter.digest[15]);
        let gap = self.gaps.get(&key).map_or(Gap::of(period), |gap| gap.and(Gap::of(period)));
        if self.gaps.insert(key, gap) != Some(gap) {
            self.note(key, Row::Gap);
        }
    }

    /// The chosen periods among the next few, and where those end if there are more. A gap is a nameless client's.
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
        let mut gaps = self.gaps.range(gap_key(book, 0)..=gap_key(book, u8::MAX));
        let is_short = after.is_none() && gaps.any(|(_, gap)| gap.touches(selection));
        let gap = is_short.then(|| Statement { client: Vec::new(), totals: Totals::default(), is_lost: true });
        (periods.take(Bookmark::PAGE).filter_map(statement).chain(gap).collect(), last)
    }

    /// Looks at the next `count` clients in turn, and drops their old periods, and them too if that leaves nothing.
    pub(super) fn sweep(&mut self, count: usize, now: u64) {
        for _ in 0..count.min(self.clients.len()) {
            let mut later = self.clients.range((Excluded(self.swept_to), Unbounded));
            let Some((&digest, client)) = later.next().or(self.clients.first_key_value()) else { return };
            let (has_credit, bytes) = (client.credit.left(now) > 0, client.bytes());
            self.swept_to = digest;
            while let Some(id) = self.oldest(digest).filter(|id| id.end + METER_KEPT_MS < now) {
                self.remove(id);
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

    /// The client's last period stays, since it may not have been billed yet.
    fn give_up_oldest(&mut self, meter: &Meter, now: u64) {
        let is_past_last = self.periods_of(meter.digest).nth(1).is_some_and(|second| second.end <= now);
        if let Some(totals) = self.oldest(meter.digest).filter(|_| is_past_last).and_then(|id| self.remove(id)) {
            self.note_gap(meter, [totals.start, totals.end, totals.next_end]);
        }
    }

    fn remove(&mut self, id: PeriodId) -> Option<Totals> {
        self.note_period(id);
        self.periods.remove(&id).inspect(|totals| self.bytes -= period_bytes(totals))
    }

    fn oldest(&self, digest: Digest) -> Option<PeriodId> {
        self.periods_of(digest).next()
    }

    fn periods_of(&self, digest: Digest) -> impl Iterator<Item = PeriodId> {
        let periods = self.periods.range(PeriodId { digest, ..PeriodId::default() }..);
        periods.map(|(id, _)| *id).take_while(move |id| id.digest == digest)
    }

    fn note_period(&mut self, PeriodId { digest, end, window_ms }: PeriodId) {
        self.note(digest, Row::Period { end, window_ms });
    }

    fn note(&mut self, client: Digest, row: Row) {
        self.changed.iter_mut().for_each(|changed| _ = changed.insert(RowId { client, row }));
    }
}

impl Client {
    fn bytes(&self) -> usize {
        let text = self.labels.iter().map(|(_, label)| if label.is_heap_allocated() { label.len() + 32 } else { 0 });
        let labels = size_of_val(&self.labels[..]) + text.sum::<usize>();
        in_tree::<(Digest, Self)>() + labels + self.credit.heap_bytes()
    }
}

fn gap_key(book: BookId, shard: u8) -> Digest {
    (u128::from(u64::from_le_bytes(book)) | u128::from(shard) << 120).to_le_bytes()
}

fn period_bytes(totals: &Totals) -> usize {
    in_tree::<(PeriodId, Totals)>() + totals.heap_bytes()
}

/// A tree's nodes are about two thirds full, and the allocator adds a little to each buffer.
const fn in_tree<T>() -> usize {
    size_of::<T>() * 3 / 2 + 16
}
