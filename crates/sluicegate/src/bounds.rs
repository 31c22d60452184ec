//! The sizes past which a policy or a request is refused.

pub(crate) const MINUTE_MS: u64 = 60_000;
pub(crate) const DAY_MS: u64 = 86_400_000;

/// The largest amount, burst or cost.
pub(crate) const MAX_AMOUNT: u64 = 1_000_000_000_000;
/// The longest window, ban or lease.
pub(crate) const MAX_WINDOW_MS: u64 = 366 * DAY_MS;
/// The longest that an empty token bucket may take to refill: ten years.
pub(crate) const MAX_REFILL_MS: u64 = 3653 * DAY_MS;
/// The most attributes, units or rates on one request.
pub(crate) const MAX_ATTRIBUTES: usize = 64;
/// The longest name or value of an attribute.
pub(crate) const MAX_ATTRIBUTE_BYTES: usize = 4096;
/// The most limits in a policy.
pub(crate) const MAX_LIMITS: usize = 1000;
/// The most counters that one decision may charge.
pub(crate) const MAX_CHARGES: usize = 32;
/// Debt stops growing here, so that every stored number is exact as a Lua double.
pub(crate) const MAX_USED: u64 = 1 << 50;
/// How long a meter keeps a period's totals after its end.
pub(crate) const METER_KEPT_MS: u64 = 400 * DAY_MS;
/// The most different times at which one client's credit under one limit may expire.
pub(crate) const MAX_EXPIRIES: usize = 64;
/// The latest time that can be stored, since stored times have 48 bits.
pub(crate) const LAST_STORED_MS: u64 = (1 << 48) - 1;
/// The last millisecond of the year 9000. It can still be stored when a window or a refill is added to it.
pub(crate) const MAX_TIME_MS: u64 = 221_876_927_999_999;
