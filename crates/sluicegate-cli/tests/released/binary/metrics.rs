//! Written against release 0.1.0, and never edited to pass: if it fails, mend the binary.
//!
//! Metrics, with their types, their labels, and the values of those labels that alerts select by.

use serde_json::json;
use test_servers::Redis;

use super::{Facts, assert_kept, serve};

#[test]
fn every_released_metric_is_there_with_its_labels() {
    let redis = Redis::start();
    let server = serve(&redis, |launch| launch);
    for _ in 0..3 {
        server.check(json!({"attributes": {"user": "ann"}}));
    }

    let mut facts = Facts::new();
    for line in server.control("GET", "/metrics").send().body.lines() {
        if let Some(name_and_type) = line.strip_prefix("# TYPE ") {
            facts.insert(name_and_type.replace(' ', " is a "));
        } else if !line.starts_with('#') {
            facts.insert(series(line));
        }
    }
    assert_kept("metrics.txt", &facts);
}

/// A sample's name and its labels in order, without the values that are an address or a bucket's bound.
fn series(sample: &str) -> String {
    let series = sample.rsplit_once(' ').map_or(sample, |(series, _value)| series);
    let Some((name, labels)) = series.trim_end_matches('}').split_once('{') else { return series.into() };
    let pinned = |label| match str::split_once(label, '=') {
        Some((name @ ("primary" | "le"), _)) => name,
        _ => label,
    };
    let mut labels: Vec<_> = labels.split(',').map(pinned).collect();
    labels.sort_unstable();
    format!("{name}{{{}}}", labels.join(","))
}
