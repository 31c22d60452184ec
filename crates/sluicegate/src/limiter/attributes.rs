//! A request's attributes as the policy sees them, whichever front door it came through.
//!
//! Values are put in their normal forms, then the path gives its own, then accounts are looked up, and then each
//! `first_of` is chosen.

mod from_accounts;
mod from_path;

use std::borrow::Cow;
use std::cell::Cell;
use std::net::IpAddr;

use smallvec::SmallVec;

use super::Limiter;
use super::compiled::CompiledPolicy;
use super::slots::{Slot, Slots};
use crate::accounts::{Account, Directory};
use crate::fingerprint::Fingerprint;
use crate::policy::{Readings, Subject, names, parse_address};
use crate::{Error, Policy, Request};

pub(super) struct Attributes<'a> {
    pub(super) request: &'a Request<'a>,
    pub(super) policy: &'a Policy,
    slots: &'a Slots,
    /// By slot. After the policy's own come any others that accounts or bans go by.
    values: SmallVec<[Value<'a>; 8]>,
    /// The path as it was sent, and its forms besides the normal one.
    sent_path: Option<(&'a str, Vec<String>)>,
    /// What the attributes that come from the path are in its other readings, where that differs.
    other_values: Vec<(Slot, Option<String>)>,
    /// Most specific first: an API key's before its tenant's.
    accounts: SmallVec<[&'a Account; 2]>,
    /// Whether the request or any of those accounts has a rate of its own.
    pub(super) has_own_rates: bool,
    /// When the longest of an operator's bans on any of its values ends, or 0.
    pub(super) banned_until: u64,
    /// Which value has that ban.
    pub(super) banned_slot: Option<Slot>,
}

#[derive(Clone)]
struct Value<'a> {
    name: &'a str,
    text: Option<Cow<'a, str>>,
    origin: Origin,
    /// Taken when it is first needed, and only once.
    fingerprint: Cell<Option<Fingerprint>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Request,
    /// The request gave a value, which does not count because it names no account.
    Unknown,
    /// The account of this attribute.
    Account(Slot),
    /// This attribute, chosen by a `first_of`.
    Chosen(Slot),
}

/// Which attributes to work out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    /// Those that a decision depends on.
    Needed,
    /// Also those that only a person would want to see.
    All,
}

impl Limiter {
    pub(super) fn with_directory<T>(&self, look: impl FnOnce(&Directory<'_>) -> T) -> T {
        look(&Directory::new(&self.0.compiled.load().file_accounts, &self.0.shared.accounts))
    }

    /// Looks at a request as the policy sees it.
    pub(super) fn with_attributes<T>(
        &self,
        request: &Request<'_>,
        scope: Scope,
        look: impl FnOnce(&CompiledPolicy, &Attributes<'_>) -> T,
    ) -> Result<T, Error> {
        let compiled = self.0.compiled.load();
        compiled.check_input(request)?;
        let directory = Directory::new(&compiled.file_accounts, &self.0.shared.accounts);
        let mut attributes = Attributes::new(&compiled, request);
        attributes.resolve(&directory, scope);
        Ok(look(&compiled, &attributes))
    }
}

impl<'a> Attributes<'a> {
    /// Nothing is read until [`resolve`](Self::resolve). They are two steps so that this is built where it stays.
    #[inline]
    pub(super) fn new(compiled: &'a CompiledPolicy, request: &'a Request<'a>) -> Self {
        let (policy, slots) = (&*compiled.policy, &compiled.slots);
        let (values, other_values, accounts) = (SmallVec::new(), Vec::new(), SmallVec::new());
        let has_own_rates = !request.rates.is_empty();
        Self {
            request,
            policy,
            slots,
            values,
            sent_path: None,
            other_values,
            accounts,
            has_own_rates,
            banned_until: 0,
            banned_slot: None,
        }
    }

    #[inline(always)]
    pub(super) fn resolve(&mut self, directory: &'a Directory<'a>, scope: Scope) {
        for slot in &self.slots.all {
            let text = self.request.value(&slot.name).map(|text| slot.form.of(text));
            self.values.push(Value::new(&slot.name, text, Origin::Request));
        }
        if scope == Scope::All {
            self.request.attributes().for_each(|(name, _)| _ = self.slot_named(name));
        }
        if let Some(path) = self.slots.path {
            self.read_path(path);
        }
        if !(directory.is_empty() && self.slots.need_account.is_empty()) {
            self.look_up_accounts(directory, scope);
        }
        for (slot, choices) in &self.slots.firsts {
            self.choose_first(*slot, choices);
        }
        if directory.has_bans() {
            self.look_up_bans(directory);
        }
    }

    #[inline]
    pub(super) fn tier(&self) -> Option<&str> {
        self.value(&self.slots.tier?)
    }

    /// The attribute that supplied a slot's value, which differs only for a `first_of`, and that value.
    pub(super) fn part(&self, slot: Slot) -> Option<(&str, &str)> {
        let value = &self.values[slot.0];
        Some((self.name(value.source(slot)), value.text.as_deref()?))
    }

    /// Stands for the parts in these slots.
    #[inline(always)]
    pub(super) fn fingerprint_of(&self, slots: &[Slot]) -> Fingerprint {
        let mut all = Fingerprint::default();
        for slot in slots {
            let value = &self.values[slot.0];
            let part = |(_, text)| self.slots.all[value.source(*slot).0].fingerprint.then(text);
            all = all.then(value.fingerprinted(self.slots).map(part).unwrap_or_default());
        }
        all
    }

    /// Every attribute that the request has or was denied, with its value and origin. Those that it gave come first.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, Option<&str>, Origin)> {
        let mut slots: Vec<_> = (0..self.values.len()).map(Slot).collect();
        let given_at = |slot: &Slot| self.request.attributes().position(|(name, _)| name == self.name(*slot));
        slots.sort_by_key(|slot| given_at(slot).unwrap_or(usize::MAX));
        let all = slots.into_iter().map(|slot| (self.name(slot), self.value(&slot), self.values[slot.0].origin));
        all.filter(|(_, value, origin)| value.is_some() || *origin == Origin::Unknown)
    }

    /// The attributes that have a value from the request itself, of those that a decision reads.
    #[cfg(feature = "metrics")]
    pub(super) fn given(&self) -> impl Iterator<Item = (&str, &str)> {
        let given = self.values.iter().filter(|value| value.origin == Origin::Request);
        given.filter_map(|value| Some((value.name, value.text.as_deref()?)))
    }

    #[cfg(feature = "metrics")]
    pub(super) fn origin(&self, slot: Slot) -> Origin {
        self.values[slot.0].origin
    }

    #[cfg(feature = "metrics")]
    pub(super) fn has_account(&self) -> bool {
        !self.accounts.is_empty()
    }

    pub(super) fn name(&self, slot: Slot) -> &'a str {
        self.values[slot.0].name
    }

