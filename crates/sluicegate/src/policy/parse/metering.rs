//! The keys that make a limit metered.

use super::Parsed;
use super::limits::{count_or_unlimited, tiers};
use super::values::Fields;
use crate::algorithm::Algorithm;
use crate::bounds::MAX_USED;
use crate::policy::document::Node;
use crate::policy::{Metering, Tiers};

const MAX_THRESHOLDS: usize = 16;
const MAX_PERCENT: u32 = 100_000;

/// `overage` and `notify_at` imply `metered`.
pub(super) fn metering(fields: &mut Fields, algorithm: Algorithm) -> Parsed<Option<Metering>> {
    let [metered, overage, notify_at] = ["metered", "overage", "notify_at"].map(|key| fields.take(key));
    let implying = overage.as_ref().or(notify_at.as_ref()).map(Node::place);
    let stated = metered.map(|node| Ok((node.place(), node.flag()?))).transpose()?;
    let place = match (stated, implying) {
        (None | Some((_, false)), None) => return Ok(None),
        (Some((_, false)), Some(place)) => {
            return Err(place.problem("this needs a meter; remove it, or remove `metered = false`"));
        }
        (Some((place, true)), _) | (None, Some(place)) => place,
    };
    if algorithm != Algorithm::FixedWindow {
        return Err(place.problem("this needs algorithm = \"fixed-window\"; add that, or remove this"));
    }
    let overage = overage.map(|node| tiers(node, |node| Ok(count_or_unlimited(node)?.unwrap_or(MAX_USED))));
    Ok(Some(Metering {
        overage: overage.transpose()?.unwrap_or(Tiers { default: 0, named: Vec::new() }),
        notify_at: notify_at.map(thresholds).transpose()?.unwrap_or_default(),
    }))
}

fn thresholds(node: Node) -> Parsed<Vec<u32>> {
    let too_many = node.problem(format!("a limit may have {MAX_THRESHOLDS} thresholds at most"));
    let mut percents = node.filled_list(|item| item.parse(percent))?;
    percents.sort_unstable();
    percents.dedup();
    if percents.len() > MAX_THRESHOLDS { Err(too_many) } else { Ok(percents) }
}

/// A bare 80 could as well be an amount, and 0.8 a fraction, so the sign is needed.
fn percent(text: &str) -> Result<u32, String> {
    let number = text.strip_suffix('%').and_then(|number| number.trim_end().parse().ok());
    number.filter(|number| (1..=MAX_PERCENT).contains(number)).ok_or_else(|| {
        format!("write a whole percentage of the rate with its sign, such as \"80%\", up to {MAX_PERCENT}%")
    })
}
