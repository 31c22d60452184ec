//! Reading one node as a value of some type, or as a table of known keys.

use std::collections::HashSet;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use http::HeaderName;
use ipnet::{IpNet, Ipv4Net};

use super::Parsed;
use crate::policy::document::{Node, Value};
use crate::policy::spelling;
use crate::shown::shown;
use crate::units;

/// The entries of a table whose keys are fixed.
pub(super) struct Fields {
    entries: Vec<(&'static str, Node)>,
    pub(super) place: Node,
}

impl Fields {
    pub(super) fn has(&self, key: &str) -> bool {
        self.entries.iter().any(|(own, _)| *own == key)
    }

    pub(super) fn take(&mut self, key: &str) -> Option<Node> {
        let index = self.entries.iter().position(|(own, _)| *own == key)?;
        Some(self.entries.remove(index).1)
    }

    pub(super) fn read<T>(&mut self, key: &str, read: impl FnOnce(Node) -> Parsed<T>) -> Parsed<Option<T>> {
        self.take(key).map(read).transpose()
    }

    /// The one of `keys` that the table has.
    pub(super) fn one_of(&mut self, keys: &[&'static str]) -> Parsed<(&'static str, Node)> {
        let mut found: Vec<_> = keys.iter().filter_map(|key| Some((*key, self.take(key)?))).collect();
        match (found.pop(), found.pop()) {
            (Some(only), None) => Ok(only),
            (Some((key, node)), Some((other, _))) => Err(node.problem(format!("write `{other}` or `{key}`, not both"))),
            (None, _) => Err(self.place.problem(format!("add {}", spelling::any_of(keys)))),
        }
    }
}

impl Node {
    /// Tables whose keys differ only in spelling, as `[Limits.a]` and `[limits.b]` do, are joined.
    pub(super) fn fields(self, keys: &[&'static str]) -> Parsed<Fields> {
        let mut fields = Fields { entries: Vec::new(), place: self.place() };
        let Value::Table(entries) = self.value else {
            return Err(self.problem(format!("write a table, with {}", spelling::any_of(keys))));
        };
        for mut entry in entries {
            let Some(key) = keys.iter().find(|key| spelling::same(key, &entry.key)) else {
                entry.check_not_top_level()?;
                let advice = spelling::advice(&entry.key, keys);
                return Err(entry.problem(format!("unknown key; {advice}")));
            };
            let earlier = fields.entries.iter_mut().find(|(own, _)| own == key).map(|(_, node)| &mut node.value);
            match (earlier, &mut entry.value) {
                (None, _) => fields.entries.push((key, entry)),
                (Some(Value::Table(earlier)), Value::Table(more)) => {
                    earlier.append(more);
                    earlier.sort_by_key(|entry| entry.offset);
                }
                (Some(_), _) => return Err(entry.problem(format!("`{key}` is set twice; write it only once"))),
            }
        }
        Ok(fields)
    }

    /// In TOML, a line that is added at the end of a file falls under the last heading.
    pub(super) fn check_not_top_level(&self) -> Parsed<()> {
        match ["exempt", "block"].iter().any(|key| spelling::same(key, &self.key)) {
            true => Err(self.problem("move it to the top of the file, above the first [heading]")),
            false => Ok(()),
        }
    }

    /// The entries of a table whose keys are the user's own names.
    pub(super) fn entries(self, example: &str) -> Parsed<Vec<Node>> {
        let Value::Table(entries) = self.value else {
            return Err(self.problem(format!("write a table, such as {example}")));
        };
        let mut seen = HashSet::new();
        match entries.iter().find(|entry| !seen.insert(entry.key.to_lowercase())) {
            Some(entry) => Err(entry.problem("this name is used twice, if letter case is ignored; write it only once")),
            None => Ok(entries),
        }
    }

    /// One value is a list of one.
    pub(super) fn list<T>(self, read: impl FnMut(Node) -> Parsed<T>) -> Parsed<Vec<T>> {
        let items = if let Value::List(items) = self.value { items } else { vec![self] };
        items.into_iter().map(read).collect()
    }

    pub(super) fn filled_list<T>(self, read: impl FnMut(Node) -> Parsed<T>) -> Parsed<Vec<T>> {
        if matches!(&self.value, Value::List(items) if items.is_empty()) {
            return Err(self.problem("the list is empty; give it a value, or leave the key out"));
        }
        self.list(read)
    }

    /// Reads the value's text, less the spaces around it. A number or a flag is read as it would be typed.
    pub(super) fn parse<T, E: Into<String>>(&self, parse: impl FnOnce(&str) -> Result<T, E>) -> Parsed<T> {
        let parsed = match &self.value {
            Value::Text(text) => parse(text.trim()),
            Value::Number(number) if number.abs() < 2_f64.powi(53) => parse(&number.to_string()),
            Value::Number(_) => return Err(self.problem("the number is too large; if it is a name, put it in quotes")),
            Value::Flag(flag) => parse(&flag.to_string()),
            Value::List(_) => return Err(self.problem("write one value here, not a list")),
            Value::Table(_) => return Err(self.problem("write one value here, not a table")),
        };
        parsed.map_err(|message| self.problem(message))
    }

    pub(super) fn text(self) -> Parsed<String> {
        self.parse(|text| {
            if text.is_empty() { Err("the value is empty; fill it in, or leave it out") } else { Ok(text.into()) }
        })
    }

    pub(super) fn flag(self) -> Parsed<bool> {
        self.parse(|text| match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err("write true or false"),
        })
    }

