//! Which field of a log line gives which part of a request, whatever the line's form.

use std::borrow::Cow;
use std::str::FromStr;

use sluicegate::Request;

use super::cut::Cut;
use super::field::{Field, Fields};
use super::{Body, Entry, time};

// The fields of nginx come first, since text logs use its names. Caddy's, Traefik's and common ones follow.
const TIME: &str = "msec time_local time_iso8601 ts StartUTC StartLocal time timestamp @timestamp";
const STATUS: &str = "status DownstreamStatus status_code";
const ATTRIBUTES: [(&str, &str); 5] = [
    (
        "ip",
        "remote_addr request.client_ip request.remote_ip request.remote_addr ClientHost ClientAddr client_ip remote_ip ip",
    ),
    ("method", "request_method request.method RequestMethod method"),
    ("path", "request_uri request.uri RequestPath uri path url"),
    ("host", "host http_host request.host RequestHost"),
    ("user", "remote_user user_id ClientUsername"),
];
/// Ends each packed value. An entry's values share one allocation, since many entries wait in the buffer.
const END: char = '\0';

/// The argument of `--field` or `--cost`.
#[derive(Clone)]
pub(in crate::replay) struct Mapping {
    name: String,
    field: String,
}

impl FromStr for Mapping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=').map(|(name, field)| (name.trim(), field.trim().trim_start_matches('$'))) {
            Some((name, field)) if !name.is_empty() && !field.is_empty() => {
                Ok(Self { name: name.to_ascii_lowercase(), field: field.into() })
            }
            _ => Err("write a name and the log's field for it, such as api_key=http_x_api_key"),
        }
    }
}

struct Column {
    name: String,
    /// The first that a line has counts.
    fields: Vec<Field>,
    /// Whether a flag named the fields.
    mapped: bool,
    found: bool,
}

impl Column {
    fn usual(name: &str, fields: &str) -> Self {
        Self {
            name: name.into(),
            fields: fields.split_whitespace().map(Field::named).collect(),
            mapped: false,
            found: false,
        }
    }

    /// The first field named takes the place of the usual ones.
    fn map(&mut self, field: &str) {
        if !std::mem::replace(&mut self.mapped, true) {
            self.fields.clear();
        }
        self.fields.push(Field::named(field));
    }

    /// Servers write `-` or nothing for a value that they lack.
    fn read<'l>(&mut self, line: &'l impl Fields, query: &'l str) -> Option<Cow<'l, str>> {
        let mut values = self.fields.iter().filter_map(|field| field.read(line, query));
        let value = values.find(|value| !matches!(&**value, "" | "-"));
        self.found |= value.is_some();
        value
    }
}

pub(in crate::replay) struct Columns {
    time: Column,
    status: Column,
    attributes: Vec<Column>,
    costs: Vec<Column>,
    times: time::Recent,
    scratch: String,
}

impl Columns {
    pub(in crate::replay) fn new(fields: &[Mapping], costs: &[Mapping]) -> Self {
        let mut columns = Self {
            time: Column::usual("time", TIME),
            status: Column::usual("status", STATUS),
            attributes: ATTRIBUTES.iter().map(|(name, fields)| Column::usual(name, fields)).collect(),
            costs: Vec::new(),
            times: time::Recent::default(),
            scratch: String::new(),
        };
        for Mapping { name, field } in fields {
            match name.as_str() {
                "time" => columns.time.map(field),
                "status" => columns.status.map(field),
                _ => named(&mut columns.attributes, name).map(field),
            }
        }
        costs.iter().for_each(|Mapping { name, field }| named(&mut columns.costs, name).map(field));
        columns
    }

    /// The fields that flags named and no line had.
    pub(in crate::replay) fn never_found(&self) -> impl Iterator<Item = &str> {
        let columns = [&self.time, &self.status].into_iter().chain(&self.attributes).chain(&self.costs);
        columns
            .filter(|column| column.mapped && !column.found)
            .flat_map(|column| &column.fields)
            .map(|field| &*field.name)
    }

    pub(super) fn pack(&mut self, line: &impl Fields) -> Result<Entry, String> {
        let time = self.time.read(line, "").ok_or("it has no time; name its field with --field time=FIELD")?;
        let at_ms = self.times.parse(&time)?;
        let status = self.status.read(line, "").and_then(|status| status.parse().ok());
        let packed = &mut self.scratch;
        packed.clear();
        let mut query = String::new();
        for column in &mut self.attributes {
            let value = column.read(line, &query).unwrap_or_default();
            let (kept, rest) = match column.name.as_str() {
                // Of a forwarded list, only the last address was written by a proxy and not by the client.
                "ip" => (value.cut_last(b',').map_or(&*value, |(_, last)| last).trim(), None),
                "path" => value.cut(b'?').map_or((&*value, None), |(path, query)| (path, Some(query.to_owned()))),
                _ => (&*value, None),
            };
            if kept.contains(END) {
                return Err(format!("its {} has a NUL character", column.name));
            }
            packed.extend([kept, "\0"]);
            query = rest.unwrap_or(query);
        }
        if packed.len() == self.attributes.len() {
            return Err("it has no address, path or other attribute of a request".into());
        }
        for column in &mut self.costs {
            let value = column.read(line, &query).unwrap_or_default();
            if !value.is_empty() && amount(&value).is_none() {
                return Err(format!("its cost in {} is not a whole number", column.name));
            }
            packed.extend([&value, "\0"]);
        }
        Ok(Entry { at_ms, status, body: Body::Packed(packed.as_str().into()) })
    }

    pub(super) fn unpack<'a>(&'a self, packed: &'a str) -> Request<'a> {
        let mut request = Request::new();
        let mut values = packed.split(END);
        for (column, value) in self.attributes.iter().zip(&mut values).filter(|(_, value)| !value.is_empty()) {
            request.set(&*column.name, value);
        }
        for (column, value) in self.costs.iter().zip(values) {
            if let Some(amount) = amount(value) {
                request = request.cost_in(&column.name, amount);
            }
        }
        request
    }
}

fn named<'c>(columns: &'c mut Vec<Column>, name: &str) -> &'c mut Column {
    let position = columns.iter().position(|column| column.name == name).unwrap_or_else(|| {
        columns.push(Column::usual(name, ""));
        columns.len() - 1
    });
    &mut columns[position]
}

/// Some languages write 3 as `3.0`.
fn amount(text: &str) -> Option<u64> {
    text.strip_suffix(".0").unwrap_or(text).parse().ok()
}
