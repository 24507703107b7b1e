//! A task's schedule: an interval, or a cron pattern in a time zone.

use super::spelling;
use super::tables::TimePoint;
use crate::error::{Error, Result};
use chrono::{DateTime, NaiveDateTime};
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use croner::{CivilDateTime, Cron, CronDateTime, CronError, Resolution, Weekday};
use std::cmp::Ordering;
use std::rc::Rc;
use std::time::Duration;

/// The Unix time from which a [`TimePoint`] counts: the start of the year 2000.
const EPOCH: i64 = 946_684_800;
const DAY: i64 = 86_400;

/// How many seconds a time zone is ahead of UTC at a Unix time.
pub type Zone = Rc<dyn Fn(i64) -> i64>;

#[derive(Clone)]
pub enum Schedule {
    Every(Duration),
    Cron(Box<Cron>, Zone),
}

impl Schedule {
    const SHORTEST: Duration = Duration::from_millis(100);
    const LONGEST: Duration = Duration::from_secs(100 * 366 * DAY as u64);

    /// Refuses what PostgreSQL would misread. `interval` and `zone` read an interval and a time zone as it does.
    pub fn parse(
        text: &str,
        interval: impl FnOnce(&str) -> Option<Duration>,
        zone: impl FnOnce(&str) -> Option<Zone>,
    ) -> Result<Self> {
        let plain_interval = |text: &str| spelling::is_plain_interval(text).then(|| interval(text))?;
        let named_zone = |name: &str| spelling::is_zone_name(name).then(|| zone(name))?;
        Self::stored(text, plain_interval, named_zone).ok_or_else(|| Error::InvalidOption {
            option: "schedule",
            value: text.into(),
            valid:
                "an interval from 100 ms to 100 years, with a unit for each number ('10 seconds'), five cron fields \
                    that match some day ('0 6 * * *'), or those with a time zone's name or its offset from UTC \
                    ('USING CRON 0 6 * * * Europe/Oslo', 'USING CRON 0 6 * * * UTC+2')"
                    .into(),
        })
    }

    /// A schedule from the catalog, which an earlier release may have taken in any of PostgreSQL's spellings.
    pub fn stored(
        text: &str,
        interval: impl FnOnce(&str) -> Option<Duration>,
        zone: impl FnOnce(&str) -> Option<Zone>,
    ) -> Option<Self> {
        // PostgreSQL skips punctuation, so it would find an interval in a pattern whose time zone it has lost.
        let every = || interval(text).filter(|length| (Self::SHORTEST..=Self::LONGEST).contains(length));
        Self::cron(text, zone).or_else(|| (!text.contains('*')).then(every)?.map(Self::Every))
    }

    fn cron(text: &str, find_zone: impl FnOnce(&str) -> Option<Zone>) -> Option<Self> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let words = match &words[..] {
            [using, cron, rest @ ..] if using.eq_ignore_ascii_case("using") && cron.eq_ignore_ascii_case("cron") => {
                rest
            }
            all => all,
        };
        let (fields, zone) = match words.split_at_checked(if words.first()?.starts_with('@') { 1 } else { 5 })? {
            (fields, []) => (fields, Rc::new(|_| 0_i64) as Zone),
            (fields, [name]) if let Some(offset) = spelling::utc_offset(name) => {
                (fields, Rc::new(move |_| offset) as Zone)
            }
            // A number would pass for an offset, but is a sixth field.
            (fields, [name]) if name.starts_with(char::is_alphabetic) => (fields, find_zone(name)?),
            _ => return None,
        };
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let pattern = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(&fields.join(" ")).ok()?;
        Some(Self::Cron(Box::new(pattern), zone)).filter(|it| it.next(TimePoint::ZERO, TimePoint::ZERO).is_some())
    }

    /// The first time that is later than `after`. Intervals count from `start`, so they do not drift.
    pub fn next(&self, start: TimePoint, after: TimePoint) -> Option<TimePoint> {
        match self {
            Self::Every(length) => {
                let passed = after.saturating_sub(start).as_micros() / length.as_micros();
                Some(start + Duration::from_micros(((passed + 1) * length.as_micros()).try_into().ok()?))
            }
            Self::Cron(pattern, zone) => {
                let after = Zoned { unix: EPOCH + after.as_secs() as i64, zone };
                let next = pattern.find_next_occurrence(&after, false).ok()?;
                Some(Duration::from_secs((next.unix - EPOCH).try_into().ok()?))
            }
        }
    }
}

/// Lets the search use the server's rules for time zones, in place of a copy that would age.
#[derive(Clone)]
struct Zoned<'a> {
    unix: i64,
    zone: &'a Zone,
}

impl Zoned<'_> {
    fn wall_clock(&self) -> NaiveDateTime {
        DateTime::from_timestamp(self.unix + (self.zone)(self.unix), 0).unwrap_or_default().naive_utc()
    }
}

impl CronDateTime for Zoned<'_> {
    fn to_civil(&self) -> CivilDateTime {
        self.wall_clock().to_civil()
    }

    fn civil_weekday(&self) -> Weekday {
        self.wall_clock().civil_weekday()
    }

    /// Tries the offsets of the day before and the day after.
    fn resolve_civil(&self, civil: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let Resolution::Single(wall_clock) = NaiveDateTime::default().resolve_civil(civil)? else {
            return Err(CronError::InvalidTime);
        };
        let local = wall_clock.and_utc().timestamp();
        let candidates = [-DAY, DAY].map(|shift| Self { unix: local - (self.zone)(local + shift), zone: self.zone });
        Ok(match candidates.map(|it| (it.wall_clock() == wall_clock).then_some(it)) {
            [Some(first), Some(second)] if first.unix != second.unix => Resolution::Ambiguous(first, second),
            [Some(only), _] | [_, Some(only)] => Resolution::Single(only),
            [None, None] => Resolution::Gap,
        })
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        Some(Self { unix: self.unix.checked_add(seconds)?, zone: self.zone })
    }

    fn cmp_instant(&self, other: &Self) -> Ordering {
        self.unix.cmp(&other.unix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
