//! What to limit and how much: a policy file, parsed once into checked types.
//!
//! TOML, JSON and the builder each make a `document`, which `parse` checks and turns into a [`Policy`].

mod attribute;
mod builder;
mod by_path;
mod document;
mod http_settings;
pub(crate) mod info;
mod limit;
mod matcher;
mod normal;
mod parse;
mod path;
mod price;
mod problem;
mod readings;
mod settings;
pub(crate) mod spelling;
mod store_place;
mod store_url;
mod tiers;
mod uses;
mod webhook_settings;

use std::collections::HashSet;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::panic::RefUnwindSafe;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

pub(crate) use self::attribute::{AttributeRule, Source, Trust, names};
pub use self::builder::{LimitBuilder, PolicyBuilder, PriceBuilder};
pub(crate) use self::by_path::LimitsByPath;
use self::document::Node;
pub(crate) use self::http_settings::{HeaderFamilies, HttpSettings, JwtKey, JwtSettings, RefusalBody};
pub use self::info::LimitInfo;
pub(crate) use self::limit::{Allowance, Limit, Metering, OnMissing, StatusPattern, Tiers};
pub(crate) use self::matcher::{Condition, Matcher, Spelling, Subject, Test, Values};
pub(crate) use self::normal::{NormalForm, address_text, parse_address};
pub(crate) use self::path::PathPattern;
pub(crate) use self::price::{OpenPrices, Place, Price, Term, UnitPrice};
use self::problem::Problem;
pub(crate) use self::readings::{Reading, Readings, normal_path, other_forms, sent_path};
pub(crate) use self::settings::{OnFailure, PasswordSource, StoreClock, StoreSettings, StoreUrl, Topology};
pub(crate) use self::webhook_settings::WebhookSettings;
use crate::shown::shown;
use crate::{Error, Rate};

pub(crate) const BUILT_IN: [&str; 6] = [names::IP, names::METHOD, names::PATH, names::HOST, names::TIER, names::ROUTE];
const MAX_POLICY_BYTES: usize = 4 << 20;

/// A checked set of limits, with the settings of their store and of HTTP.
///
/// ```
/// let policy = sluicegate::Policy::from_toml(r#"
///     [limits.api]
///     per = "user"
///     rate = { default = "60/min", pro = "600/min" }
/// "#)?;
/// assert_eq!(policy.describe(), ["api: 60 requests a minute for each user (sliding log); pro: 600 a minute"]);
/// # Ok::<(), sluicegate::Error>(())
/// ```
#[derive(Clone)]
pub struct Policy {
    /// In file order.
    pub(crate) limits: Vec<Limit>,
    /// Requests that no limit applies to.
    pub(crate) exempt: Option<Matcher>,
    /// Requests that are always refused, even if they are exempt.
    pub(crate) block: Option<Matcher>,
    /// For each unit, the first price that matches and names it counts, unless the calling code gave a cost.
    pub(crate) prices: Vec<Price>,
    /// In an order where a `first_of` comes after the others that it names.
    pub(crate) attributes: Vec<AttributeRule>,
    /// Every path pattern in file order, which gives `route` its values. Empty if nothing uses `route`.
    pub(crate) routes: Vec<PathPattern>,
    /// The length of the prefix that makes one client of many IPv6 addresses.
    pub(crate) ipv6_prefix: u8,
    pub(crate) store: StoreSettings,
    pub(crate) http: HttpSettings,
    pub(crate) jwt: Option<JwtSettings>,
    pub(crate) webhook: Option<WebhookSettings>,
    pub(crate) account_files: Vec<PathBuf>,
    /// The same for two policies that say the same, whatever their layout and their `[store]`.
    #[cfg_attr(not(feature = "metrics"), allow(dead_code, reason = "only a summary has it"))]
    pub(crate) digest: smol_str::SmolStr,
    /// Picks more attributes to show as credentials.
    pub(crate) masks: Option<Arc<Masks>>,
    /// Where it was read from.
    file: Option<PathBuf>,
}

