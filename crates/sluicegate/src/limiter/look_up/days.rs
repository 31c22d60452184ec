//! What one client used of a metered limit on each of the last thirty days.

use std::collections::BTreeMap;

use serde::Serialize;

use super::examine::Examined;
use crate::algorithm::{Used, period_at};
use crate::bounds::DAY_MS;
use crate::events::Time;
use crate::limiter::Limiter;
use crate::limiter::attributes::Attributes;
use crate::limiter::calendar::Calendar;
use crate::limiter::limit::{CompiledLimit, Offer};
use crate::{Error, LimitDecision};

const DAYS: u32 = 30;
/// Each period is read by itself, so a limit with short ones shows fewer days.
const MAX_PERIODS: usize = 50;
/// The most counters of one look-up whose days are read.
const MAX_CHARTS: usize = 4;

/// Where a client's periods begin, by the calendar, from the current one back.
pub(super) struct Periods {
    starts: Vec<u64>,
    calendar: Calendar,
}

pub(super) type Days = Vec<Day>;

/// What a client used in one day of the limit's time zone.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "control", derive(schemars::JsonSchema))]
pub(super) struct Day {
    /// Such as `2027-01-15`.
    date: String,
    included: u64,
    credit: u64,
    overage: u64,
}

impl Periods {
    pub(super) fn of(limit: &CompiledLimit, offer: Offer<'_>, attributes: &Attributes<'_>, now: u64) -> Self {
        let start_at = |time| period_at(&limit.rule(offer.allowance, || attributes.billing_day(), time), time)[0];
        let earliest = now.saturating_sub(u64::from(DAYS) * DAY_MS);
        let before = |start: &u64| (*start > earliest).then(|| start_at(start - 1));
        let starts = std::iter::successors(Some(start_at(now)), before).take(MAX_PERIODS).collect();
        Self { starts, calendar: Calendar::new(limit.limit.time_zone.clone()) }
    }
}

impl Limiter {
    /// Days that cannot be read are left out, and never shown as empty.
    pub(super) async fn read_days(&self, examined: &mut [Examined]) {
        let mut read = Vec::new();
        for probe in examined.iter_mut().flat_map(|own| &mut own.probes) {
            let (Some(periods), meter) = (&probe.periods, *probe.cases[0].charge.identity()) else { continue };
            if read.len() < MAX_CHARTS && !read.contains(&meter) {
                read.push(meter);
                probe.days = self.days(&probe.cases[0], periods).await.ok().flatten();
            }
        }
    }

    async fn days(&self, case: &LimitDecision, Periods { starts, calendar }: &Periods) -> Result<Option<Days>, Error> {
        let Some(balance) = case.verdict.balance else { return Ok(None) };
        let (mut used, mut end) = (BTreeMap::<u32, Used>::new(), balance.end);
        // A period keeps its own bounds when the billing day changes, so each says where the one before it ends.
        while let Some(usual_start) = starts.iter().find(|start| **start < end) {
            let totals = self.0.shared.store.read_period(&case.charge, end).await?;
            for run in totals.iter().flat_map(|totals| &totals.runs) {
                *used.entry(run.day).or_default().by(run.source) += run.amount;
            }
            end = totals.map_or(*usual_start, |totals| totals.start.min(end - 1));
        }
        let today = calendar.day(self.now_ms());
        let whole_days = (today.saturating_sub(DAYS - 1)..=today).filter(|day| calendar.start_of_day(*day) >= end);
        let day = |day: u32| {
            let Used { included, credit, overage } = used.get(&day).copied().unwrap_or_default();
            Day { date: Time(u64::from(day) * DAY_MS).to_string()[..10].into(), included, credit, overage }
        };
        Ok(Some(whole_days.map(day).collect()).filter(|days: &Days| !days.is_empty()))
    }
}
