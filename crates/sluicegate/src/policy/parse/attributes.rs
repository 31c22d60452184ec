//! The `[attributes]` table.

use smol_str::SmolStr;

use super::{Parsed, Parser};
use crate::bounds::MAX_ATTRIBUTES;
use crate::policy::document::{Node, Value};
use crate::policy::{AttributeRule, BUILT_IN, Source, Trust, names};

const SOURCES: [&str; 10] = ["header", "bearer", "basic", "query", "cookie", "path", "body", "json", "jwt", "first_of"];
const TRUSTS: &[(&str, Trust)] =
    &[("accounts", Trust::Accounts), ("set-by-proxy", Trust::SetByProxy), ("client", Trust::Client)];
const NO_TRUST: &str = "say whom it trusts: add trust = \"accounts\" (the value is a known account), \"set-by-proxy\" \
    (a trusted proxy overwrites it) or \"client\" (anyone may choose it, and so choose a fresh counter)";

impl Parser<'_> {
    pub(super) fn attributes(&mut self, node: Node) -> Parsed<Vec<AttributeRule>> {
        let most = MAX_ATTRIBUTES - BUILT_IN.len();
        let entries = node.entries("user = { jwt = \"sub\" }")?;
        if let Some(extra) = entries.get(most) {
            return Err(extra.problem(format!("a policy may define {most} attributes at most")));
        }
        let rules = entries.into_iter().map(|entry| Ok((entry.place(), self.attribute(entry)?)));
        in_dependency_order(rules.collect::<Parsed<_>>()?)
    }

    fn attribute(&mut self, node: Node) -> Parsed<AttributeRule> {
        node.check_not_top_level()?;
        let name = self.name_in_key(&node)?;
        if BUILT_IN.contains(&name.as_str()) && name != names::TIER {
            let advice = if name == names::IP { "set `client_ip_header` in [http]" } else { "choose another name" };
            return Err(node.problem(format!("`{name}` is built in; {advice}")));
        }
        let mut fields = node.fields(&[&SOURCES[..], &["trust", "fold"]].concat())?;
        let bearer = if fields.has("header") { fields.take("bearer") } else { None };
        let (kind, node) = fields.one_of(&SOURCES)?;
        let source = match (self.source(&name, kind, node)?, bearer) {
            (Source::Header(header), Some(bearer)) => {
                self.source(&name, "bearer", bearer)?;
                Source::HeaderOrBearer(header)
            }
            (source, _) => source,
        };
        let trust = match (fields.take("trust"), &source) {
            (None, Source::Jwt(_) | Source::FirstOf(_)) => None,
            (Some(trust), Source::Jwt(_) | Source::FirstOf(_)) => {
                return Err(trust.problem(format!("`{kind}` needs no `trust`; leave it out")));
            }
            (Some(trust), _) => Some(trust.choice(TRUSTS)?),
            (None, _) => return Err(fields.place.problem(NO_TRUST)),
        };
        if matches!((&source, trust), (Source::PathParameter { .. }, Some(Trust::SetByProxy))) {
            return Err(fields
                .place
                .problem("a path is the client's choice; write trust = \"accounts\" or \"client\""));
        }
        let fold = match (fields.take("fold"), &source) {
            (Some(fold), Source::FirstOf(_)) => return Err(fold.problem("set `fold` on the attributes that it names")),
            (Some(fold), _) => fold.flag()?,
            (None, source) => source.is_in_body(),
        };
        Ok(AttributeRule { name, source, trust, fold })
    }

    fn source(&mut self, attribute: &str, kind: &str, node: Node) -> Parsed<Source> {
        Ok(match kind {
            "header" => Source::Header(node.header_name()?),
            "bearer" | "basic" => match node.clone().flag() {
                Ok(true) if kind == "bearer" => Source::Bearer,
                Ok(true) => Source::BasicUser,
                _ => return Err(node.problem(format!("write `{kind} = true`"))),
            },
            "query" => Source::Query(node.text()?.into()),
            "cookie" => Source::Cookie(node.text()?.into()),
            "path" => self.path_parameter(attribute, &node)?,
            "json" => Source::JsonField(json_keys(node)?),
            "body" => Source::BodyField(json_keys(node)?),
            "jwt" => Source::Jwt(node.filled_list(Node::text)?.join(".").into()),
            _ => Source::FirstOf(node.filled_list(|item| self.name_in_value(item))?),
        })
    }

    /// The parameter with the attribute's name, or else the only one.
    fn path_parameter(&mut self, attribute: &str, node: &Node) -> Parsed<Source> {
        let pattern = self.pattern(node)?;
        let segments = pattern.as_str().split('/');
        let all: Vec<_> = segments.filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')).collect();
        let name = match (all.iter().find(|name| name.eq_ignore_ascii_case(attribute)), &all[..]) {
            (Some(name), _) | (None, [name]) => SmolStr::new(name),
            _ => return Err(node.problem(format!("mark the segment to read, as in \"/things/{{{attribute}}}/**\""))),
        };
        Ok(Source::PathParameter { pattern, name })
    }
}

/// `"user.email"`, or `["user", "email"]` when a key has a dot in it.
fn json_keys(node: Node) -> Parsed<Vec<SmolStr>> {
    if matches!(node.value, Value::List(_)) {
        return node.filled_list(|key| Ok(key.text()?.into()));
    }
    node.parse(|text| match text.split('.').any(str::is_empty) || text.starts_with('/') || text.starts_with("$.") {
        true => Err("write the field's name, such as \"email\", or \"user.email\" for one inside another"),
        false => Ok(text.split('.').map(SmolStr::new).collect()),
    })
}

/// File order, except that a `first_of` waits for the attributes that it names.
fn in_dependency_order(mut waiting: Vec<(Node, AttributeRule)>) -> Parsed<Vec<AttributeRule>> {
    let mut ordered = Vec::new();
    while let Some((first, _)) = waiting.first() {
        let is_ready = |rule: &AttributeRule| match &rule.source {
            Source::FirstOf(parts) => !waiting.iter().any(|(_, other)| parts.contains(&other.name)),
            _ => true,
        };
        let Some(index) = waiting.iter().position(|(_, rule)| is_ready(rule)) else {
            return Err(first.problem("`first_of` goes round in a circle; an attribute cannot be made from itself"));
        };
        ordered.push(waiting.remove(index).1);
    }
    Ok(ordered)
}
