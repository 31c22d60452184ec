//! The sentences and tables that the terminal and the HTML report share.

use indicatif::HumanCount;
use sluicegate::Rate;

use super::compare::{ClientChange, Comparison};
use super::input::SkippedLine;
use super::summary::{LimitSummary, Summary};

/// A longer label, such as a path's, is cut in tables.
const MAX_LABEL_CHARS: usize = 72;

/// Its first column is text, and the others are aligned to the right.
pub(super) struct Table {
    pub(super) header: Vec<&'static str>,
    pub(super) rows: Vec<Vec<String>>,
    /// How many rows were left out.
    pub(super) more: usize,
}

impl Table {
    fn new<T, const N: usize>(
        header: [&'static str; N],
        items: &[T],
        top: usize,
        row: impl Fn(&T) -> [String; N],
    ) -> Self {
        let rows: Vec<_> = items.iter().take(top).map(|item| row(item).into()).collect();
        Self { header: header.into(), more: items.len() - rows.len(), rows }
    }
}

impl Summary {
    pub(super) fn scope(&self) -> String {
        let files = match &self.files[..] {
            [only] => only.clone(),
            files => counted(files.len() as u64, "file"),
        };
        format!("{} in {files}, from {} to {} UTC", counted(self.requests, "request"), self.from, self.to)
    }

    pub(super) fn outcome(&self) -> String {
        let outcome = refusals(self.refused, self.requests, self.clients_refused, self.clients);
        match self.blocked {
            0 => format!("The policy would refuse {outcome}."),
            blocked => {
                format!("The policy would refuse {outcome}, counting {} on its block list.", HumanCount(blocked))
            }
        }
    }

    pub(super) fn delays(&self) -> Option<String> {
        let seconds = |ms: u64| format!("{} s", ms as f64 / 1000.0);
        self.delays.as_ref().map(|delays| match delays.requests {
            0 => "It would delay none.".into(),
            delayed => {
                let (count, share) = (counted(delayed, "request"), percent(delayed, self.requests));
                let [median, p99, max] = [delays.median_ms, delays.p99_ms, delays.max_ms].map(seconds);
                format!("It would delay {count} ({share}): half by up to {median}, 99% by up to {p99}, the longest by {max}.")
            }
        })
    }

    /// A title and its lines, if any line was skipped.
    pub(super) fn skips(&self) -> Option<(String, impl Iterator<Item = String>)> {
        let some = if self.skipped > self.skipped_lines.len() as u64 { ", among them" } else { "" };
        let lines =
            self.skipped_lines.iter().map(|SkippedLine { file, line, reason }| format!("{file}:{line}: {reason}"));
        (self.skipped > 0).then(|| (format!("Skipped {}{some}:", counted(self.skipped, "line")), lines))
    }
}

impl LimitSummary {
    /// `None` if there is nothing to add to the notes.
    pub(super) fn outcome(&self) -> Option<String> {
        let outcome = refusals(self.refused, self.requests, self.clients_refused, self.clients);
        let condition = if self.shadow { "If enforced, it" } else { "It" };
        (self.exercised || self.refused > 0).then(|| format!("{condition} would refuse {outcome}."))
    }

    pub(super) fn clients_table(&self, top: usize) -> Table {
        let header = ["Client", "Requests", "Refused", "First refusal", "Last refusal"];
        Table::new(header, &self.refused_clients, top, |one| {
            let (first, last) = (one.first_refused.to_string(), one.last_refused.to_string());
            [label(&one.client), number(one.requests), number(one.refused), first, last]
        })
    }

    pub(super) fn peaks_table(&self) -> Table {
        let title = if self.is_bucket { "Rate needed" } else { "Peak in a window" };
        let peak = |amount: Option<u64>| amount.map_or("none".into(), number);
        Table::new([title, "Clients", "Median", "90%", "99%", "Highest"], &self.tiers, usize::MAX, |tier| {
            let (clients, spread) = (number(tier.clients as u64), &tier.peak);
            [label(&tier.tier), clients, peak(spread.median), peak(spread.p90), peak(spread.p99), peak(spread.max)]
        })
    }

    pub(super) fn rates_table(&self) -> Table {
        let rate = |rate: Option<Rate>| rate.map_or("none".into(), |rate| rate.to_string());
        let header = ["Smallest rate that spares", "99%", "99.9%", "All clients", "In the policy"];
        Table::new(header, &self.tiers, usize::MAX, |tier| {
            let rates = &tier.suggested;
            [label(&tier.tier), rate(rates.p99), rate(rates.p99_9), rate(rates.all), tier.rate.to_string()]
        })
    }

    /// Why the tables say "none".
    pub(super) fn burst_advice(&self) -> impl Iterator<Item = String> {
        self.tiers.iter().filter_map(|tier| {
            let (burst, tier) = (number(tier.burst_needed?), &tier.tier);
            Some(format!(
                "No rate spares every {tier} client: one takes {burst} in an instant, so `burst` must be that or more."
            ))
        })
    }
}

impl Comparison {
    pub(super) fn outcome(&self) -> [String; 3] {
        let totals = self.totals;
        let newly = |verb: &str, requests: u64, clients: &[ClientChange]| {
            format!("Newly {verb}: {} and {}.", counted(requests, "request"), counted(clients.len() as u64, "client"))
        };
        [
            format!("Refusals go from {} to {}.", number(totals.refused_before), number(totals.refused_after)),
            newly("refused", totals.newly_refused, &self.clients_newly_refused),
            newly("let through", totals.newly_admitted, &self.clients_newly_admitted),
        ]
    }

    pub(super) fn tables(&self, top: usize) -> [Table; 3] {
        let row = |one: &ClientChange| {
            [label(&one.client), number(one.change.refused_before), number(one.change.refused_after)]
        };
        [
            ("Newly refused", &self.clients_newly_refused),
            ("Newly let through", &self.clients_newly_admitted),
            ("Refused under both", &self.clients_changed),
        ]
        .map(|(title, clients)| Table::new([title, "Refused before", "Refused now"], clients, top, row))
    }
}

pub(super) fn number(count: u64) -> String {
    HumanCount(count).to_string()
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// A share that is neither none nor all is never rounded to either.
pub(super) fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        0.0 => "0%".into(),
        100.0 => "100%".into(),
        ..0.05 => "under 0.1%".into(),
        share => format!("{:.1}%", share.min(99.9)),
    }
}

/// In the largest unit that divides it or that it holds ten of, rounded down.
pub(super) fn duration(ms: u64) -> String {
    let units = [(86_400_000, "day"), (3_600_000, "hour"), (60_000, "minute"), (1000, "second")];
    let unit =
        units.into_iter().find(|(unit_ms, _)| ms >= *unit_ms && (ms.is_multiple_of(*unit_ms) || ms >= 10 * unit_ms));
    let (unit_ms, name) = unit.unwrap_or((1, "millisecond"));
    counted(ms / unit_ms, name)
}

fn refusals(refused: u64, requests: u64, clients_refused: usize, clients: usize) -> String {
    let (all, clients) = (counted(requests, "request"), counted(clients as u64, "client"));
    match refused {
        0 => format!("none of {all}"),
        // Blocked requests meet no limit, and so are no limit's clients.
        _ if clients_refused == 0 => format!("{} of {all} ({})", number(refused), percent(refused, requests)),
        _ => {
            let (share, clients_refused) = (percent(refused, requests), number(clients_refused as u64));
            format!("{} of {all} ({share}), from {clients_refused} of {clients}", number(refused))
        }
    }
}

fn label(text: &str) -> String {
    match text.char_indices().nth(MAX_LABEL_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
