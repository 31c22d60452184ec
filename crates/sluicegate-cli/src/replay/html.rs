//! The summary as one HTML page, with no script and nothing to fetch.

mod plot;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::summary::{LimitSummary, Summary};
use super::words::{Table, duration, number, percent};

pub(super) fn page(summary: &Summary, top: usize) -> String {
    let traffic = &summary.timeline;
    let figures = [
        (number(summary.requests), "requests".to_owned()),
        (number(summary.refused), format!("refused ({})", percent(summary.refused, summary.requests))),
        (number(summary.clients as u64), "clients".to_owned()),
        (number(summary.clients_refused as u64), "of them refused".to_owned()),
    ];
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Sluicegate replay" }
                style { (PreEscaped(include_str!("html/report.css"))) }
            }
            body {
                h1 { "Sluicegate replay" }
                p.quiet { (summary.scope()) }
                div.figures { @for (figure, caption) in figures { p { strong { (figure) } (caption) } } }
                @if let Some((title, lines)) = summary.skips() {
                    div.note { (title) ul { @for line in lines { li { (line) } } } }
                }
                @for note in &summary.notes { p.note { (note) } }
                section {
                    h2 { "Traffic" }
                    p { (summary.outcome()) }
                    @if let Some(delays) = summary.delays() { p { (delays) } }
                    figure {
                        figcaption {
                            span.key.requests { "Requests" } " and " span.key.refused { "refusals" }
                            " in every " (duration(traffic.step_ms)) ", UTC"
                        }
                        (plot::over_time(traffic, Some(&traffic.requests), &traffic.refused))
                    }
                }
                @if let Some(comparison) = &summary.comparison {
                    section {
                        h2 { "Compared with " (comparison.baseline) }
                        p { (comparison.outcome().join(" ")) }
                        @for one in comparison.tables(top) { (table(&one)) }
                    }
                }
                @for one in &summary.limits { (limit(summary, one, top)) }
            }
        }
    };
    page.into_string()
}

fn limit(summary: &Summary, limit: &LimitSummary, top: usize) -> Markup {
    html! {
        section {
            h2 { (limit.name) }
            p.quiet { (limit.description) }
            @if let Some(outcome) = limit.outcome() { p { (outcome) } }
            @for note in &limit.notes { p.note { (note) } }
            @if limit.refused > 0 {
                figure {
                    figcaption { span.key.refused { "Refusals" } " in every " (duration(summary.timeline.step_ms)) ", UTC" }
                    (plot::over_time(&summary.timeline, None, &limit.refused_timeline))
                }
            }
            (table(&limit.clients_table(top)))
            @for tier in &limit.tiers {
                figure {
                    figcaption {
                        "Clients that this limit alone would refuse at each rate"
                        @if limit.tiers.len() > 1 || tier.tier != "default" { ", in the " (tier.tier) " tier" }
                    }
                    (plot::against_rate(tier))
                }
            }
            (table(&limit.peaks_table()))
            (table(&limit.rates_table()))
            @for advice in limit.burst_advice() { p.note { (advice) } }
        }
    }
}

fn table(table: &Table) -> Markup {
    html! {
        @if !table.rows.is_empty() {
            div.scroll {
                table {
                    thead { tr { @for title in &table.header { th { (title) } } } }
                    tbody { @for row in &table.rows { tr { @for cell in row { td { (cell) } } } } }
                }
            }
            @if table.more > 0 { p.quiet { "and " (number(table.more as u64)) " more" } }
        }
    }
}
