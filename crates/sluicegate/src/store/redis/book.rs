//! Reading a metered limit's books, one for each partition, which `lua/meter.lua` writes.
//!
//! A book is sorted by window, then by the end of the period, so a report reads only the periods that it may want, and
//! a page at a time.

use redis::{Cmd, FromRedisValue};

use super::RedisStore;
use super::grouping::Grouping;
use super::layout::Part;
use super::script::Reader;
use crate::Error;
use crate::algorithm::{Run, Source, Totals, Used};
use crate::bounds::LAST_STORED_MS;
use crate::store::meter::PeriodId;
use crate::store::{BookId, Bookmark, Charge, ClientLabels, Key, Meter, Selection, Statement};

/// One partition's.
struct Book<'a> {
    store: &'a RedisStore,
    limit: &'a str,
    partition: u16,
    key: String,
}

/// A member of a book.
struct Entry {
    id: PeriodId,
    client: ClientLabels,
    /// `None` for a client's latest period, which is in its meter.
    totals: Option<Totals>,
}

/// How a book lists a meter's client, after the period.
pub(super) fn client_entry(meter: &Meter) -> Vec<u8> {
    let mut entry = Vec::with_capacity(64);
    entry.extend(meter.digest.into_iter().chain([0, 0]));
    let mut entry = postcard::to_extend(&meter.client, entry).expect("plain data with known lengths always encodes");
    let size = (entry.len() - 18) as u16;
    entry[16..18].copy_from_slice(&size.to_be_bytes());
    entry
}

impl RedisStore {
    pub(in crate::store) fn check_books(&self) -> Result<(), Error> {
        match self.context.grouping.in_force() {
            Grouping::ByKey => Err(Error::store(
                "a proxy before Redis ignores hash tags, so grants and reports cannot find a client's meter; turn hash \
                 tags on in the proxy (`enable_hashtagging` in Envoy)",
            )),
            _ => Ok(()),
        }
    }

    /// The next few statements, and where to go on from unless they are the last.
    pub(in crate::store) async fn read_book(
        &self,
        (limit, id): (&str, BookId),
        selection: Selection,
        from: &Bookmark,
    ) -> Result<(Vec<Statement>, Option<Bookmark>), Error> {
        let book = Book::new(self, (limit, id), from.part as u16);
        let entries = book.entries(from.after.map_or(b"-".into(), after), b"+".into(), 1).await?;
        let Some(PeriodId { window_ms, end, .. }) = entries.first().map(|entry| entry.id) else {
            return Ok((Vec::new(), Some(from.next_part()).filter(|next| next.part < self.layout().partitions())));
        };
        let [earliest, latest] = selection.ends(window_ms);
        let last_of = |end| PeriodId { window_ms, end, digest: [u8::MAX; 16] };
        let first = if end < earliest { after(last_of(earliest - 1)) } else { at(entries[0].id) };
        let entries = book.entries(first, after(last_of(latest)), Bookmark::PAGE).await?;

        let last = entries.get(Bookmark::PAGE - 1).map_or(last_of(LAST_STORED_MS), |entry| entry.id);
        let mut statements = book.statements(entries).await?;
        statements.retain(|statement| selection.has(&statement.totals));
        Ok((statements, Some(Bookmark { after: Some(last), ..*from })))
    }

    /// The totals of one period of a charge's client.
    pub(in crate::store) async fn read_period(
        &self,
        charge: &Charge,
        book: BookId,
        id: PeriodId,
    ) -> Result<Option<Totals>, Error> {
        self.check_books()?;
        let book = Book::new(self, (&charge.terms.limit, book), charge.key.partition);
        match book.statements(book.entries(at(id), after(id), 1).await?).await?.pop() {
            Some(Statement { is_lost: true, .. }) => Err(Error::store("Redis has lost this client's meter")),
            statement => Ok(statement.map(|own| own.totals)),
        }
    }
}

