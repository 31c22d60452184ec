//! What each client used of a metered limit, for invoices.

mod page;
mod spreadsheet;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use smol_str::{SmolStr, format_smolstr};

pub use self::page::ReportQuery;
use super::Limiter;
use super::calendar::Calendar;
use super::dates::Span;
use crate::Error;
use crate::algorithm::{Totals, Used};
use crate::bounds::METER_KEPT_MS;
use crate::clock::system_time;
use crate::events::Time;
use crate::store::{BookId, Bookmark, ClientLabels, Selection, Statement};

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/billing.md")]
struct Guide;

/// The rows of a report, read from the store a few at a time. See [`Limiter::report`].
#[must_use]
pub struct Report {
    limiter: Limiter,
    limit: SmolStr,
    book: BookId,
    columns: Arc<[SmolStr]>,
    calendar: Calendar,
    selection: Selection,
    by_day: bool,
    /// `None` once the store has no more.
    bookmark: Option<Bookmark>,
    rows: VecDeque<ReportRow>,
    /// The first client whose totals the store has lost, and how many such there are.
    lost: Option<(String, u64)>,
}

/// What one client used in one period, or in one day of it. It serializes as a row of `sluicegate report --json`.
#[derive(Clone, Debug, PartialEq)]
pub struct ReportRow {
    columns: Arc<[SmolStr]>,
    values: Vec<SmolStr>,
    period: [u64; 2],
    used: Used,
}

impl Limiter {
    /// Starts a report of what each client used of a metered limit. Clients come in no particular order.
    ///
    /// `period` is `current`, `last`, a date such as `2027-01-15` for the period that holds it, or a month such as
    /// `2027-01`. Each client has its own periods if its account has a billing day.
    ///
    /// ```
    /// use sluicegate::{Limiter, Request};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), sluicegate::Error> {
    /// let policy = "limits.quota = { per = 'tenant', algorithm = 'fixed-window', rate = '10/month', overage = 100 }";
    /// let limiter = Limiter::new(policy.parse()?)?;
    /// assert!(limiter.check(&Request::new().with("tenant", "acme").cost(25)).await?.allowed());
    ///
    /// let mut report = limiter.report("quota", "current").await?;
    /// while let Some(row) = report.next_row().await? {
    ///     assert_eq!((row.value("tenant"), row.included(), row.overage()), (Some("acme"), 10, 15));
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn report(&self, limit: &str, period: &str) -> Result<Report, Error> {
        self.report_as_of(self.now_ms(), limit, period).await
    }

    async fn report_as_of(&self, now: u64, limit: &str, period: &str) -> Result<Report, Error> {
        let compiled = self.0.compiled.load_full();
        let limit = compiled.metered_limit(limit)?;
        let selection = match period.trim().to_ascii_lowercase().as_str() {
            "current" => Selection::Span { from: now, to: now },
            "last" => Selection::Before(now),
            _ => match Span::parse("period", period, &limit.limit.time_zone) {
                Ok(Span { from, to }) if from + METER_KEPT_MS >= now => Selection::Span { from, to },
                Ok(Span { from, .. }) => {
                    return Err(Error::input(format!("usage is kept for 400 days, and {} is longer ago", Time(from))));
                }
                Err(error) => return Err(Error::input(format!("{error}; `current`, `last` and a month will also do"))),
            },
        };
        self.0.shared.store.check_books().await?;
        Ok(Report {
            limiter: self.clone(),
            limit: limit.limit.name.clone(),
            book: limit.seed.book(),
            columns: limit.limit.per.as_slice().into(),
            calendar: Calendar::new(limit.limit.time_zone.clone()),
            selection,
            by_day: false,
            bookmark: Some(Bookmark::default()),
            rows: VecDeque::new(),
            lost: None,
        })
    }
}

impl Report {
    /// Gives a row for each day on which a client used something, with that day as its period.
    pub fn by_day(self) -> Self {
        Self { by_day: true, ..self }
    }

