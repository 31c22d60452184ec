//! Dates as spreadsheets and billing systems write them. Each is respelled in ISO 8601, then parsed as that.

use jiff::Timestamp;
use jiff::civil::Time;

use crate::accounts::BillingDay;
use crate::accounts::account::parse_time;

const NOT_A_DATE: &str = "this is not a date; write one such as 2027-01-31 or 2027-01-31T18:00:00Z";
const NOT_A_DAY: &str = "this is not a billing day; write 1 to 31, or a date such as 2027-01-31";
const AMBIGUOUS: &str = "the day and the month could be either way round; write the year first, as in 2027-01-31";
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// Which ways round a file is seen to write the day and the month, in dates such as `31/01/2027`.
#[derive(Clone, Copy, Default)]
pub(super) struct Order {
    day_first: bool,
    month_first: bool,
}

impl Order {
    pub(super) fn learn(&mut self, cell: &str) {
        if let [Ok(first), Ok(second)] = cell.split(['/', '-']).take(2).map(str::parse::<u16>).collect::<Vec<_>>()[..] {
            self.day_first |= (13..=31).contains(&first);
            self.month_first |= first <= 12 && second > 12;
        }
    }
}

/// Unix milliseconds. A time with no offset is in UTC, and a date alone is the start of its day.
pub(super) fn time_ms(cell: &str, order: &dyn Fn() -> Order) -> Result<u64, &'static str> {
    parse_time(&iso(cell, order, NOT_A_DATE)?).map_err(|_| NOT_A_DATE)
}

/// The same spellings for a date on its own, such as a command's, in ISO 8601.
pub(crate) fn respelled(text: &str) -> Result<String, &'static str> {
    iso(text.trim(), &Order::default, NOT_A_DATE)
}

/// A date counts as it is written, whatever its time and offset.
pub(super) fn billing_day(cell: &str, order: &dyn Fn() -> Order) -> Result<BillingDay, &'static str> {
    let day = without_ordinal(cell);
    if let Ok(day) = day.parse::<f64>().map_or(day.into(), |number| number.to_string()).parse() {
        return Ok(day);
    }
    iso(cell, order, NOT_A_DAY)?.split('T').next().unwrap_or_default().parse().map_err(|_| NOT_A_DAY)
}

fn iso(cell: &str, order: &dyn Fn() -> Order, unreadable: &'static str) -> Result<String, &'static str> {
    if let Ok(number) = cell.parse::<u64>() {
        let unix = |time: Result<Timestamp, _>| time.map(|time| time.to_string()).map_err(|_| unreadable);
        return match cell.len() {
            8 => Ok(cell.into()),
            10 => unix(Timestamp::from_second(number as i64)),
            13 => unix(Timestamp::from_millisecond(number as i64)),
            _ => Err(unreadable),
        };
    }
    let time_start = cell.find(':').and_then(|colon| cell[..colon].rfind([' ', 'T']));
    let (date, time) = time_start.map_or((cell, None), |at| (&cell[..at], Some(&cell[at + 1..])));
    let (year, month, day) = year_month_day(date, order).ok_or(unreadable)??;
    let time = time.map(|time| format!("T{}", iso_time(time))).unwrap_or_default();
    Ok(format!("{year:04}-{month:02}-{day:02}{time}"))
}

/// `None` if it is no date at all.
fn year_month_day(date: &str, order: &dyn Fn() -> Order) -> Option<Result<(u16, u16, u16), &'static str>> {
    let parts: Vec<_> = date.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()).collect();
    let number = |part: &str| without_ordinal(part).parse::<u16>().ok();
    let named = |part: &str| {
        let start = part.get(..3)?;
        MONTHS.into_iter().zip(1..).find_map(|(name, month)| name.eq_ignore_ascii_case(start).then_some(month))
    };
    let (year, first, second) = match parts[..] {
        [year, month, day] if year.len() == 4 && number(year).is_some_and(|year| year > 31) => {
            return Some(Ok((number(year)?, named(month).or(number(month))?, number(day)?)));
        }
        [first, second, year] if year.len() == 4 => (number(year)?, first, second),
        _ => return None,
    };
    Some(match (named(first), named(second)) {
        (Some(month), _) => Ok((year, month, number(second)?)),
        (_, Some(month)) => Ok((year, month, number(first)?)),
        _ => match (number(first)?, number(second)?) {
            // Wherever dates have dots, the day comes first.
            (day, month) if day > 12 || day == month || date.contains('.') => Ok((year, month, day)),
            (month, day @ 13..) => Ok((year, month, day)),
            (first, second) => match order() {
                Order { day_first: true, month_first: false } => Ok((year, second, first)),
                Order { day_first: false, month_first: true } => Ok((year, first, second)),
                _ => Err(AMBIGUOUS),
            },
        },
    })
}

fn iso_time(time: &str) -> String {
    let time: String = time.to_ascii_uppercase().split_whitespace().collect();
    let time = time.trim_end_matches("UTC").trim_end_matches("GMT");
    match ["%I:%M%p", "%I:%M:%S%p"].iter().find_map(|format| Time::strptime(format, time).ok()) {
        Some(time) => time.to_string(),
        None if time.find(':') == Some(1) => format!("0{time}"),
        None => time.into(),
    }
}

fn without_ordinal(day: &str) -> &str {
    ["st", "nd", "rd", "th"].iter().find_map(|ending| day.strip_suffix(ending)).unwrap_or(day)
}
