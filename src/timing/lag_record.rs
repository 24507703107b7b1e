//! A table's lag over the last day, in a few numbers for each hour.
//!
//! A lag grows with the clock until a refresh ends it. So one reading tells its whole course: a lag of 90 minutes at
//! 10:30 was one of 60 minutes at 10:00. With a target of 15 minutes, the table was late from 09:15 on.

use super::tables::TimePoint;
use std::collections::BTreeMap;
use std::time::Duration;

const HOUR: Duration = Duration::from_secs(3600);
const HOURS_A_DAY: u32 = 24;

/// The highest lag of an hour, and when it was reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peak {
    pub lag: Duration,
    pub at: TimePoint,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hour {
    pub peak: Peak,
    /// For how long the lag was above the target.
    pub late: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LagRecord {
    /// Nothing before this time counts.
    pub since: TimePoint,
    /// The time of the last reading.
    pub until: TimePoint,
    /// By the hour's number. An hour without any lag is left out.
    pub hours: BTreeMap<u32, Hour>,
}

fn hour_of(time: TimePoint) -> u32 {
    (time.as_secs() / HOUR.as_secs()) as u32
}

impl Peak {
    /// For how long the lag was above the target, from `start` up to this peak.
    fn late_after(self, start: TimePoint, target: Option<Duration>) -> Duration {
        let Some(target) = target else { return Duration::ZERO };
        self.lag.saturating_sub(target).min(self.at.saturating_sub(start))
    }
}

impl LagRecord {
    pub fn starting_at(start: TimePoint) -> Self {
        Self { since: start, until: start, hours: BTreeMap::new() }
    }

    /// The last day begins with a full hour.
    fn start(&self) -> TimePoint {
        self.since.max(HOUR * hour_of(self.until).saturating_sub(HOURS_A_DAY))
    }

    /// Adds a reading of the lag.
    pub fn note(&mut self, at: TimePoint, lag: Duration, target: Option<Duration>) {
        let last_reading = self.until;
        self.until = at.max(last_reading);
        let first_hour = hour_of(self.start());
        self.hours.retain(|&number, _| number >= first_hour);

        let data_timestamp = at.saturating_sub(lag);
        let mut start = data_timestamp.max(last_reading).max(self.start());
        while start < at {
            let number = hour_of(start);
            let end = at.min(HOUR * (number + 1));
            let peak = Peak { lag: end - data_timestamp, at: end };
            let hour = self.hours.entry(number).or_default();
            hour.peak = hour.peak.max(peak);
            hour.late += peak.late_after(start, target);
            start = end;
        }
    }

    /// A table is as old as each table that it reads. Its own readings miss such a lag if the refresh upstream that
    /// ended it has changed no row.
    pub fn inherit(&mut self, source: &Self, target: Option<Duration>) {
        let start = self.start();
        for (&number, upstream) in source.hours.iter().filter(|(_, upstream)| upstream.peak.at > start) {
            let hour = self.hours.entry(number).or_default();
            if upstream.peak > hour.peak {
                hour.peak = upstream.peak;
                hour.late = hour.late.max(upstream.peak.late_after(start.max(HOUR * number), target));
            }
        }
    }

    pub fn max_lag(&self) -> Duration {
        self.hours.values().map(|hour| hour.peak.lag).max().unwrap_or_default()
    }

    /// From 0 to 1.
    pub fn share_within_target(&self) -> f64 {
        let late: Duration = self.hours.values().map(|hour| hour.late).sum();
        if late.is_zero() {
            return 1.0;
        }
        1.0 - late.div_duration_f64((self.until - self.start()).max(late))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TARGET: Option<Duration> = Some(minutes(15));

    const fn minutes(count: u64) -> Duration {
        Duration::from_secs(60 * count)
    }

    /// Each reading is a time and a lag, in minutes.
    fn record(start: u64, readings: &[(u64, u64)]) -> LagRecord {
        let mut record = LagRecord::starting_at(minutes(start));
        for &(at, lag) in readings {
            record.note(minutes(at), minutes(lag), TARGET);
        }
        record
    }

    fn summary(record: &LagRecord) -> (f64, u64) {
        (record.share_within_target(), record.max_lag().as_secs() / 60)
    }

    #[test]
    fn an_idle_table_is_always_within_its_lag() {
        assert_eq!(summary(&record(0, &[(5000, 0)])), (1.0, 0));
        assert_eq!(summary(&record(7, &[(7, 0)])), (1.0, 0));
    }

    #[test]
    fn a_new_table_is_judged_by_its_own_lifetime() {
        assert_eq!(summary(&record(600, &[(660, 45)])), (0.5, 45));
        assert_eq!(summary(&record(600, &[(660, 500)])), (0.0, 500));
    }

    #[test]
    fn a_lag_that_outlasts_a_refresh_is_counted_once() {
        assert_eq!(summary(&record(0, &[(50, 35), (90, 75), (120, 0)])), (0.5, 75));
    }

    #[test]
    fn what_is_older_than_a_day_is_forgotten() {
        assert_eq!(summary(&record(0, &[(375, 375), (1440, 0)])), (0.75, 375));
        assert_eq!(summary(&record(0, &[(375, 375), (1860, 10)])), (1.0, 10));
        assert_eq!(summary(&record(0, &[(6000, 6000)])), (0.0, 6000));
    }

    #[test]
    fn a_lag_upstream_counts_against_the_readers_own_target_and_only_once() {
        let upstream = record(0, &[(90, 90), (120, 0)]);
        let mut reader = record(0, &[(120, 0)]);
        reader.inherit(&upstream, Some(minutes(30)));
        assert_eq!(summary(&reader), (0.5, 90));

        let mut refreshed = record(0, &[(105, 105), (120, 0)]);
        refreshed.inherit(&upstream, TARGET);
        assert_eq!(summary(&refreshed), (0.25, 105));

        let mut newer = record(100, &[(120, 0)]);
        newer.inherit(&upstream, TARGET);
        assert_eq!(summary(&newer), (1.0, 0));
    }
}
