//! A report's rows as CSV that is safe to open in a spreadsheet.

use smol_str::SmolStr;

use super::ReportRow;
use crate::events::Time;

const FIGURES: [&str; 6] = ["period_start", "period_end", "used", "included", "credit", "overage"];
const IN_MEMORY: &str = "rows of one length can be written to memory";

/// Given the report's attributes, it starts with a header.
pub(super) fn csv<'a>(header: Option<&[SmolStr]>, rows: impl IntoIterator<Item = &'a ReportRow>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    if let Some(attributes) = header {
        writer.write_record(attributes.iter().map(SmolStr::as_str).chain(FIGURES)).expect(IN_MEMORY);
    }
    for row in rows {
        let period = row.period.map(|ms| Time(ms).to_string());
        let amounts = [row.used(), row.included(), row.credit(), row.overage()].map(|amount| amount.to_string());
        writer.write_record(row.values().map(as_text).chain(period).chain(amounts)).expect(IN_MEMORY);
    }
    String::from_utf8(writer.into_inner().expect(IN_MEMORY)).expect("every cell is text")
}

/// Puts an apostrophe before what a spreadsheet would run as a formula.
///
/// A value that looks like the result gets one too, or the clients `=a` and `'=a` could not be told apart.
fn as_text(value: &str) -> String {
    let is_formula = value.trim_start_matches(['\'', ' ']).starts_with(['=', '+', '-', '@', '\t', '\r', '\n']);
    if is_formula { format!("'{value}") } else { value.into() }
}
