//! What requests cost: an estimate that is reserved first, and where the reply gives the true cost.

use std::fmt;
use std::sync::Arc;

use http::HeaderName;
use smol_str::SmolStr;

use super::spelling::joined;
use super::{Matcher, Policy, info};
use crate::decimal::{Decimal, Total};

/// One entry of `[[prices]]`.
#[derive(Clone, Debug)]
pub(crate) struct Price {
    pub(crate) when: Matcher,
    pub(crate) units: Vec<Arc<UnitPrice>>,
}

/// What a price says of one unit.
#[derive(Debug, PartialEq)]
pub(crate) struct UnitPrice {
    pub(crate) unit: SmolStr,
    pub(crate) cost: u64,
    /// Added to `cost` for each byte of the request's body.
    pub(crate) per_byte: Option<Decimal>,
    /// The true cost is their sum. With none, the estimate is final.
    pub(crate) actual: Vec<Term>,
    /// Whether a streamed request is made to ask for its usage. `None` leaves that to its path.
    pub(crate) include_usage: Option<bool>,
}

/// A number in the reply, and what each one of it costs.
#[derive(Debug, PartialEq)]
pub(crate) struct Term {
    pub(crate) place: Place,
    pub(crate) weight: Decimal,
}

/// Where a reply has a number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    /// The keys that lead to it in JSON.
    Field(Vec<SmolStr>),
    Header(HeaderName),
}

/// The prices of one request whose reply is to give its true cost. A unit has several if the path's spelling is in doubt.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct OpenPrices(pub(crate) Vec<Arc<UnitPrice>>);

impl Price {
    pub(crate) fn of(&self, unit: &str) -> Option<&Arc<UnitPrice>> {
        self.units.iter().find(|price| price.unit == unit)
    }
}

impl UnitPrice {
    /// For a request whose body has `size` bytes.
    #[inline]
    pub(crate) fn estimate(&self, size: u64) -> u64 {
        let Some(per_byte) = self.per_byte else { return self.cost };
        Total::from_iter([(self.cost.into(), 1.into()), (size.into(), per_byte)]).rounded_up()
    }

    pub(crate) fn reads_body(&self) -> bool {
        self.actual.iter().any(|term| matches!(term.place, Place::Field(_)))
    }

    /// As in "`usage.input` × 2.5 + `usage.output` × 10".
    pub(crate) fn actual_in_words(&self) -> String {
        self.actual.iter().map(Term::to_string).collect::<Vec<_>>().join(" + ")
    }

    fn is_flat(&self) -> bool {
        self.per_byte.is_none() && self.actual.is_empty()
    }
}

impl Policy {
    /// Whether a price reads the true cost in this unit from the reply.
    #[doc(hidden)]
    pub fn has_actual(&self, unit: &str) -> bool {
        self.unit_prices().any(|price| price.unit == unit && !price.actual.is_empty())
    }

    /// Whether a price in this unit grows with the request's body.
    #[doc(hidden)]
    pub fn has_per_byte(&self, unit: &str) -> bool {
        self.unit_prices().any(|price| price.unit == unit && price.per_byte.is_some())
    }

    pub(crate) fn unit_prices(&self) -> impl Iterator<Item = &Arc<UnitPrice>> {
        self.prices.iter().flat_map(|price| &price.units)
    }

    /// The prices that depend on the request's body or on its reply.
    pub(crate) fn variable_prices(&self) -> impl Iterator<Item = &Price> {
        self.prices.iter().filter(|price| !price.units.iter().all(|own| own.is_flat()))
    }
}

impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let estimate = |price: &Arc<UnitPrice>| {
            let per_byte = price.per_byte.map(|weight| format!(" plus {weight} a byte")).unwrap_or_default();
            format!("{} {}{per_byte}", info::grouped(price.cost), price.unit)
        };
        let when = info::in_words(&self.when).unwrap_or_else(|| "nothing matches".into());
        write!(f, "price when {when}: {}", joined(self.units.iter().map(estimate), "and"))?;
        let mut settled = self.units.iter().filter(|price| !price.actual.is_empty());
        settled.try_for_each(|price| write!(f, "; the true cost in {} is {}", price.unit, price.actual_in_words()))
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.place)?;
        if self.weight == 1.into() { Ok(()) } else { write!(f, " × {}", self.weight) }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(keys) => write!(f, "`{}`", keys.join(".")),
            Self::Header(name) => write!(f, "the `{name}` header"),
        }
    }
}
