//! `when`, `unless`, `exempt` and `block`: a table of conditions, or a list of tables of which any may match.

use http::Method;
use smol_str::SmolStr;

use super::{Parsed, Parser};
use crate::policy::document::{Node, Value};
use crate::policy::{Condition, Matcher, Test, names};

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
        let test = match attribute.as_str() {
            names::IP => Test::Ranges(purpose.items(node, Node::range)?),
            names::PATH => Test::Paths(purpose.items(node, |item| self.pattern(&item))?),
            names::METHOD => {
                let mut methods = purpose.items(node, method)?;
                if methods.iter().any(|method| method == "GET") && !methods.iter().any(|method| method == "HEAD") {
                    methods.push("HEAD".into());
                }
                Test::Values(methods)
            }
            names::HOST => Test::Values(purpose.items(node, |item| self.value(&attribute, host(item)?))?),
            names::ROUTE => Test::Values(purpose.items(node, |item| {
                // A framework's route need not be a pattern of ours. One that is gives `route` a value everywhere.
                let _ = self.pattern(&item);
                self.value(&attribute, item)
            })?),
            names::TIER => Test::ValuesInAnyCase(purpose.items(node, |item| self.value(&attribute, item))?),
            _ => Test::Values(purpose.items(node, |item| self.value(&attribute, item))?),
        };
        Ok(Condition { attribute, test: test.sorted() })
    }

    fn value(&self, attribute: &str, node: Node) -> Parsed<SmolStr> {
        Ok(self.policy.normal_value(attribute, &node.text()?).into())
    }
}

fn method(node: Node) -> Parsed<SmolStr> {
    node.parse(|text| match text.to_ascii_uppercase().parse::<Method>() {
        Ok(method) if !text.contains(['*', '|']) => Ok(method.as_str().into()),
        _ => Err("write a method such as \"POST\", or a list such as [\"POST\", \"PUT\"]"),
    })
}

fn host(node: Node) -> Parsed<Node> {
    match node.parse(|text| Ok::<_, String>(text.contains(['/', '*', ',', ' '])))? {
        true => Err(node.problem("write a host's whole name alone, such as \"api.example.com\", or a list of them")),
        false => Ok(node),
    }
}