type Masks = dyn Fn(&str) -> bool + Send + Sync + RefUnwindSafe;

impl Policy {
    /// The longest `max_wait` of its limits, if any has one.
    #[doc(hidden)]
    pub fn longest_wait(&self) -> Option<std::time::Duration> {
        self.limits().filter_map(LimitInfo::max_wait).max()
    }

    /// Reads a TOML policy file. Relative paths in it start from its folder.
    ///
    /// An error names the file and the line, and says what to write instead.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::read(&Self::text_of(path)?, Some(path), Node::from_toml)
    }

    /// Reads a TOML file or else a JSON text, with the keys of the JSON table `store` in place of its own in `[store]`.
    #[doc(hidden)]
    pub fn with_store_keys(file: Option<&Path>, json: &str, store: &str) -> Result<Self, Error> {
        let with_store = |document: Node| Ok(document.overlaid("store", Node::from_json(store)?));
        match file {
            Some(path) => Self::read(&Self::text_of(path)?, file, |text| with_store(Node::from_toml(text)?)),
            None => Self::read(json, None, |text| with_store(Node::from_json(text)?)),
        }
    }

    fn text_of(path: &Path) -> Result<String, Error> {
        let unreadable =
            |cause: &dyn fmt::Display| Error::policy(format!("cannot read the policy {}: {cause}", path.display()));
        let text = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_POLICY_BYTES as u64 + 1)));
        text.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => unreadable(&"it is not UTF-8 text; save it as UTF-8"),
            _ => unreadable(&error),
        })
    }

    /// Reads the text of a policy file. Relative paths in it start from the working directory.
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        Self::read(text, None, Node::from_toml)
    }

    /// Reads a policy with the same keys from JSON, where they may also be in camelCase.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        Self::read(text, None, Node::from_json)
    }

    /// Starts a policy in code.
    pub fn builder() -> PolicyBuilder {
        PolicyBuilder::default()
    }

    /// The same policy with its counters at `url`, which may be `"memory"`.
    ///
    /// A relative path after `file:` starts from the working directory.
    pub fn with_store(mut self, url: &str) -> Result<Self, Error> {
        self.store.set_url(url, Path::new("")).map_err(Error::policy)?;
        Ok(self)
    }

    /// The same policy in memory and with no webhook, for a limiter whose decisions are only a trial.
    #[doc(hidden)]
    pub fn for_dry_run(self) -> Result<Self, Error> {
        Self { webhook: None, ..self }.with_store("memory")
    }

    /// The same policy, which also masks the values of each attribute that `masks` picks by its name.
    #[doc(hidden)]
    pub fn masking(self, masks: impl Fn(&str) -> bool + Send + Sync + RefUnwindSafe + 'static) -> Self {
        Self { masks: Some(Arc::new(masks)), ..self }
    }

    /// Whether two policies have the same `[store]` settings, so that their limiters can share a connection.
    #[doc(hidden)]
    pub fn same_store(&self, other: &Self) -> bool {
        self.store == other.store
    }

    /// The same policy with another default rate for one limit. Its other tiers keep theirs.
    #[doc(hidden)]
    pub fn with_rate(mut self, limit: &str, rate: Rate) -> Result<Self, Error> {
        let position = self.position_of(limit).map_err(Error::policy)?;
        let own = &mut self.limits[position];
        own.rate.default = rate;
        parse::check_tiers(own).map_err(|message| Error::policy(format!("limits.{}.rate: {message}", own.name)))?;
        Ok(self)
    }

    /// The limits, in file order.
    pub fn limits(&self) -> impl ExactSizeIterator<Item = LimitInfo<'_>> {
        self.limits.iter().map(LimitInfo)
    }

    /// The limit with this name, in any letter case.
    pub fn limit(&self, name: &str) -> Option<LimitInfo<'_>> {
        self.limits().find(|limit| limit.name().eq_ignore_ascii_case(name))
    }

    /// The attributes that a `first_of` chooses among, in order and through any other `first_of`, or else the one given.
    #[doc(hidden)]
    pub fn sources_of<'a>(&'a self, attribute: &'a str) -> Vec<&'a str> {
        let (mut sources, mut waiting, mut seen) = (Vec::new(), vec![attribute], HashSet::new());
        while let Some(name) = waiting.pop() {
            match self.attribute(name).map(|rule| &rule.source) {
                _ if !seen.insert(name) => {}
                Some(Source::FirstOf(parts)) => waiting.extend(parts.iter().rev().map(|part| part.as_str())),
                _ => sources.push(name),
            }
        }
        sources
    }

    /// A line of words for each limit and each price with `actual` or `per_byte`, then for what is exempt and what is blocked.
    pub fn describe(&self) -> Vec<String> {
        let lists = [("exempt", &self.exempt), ("blocked", &self.block)]
            .into_iter()
            .filter_map(|(word, matcher)| Some(format!("{word} when {}", info::in_words(matcher.as_ref()?)?)));
        let prices = self.variable_prices().map(Price::to_string);
        self.limits().map(|limit| format!("{}: {limit}", limit.name())).chain(prices).chain(lists).collect()
    }

    /// `memory`, `file:` and its path, or the store's URL without its user and password.
    pub fn describe_store(&self) -> String {
        match (&self.store.url, &self.store.file) {
            (Some(url), _) => url.to_string(),
            (None, Some(path)) => format!("file:{}", path.display()),
            (None, None) => "memory".into(),
        }
    }

    /// The files whose change calls for a reload: the policy's own, if it has one, then its account files.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.file.iter().chain(&self.account_files).map(PathBuf::as_path)
    }

    /// The error names the limits that there are.
    pub(crate) fn position_of(&self, limit: &str) -> Result<usize, String> {
        self.limits.iter().position(|own| own.name.eq_ignore_ascii_case(limit)).ok_or_else(|| {
            let names: Vec<_> = self.limits().map(LimitInfo::name).collect();
            format!("the policy has no limit `{}`; {}", shown(limit), spelling::advice(limit, &names))
        })
    }

    pub(crate) fn limit_named(&self, name: &str) -> Result<&Limit, Error> {
        Ok(&self.limits[self.position_of(name).map_err(Error::input)?])
    }

    /// Whether a rate from the calling code or from an account can stand in for the named limit's own.
    pub(crate) fn check_rate(&self, name: &str, rate: Rate) -> Result<(), Error> {
        let limit = self.limit_named(name)?;
        let tiers = limit.burst.iter().flat_map(|burst| &burst.named).map(|(tier, _)| Some(tier.as_str()));
        match tiers.chain([None]).find_map(|tier| limit.allowance(rate, tier).err()) {
            Some(fault) => Err(Error::input(format!("the rate given for {name:?} does not suit it: {fault}"))),
            None => Ok(()),
        }
    }

    #[inline]
    pub(crate) fn attribute(&self, name: &str) -> Option<&AttributeRule> {
        self.attributes.iter().find(|rule| rule.name == name)
    }

    fn read(text: &str, file: Option<&Path>, document: impl Fn(&str) -> Result<Node, Problem>) -> Result<Self, Error> {
        // Text that was pasted from a page brings no-break spaces and line ends that TOML does not allow.
        let text =
            &text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
        let document = match text.len() {
            ..=MAX_POLICY_BYTES => document(text),
            _ => Err(Problem::new("a policy is 4 MiB at most; put long lists of clients in an account file")),
        };
        let policy =
            document.and_then(|root| parse::policy(root, file.and_then(Path::parent).unwrap_or(Path::new(""))));
        Ok(Self { file: file.map(Path::to_owned), ..policy.map_err(|problem| problem.into_error(file, text))? })
    }
}

/// The same as [`Policy::from_toml`].
impl FromStr for Policy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::from_toml(text)
    }
}

/// Leaves out the store's password, and the values in conditions, which may be credentials.
impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy").field("limits", &self.describe()).field("store", &self.describe_store()).finish()
    }
}
