//! What is wrong with a policy, and where, told without giving away a secret.

use std::fmt::Write;
use std::path::Path;

use crate::Error;
use crate::shown::shown;

pub(super) struct Problem {
    message: String,
    offset: Option<usize>,
}

impl Problem {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), offset: None }
    }

    pub(super) fn at(self, path: &str, offset: Option<usize>) -> Self {
        let message = if path.is_empty() { self.message } else { format!("{path}: {}", self.message) };
        Self { message, offset }
    }

    pub(super) fn in_toml(error: &toml::de::Error, text: &str) -> Self {
        let offset = error.span().map(|span| span.start);
        let line = offset.map_or("", |offset| line_at(text, offset).1);
        let advice = if line.contains(['“', '”', '‘', '’']) {
            "; write plain quotes (\") in place of curly ones"
        } else if error.message().contains("duplicate") {
            "; write it only once"
        } else if line.contains('=') && !line.contains(['"', '\'']) {
            "; text goes in quotes, as in rate = \"100/min\""
        } else if line.contains('\\') {
            "; text with a backslash goes in single quotes"
        } else {
            "; a policy has headings such as [limits.api] and lines such as rate = \"100/min\""
        };
        Self { message: format!("{}{advice}", error.message().trim_end()), offset }
    }

    /// The message with its file, and its line of `text` below it.
    pub(super) fn into_error(self, file: Option<&Path>, text: &str) -> Error {
        let line = self.offset.map(|offset| line_at(text, offset));
        let mut report = match (file, line) {
            (Some(file), Some((number, _))) => format!("{}, line {number}: ", file.display()),
            (Some(file), None) => format!("{}: ", file.display()),
            (None, Some((number, _))) => format!("line {number}: "),
            (None, None) => String::new(),
        };
        report.push_str(&self.message);
        if let Some((number, line)) =
            line.map(|(number, line)| (number, snippet(line))).filter(|(_, line)| !line.is_empty())
        {
            let _ = write!(report, "\n{number:>5} | {line}");
        }
        Error::policy(report)
    }
}

/// A line that may hold a password or a client's key is shown only as far as its own key.
fn snippet(line: &str) -> String {
    const SIGNS: [&str; 10] = ["@", "://", "url", "pass", "secret", "key", "token", "auth", "exempt", "block"];
    let lower_case = line.to_lowercase();
    let is_in_list = !line.contains('=') && line.starts_with(['"', '\'']);
    if is_in_list || SIGNS.iter().any(|sign| lower_case.contains(sign)) {
        let key = line.split(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c)).next().unwrap_or_default();
        let is_key = line[key.len()..].trim_start().starts_with('=');
        return if is_key { format!("{} = …", shown(key)) } else { String::new() };
    }
    shown(line)
}

/// The number and the text of the line that holds `offset`.
fn line_at(text: &str, offset: usize) -> (usize, &str) {
    let before = &text[..text.floor_char_boundary(offset)];
    let start = before.rfind('\n').map_or(0, |newline| newline + 1);
    (before.matches('\n').count() + 1, text[start..].lines().next().unwrap_or_default().trim())
}