    /// The limit's `per` attributes, which say whose a row is.
    pub fn attributes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.columns.iter().map(SmolStr::as_str)
    }

    /// The next row, or `None` after the last. A client that used nothing has none.
    ///
    /// If Redis does not answer, that is an error, and the next call tries again from the same place. If the store
    /// has lost some usage, or had no room for it, an error that says so comes after all the other rows.
    pub async fn next_row(&mut self) -> Result<Option<ReportRow>, Error> {
        while self.rows.is_empty() && self.bookmark.is_some() {
            self.read_more().await?;
        }
        match self.rows.pop_front() {
            None => self.check_none_lost().map(|()| None),
            row => Ok(row),
        }
    }

    async fn read_more(&mut self) -> Result<(), Error> {
        let Some(bookmark) = &self.bookmark else { return Ok(()) };
        let store = &self.limiter.0.shared.store;
        let (statements, next) = store.read_book((&self.limit, self.book), self.selection, bookmark).await?;
        self.bookmark = next;
        statements.into_iter().for_each(|statement| self.add(statement));
        // The memory store never waits, and may have a million periods to look through.
        tokio::task::consume_budget().await;
        Ok(())
    }

    fn check_none_lost(&mut self) -> Result<(), Error> {
        let Some((first, count)) = self.lost.take() else { return Ok(()) };
        Err(Error::store(match self.limiter.0.shared.store.memory() {
            Some(_) => {
                "the report lacks some usage, because there was no room to meter it; raise `store.max_memory`".into()
            }
            None => format!(
                "the report lacks usage of {count} of its clients, such as {first}, because Redis has lost their meters; \
                 set its `maxmemory-policy` to `noeviction`"
            ),
        }))
    }

    fn add(&mut self, Statement { client, totals, is_lost }: Statement) {
        let values = self.values(client);
        if is_lost {
            self.lost.get_or_insert_with(|| (format!("{values:?}"), 0)).1 += 1;
        }
        let mut parts = BTreeMap::<_, Used>::new();
        for run in &totals.runs {
            let period = if self.by_day { self.day_within(&totals, run.day) } else { [totals.start, totals.end] };
            *parts.entry(period).or_default().by(run.source) += run.amount;
        }
        let row = |(period, used)| ReportRow { columns: self.columns.clone(), values: values.clone(), period, used };
        self.rows.extend(parts.into_iter().map(row));
    }

    /// The value of a `first_of` says which attribute it is, since two of them could have the same one.
    fn values(&self, client: ClientLabels) -> Vec<SmolStr> {
        let value = |((source, label), column): ((SmolStr, SmolStr), &SmolStr)| {
            if source.is_empty() || source == *column { label } else { format_smolstr!("{source}={label}") }
        };
        client.into_iter().zip(&*self.columns).map(value).collect()
    }

    /// An instance's clock gives the day and Redis's the period, so near midnight the day can be just outside.
    fn day_within(&self, &Totals { start, end, .. }: &Totals, day: u32) -> [u64; 2] {
        let day = day.min(self.calendar.day(end.saturating_sub(1))).max(self.calendar.day(start));
        [self.calendar.start_of_day(day).max(start), self.calendar.start_of_day(day + 1).min(end)]
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report").field("limit", &self.limit).field("by_day", &self.by_day).finish_non_exhaustive()
    }
}

impl ReportRow {
    /// The client's value of each of the report's [attributes](Report::attributes). Credentials are masked.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &str> {
        self.values.iter().map(SmolStr::as_str)
    }

    /// Its value of one of them.
    pub fn value(&self, attribute: &str) -> Option<&str> {
        self.columns
            .iter()
            .zip(self.values())
            .find(|(own, _)| own.eq_ignore_ascii_case(attribute))
            .map(|(_, value)| value)
    }

    /// From the start of the period until just before its end.
    pub fn period(&self) -> std::ops::Range<SystemTime> {
        let [start, end] = self.period.map(system_time);
        start..end
    }

    /// All that was admitted, after settlements. The next three add up to it.
    pub fn used(&self) -> u64 {
        self.used.total()
    }

    /// The part that was within the rate.
    pub fn included(&self) -> u64 {
        self.used.included
    }

    /// The part that grants paid for.
    pub fn credit(&self) -> u64 {
        self.used.credit
    }

    /// The part past both.
    pub fn overage(&self) -> u64 {
        self.used.overage
    }
}

/// The client is an object of its own, as in an event, since an attribute could be named as one of the figures.
impl Serialize for ReportRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut row = serializer.serialize_map(None)?;
        row.serialize_entry("client", &self.columns.iter().zip(&self.values).collect::<BTreeMap<_, _>>())?;
        row.serialize_entry("period_start", &Time(self.period[0]))?;
        row.serialize_entry("period_end", &Time(self.period[1]))?;
        row.serialize_entry("used", &self.used())?;
        row.serialize_entry("included", &self.included())?;
        row.serialize_entry("credit", &self.credit())?;
        row.serialize_entry("overage", &self.overage())?;
        row.end()
    }
}
