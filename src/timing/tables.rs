//! When a dynamic table is due, as a pure function of the graph, the lags, recent refreshes and the time.
//!
//! A change that just misses one refresh must be in the table by the end of the next. That next refresh may be slower
//! than the last, and may have to wait for a worker. So a table is due after three quarters of its lag, less twice the
//! time that its refreshes take.
//!
//! For example, a table has a lag of 1000 ms, its refreshes take 200 ms, and it was current at the time 0. It is due
//! at 750 - 400 = 350 ms. That is rounded down to a tenth of the lag, so its refresh starts at 300 ms.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// A point in time, as its distance from a fixed earlier one.
pub type TimePoint = Duration;

/// What the scheduler knows of one dynamic table.
#[derive(Clone, Debug, Default)]
pub struct ScheduledTable<Id> {
    /// `None` for a table that only its readers refresh.
    pub lag: Option<Duration>,
    /// The tables that a refresh of this one refreshes first.
    pub upstream: Vec<Id>,
    /// The last moment at which the table is known to have been current.
    pub current_at: Option<TimePoint>,
    /// How long its refreshes have taken of late, upstream included.
    pub duration: Duration,
    /// After a failure, no pipeline that includes the table starts before this moment.
    pub retry_at: Option<TimePoint>,
}

impl<Id> ScheduledTable<Id> {
    fn due_at(&self, lag: Duration) -> TimePoint {
        let Some(current_at) = self.current_at else { return TimePoint::ZERO };
        let tenth = lag / 10;
        // The lower bound keeps a table that cannot keep its lag from being refreshed without a pause.
        let period = (lag * 3 / 4).saturating_sub(self.duration * 2).max(tenth);
        // Rounding lets many tables wake the scheduler together.
        round_down(current_at + period, tenth)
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

/// The table, and all the tables that its refresh refreshes first.
pub fn pipeline<Id: Ord + Copy>(tables: &BTreeMap<Id, ScheduledTable<Id>>, id: Id) -> BTreeSet<Id> {
    let mut found = BTreeSet::new();
    let mut unvisited = vec![id];
    while let Some(next) = unvisited.pop() {
        if let Some(table) = tables.get(&next)
            && found.insert(next)
        {
            unvisited.extend(&table.upstream);
        }
    }
    found
}

#[derive(Debug, PartialEq)]
pub struct Due<Id> {
    /// The tables to start now, most urgent first. No two of their pipelines share a table.
    pub now: Vec<Id>,
    /// When the next of the other tables falls due.
    pub next: Option<TimePoint>,
}

/// A table whose time has come.
struct Candidate<Id> {
    id: Id,
    /// When the table exceeds its lag. `None`, which sorts first, if it is not known to have been current.
    deadline: Option<TimePoint>,
    pipeline: BTreeSet<Id>,
}

/// `busy` holds the tables that are being refreshed.
pub fn due<Id: Ord + Copy>(tables: &BTreeMap<Id, ScheduledTable<Id>>, busy: &BTreeSet<Id>, now: TimePoint) -> Due<Id> {
    let mut candidates = Vec::new();
    let mut later = Vec::new();
    for (&id, table) in tables {
        let Some(lag) = table.lag else { continue };
        let due_at = table.due_at(lag);
        if due_at > now {
            later.push(due_at);
            continue;
        }
        let pipeline = pipeline(tables, id);
        match pipeline.iter().filter_map(|member| tables[member].retry_at).max() {
            Some(retry_at) if retry_at > now => later.push(retry_at),
            _ => candidates.push(Candidate { id, deadline: table.current_at.map(|time| time + lag), pipeline }),
        }
    }
    Due { now: choose(candidates, busy), next: later.into_iter().min() }
}

/// Chooses candidates whose pipelines share no table, most urgent first. A candidate in the pipeline of another is
/// left to that other.
fn choose<Id: Ord + Copy>(mut candidates: Vec<Candidate<Id>>, busy: &BTreeSet<Id>) -> Vec<Id> {
    candidates.retain(|candidate| candidate.pipeline.is_disjoint(busy));
    candidates.sort_by_key(|candidate| (candidate.deadline, candidate.id));

    let mut upstream: BTreeSet<Id> = BTreeSet::new();
    for candidate in &candidates {
        upstream.extend(candidate.pipeline.iter().filter(|&&member| member != candidate.id));
    }

    let mut chosen = Vec::new();
    let mut taken = BTreeSet::new();
    for candidate in candidates {
        if !upstream.contains(&candidate.id) && candidate.pipeline.is_disjoint(&taken) {
            chosen.push(candidate.id);
            taken.extend(candidate.pipeline);
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn table(lag: Option<u64>, upstream: &[char]) -> ScheduledTable<char> {
        ScheduledTable {
            lag: lag.map(ms),
            upstream: upstream.to_vec(),
            current_at: Some(ms(0)),
            ..ScheduledTable::default()
        }
    }

    fn due_at(tables: impl IntoIterator<Item = (char, ScheduledTable<char>)>, busy: &str, now: u64) -> Due<char> {
        due(&tables.into_iter().collect(), &busy.chars().collect(), ms(now))
    }

    #[test]
    fn a_slow_refresh_starts_earlier() {
        let slow = ScheduledTable { duration: ms(200), ..table(Some(1000), &[]) };
        let found = due_at([('a', slow), ('b', table(Some(1000), &[]))], "", 400);
        assert_eq!(found, Due { now: vec!['a'], next: Some(ms(700)) });
    }

    #[test]
    fn tables_that_fall_due_close_together_start_together_and_never_late() {
        let tables = || {
            [('a', 60), ('b', 140)]
                .map(|(id, at)| (id, ScheduledTable { current_at: Some(ms(at)), ..table(Some(1000), &[]) }))
        };
        assert_eq!(due_at(tables(), "", 799), Due { now: vec![], next: Some(ms(800)) });
        assert_eq!(due_at(tables(), "", 800).now, ['a', 'b']);
    }

    #[test]
    fn a_reader_stands_in_for_its_upstream_tables() {
        let tables = [('a', table(Some(100), &[])), ('b', table(None, &['a'])), ('c', table(Some(200), &['b']))];
        assert_eq!(due_at(tables, "", 500).now, ['c']);
    }

    #[test]
    fn pipelines_that_meet_run_one_by_one_and_the_tighter_deadline_wins() {
        let tables = || [('a', table(None, &[])), ('b', table(Some(300), &['a'])), ('c', table(Some(200), &['a']))];
        assert_eq!(due_at(tables(), "", 500).now, ['c']);
        assert!(due_at(tables(), "a", 500).now.is_empty());
    }

    #[test]
    fn a_failure_holds_back_its_readers_only() {
        let failed = ScheduledTable { retry_at: Some(ms(900)), ..table(None, &[]) };
        let tables = [('a', failed), ('b', table(Some(100), &['a'])), ('c', table(Some(100), &[]))];
        assert_eq!(due_at(tables, "", 500), Due { now: vec!['c'], next: Some(ms(900)) });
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
}
