//! The report's plots, as inline SVG.

use maud::{Markup, html};

use crate::replay::suggest::Suggestion;
use crate::replay::summary::{Time, Traffic};
use crate::replay::words::{counted, number};

const WIDTH: f64 = 860.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = WIDTH - 36.0;
const TOP: f64 = 12.0;
/// The room under the plot, for labels.
const FOOT: f64 = 26.0;
const DAY_MS: u64 = 86_400_000;

/// A position along an axis, and its label.
type Tick = (f64, String);

/// Bars of refusals, in front of bars of requests if those are given.
pub(super) fn over_time(traffic: &Traffic, requests: Option<&[u64]>, refused: &[u64]) -> Markup {
    let bottom = if requests.is_some() { 220.0 } else { 110.0 };
    let highest = requests.unwrap_or(refused).iter().copied().max().unwrap_or(0).max(1);
    let tick = round_numbers().find(|tick| tick * if requests.is_some() { 5 } else { 3 } >= highest).unwrap_or(highest);
    let y = |count: u64| bottom - (bottom - TOP) * count as f64 / highest.next_multiple_of(tick) as f64;
    let y_ticks = (0..=highest.div_ceil(tick)).map(|n| (y(n * tick), short(n * tick)));

    let width = (RIGHT - LEFT) / refused.len() as f64;
    let x = |step: usize| LEFT + width * step as f64;
    let time = |step: usize| Time(traffic.start.0 + traffic.step_ms * step as u64);
    let (every_ms, format) = time_labels(traffic.step_ms, refused.len() as u64);
    let labelled = (0..=refused.len()).filter(|step| time(*step).0.is_multiple_of(every_ms));
    let x_ticks = labelled.map(|step| (x(step), time(step).timestamp().strftime(format).to_string()));

    // Even one request among millions shows.
    let bar = |class: &str, step: usize, count: u64| {
        let top = y(count).min(bottom - 1.5);
        html! { @if count > 0 { rect class=(class) x=(at(x(step))) y=(at(top)) width=(at(width * 0.85)) height=(at(bottom - top)) {} } }
    };
    let bars = html! {
        @for (step, refused) in refused.iter().copied().enumerate() {
            @let requests = requests.map(|requests| requests[step]);
            @if refused > 0 || requests > Some(0) {
                g {
                    title { (time(step)) ": " (number(refused)) " refused" @if let Some(all) = requests { " of " (number(all)) } }
                    (bar("requests", step, requests.unwrap_or(0)))
                    (bar("refused", step, refused))
                }
            }
        }
    };
    frame("Refusals over time", bottom, x_ticks, y_ticks, bars)
}

/// How many clients each rate would refuse. Both axes are logarithmic, since a few clients use far more than most.
pub(super) fn against_rate(tier: &Suggestion) -> Markup {
    // The marks' labels stand above the curve, a row each.
    let (top, bottom) = (54.0, 220.0);
    let now = tier.rate.amount().unwrap_or(1).max(1);
    let highest = tier.curve.last().map_or(1, |(amount, _)| *amount).max(now) as f64 * 1.3;
    let x = |amount: u64| LEFT + (RIGHT - LEFT) * (amount as f64).ln() / highest.ln();
    let y = |clients: u64| bottom - (bottom - top) * (clients as f64).ln_1p() / (tier.clients as f64).ln_1p();
    let x_ticks = logarithmic(highest as u64, 14).map(|amount| (x(amount), short(amount)));
    let y_ticks =
        [0].into_iter().chain(logarithmic(tier.clients as u64, 6)).map(|clients| (y(clients), short(clients)));

    let steps: String =
        tier.curve.iter().map(|(amount, refused)| format!("H{}V{}", at(x(*amount)), at(y(*refused as u64)))).collect();
    let start = format!("M{LEFT} {}", at(y(tier.curve.first().map_or(0, |(_, refused)| *refused as u64))));
    let rates = &tier.suggested;
    let mut marks = vec![("now", Some(tier.rate), "in the policy"), ("mark", rates.all, "spares all")];
    marks.extend((rates.p99 != rates.all).then_some(("mark", rates.p99, "spares 99%")));
    let marks =
        marks.into_iter().filter_map(|(class, rate, title)| Some((class, x(rate?.amount()?.max(1)), rate?, title)));
    // From right to left, so that no line crosses a label.
    let mut marks: Vec<_> = marks.collect();
    marks.sort_by(|a, b| b.1.total_cmp(&a.1));
    let curve = html! {
        path.area d={ (start) (steps) "H" (RIGHT) "V" (bottom) "H" (LEFT) "Z" } {}
        path.curve d={ (start) (steps) "H" (RIGHT) } {}
        @for (amount, refused) in &tier.curve {
            circle cx=(at(x(*amount))) cy=(at(y(*refused as u64))) r="5" {
                title { (number(*amount)) " in a window refuses " (counted(*refused as u64, "client")) }
            }
        }
        @for (row, (class, x, rate, title)) in marks.into_iter().enumerate() {
            @let (anchor, gap) = if x > WIDTH / 5.0 { ("end", -6.0) } else { ("start", 6.0) };
            @let top = 2.0 + 16.0 * row as f64;
            g class=(class) {
                line x1=(at(x)) x2=(at(x)) y1=(top) y2=(bottom) {}
                text x=(at(x + gap)) y=(top + 12.0) text-anchor=(anchor) { (rate) " " (title) }
            }
        }
    };
    frame("Clients refused at each rate", bottom, x_ticks, y_ticks, curve)
}

