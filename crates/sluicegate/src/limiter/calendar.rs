//! Where calendar quotas begin and end.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use parking_lot::RwLock;

use crate::accounts::BillingDay;
use crate::bounds::DAY_MS;
use crate::clock::timestamp;
use crate::rate::Period;

/// The start of the period that holds some time, its end, and the next one's end, in Unix milliseconds.
type Boundaries = [u64; 3];

/// One time zone's periods. Each is worked out once, and kept until it has passed.
pub(super) struct Calendar {
    zone: TimeZone,
    current: RwLock<BTreeMap<(Period, BillingDay), Boundaries>>,
}

impl Calendar {
    pub(super) fn new(zone: TimeZone) -> Self {
        Self { zone, current: RwLock::default() }
    }

    /// The day that holds a time, counted from 1970.
    pub(super) fn day(&self, now: u64) -> u32 {
        let offset = self.zone.to_offset(timestamp(now));
        (now.saturating_add_signed(i64::from(offset.seconds()) * 1000) / DAY_MS) as u32
    }

    /// When such a day starts.
    pub(super) fn start_of_day(&self, day: u32) -> u64 {
        start_of(Date::constant(1970, 1, 1).saturating_add(i64::from(day).days()), &self.zone)
    }

    pub(super) fn boundaries(&self, period: Period, billing_day: Option<BillingDay>, now: u64) -> Boundaries {
        let key = (period, billing_day.unwrap_or_default());
        let known = self.current.read().get(&key).copied().filter(|[start, end, _]| (*start..*end).contains(&now));
        known.unwrap_or_else(|| {
            let found = boundaries(period, &self.zone, billing_day, now);
            self.current.write().insert(key, found);
            found
        })
    }
}

#[cold]
fn boundaries(period: Period, zone: &TimeZone, billing_day: Option<BillingDay>, now: u64) -> Boundaries {
    let BillingDay { month, day } = billing_day.unwrap_or_default();
    let today = zone.to_datetime(timestamp(now)).date();
    let start = |periods_on: i32| {
        let date = match period {
            Period::Day => today.saturating_add(periods_on.days()),
            Period::Week => {
                today.saturating_add((7 * periods_on - i32::from(today.weekday().to_monday_zero_offset())).days())
            }
            Period::Month => day_of(today.first_of_month().saturating_add(periods_on.months()), day),
            Period::Year => {
                let (month, day) = month.map_or((1, 1), |month| (month, day));
                let months = 12 * periods_on + i32::from(month) - 1;
                day_of(today.first_of_year().saturating_add(months.months()), day)
            }
        };
        start_of(date, zone)
    };
    // Boundaries can coincide, where a zone has skipped a whole day.
    let mut periods_on = 0;
    while start(periods_on) > now {
        periods_on -= 1;
    }
    while start(periods_on + 1) <= now {
        periods_on += 1;
    }
    [start(periods_on), start(periods_on + 1), start(periods_on + 2)]
}

/// Where daylight saving skips midnight, the day starts when the clocks land.
pub(super) fn start_of(date: Date, zone: &TimeZone) -> u64 {
    zone.to_timestamp(date.into()).map_or(0, |start| start.as_millisecond().max(0) as u64)
}

/// The day of a month, or its last if it is too short.
fn day_of(first: Date, day: i8) -> Date {
    first.saturating_add((day.min(first.days_in_month()) - 1).days())
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn period(period: Period, zone: &str, billing_day: &str, now: &str) -> [String; 2] {
        let now = now.parse::<Timestamp>().unwrap().as_millisecond() as u64;
        let [start, end, _] = boundaries(period, &TimeZone::get(zone).unwrap(), billing_day.parse().ok(), now);
        [start, end].map(|ms| Timestamp::from_millisecond(ms as i64).unwrap().strftime("%F %R").to_string())
    }

    #[test]
    fn a_billing_day_past_a_months_end_falls_on_its_last_day() {
        let month = |now| period(Period::Month, "UTC", "31", now);
        assert_eq!(month("2027-02-27T23:59:59.999Z"), ["2027-01-31 00:00", "2027-02-28 00:00"]);
        assert_eq!(month("2027-02-28T00:00:00Z"), ["2027-02-28 00:00", "2027-03-31 00:00"]);
        assert_eq!(month("2028-02-28T12:00:00Z"), ["2028-01-31 00:00", "2028-02-29 00:00"]);
    }

    #[test]
    fn days_follow_daylight_saving() {
        let day = |zone, now| period(Period::Day, zone, "", now);
        assert_eq!(day("America/New_York", "2026-03-08T12:00:00Z"), ["2026-03-08 05:00", "2026-03-09 04:00"]);
        assert_eq!(day("America/New_York", "2026-11-01T12:00:00Z"), ["2026-11-01 04:00", "2026-11-02 05:00"]);
        assert_eq!(day("America/Sao_Paulo", "2018-11-04T12:00:00Z"), ["2018-11-04 03:00", "2018-11-05 02:00"]);
        assert_eq!(day("Pacific/Apia", "2011-12-30T09:00:00Z"), ["2011-12-29 10:00", "2011-12-30 10:00"]);
    }

    #[test]
    fn weeks_start_on_monday() {
        assert_eq!(
            period(Period::Week, "Asia/Tokyo", "", "2026-12-27T14:59:00Z"),
            ["2026-12-20 15:00", "2026-12-27 15:00"]
        );
    }

    #[test]
    fn years_run_from_the_billing_date() {
        assert_eq!(period(Period::Year, "UTC", "", "2026-12-25T00:00:00Z"), ["2026-01-01 00:00", "2027-01-01 00:00"]);
        assert_eq!(
            period(Period::Year, "UTC", "2024-02-29", "2027-01-05T00:00:00Z"),
            ["2026-02-28 00:00", "2027-02-28 00:00"]
        );
    }

    #[test]
    fn a_billing_day_with_no_month_leaves_years_alone() {
        assert_eq!(period(Period::Year, "UTC", "15", "2027-01-05T00:00:00Z"), ["2027-01-01 00:00", "2028-01-01 00:00"]);
    }

    #[test]
    fn a_kept_period_is_used_only_for_its_own_times_and_billing_day() {
        let (calendar, rng) = (Calendar::new(TimeZone::UTC), &mut test_servers::seeded(1));
        for _ in 0..2000 {
            let period = [Period::Day, Period::Week, Period::Month, Period::Year][rng.usize(..4)];
            let billing_day = ["", "15", "2026-03-15"][rng.usize(..3)].parse().ok();
            let now = (20_000 + rng.u64(..90)) * DAY_MS - rng.u64(..2);
            let expected = boundaries(period, &TimeZone::UTC, billing_day, now);
            assert_eq!(calendar.boundaries(period, billing_day, now), expected);
        }
    }

    #[test]
    fn the_first_and_last_times_have_periods() {
        for (period, now) in [Period::Day, Period::Week, Period::Month, Period::Year]
            .into_iter()
            .flat_map(|p| [(p, 0), (p, crate::bounds::MAX_TIME_MS)])
        {
            let [start, end, next] = boundaries(period, &TimeZone::UTC, "15".parse().ok(), now);
            assert!(start <= now && now < end && end < next && next < 1 << 48);
        }
    }
}
