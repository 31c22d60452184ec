//! The `[[prices]]` list.

use std::sync::Arc;

use smol_str::SmolStr;

use super::conditions::Purpose;
use super::{MAX_NAME_BYTES, Parsed, Parser};
use crate::bounds::{MAX_AMOUNT, MAX_ATTRIBUTES, MAX_LIMITS};
use crate::cost::Cost;
use crate::decimal::Decimal;
use crate::policy::document::{Node, Value};
use crate::policy::{Place, Price, Term, UnitPrice, spelling};

const KEYS: &[&str] = &["when", "cost", "per_byte", "actual", "include_usage"];
const MAX_TERMS: usize = 16;
const MAX_KEYS: usize = 16;
const WEIGHTED: &str = "{ \"usage.prompt_tokens\" = 2.5, \"usage.completion_tokens\" = 10 }";

impl Parser<'_> {
    pub(super) fn prices(&mut self, node: Node) -> Parsed<Vec<Price>> {
        if matches!(&node.value, Value::List(prices) if prices.len() > MAX_LIMITS) {
            return Err(node.problem(format!("a policy may have {MAX_LIMITS} prices at most")));
        }
        node.list(|node| self.price(node))
    }

    fn price(&mut self, node: Node) -> Parsed<Price> {
        let mut fields = node.fields(KEYS)?;
        let when = self.matcher(fields.one_of(&["when"])?.1, Purpose::When)?;
        let mut units = self.costs(fields.one_of(&["cost"])?.1)?;
        for entry in by_unit(fields.take("per_byte"), "{ tokens = 0.25 }")? {
            estimated(&mut units, &entry)?.per_byte = Some(weight(&entry)?);
        }
        for entry in by_unit(fields.take("actual"), "{ tokens = \"usage.total_tokens\" }")? {
            let price = estimated(&mut units, &entry)?;
            price.actual = terms(entry)?;
        }
        if let Some(node) = fields.take("include_usage") {
            if !units.iter().any(UnitPrice::reads_body) {
                return Err(node.problem("this goes with an `actual` that names a field of the reply"));
            }
            let include_usage = node.flag()?;
            units.iter_mut().for_each(|price| price.include_usage = Some(include_usage));
        }
        Ok(Price { when, units: units.into_iter().map(Arc::new).collect() })
    }

    fn costs(&mut self, node: Node) -> Parsed<Vec<UnitPrice>> {
        let flat = |unit: SmolStr, node: Node| {
            let cost = node.number(0..=MAX_AMOUNT)?;
            Ok(UnitPrice { unit, cost, per_byte: None, actual: Vec::new(), include_usage: None })
        };
        if !matches!(node.value, Value::Table(_)) {
            return Ok(vec![flat(Cost::REQUESTS.into(), node)?]);
        }
        let entries = by_unit(Some(node), "{ tokens = 500 }")?;
        entries.into_iter().map(|entry| flat(self.name_in_key(&entry)?, entry)).collect()
    }
}

fn by_unit(node: Option<Node>, example: &str) -> Parsed<Vec<Node>> {
    let Some(node) = node else { return Ok(Vec::new()) };
    match &node.value {
        Value::Table(units) if (1..=MAX_ATTRIBUTES).contains(&units.len()) => node.entries(example),
        _ => Err(node.problem(format!("name 1 to {MAX_ATTRIBUTES} units, as in {example}"))),
    }
}

/// The price of the unit that `entry` names. Asking for its estimate also catches a mistyped unit.
fn estimated<'a>(units: &'a mut [UnitPrice], entry: &Node) -> Parsed<&'a mut UnitPrice> {
    match units.iter().position(|price| price.unit.eq_ignore_ascii_case(&entry.key)) {
        Some(index) => Ok(&mut units[index]),
        None => {
            let names: Vec<_> = units.iter().map(|price| price.unit.as_str()).collect();
            let advice = spelling::advice(&entry.key, &names);
            Err(entry.problem(format!("this price's `cost` has no estimate in this unit; add one, or {advice}")))
        }
    }
}

/// One field, or a table of them with their weights.
fn terms(node: Node) -> Parsed<Vec<Term>> {
    let mut terms = Vec::new();
    match &node.value {
        Value::Text(_) => terms.push(Term { place: node.parse(place)?, weight: 1.into() }),
        Value::Table(_) => add_terms(node, "", &mut terms)?,
        _ => return Err(node.problem(format!("write a field such as \"usage.total_tokens\", or {WEIGHTED}"))),
    }
    Ok(terms)
}

/// Without quotes, TOML reads `usage.prompt_tokens = 2.5` as a table in a table, which means the same.
fn add_terms(node: Node, outer: &str, terms: &mut Vec<Term>) -> Parsed<()> {
    if matches!(&node.value, Value::Table(entries) if entries.is_empty()) {
        return Err(node.problem(format!("the table is empty; write fields and their weights, as in {WEIGHTED}")));
    }
    for entry in node.entries(WEIGHTED)? {
        let path = format!("{outer}{}", entry.key);
        let place = place(&path).map_err(|message| entry.problem(message))?;
        if matches!(entry.value, Value::Table(_)) {
            add_terms(entry, &format!("{path}."), terms)?;
        } else if terms.iter().any(|term| term.place == place) {
            return Err(entry.problem("this field is named twice; write it only once"));
        } else if terms.len() == MAX_TERMS {
            return Err(entry.problem(format!("a cost may add up {MAX_TERMS} fields at most")));
        } else {
            terms.push(Term { place, weight: weight(&entry)? });
        }
    }
    Ok(())
}

fn place(text: &str) -> Result<Place, String> {
    if let Some((_, name)) = text.split_once(':').filter(|(kind, _)| kind.eq_ignore_ascii_case("header")) {
        let name = name.trim().parse().map_err(|_| "write a header's name alone, as in \"header:x-cost\"")?;
        return Ok(Place::Header(name));
    }
    if text.contains(['+', '*']) {
        return Err(format!("write one field; to add or multiply, write a table such as {WEIGHTED}"));
    }
    let keys: Vec<SmolStr> = text.split('.').map(SmolStr::new).collect();
    let is_stray = |c: char| c.is_whitespace() || c.is_control() || "$/\\[]{},=\"'".contains(c);
    if keys.iter().any(|key| key.is_empty() || key.contains(is_stray)) {
        return Err(
            "write a field's keys with dots between them, such as \"usage.total_tokens\" or \"items.0.cost\"".into()
        );
    }
    if keys.len() > MAX_KEYS || keys.iter().any(|key| key.len() > MAX_NAME_BYTES) {
        return Err(format!("a field may have {MAX_KEYS} keys of {MAX_NAME_BYTES} bytes at most"));
    }
    Ok(Place::Field(keys))
}

fn weight(node: &Node) -> Parsed<Decimal> {
    const ADVICE: &str = "write a weight such as 2.5: 0, or a number from 0.000000000001 to 1000000000000";
    if matches!(node.value, Value::Number(number) if !(0.0..=MAX_AMOUNT as f64).contains(&number)) {
        return Err(node.problem(ADVICE));
    }
    node.parse(|text| {
        let is_in_range = |number: f64| number == 0.0 || (1e-12..=MAX_AMOUNT as f64).contains(&number);
        Decimal::parse(text).filter(|_| text.parse().is_ok_and(is_in_range)).ok_or(ADVICE)
    })
}