impl<'a> Book<'a> {
    fn new(store: &'a RedisStore, (limit, id): (&'a str, BookId), partition: u16) -> Self {
        let book = Self { store, limit, partition, key: String::new() };
        Self { key: book.key_of(Part::Book(&id)), ..book }
    }

    async fn statements(&self, mut entries: Vec<Entry>) -> Result<Vec<Statement>, Error> {
        let mut statements = Vec::with_capacity(entries.len());
        // A client may move to another period between the two commands. Its entry then has the totals.
        for _ in 0..3 {
            let mut moved = Vec::new();
            self.fill_from_meters(&mut entries).await?;
            for Entry { id, client, totals } in entries {
                match totals {
                    Some(totals) => statements.push(Statement { client, totals, is_lost: false }),
                    None => moved.extend(self.entries(at(id), after(id), 1).await?),
                }
            }
            entries = moved;
        }
        statements.extend(entries.into_iter().map(|Entry { id: PeriodId { end, window_ms, .. }, client, totals }| {
            let likely =
                Totals { start: end.saturating_sub(window_ms), end, next_end: end + window_ms, ..Totals::default() };
            Statement { client, is_lost: totals.is_none(), totals: totals.unwrap_or(likely) }
        }));
        Ok(statements)
    }

    async fn fill_from_meters(&self, entries: &mut [Entry]) -> Result<(), Error> {
        let open: Vec<_> = entries.iter_mut().filter(|entry| entry.totals.is_none()).collect();
        let keys: Vec<_> = open.iter().map(|entry| self.key_of(Part::Meter(&entry.id.digest))).collect();
        if keys.is_empty() {
            return Ok(());
        }
        let meters: Vec<Option<Vec<u8>>> = self.query(redis::cmd("MGET").arg(keys)).await?;
        for (entry, meter) in open.into_iter().zip(meters) {
            let is_own =
                |(window_ms, totals): &(u64, Totals)| (*window_ms, totals.end) == (entry.id.window_ms, entry.id.end);
            entry.totals = meter.as_deref().and_then(record).filter(is_own).map(|(_, totals)| totals);
        }
        Ok(())
    }

    async fn entries(&self, from: Vec<u8>, to: Vec<u8>, most: usize) -> Result<Vec<Entry>, Error> {
        let mut range = redis::cmd("ZRANGE");
        range.arg(&self.key).arg(from).arg(to).arg("BYLEX").arg("LIMIT").arg(0).arg(most);
        let members: Vec<Vec<u8>> = self.query(&range).await?;
        members.iter().map(|member| entry(member)).collect::<Option<_>>().ok_or_else(|| self.unreadable())
    }

    async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Error> {
        let reply = self.store.link().query(&self.key, command.clone()).await?;
        T::from_redis_value(reply).map_err(|_| self.unreadable())
    }

    fn key_of(&self, part: Part<'_>) -> String {
        let (mut name, key) = (Vec::new(), Key { digest: [0; 16], partition: self.partition });
        self.store.layout().write_key(&mut name, self.limit, &key, part);
        String::from_utf8_lossy(&name).into_owned()
    }

    fn unreadable(&self) -> Error {
        Error::store(format!("the key {} in Redis holds something that Sluicegate did not write", self.key))
    }
}

/// The bound of a range that is just before a period's entry.
fn at(PeriodId { digest, end, window_ms }: PeriodId) -> Vec<u8> {
    [b"[", &window_ms.to_be_bytes()[2..], &end.to_be_bytes()[2..], &digest].concat()
}

/// The one that is just after it. No label is so long that its size starts with this byte.
fn after(id: PeriodId) -> Vec<u8> {
    [at(id), vec![u8::MAX]].concat()
}

fn entry(member: &[u8]) -> Option<Entry> {
    let mut reader = Reader(member);
    let ([window_ms, end], digest) = (reader.fields([6, 6])?, reader.0.split_off(..16)?.try_into().ok()?);
    let [size] = reader.fields([2])?;
    let client = postcard::from_bytes(reader.0.split_off(..size as usize)?).ok()?;
    let totals = if reader.0.is_empty() { None } else { Some(record(reader.0)?.1) };
    Some(Entry { id: PeriodId { digest, end, window_ms }, client, totals })
}

/// The window and the totals in a meter's value.
fn record(value: &[u8]) -> Option<(u64, Totals)> {
    let mut reader = Reader(value);
    let [window_ms, start, end, next_end, rate, included, credit, overage, lots] =
        reader.fields([6, 6, 6, 6, 7, 7, 7, 7, 2])?;
    reader.0.split_off(..lots as usize)?;
    let runs = std::iter::from_fn(|| reader.fields([3, 6, 7])).map(|[day, source, amount]| {
        let source = match source {
            0 => Source::Rate,
            1 => Source::Overage,
            expires => Source::Grant { expires },
        };
        Run { day: day as u32, source, amount }
    });
    let mut runs: Vec<_> = runs.collect();
    runs.reverse();
    Some((window_ms, Totals { start, end, next_end, rate, used: Used { included, credit, overage }, runs }))
}