    #[inline]
    fn choose_first(&mut self, slot: Slot, choices: &[Slot]) {
        let is_there = |choice: &&Slot| self.value(choice).is_some_and(|value| !value.is_empty());
        if let (None, Some(chosen)) = (self.value(&slot), choices.iter().find(is_there)) {
            let value = &self.values[chosen.0];
            let (name, origin) = (self.name(slot), Origin::Chosen(value.source(*chosen)));
            self.values[slot.0] = Value { name, origin, ..value.clone() };
        }
    }

    #[inline]
    fn find(&self, name: &str) -> Option<Slot> {
        self.values.iter().position(|value| value.name == name).map(Slot)
    }

    /// An attribute that the policy does not read gets a slot for this request.
    fn slot_named(&mut self, name: &'a str) -> Slot {
        self.find(name).unwrap_or_else(|| {
            let text = self.request.value(name).map(|text| self.policy.normal_value(name, text));
            self.values.push(Value::new(name, text, Origin::Request));
            Slot(self.values.len() - 1)
        })
    }

    fn set(&mut self, slot: Slot, text: Option<Cow<'a, str>>, origin: Origin) {
        self.values[slot.0] = Value::new(self.name(slot), text, origin);
    }
}

impl<'a> Value<'a> {
    #[inline]
    fn new(name: &'a str, text: Option<Cow<'a, str>>, origin: Origin) -> Self {
        Self { name, text, origin, fingerprint: Cell::new(None) }
    }

    /// The attribute that supplied the value in this slot.
    #[inline]
    fn source(&self, own: Slot) -> Slot {
        if let Origin::Chosen(source) = self.origin { source } else { own }
    }

    #[inline(always)]
    fn fingerprinted(&self, slots: &Slots) -> Option<(&str, Fingerprint)> {
        let text = self.text.as_deref()?;
        let fingerprint = self.fingerprint.get().unwrap_or_else(|| slots.secret.fingerprint(text));
        self.fingerprint.set(Some(fingerprint));
        Some((text, fingerprint))
    }
}

impl Subject<Slot> for Attributes<'_> {
    #[inline]
    fn value(&self, slot: &Slot) -> Option<&str> {
        self.values[slot.0].text.as_deref()
    }

    fn address(&self) -> Option<IpAddr> {
        parse_address(self.request.value(names::IP)?)
    }

    #[inline]
    fn paths(&self) -> Option<Readings<'_>> {
        let (sent, others) = self.sent_path.as_ref()?;
        Some(Readings { sent, normal: self.value(&self.slots.path?)?, others })
    }

    #[inline]
    fn other_values(&self, slot: &Slot) -> impl Iterator<Item = Option<&str>> {
        self.other_values.iter().filter(move |(own, _)| own == slot).map(|(_, value)| value.as_deref())
    }
}
