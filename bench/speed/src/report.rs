//! Taking turns, and printing Markdown tables.

use anyhow::Result;

/// Runs every contender once in each round, so that the machine's moods fall on all alike.
/// Returns the median of each of a contender's `F` figures.
pub(crate) fn in_turns<C: Copy, const F: usize>(
    contenders: &[C],
    mut measure: impl FnMut(C) -> Result<[f64; F]>,
) -> Result<Vec<[f64; F]>> {
    let rounds = std::env::var("ROUNDS").map_or(Ok(5), |rounds| rounds.parse::<usize>())?.max(1);
    let mut runs = vec![Vec::new(); contenders.len()];
    for _ in 0..rounds {
        for (runs, &contender) in runs.iter_mut().zip(contenders) {
            runs.push(measure(contender)?);
        }
    }
    let medians =
        |runs: &Vec<[f64; F]>| std::array::from_fn(|n| quantile(runs.iter().map(|run| run[n]).collect(), 0.5));
    Ok(runs.iter().map(medians).collect())
}

pub(crate) fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

pub(crate) fn table(columns: &[&str]) {
    println!("\n| {} |\n{}|", columns.join(" | "), "|---".repeat(columns.len()));
}