    pub(super) fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Parsed<T> {
        self.parse(|text| match choices.iter().find(|(word, _)| spelling::same(word, text)) {
            Some((_, choice)) => Ok(*choice),
            None => {
                let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
                Err(format!("unknown value; {}", spelling::advice(text, &words)))
            }
        })
    }

    pub(super) fn number<T: TryFrom<u64>>(self, range: RangeInclusive<u64>) -> Parsed<T> {
        self.parse(|text| {
            let number =
                units::count(text).ok().filter(|number| range.contains(number)).and_then(|n| T::try_from(n).ok());
            number.ok_or_else(|| format!("write a whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub(super) fn duration_ms(self) -> Parsed<u64> {
        self.parse(|text| match units::duration_ms(text)? {
            0 => Err("write 1ms or more, or leave the key out".to_owned()),
            ms => Ok(ms),
        })
    }

    pub(super) fn size(self, range: RangeInclusive<u64>, advice: &str) -> Parsed<usize> {
        self.parse(|text| {
            let size = Some(units::size(text)?).filter(|size| range.contains(size));
            size.and_then(|size| usize::try_from(size).ok()).ok_or_else(|| format!("write a size {advice}"))
        })
    }

    pub(super) fn header_name(self) -> Parsed<HeaderName> {
        self.parse(|text| text.parse().map_err(|_| "write a header's name alone, such as \"x-api-key\""))
    }

    /// The value is never repeated, since people put the secret itself here by mistake.
    pub(super) fn variable_name(self) -> Parsed<String> {
        self.parse(|text| match !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') {
            true => Ok(text.to_owned()),
            false => Err("write the name of an environment variable, without `$`, and not its value"),
        })
    }

    /// An address or a CIDR range. Clients' addresses are unmapped, so IPv4-mapped ranges are too.
    pub(super) fn range(self) -> Parsed<IpNet> {
        self.parse(|text| {
            let range = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
                format!("`{}` is not an address; write one such as \"10.0.4.7\" or \"10.0.4.0/24\"", shown(text))
            })?;
            let unmapped = match (range, range.addr().to_canonical()) {
                (IpNet::V6(_), IpAddr::V4(address)) => Ipv4Net::new(address, range.prefix_len().wrapping_sub(96)).ok(),
                _ => None,
            };
            Ok::<_, String>(unmapped.map_or(range, IpNet::V4).trunc())
        })
    }
}
