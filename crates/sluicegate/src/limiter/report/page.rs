//! A report in pages, for the admin API and the npm package.
//!
//! A page's cursor holds all that the next one needs. So nothing is kept for a reader, who may take as long as it
//! likes, and a page that failed can be asked for again, of any instance on the store.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Report, ReportRow, spreadsheet};
use crate::bounds::MAX_TIME_MS;
use crate::store::{Bookmark, short};
use crate::{Error, Limiter};

/// A page ends once it has this many rows.
const ENOUGH_ROWS: usize = 1000;
/// It also ends after this many reads of the store, so that it comes soon even if they find nothing.
const MAX_READS: usize = 16;

/// The body of `POST /v1/admin/report`.
#[doc(hidden)]
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ReportQuery {
    limit: String,
    /// `current`, which is the default, `last`, a date for the period that holds it, or a month such as `2027-01`.
    period: Option<String>,
    /// Gives a row for each day on which a client used something.
    by: Option<By>,
    /// With `csv`, the reply has `csv` in place of `rows`.
    format: Option<Format>,
    /// The `next` of the page before.
    after: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum By {
    Day,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum Format {
    Json,
    Csv,
}

/// Some of the clients, in no particular order. A page may have none, and yet a `next`.
#[derive(Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
pub struct ReportPage {
    /// The limit's `per`.
    attributes: Vec<SmolStr>,
    #[serde(flatten)]
    content: Content,
    /// Null only when the report is whole.
    next: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum Content {
    Rows(Vec<ReportRow>),
    /// Whole lines, to be joined as they are. The first page has the header.
    Csv(String),
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    /// When the report began, so that `current` and `last` mean the same on every page.
    began_ms: u64,
    bookmark: Option<Bookmark>,
    lost: Option<(String, u64)>,
}

impl Limiter {
    /// One page of a [report](Self::report). It serializes as the reply of `POST /v1/admin/report`.
    #[doc(hidden)]
    pub async fn report_page(&self, query: &ReportQuery) -> Result<ReportPage, Error> {
        let (period, seal) = (query.period.as_deref().unwrap_or("current"), self.seal_for(query)?);
        let cursor = query.after.as_deref().map(|text| Cursor::decode(text, &seal)).transpose()?;
        let Cursor { began_ms, bookmark, lost } = cursor.unwrap_or_else(|| Cursor {
            began_ms: self.now_ms(),
            bookmark: Some(Bookmark::default()),
            lost: None,
        });
        let report = self.report_as_of(began_ms, &query.limit, period).await?;
        let mut report = Report { by_day: query.by.is_some(), bookmark, lost, ..report };
        if report.bookmark.is_none() {
            report.check_none_lost()?;
        }
        for _ in 0..MAX_READS {
            if report.rows.len() < ENOUGH_ROWS {
                report.read_more().await?;
            }
        }

        let Report { columns, rows, bookmark, lost, .. } = report;
        let content = match query.format {
            Some(Format::Csv) => Content::Csv(spreadsheet::csv(query.after.is_none().then_some(&columns[..]), &rows)),
            Some(Format::Json) | None => Content::Rows(rows.into()),
        };
        // If clients were lost, the last rows lead to one more page, which is the error.
        let next = (bookmark.is_some() || lost.is_some()).then(|| Cursor { began_ms, bookmark, lost }.encode(&seal));
        Ok(ReportPage { attributes: columns.to_vec(), content, next })
    }

    /// A hash of what gives a cursor its meaning. With another report or store, it would skip or repeat clients.
    fn seal_for(&self, query: &ReportQuery) -> Result<blake3::Hasher, Error> {
        let compiled = self.0.compiled.load();
        let store = &compiled.policy.store;
        let order_of_clients = match store.url {
            Some(_) => store.partitions.into(),
            // The size of the memory store sets its number of shards.
            None => self.0.shared.secret.fingerprint(&format!("report {}", store.max_memory)).bits(),
        };
        let mut seal = blake3::Hasher::new();
        seal.update(&compiled.metered_limit(&query.limit)?.seed.book()).update(&order_of_clients.to_le_bytes());
        seal.update(&[query.by.is_some().into()]).update(query.period.as_deref().unwrap_or("current").as_bytes());
        Ok(seal)
    }
}

impl Cursor {
    fn encode(&self, seal: &blake3::Hasher) -> String {
        let bytes = postcard::to_allocvec(self).expect("a cursor is plain data");
        URL_SAFE_NO_PAD.encode([&short(seal.clone().update(&bytes))[..], &bytes].concat())
    }

    fn decode(text: &str, seal: &blake3::Hasher) -> Result<Self, Error> {
        let sealed = URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
        let intact = sealed.split_first_chunk().filter(|(sum, bytes)| **sum == short(seal.clone().update(bytes)));
        let cursor = intact.and_then(|(_, bytes)| postcard::from_bytes::<Self>(bytes).ok());
        cursor.filter(|cursor| cursor.began_ms <= MAX_TIME_MS).ok_or_else(|| {
            Error::input("`after` is not from this report, or its limit or store has changed since; start it again")
        })
    }
}