fn frame(
    title: &str,
    bottom: f64,
    xs: impl Iterator<Item = Tick>,
    ys: impl Iterator<Item = Tick>,
    marks: Markup,
) -> Markup {
    html! {
        div.scroll {
            svg viewBox={ "0 0 " (WIDTH) " " (bottom + FOOT) } role="img" aria-label=(title) {
                @for (y, label) in ys {
                    line.grid x1=(LEFT) x2=(RIGHT) y1=(at(y)) y2=(at(y)) {}
                    text x=(LEFT - 8.0) y=(at(y + 4.0)) text-anchor="end" { (label) }
                }
                @for (x, label) in xs {
                    line.grid x1=(at(x)) x2=(at(x)) y1=(bottom) y2=(bottom + 5.0) {}
                    text x=(at(x)) y=(bottom + 19.0) text-anchor="middle" { (label) }
                }
                (marks)
            }
        }
    }
}

/// How far apart the labels of a time axis are, so that there are eight at most, and their format.
fn time_labels(step_ms: u64, steps: u64) -> (u64, &'static str) {
    let round_ms = [1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, 43_200].map(|seconds| seconds * 1000);
    let days_ms = (0..32).map(|doublings| DAY_MS << doublings);
    let fits = |ms: &u64| ms.is_multiple_of(step_ms) && ms * 8 >= step_ms * steps;
    let every_ms = round_ms.into_iter().chain(days_ms).find(fits).unwrap_or(step_ms);
    let format = match every_ms {
        ..60_000 => "%T",
        60_000..21_600_000 => "%R",
        21_600_000..DAY_MS => "%-d %b %R",
        _ => "%F",
    };
    (every_ms, format)
}

/// 1, 2, 5, 10, 20, 50 and so on.
fn round_numbers() -> impl Iterator<Item = u64> {
    (0..18).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)))
}

/// The round numbers up to `highest`, or if there are more than `most`, only the powers of ten.
fn logarithmic(highest: u64, most: usize) -> impl Iterator<Item = u64> {
    let all = move || round_numbers().take_while(move |round| *round <= highest);
    all().step_by(if all().count() > most { 3 } else { 1 })
}

/// A round number in few characters.
fn short(round: u64) -> String {
    let units = [(1_000_000_000_000, "T"), (1_000_000_000, "G"), (1_000_000, "M"), (1000, "k")];
    let unit = units.into_iter().find(|(unit, _)| round >= *unit);
    unit.map_or(round.to_string(), |(unit, suffix)| format!("{}{suffix}", round as f64 / unit as f64))
}

fn at(position: f64) -> String {
    format!("{position:.1}")
}
