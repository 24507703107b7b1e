//! When one dynamic table is due, as a pure function of its lag, its recent refreshes and the time.
//!
//! A change that just misses one refresh must be in the table by the end of the next. That next refresh may be slower
//! than the last, and may have to wait for a worker. So a table is due after three quarters of its lag, less twice the
//! time that its refreshes take.
//!
//! For example, a table has a lag of 1000 ms, its refreshes take 200 ms, and it was current at the time 0. It is due
//! at 750 - 400 = 350 ms. That is rounded down to a tenth of the lag, so its refresh starts at 300 ms.

use std::time::Duration;

/// A point in time, as its distance from a fixed earlier one.
pub type TimePoint = Duration;

/// A refresh that takes longer than this must not have the last worker.
pub const LONG_REFRESH: Duration = Duration::from_millis(250);

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// What the scheduler remembers of a table's refreshes.
#[derive(Clone, Debug, Default)]
pub struct Pace {
    pub is_filled: bool,
    /// The last moment at which the table is known to have been current.
    pub current_at: Option<TimePoint>,
    /// How long its refreshes have taken of late, with those upstream and the waits for workers.
    pub duration: Duration,
    /// How long its own refreshes have had a worker of late.
    pub own_duration: Duration,
    /// After a failure, the table is not refreshed before this moment.
    pub retry_at: Option<TimePoint>,
    /// The same, after a refresh that gave way or lost its worker.
    pub paused_until: Option<TimePoint>,
    /// How many refreshes in a row have given way or lost their workers.
    pub interruptions: u32,
    /// Whether another process has a lock that the table's refresh needs.
    pub is_blocked: bool,
}

impl Pace {
    /// When the table exceeds this lag.
    pub fn deadline(&self, lag: Duration) -> TimePoint {
        self.current_at.map_or(TimePoint::ZERO, |current_at| current_at + lag)
    }

    pub fn due_at(&self, lag: Duration) -> TimePoint {
        let Some(current_at) = self.current_at else { return TimePoint::ZERO };
        let tenth = lag / 10;
        // The lower bound keeps a table that cannot keep its lag from being refreshed without a pause.
        let period = (lag * 3 / 4).saturating_sub(self.duration * 2).max(tenth);
        // Rounding lets many tables wake the scheduler together.
        round_down(current_at + period, tenth)
    }

    /// The end of a wait that is not over yet.
    pub fn waits_until(&self, now: TimePoint) -> Option<TimePoint> {
        self.retry_at.max(self.paused_until).filter(|&until| until > now)
    }

    /// Whether the next refresh is expected to be long.
    pub fn is_long(&self) -> bool {
        !self.is_filled || self.own_duration > LONG_REFRESH
    }

    pub fn mark_current(&mut self, at: TimePoint) {
        *self = Self {
            is_filled: true,
            current_at: Some(at),
            duration: self.duration,
            own_duration: self.own_duration,
            ..Self::default()
        };
    }

    /// Notes a refresh that gave way or lost its worker after so long. The pause doubles each time. From the second
    /// time on it is also as long as the work that was lost, so a table never spends most of its time on such work.
    pub fn pause(&mut self, took: Duration, now: TimePoint) {
        let doubled = SHORTEST_PAUSE.saturating_mul(2u32.saturating_pow(self.interruptions)).min(LONGEST_PAUSE);
        let pause = if self.interruptions == 0 { doubled } else { doubled.max(took) };
        self.paused_until = Some(now + pause);
        self.interruptions = self.interruptions.saturating_add(1);
    }
}

fn round_down(time: TimePoint, step: Duration) -> TimePoint {
    let excess = time.as_micros() % step.as_micros().max(1);
    time - Duration::from_micros(excess as u64)
}

/// The wait after so many failures in a row, the last of which took so long. The wait starts at the lag and doubles up
/// to a minute. A table that keeps failing never has a worker for more than a tenth of the time.
pub fn backoff(lag: Option<Duration>, failures: i32, took: Duration) -> Duration {
    let minute = Duration::from_secs(60);
    let doublings = failures.max(1) as u32 - 1;
    let doubled = lag.unwrap_or(minute).saturating_mul(2u32.saturating_pow(doublings));
    doubled.min(minute).max(took * 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn due_at(current_at: u64, duration: u64) -> TimePoint {
        Pace { current_at: Some(ms(current_at)), duration: ms(duration), ..Pace::default() }.due_at(ms(1000))
    }

    #[test]
    fn a_slow_refresh_starts_earlier() {
        assert_eq!([0, 200, 900].map(|duration| due_at(0, duration)), [700, 300, 100].map(ms));
    }

    #[test]
    fn tables_that_fall_due_close_together_start_together_and_never_late() {
        assert_eq!([due_at(60, 0), due_at(140, 0)], [ms(800), ms(800)]);
    }

    #[test]
    fn the_wait_starts_at_the_lag_and_doubles_up_to_a_minute() {
        let waits = [1, 2, 3, 10, i32::MAX].map(|failures| backoff(Some(ms(200)), failures, ms(1)));
        assert_eq!(waits, [200, 400, 800, 60_000, 60_000].map(ms));
        assert_eq!(backoff(Some(ms(3_600_000)), 2, ms(1)), ms(60_000));
    }

    #[test]
    fn the_wait_is_at_least_ten_times_as_long_as_the_failure_took() {
        assert_eq!(backoff(Some(ms(200)), 1, ms(30_000)), ms(300_000));
    }

    #[test]
    fn the_first_pause_is_short_and_later_ones_double_or_match_the_lost_work() {
        let mut pace = Pace::default();
        let pauses = [9000, 1, 1, 9000, 1, 1, 1].map(|took| {
            pace.pause(ms(took), ms(0));
            pace.paused_until.unwrap()
        });
        assert_eq!(pauses, [100, 200, 400, 9000, 1600, 3200, 5000].map(ms));
    }
}
