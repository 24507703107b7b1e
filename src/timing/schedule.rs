//! A task's schedule: an interval, or a cron pattern in a time zone.

use super::spelling;
use super::tables::TimePoint;
use super::zoned::{DAY, Zoned};
use crate::error::{Error, Result};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use std::rc::Rc;
use std::time::Duration;

pub use super::zoned::Zone;

/// The Unix time from which a [`TimePoint`] counts: the start of the year 2000.
const EPOCH: i64 = 946_684_800;

const VALID_SCHEDULES: &str = "an interval from 100 ms to 100 years, with a unit for each number ('10 seconds'), \
    five cron fields that match some day ('0 6 * * *'), or those with a time zone's name or its offset from UTC \
    ('USING CRON 0 6 * * * Europe/Oslo', 'USING CRON 0 6 * * * UTC+2')";

#[derive(Clone)]
pub enum Schedule {
    Every(Duration),
    Cron(Box<Cron>, Zone),
}

impl Schedule {
    const SHORTEST: Duration = Duration::from_millis(100);
    const LONGEST: Duration = Duration::from_secs(100 * 366 * DAY as u64);

    /// Reads what a user typed, and refuses the spellings that PostgreSQL would misread.
    ///
    /// `read_interval` and `find_zone` read an interval and a time zone as PostgreSQL does.
    pub fn parse(
        text: &str,
        read_interval: impl FnOnce(&str) -> Option<Duration>,
        find_zone: impl FnOnce(&str) -> Option<Zone>,
    ) -> Result<Self> {
        let plain_interval = |text: &str| if spelling::is_plain_interval(text) { read_interval(text) } else { None };
        let named_zone = |name: &str| if spelling::is_zone_name(name) { find_zone(name) } else { None };
        Self::stored(text, plain_interval, named_zone).ok_or_else(|| Error::InvalidOption {
            option: "schedule",
            value: text.into(),
            valid: VALID_SCHEDULES.into(),
        })
    }

    /// Reads a schedule from the catalog, which an earlier release may have taken in any of PostgreSQL's spellings.
    pub fn stored(
        text: &str,
        read_interval: impl FnOnce(&str) -> Option<Duration>,
        find_zone: impl FnOnce(&str) -> Option<Zone>,
    ) -> Option<Self> {
        if let Some(cron) = Self::cron(text, find_zone) {
            return Some(cron);
        }
        // PostgreSQL skips punctuation, so it would find an interval in a pattern whose time zone it has lost.
        if text.contains('*') {
            return None;
        }
        let length = read_interval(text)?;
        (Self::SHORTEST..=Self::LONGEST).contains(&length).then_some(Self::Every(length))
    }

    /// Reads `[USING CRON] pattern [zone]`. The pattern has five fields, or is one word such as `@daily`.
    fn cron(text: &str, find_zone: impl FnOnce(&str) -> Option<Zone>) -> Option<Self> {
        let mut words: Vec<&str> = text.split_whitespace().collect();
        if let [using, cron, ..] = words[..]
            && using.eq_ignore_ascii_case("using")
            && cron.eq_ignore_ascii_case("cron")
        {
            words.drain(..2);
        }
        let field_count = if words.first()?.starts_with('@') { 1 } else { 5 };
        let (fields, rest) = words.split_at_checked(field_count)?;
        let zone: Zone = match rest {
            [] => Rc::new(|_| 0),
            [name] if let Some(offset) = spelling::utc_offset(name) => Rc::new(move |_| offset),
            // A number would pass for an offset, but is a sixth field.
            [name] if name.starts_with(char::is_alphabetic) => find_zone(name)?,
            _ => return None,
        };
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let pattern = parser.parse(&fields.join(" ")).ok()?;
        let schedule = Self::Cron(Box::new(pattern), zone);
        let matches_some_day = schedule.next(TimePoint::ZERO, TimePoint::ZERO).is_some();
        matches_some_day.then_some(schedule)
    }

