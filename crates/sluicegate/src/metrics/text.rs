//! The Prometheus text format, version 0.0.4.

use std::fmt::Display;

use crate::histogram::Buckets;

/// Metrics written one after another: a header, then its samples.
#[derive(Default)]
pub(super) struct Text {
    lines: String,
    name: &'static str,
}

impl Text {
    pub(super) fn counter(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.header(name, "counter", help)
    }

    pub(super) fn gauge(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.header(name, "gauge", help)
    }

    /// The metric's only sample.
    pub(super) fn value(&mut self, value: impl Display) {
        self.sample(&[], value);
    }

    /// A sample for each value of one label.
    pub(super) fn by<'a>(&mut self, label: &str, samples: impl IntoIterator<Item = (&'a str, impl Display)>) {
        samples.into_iter().for_each(|(text, value)| self.sample(&[(label, text)], value));
    }

    pub(super) fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        self.line("", labels, value);
    }

    /// `per_unit` of what was observed make one of the metric's unit.
    pub(super) fn histogram(&mut self, name: &'static str, help: &str, buckets: &Buckets, per_unit: f64) {
        self.header(name, "histogram", help);
        let bounds = buckets.bounds.iter().map(|bound| (*bound as f64 / per_unit).to_string()).chain(["+Inf".into()]);
        let mut total = 0;
        for (bound, count) in bounds.zip(&buckets.counts) {
            total += count;
            self.line("_bucket", &[("le", &bound)], total);
        }
        self.line("_sum", &[], buckets.sum as f64 / per_unit);
        self.line("_count", &[], total);
    }

    pub(super) fn finish(self) -> String {
        self.lines
    }

    fn header(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.name = name;
        self.lines += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        self
    }

    fn line(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let labels: Vec<_> = labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escaped(text))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        self.lines += &format!("{}{suffix}{labels} {value}\n", self.name);
    }
}

fn escaped(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}
