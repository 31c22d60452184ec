//! `when`, `unless`, `exempt` and `block`: a table of conditions, or a list of tables of which any may match.

use http::Method;
use ipnet::IpNet;
use smol_str::SmolStr;

use super::{Parsed, Parser};
use crate::policy::document::{Node, Value};
use crate::policy::matcher::{Values, Wildcard};
use crate::policy::{Condition, Matcher, PathPattern, Source, Test, names};

const EXAMPLE: &str = "{ method = \"POST\", path = \"/login\" }";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// It brings something on, so an empty list would be a mistake.
    When,
    /// It lists exceptions, of which there may be none today.
    List,
}

impl Purpose {
    fn items<T>(self, node: Node, read: impl FnMut(Node) -> Parsed<T>) -> Parsed<Vec<T>> {
        if self == Self::When { node.filled_list(read) } else { node.list(read) }
    }
}

impl Parser<'_> {
    pub(super) fn matcher(&mut self, node: Node, purpose: Purpose) -> Parsed<Matcher> {
        let alternatives = purpose.items(node, |table| {
            if matches!(&table.value, Value::Table(entries) if entries.is_empty()) {
                return Err(table.problem(format!("an empty table matches every request; write one such as {EXAMPLE}")));
            }
            table.entries(EXAMPLE)?.into_iter().map(|entry| self.condition(entry, purpose)).collect()
        })?;
        Ok(Matcher { alternatives })
    }

    fn condition(&mut self, node: Node, purpose: Purpose) -> Parsed<Condition> {
        let attribute = self.name_in_key(&node)?;
        let items = purpose.items(node, |node| Item::list(node, purpose))?.into_iter().flatten();
        let test = match attribute.as_str() {
            names::IP => Test::Ranges(items.map(range).collect::<Parsed<_>>()?),
            names::PATH => Test::Paths(items.map(|item| self.path(item)).collect::<Parsed<_>>()?),
            names::TIER => Test::ValuesInAnyCase(self.values(&attribute, items)?),
            _ => Test::Values(self.values(&attribute, items)?),
        };
        let is_claim = |name| self.policy.attribute(name).is_some_and(|rule| matches!(rule.source, Source::Jwt(_)));
        let takes_lists = self.policy.sources_of(&attribute).into_iter().any(is_claim);
        Ok(Condition { attribute, test: test.sorted(), takes_lists })
    }

    fn path(&mut self, item: Item) -> Parsed<PathPattern> {
        match item {
            Item::Exact(node) => self.pattern(&node),
            Item::Like(node) => {
                let pattern = node.parse(PathPattern::parse_like)?;
                self.patterns.push((node.offset, pattern.clone()));
                Ok(pattern)
            }
        }
    }

    fn values(&mut self, attribute: &str, items: impl Iterator<Item = Item>) -> Parsed<Values> {
        let mut values = Values::default();
        for item in items {
            match item {
                Item::Exact(node) => values.exact.push(self.exact_value(attribute, node)?),
                Item::Like(node) => values.like.push(self.wildcard(attribute, node)?),
            }
        }
        if attribute == names::METHOD {
            values.exact.sort_unstable();
            if values.has("GET") && !values.has("HEAD") {
                values.exact.push("HEAD".into());
            }
        }
        Ok(values)
    }

    fn exact_value(&mut self, attribute: &str, node: Node) -> Parsed<SmolStr> {
        match attribute {
            names::METHOD => node.parse(check_method)?,
            names::HOST => node.parse(check_host)?,
            // A framework's route need not be a pattern of ours. One that is gives `route` a value everywhere.
            names::ROUTE => drop(self.pattern(&node)),
            _ => {}
        }
        Ok(self.policy.normal_value(attribute, &node.text()?).into())
    }

    fn wildcard(&self, attribute: &str, node: Node) -> Parsed<Wildcard> {
        if attribute == names::HOST {
            node.parse(|text| check_host(&text.replace('*', "")))?;
        }
        let text = node.text()?;
        let normal = self.policy.normal_value(attribute, &text);
        Ok(if attribute == names::TIER { Wildcard::new(&normal.to_ascii_lowercase()) } else { Wildcard::new(&normal) })
    }
}

/// One of the values that a condition lists.
enum Item {
    Exact(Node),
    Like(Node),
}

impl Item {
    /// A plain value, or the patterns of `{ like = ... }`.
    fn list(node: Node, purpose: Purpose) -> Parsed<Vec<Self>> {
        if !matches!(node.value, Value::Table(_)) {
            return Ok(vec![Self::Exact(node)]);
        }
        purpose.items(node.fields(&["like"])?.one_of(&["like"])?.1, |pattern| {
            if pattern.parse(|text| Ok::<_, String>(text.ends_with('%')))? {
                return Err(pattern.problem("write `*` for any text, not `%`"));
            }
            Ok(Self::Like(pattern))
        })
    }
}

fn range(item: Item) -> Parsed<IpNet> {
    match item {
        Item::Exact(node) => node.range(),
        Item::Like(node) => node.clone().range().or_else(|_| {
            let advice = "write whole numbers and then a star, as in \"10.0.*\", or a range such as \"10.0.0.0/16\"";
            node.parse(|pattern| range_like(pattern).ok_or(advice))
        }),
    }
}

/// The range that `10.0.*`, `10.0.*.*` or `2001:db8:*` stands for. As text it would miss other spellings of an address.
fn range_like(pattern: &str) -> Option<IpNet> {
    let (separator, all_groups, group_bits) = if pattern.contains(':') { (":", 8, 16) } else { (".", 4, 8) };
    let mut groups: Vec<&str> = pattern.strip_suffix('*')?.split(separator).collect();
    groups.pop().filter(|before_star| before_star.is_empty())?;
    while groups.pop_if(|last| *last == "*").is_some() {}
    let given = groups.len();
    if !(1..all_groups).contains(&given) || groups.contains(&"") {
        return None;
    }
    groups.resize(all_groups, "0");
    format!("{}/{}", groups.join(separator), given * group_bits).parse().ok()
}

fn check_method(text: &str) -> Result<(), &'static str> {
    match text.parse::<Method>() {
        Ok(_) if !text.contains(['*', '|']) => Ok(()),
        _ => Err("write a method such as \"POST\", or a list such as [\"POST\", \"PUT\"]"),
    }
}

fn check_host(text: &str) -> Result<(), &'static str> {
    match text.contains(['/', '*', ',', ' ']) {
        true => Err("write a host's whole name alone, such as \"api.example.com\", a list of them, \
                     or a pattern such as { like = \"*.example.com\" }"),
        false => Ok(()),
    }
}
