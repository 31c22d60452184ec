//! How closely each algorithm keeps to "100 in any minute", on a simulated clock.

use anyhow::Result;
use fastrand::Rng;
use plotters::prelude::*;
use sluicegate::{Clock, Limiter, Request};

use crate::report::table;
use crate::{ALGORITHMS, admits, one_limit};

const AMOUNT: usize = 100;
const WINDOW: u64 = 60_000;
const LENGTH: u64 = 600 * WINDOW;

pub(crate) fn run(plot_file: &str) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    let mut arrivals = |mean_gap_ms: f64| {
        let times = std::iter::successors(Some(0.0), |time| Some(time - mean_gap_ms * (1.0 - rng.f64()).ln()));
        times.map(|time| time as u64).take_while(|time| *time < LENGTH).collect::<Vec<_>>()
    };
    let mut bursts: Vec<_> =
        arrivals(40_000.0).into_iter().flat_map(|start| (0..60).map(move |n| start + 20 * n)).collect();
    bursts.sort_unstable();
    let traffic = [
        ("Boundary burst", (WINDOW - 1000..WINDOW + 1000).step_by(5).collect()),
        ("Steady, 1.5x", (0..LENGTH).step_by(400).collect()),
        ("Random, 1x", arrivals(600.0)),
        ("Bursts of 60, 0.9x", bursts),
    ];

    let columns: Vec<_> = ["Most in any minute (admitted, against an exact log)"]
        .into_iter()
        .chain(traffic.iter().map(|(name, _)| *name))
        .collect();
    table(&columns);
    for algorithm in ALGORITHMS {
        print!("| `{algorithm}` |");
        for (_, times) in &traffic {
            let admitted = admitted(algorithm, times)?;
            let most = admitted.iter().map(|&time| in_last_window(&admitted, time)).max().unwrap_or(0);
            print!(" {most} ({:+.1}%) |", 100.0 * (admitted.len() as f64 / exact_log(times).len() as f64 - 1.0));
        }
        println!();
    }
    plot(plot_file)
}

fn admitted(algorithm: &str, times: &[u64]) -> Result<Vec<u64>> {
    let clock = Clock::manual(0);
    let limiter = Limiter::with_clock(one_limit(algorithm, &format!("{AMOUNT}/{WINDOW}ms")).parse()?, clock.clone())?;
    let admit = |time: &u64| {
        clock.set(*time);
        admits(&limiter, &Request::new().with("user", "u"))
    };
    Ok(times.iter().copied().filter(admit).collect())
}

/// The definition, written apart from the engine.
fn exact_log(times: &[u64]) -> Vec<u64> {
    let mut admitted = Vec::new();
    for &time in times {
        if in_last_window(&admitted, time) < AMOUNT {
            admitted.push(time);
        }
    }
    admitted
}

fn in_last_window(admitted: &[u64], now: u64) -> usize {
    admitted.partition_point(|&time| time <= now) - admitted.partition_point(|&time| time + WINDOW <= now)
}

fn plot(file: &str) -> Result<()> {
    let greedy: Vec<_> = (50_000..4 * WINDOW).step_by(50).collect();
    let area = SVGBackend::new(file, (760, 380)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption("A limit of 100 a minute, and a client that sends 20 a second from 0:50", ("sans-serif", 20))
        .margin(14)
        .x_label_area_size(44)
        .y_label_area_size(54)
        .build_cartesian_2d(40..240_u64, 0..210_usize)?;
    let mut mesh = chart.configure_mesh();
    mesh.light_line_style(TRANSPARENT)
        .label_style(("sans-serif", 15))
        .x_desc("seconds")
        .y_desc("admitted in the last minute")
        .draw()?;
    let colours = [RGBColor(0, 0, 0), RGBColor(0, 114, 178), RGBColor(230, 159, 0), RGBColor(204, 121, 167)];
    for (algorithm, colour) in ALGORITHMS.into_iter().zip(colours).rev() {
        let admitted = admitted(algorithm, &greedy)?;
        let line = LineSeries::new(
            (40..240).map(|second| (second, in_last_window(&admitted, second * 1000))),
            colour.stroke_width(2),
        );
        chart
            .draw_series(line)?
            .label(algorithm)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(2)));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperRight).label_font(("sans-serif", 15)).background_style(WHITE).draw()?;
    Ok(area.present()?)
}
