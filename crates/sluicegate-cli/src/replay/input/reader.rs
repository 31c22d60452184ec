//! Reading lines as a replay does, with no file around them, for tests and the fuzzer.

#![allow(clippy::unwrap_used, reason = "it fails as a test does")]

use super::parser::{Context, Line};
use super::*;

/// Its policy goes by address.
pub(crate) struct Reader {
    pub(super) parser: Parser,
    gate: Gate,
}

impl Reader {
    pub(crate) fn new(layouts: &[&str], fields: &[&str], costs: &[&str]) -> Self {
        let mappings = |texts: &[&str]| texts.iter().map(|text| text.parse().unwrap()).collect::<Vec<_>>();
        let layouts: Vec<_> = layouts.iter().map(|text| text.parse().unwrap()).collect();
        let policy = "limits.api.rate = '1/s'".parse().unwrap();
        let columns = Columns::new(&[&policy], &mappings(fields), &mappings(costs));
        Self { parser: Parser::new(columns, &layouts, Secrets::default()), gate: Gate::new(&policy).unwrap() }
    }

    /// Reads the lines of one file, and counts the requests.
    pub(crate) fn count(&mut self, text: &str) -> usize {
        let mut context = Context::default();
        text.lines().filter(|line| self.read_in(line, &mut context).is_ok()).count()
    }

    /// The attributes' values and the status, joined with bars.
    pub(super) fn read_in(&mut self, line: &str, context: &mut Context) -> Result<String, SkipReason> {
        let Line::Request(entry) = self.parser.parse(line, context)? else { return Err("no request".into()) };
        assert!(entry.at_ms <= time::LATEST_MS, "{line}");
        let Body::Packed(values) = &entry.body else { return Ok("a trace".into()) };
        let mut headers = HeaderMap::new();
        let logged = Logged::unpack(values, &self.parser.columns, &mut headers);
        let request = self.gate.request(&logged, entry.at_ms)?;
        let values: Vec<_> = request.attributes().map(|(_, value)| value).collect();
        Ok(format!("{}|{}", values.join("|"), entry.status.unwrap_or(0)))
    }
}
