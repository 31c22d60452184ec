//! Rates as people type them.

use std::time::Duration;

use sluicegate::Rate;

#[test]
fn every_spelling_of_a_rate_means_what_it_says() {
    let cases: &[(u64, u64, &[&str])] = &[
        (100, 60_000, &["100/min", "100/m", "100 per minute", "100 / Minute", " 100/MIN ", "100/1min", "100/60s"]),
        (100, 60_000, &["100 requests per minute", "100 req/min", "100 a minute", "100 every 1 minute", "100/mins"]),
        (100, 60_000, &["100\u{a0}per\u{a0}minute", "100rpm", "100 RPM", "100.0/min"]),
        (10, 1000, &["10r/s", "10/s", "10/sec", "10 per second", "10/1000ms", "10 calls each second", "10 rps"]),
        (20, 5000, &["20/5s", "20 / 5 s", "20 per 5 seconds", "20 in 5 secs", "20/5S"]),
        (1000, 3_600_000, &["1_000/Hour", "1,000/h", "1 000/hr", "1'000/hour", "1k/hour", "1000 an hour"]),
        (3, 1500, &["3/1500ms", "3/1.5s", "3/1s500ms", "3/1,500 milliseconds"]),
        (2_500_000, 5_400_000, &["2.5M/90min", "2.5 million per 1h30m", "2,500,000/1.5 hours"]),
        (5, 86_400_000, &["5/day", "5/d", "5/24h", "5 per 1 day"]),
        (5, 14 * 86_400_000, &["5/2 weeks", "5/14d", "5/2w"]),
        (0, 1000, &["0/s", "0"]),
        (1_000_000_000_000, 366 * 86_400_000, &["1000000000000/366d"]),
        (1, 1, &["1/ms"]),
    ];
    for (amount, window_ms, spellings) in cases {
        for spelling in *spellings {
            let rate: Rate = spelling.parse().unwrap_or_else(|error| panic!("{spelling}: {error}"));
            let expected = (Some(*amount), Some(Duration::from_millis(*window_ms)));
            assert_eq!((rate.amount(), rate.window()), expected, "{spelling}");
        }
    }
    assert_eq!(" Unlimited".parse::<Rate>().unwrap(), Rate::UNLIMITED);
}

#[test]
fn calendar_periods_stay_periods() {
    let cases = [("5 per Month", "5/month"), ("5/mo", "5/month"), ("5/1 year", "5/year"), ("5/wk", "5/week")];
    for (spelling, expected) in cases.into_iter().chain([("5/1d", "5/day"), ("5/24h", "5/24h"), ("5/7d", "5/7d")]) {
        assert_eq!(spelling.parse::<Rate>().unwrap().to_string(), expected);
    }
}

#[test]
fn another_amount_keeps_the_period() {
    let monthly: Rate = "5/month".parse().unwrap();
    assert_eq!(monthly.with_amount(9).unwrap().to_string(), "9/month");
    assert!(monthly.with_amount(u64::MAX).is_err());
}

#[test]
fn a_rate_that_cannot_be_right_says_what_to_write() {
    let cases = [
        ("100", "\"100/min\""),
        ("", "\"100/min\""),
        ("100/M", "write `min` or `month`"),
        ("100/5M", "write `min` or `month`"),
        ("100/60", "needs a unit of time"),
        ("100/", "needs a unit of time"),
        ("100/fortnight", "write ms, s, min, hour, day or week"),
        ("100/3 months", "write it in days"),
        ("100/0s", "1ms or more"),
        ("100/0.5ms", "whole"),
        ("100/367d", "366 days or less"),
        ("/min", "plain digits"),
        ("-5/min", "not a whole number"),
        ("1.5/min", "whole number"),
        ("1,5/min", "plain digits"),
        ("1.000/min", "ambiguous"),
        ("5m/min", "not a whole number"),
        ("1000000000001/s", "10^12"),
        ("999999999999999999999999999999999999999999/s", "10^12"),
    ];
    for (text, advice) in cases {
        let message = text.parse::<Rate>().expect_err(text).to_string();
        assert!(message.contains(advice), "{text}: {message}");
    }
}

#[test]
fn a_metered_limit_reads_the_same_from_a_file_and_from_the_builder() {
    let keys =
        "algorithm = 'fixed-window'\nOverage = { default = '1,500', Pro = 'Unlimited' }\nnotify-at = ['100%', ' 80 %']";
    let written: sluicegate::Policy = format!("[limits.quota]\nrate = '10/month'\n{keys}").parse().unwrap();
    let limit = sluicegate::LimitBuilder::new("quota", "10/month").algorithm(sluicegate::Algorithm::FixedWindow);
    let limit = limit.metered(true).overage("default", 1500).overage("Pro", "unlimited").notify_at([80, 100]);
    assert_eq!(sluicegate::Policy::builder().limit(limit).build().unwrap().describe(), written.describe());
    let words = "; metered, with overage (up to 1,500, Pro: unlimited) and an event at 80% and 100%";
    assert!(written.describe()[0].ends_with(words), "{written:?}");
}