    /// The first time that is later than `after`. Intervals count from `start`, so they do not drift.
    pub fn next(&self, start: TimePoint, after: TimePoint) -> Option<TimePoint> {
        match self {
            Self::Every(length) => {
                let intervals_passed = after.saturating_sub(start).as_micros() / length.as_micros();
                let micros = (intervals_passed + 1) * length.as_micros();
                Some(start + Duration::from_micros(micros.try_into().ok()?))
            }
            Self::Cron(pattern, zone) => {
                let after = Zoned { unix: EPOCH + after.as_secs() as i64, zone };
                let next = pattern.find_next_occurrence(&after, false).ok()?;
                Some(Duration::from_secs((next.unix - EPOCH).try_into().ok()?))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use chrono::NaiveDateTime;

    fn unix(utc: &str) -> i64 {
        format!("2026-{}:00", utc.replace(' ', "T")).parse::<NaiveDateTime>().unwrap().and_utc().timestamp()
    }

    fn moment(utc: &str) -> TimePoint {
        Duration::from_secs((unix(utc) - EPOCH) as u64)
    }

    /// Knows Oslo in 2026, where 02:00 to 03:00 is skipped on 29 March and repeated on 25 October.
    fn parse(text: &str) -> Result<Schedule> {
        let summer = unix("03-29 01:00")..unix("10-25 01:00");
        let oslo: Zone = Rc::new(move |at| if summer.contains(&at) { 7200 } else { 3600 });
        let seconds = |text: &str| text.split(' ').next()?.parse().ok().map(Duration::from_secs);
        Schedule::parse(text, seconds, |name| (name == "Europe/Oslo").then_some(oslo))
    }

    /// Each of the times, which are in UTC, follows the one before it.
    fn assert_runs(text: &str, times: &[&str]) {
        for pair in times.windows(2) {
            let next = parse(text).unwrap().next(moment(times[0]), moment(pair[0]));
            assert_eq!(next, Some(moment(pair[1])), "{text} after {}", pair[0]);
        }
    }

    #[test]
    fn cron_is_in_utc_unless_a_zone_is_named() {
        assert_runs("0 6 * * *", &["07-01 05:59", "07-01 06:00", "07-02 06:00"]);
        assert_runs(" using  Cron 0 6 * * * Europe/Oslo ", &["07-01 05:59", "07-02 04:00"]);
        assert_runs("@daily Europe/Oslo", &["07-01 05:59", "07-01 22:00"]);
    }

    #[test]
    fn a_daily_time_that_the_clocks_skip_runs_when_they_have_changed() {
        assert_runs("USING CRON 30 2 * * * Europe/Oslo", &["03-28 01:30", "03-29 01:00", "03-30 00:30"]);
    }

    #[test]
    fn a_daily_time_that_the_clocks_repeat_runs_once() {
        assert_runs("USING CRON 30 2 * * * Europe/Oslo", &["10-24 00:30", "10-25 00:30", "10-26 01:30"]);
        assert_runs("USING CRON 30 2 * * * Europe/Oslo", &["10-25 01:10", "10-26 01:30"]);
        assert_runs("USING CRON 30 2,14 * * * Europe/Oslo", &["10-25 00:30", "10-25 13:30"]);
    }

    #[test]
    fn an_hourly_time_runs_each_hour_while_the_clocks_change() {
        assert_runs("USING CRON 30 * * * * Europe/Oslo", &["03-28 23:30", "03-29 00:30", "03-29 01:30"]);
        assert_runs("USING CRON 30 * * * * Europe/Oslo", &["10-24 23:30", "10-25 00:30", "10-25 01:30", "10-25 02:30"]);
    }

    #[test]
    fn days_are_chosen_as_cron_chooses_them() {
        assert_runs("0 0 L * *", &["01-31 00:00", "02-28 00:00"]);
        assert_runs("0 9 * jul mon-fri", &["07-03 09:00", "07-06 09:00"]);
        assert_runs("0 0 1 * 0", &["06-28 00:00", "07-01 00:00", "07-05 00:00"]);
    }

    #[test]
    fn an_interval_keeps_to_its_grid_after_a_late_run() {
        let next = parse("600 seconds").unwrap().next(moment("07-01 00:03"), moment("07-01 00:59"));
        assert_eq!(next, Some(moment("07-01 01:03")));
    }

    #[test]
    fn a_wrong_schedule_is_refused() {
        let cron = ["61 * * * *", "5 6 * *", "*/0 * * * *", "0 0 30 2 *", "1 0 6 * * 1", "0 6 * * * Mars/Olympus"];
        for text in ["", "often", "0 seconds", "USING CRON", "@reboot"].iter().chain(&cron) {
            assert_eq!(parse(text).err().map(|error| error.report().sqlstate).as_deref(), Some("22023"), "{text}");
        }
    }
}
