//! A time in a time zone, in the form in which the cron library searches for the next match.
//!
//! The zone is a function, so that the search uses the server's rules for time zones and not a copy that would age.

use chrono::{DateTime, NaiveDateTime};
use croner::{CivilDateTime, CronDateTime, CronError, Resolution, Weekday};
use std::cmp::Ordering;
use std::rc::Rc;

/// In seconds.
pub const DAY: i64 = 86_400;

/// How many seconds a time zone is ahead of UTC at a Unix time.
pub type Zone = Rc<dyn Fn(i64) -> i64>;

#[derive(Clone)]
pub struct Zoned<'a> {
    pub unix: i64,
    pub zone: &'a Zone,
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

    /// Finds the times at which the clocks show `civil`: none if they skip it, and two if they repeat it. The offset at
    /// such a time is that of the day before or that of the day after.
    fn resolve_civil(&self, civil: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let Resolution::Single(wall_clock) = NaiveDateTime::default().resolve_civil(civil)? else {
            return Err(CronError::InvalidTime);
        };
        let local = wall_clock.and_utc().timestamp();
        let with_offset_at = |probe: i64| {
            let candidate = Self { unix: local - (self.zone)(probe), zone: self.zone };
            (candidate.wall_clock() == wall_clock).then_some(candidate)
        };
        Ok(match [with_offset_at(local - DAY), with_offset_at(local + DAY)] {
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
