//! The summary as plain text.

use std::io::{self, Write};

use super::summary::{LimitSummary, Summary};
use super::words::{Table, duration, number};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MAX_BARS: usize = 60;

pub(super) fn summary(out: &mut impl Write, summary: &Summary, top: usize) -> io::Result<()> {
    line(out, 0, &summary.scope())?;
    line(out, 0, &summary.outcome())?;
    summary.delays().iter().try_for_each(|text| line(out, 0, text))?;
    skipped(out, summary)?;

    let traffic = &summary.timeline;
    let steps_in_bar = traffic.requests.len().div_ceil(MAX_BARS).max(1);
    writeln!(out, "\nOver time, a bar for every {}", duration(traffic.step_ms * steps_in_bar as u64))?;
    let refusing = summary.limits.iter().filter(|limit| limit.refused > 0);
    let rows: Vec<_> = [("requests".to_owned(), &traffic.requests)]
        .into_iter()
        .chain(refusing.map(|limit| (format!("refused by {}", limit.name), &limit.refused_timeline)))
        .collect();
    let width = rows.iter().map(|(title, _)| title.len()).max().unwrap_or(0);
    for (title, counts) in rows {
        line(out, 2, &format!("{title:width$}  {}", bars(counts, steps_in_bar)))?;
    }

    summary.limits.iter().try_for_each(|one| limit(out, one, top))?;
    if let Some(comparison) = &summary.comparison {
        writeln!(out)?;
        line(out, 0, &format!("Compared with {}", comparison.baseline))?;
        comparison.outcome().iter().try_for_each(|text| line(out, 2, text))?;
        comparison.tables(top).iter().try_for_each(|one| table(out, one))?;
    }
    Ok(())
}

/// What of the input was not used.
pub(super) fn skipped(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    if let Some((title, mut lines)) = summary.skips() {
        line(out, 0, &title)?;
        lines.try_for_each(|text| line(out, 2, &text))?;
    }
    summary.notes.iter().try_for_each(|note| line(out, 0, note))
}

fn limit(out: &mut impl Write, limit: &LimitSummary, top: usize) -> io::Result<()> {
    writeln!(out)?;
    line(out, 0, &format!("{}: {}", limit.name, limit.description))?;
    limit.outcome().iter().chain(&limit.notes).try_for_each(|text| line(out, 2, text))?;
    [limit.clients_table(top), limit.peaks_table(), limit.rates_table()].iter().try_for_each(|one| table(out, one))?;
    limit.burst_advice().try_for_each(|text| line(out, 2, &text))
}

fn table(out: &mut impl Write, table: &Table) -> io::Result<()> {
    if table.rows.is_empty() {
        return Ok(());
    }
    let header: Vec<String> = table.header.iter().map(ToString::to_string).collect();
    let rows = || [&header].into_iter().chain(&table.rows);
    let width = |column: usize| rows().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..header.len()).map(width).collect();
    writeln!(out)?;
    for row in rows() {
        let others: String = row.iter().zip(&widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}")).collect();
        line(out, 2, &format!("{:1$}{others}", row[0], widths[0]))?;
    }
    if table.more > 0 {
        line(out, 2, &format!("and {} more", number(table.more as u64)))?;
    }
    Ok(())
}

/// Each row has its own scale. Only a count of nothing is blank.
fn bars(counts: &[u64], steps_in_bar: usize) -> String {
    let sums: Vec<u64> = counts.chunks(steps_in_bar).map(|steps| steps.iter().sum()).collect();
    let highest = sums.iter().copied().max().unwrap_or(0);
    let bar = |sum: &u64| if *sum == 0 { ' ' } else { BARS[(sum * 8).div_ceil(highest) as usize - 1] };
    format!("{}  up to {}", sums.iter().map(bar).collect::<String>(), number(highest))
}

/// Text from a log can hold a line end or a terminal's escape sequence.
fn line(out: &mut impl Write, indent: usize, text: &str) -> io::Result<()> {
    writeln!(out, "{:indent$}{}", "", text.replace(char::is_control, "\u{fffd}"))
}
