//! Fractions for prices. In floating point, 30 tokens at 0.1 come to a little over 3, and would be rounded up to 4.

use std::fmt;

use crate::bounds::MAX_AMOUNT;

const PLACES: usize = 12;
const ONE: u128 = 10_u128.pow(PLACES as u32);

/// A number from 0 to [`MAX_AMOUNT`], with twelve decimal places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Decimal(u128);

/// A sum of products, with no rounding yet.
pub(crate) struct Total(u128);

impl Decimal {
    /// `None` for what is negative or no number. One past the bound counts as the bound.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0)?;
        let number = number.abs().min(MAX_AMOUNT as f64);
        // The shortest text that gives this double is the number as it was written, without its exponent.
        let mut digits = number.to_string();
        if digits.split_once('.').is_some_and(|(_, fraction)| fraction.len() > PLACES) {
            digits = format!("{number:.PLACES$}");
        }
        let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
        format!("{whole}{fraction:0<PLACES$}").parse().ok().map(Self)
    }
}

impl From<u64> for Decimal {
    fn from(whole: u64) -> Self {
        Self(u128::from(whole.min(MAX_AMOUNT)) * ONE)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:0PLACES$}", self.0 / ONE, self.0 % ONE);
        f.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

/// From amounts, each with its weight. Whatever overflows is far past the bound anyway.
impl FromIterator<(Decimal, Decimal)> for Total {
    fn from_iter<I: IntoIterator<Item = (Decimal, Decimal)>>(terms: I) -> Self {
        let products = terms.into_iter().map(|(amount, weight)| amount.0.saturating_mul(weight.0));
        Self(products.fold(0, u128::saturating_add))
    }
}

impl Total {
    /// To [`MAX_AMOUNT`] at most.
    pub(crate) fn rounded_up(self) -> u64 {
        self.0.div_ceil(ONE * ONE).min(MAX_AMOUNT.into()) as u64
    }
}
