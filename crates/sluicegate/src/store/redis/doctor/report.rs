//! What the doctor found, and how it is printed.

use std::fmt;

/// What would go wrong with a policy's store. It prints as `sluicegate doctor` does, with no secret.
///
/// ```
/// use sluicegate::{Policy, StoreReport};
///
/// # #[tokio::main] async fn main() -> Result<(), sluicegate::Error> {
/// let policy: Policy = r#"limits.api = { rate = "100/min" }"#.parse()?;
/// let report = StoreReport::of(&policy).await;
/// assert!(report.passed(), "{report}");
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct StoreReport(Vec<Section>);

/// The findings on one server, or on the store as a whole.
#[derive(Debug)]
pub(super) struct Section {
    title: String,
    /// A grade, its topic, and what there is to say.
    findings: Vec<(Grade, &'static str, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Grade {
    Ok,
    /// It works today, and is a risk.
    Warning,
    /// It could not be checked.
    Unknown,
    Fail,
}

impl StoreReport {
    pub(super) fn new(sections: Vec<Section>) -> Self {
        Self(sections)
    }

    /// Whether nothing was found that would fail. There may still be warnings, and things that could not be checked.
    pub fn passed(&self) -> bool {
        self.count(Grade::Fail) == 0
    }

    fn count(&self, grade: Grade) -> usize {
        self.0.iter().flat_map(|section| &section.findings).filter(|finding| finding.0 == grade).count()
    }
}

impl Section {
    pub(super) fn new(title: String) -> Self {
        Self { title, findings: Vec::new() }
    }

    /// The text may quote a server, so it loses any control characters.
    pub(super) fn add(&mut self, grade: Grade, topic: &'static str, text: impl fmt::Display) {
        self.findings.push((grade, topic, text.to_string().replace(char::is_control, " ")));
    }
}

impl fmt::Display for StoreReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for section in &self.0 {
            writeln!(f, "{}", section.title)?;
            for (grade, topic, text) in &section.findings {
                let grade = match grade {
                    Grade::Ok => "ok",
                    Grade::Warning => "warning",
                    Grade::Unknown => "not checked",
                    Grade::Fail => "FAIL",
                };
                writeln!(f, "  {grade:<11}  {topic:<11}  {text}")?;
            }
        }
        let [failures, warnings, unknown] =
            [Grade::Fail, Grade::Warning, Grade::Unknown].map(|grade| self.count(grade));
        write!(f, "{failures} would fail, {warnings} to look at, {unknown} not checked")
    }
}
