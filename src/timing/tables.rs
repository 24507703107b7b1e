//! When a dynamic table is due, as a pure function of the graph, the lags, recent refreshes and the time.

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
    /// The last moment at which it is known to have been current.
    pub current_at: Option<TimePoint>,
    /// How long its refreshes have taken of late, upstream included.
    pub duration: Duration,
    /// After a failure, nothing that includes it starts before this moment.
    pub retry_at: Option<TimePoint>,
}

/// The wait after so many failures in a row, the last of which took so long. It starts at the lag and doubles up to a
/// minute, but keeps a table that fails from having a worker for more than a tenth of the time.
pub fn backoff(lag: Option<Duration>, failures: i32, took: Duration) -> Duration {
    let minute = Duration::from_secs(60);
    let doubled = lag.unwrap_or(minute).saturating_mul(2u32.saturating_pow(failures.max(1) as u32 - 1));
    doubled.min(minute).max(took * 10)
}

/// A change that just missed one refresh must be in by the end of the next, which may be slower and
/// may have to wait for a worker. The floor keeps a table that cannot keep its lag from spinning.
fn period(lag: Duration, duration: Duration) -> Duration {
    (lag * 3 / 4).saturating_sub(duration * 2).max(lag / 10)
}

/// Rounded down to a tenth of the lag, so that many tables wake the scheduler together.
fn start_after(current_at: TimePoint, lag: Duration, duration: Duration) -> TimePoint {
    let latest = current_at + period(lag, duration);
    latest - Duration::from_micros((latest.as_micros() % (lag / 10).as_micros().max(1)) as u64)
}

/// The table and all that it pulls along.
pub fn pipeline<Id: Ord + Copy>(tables: &BTreeMap<Id, ScheduledTable<Id>>, id: Id) -> BTreeSet<Id> {
    let (mut found, mut open) = (BTreeSet::new(), vec![id]);
    while let Some(next) = open.pop() {
        if let Some(table) = tables.get(&next)
            && found.insert(next)
        {
            open.extend(&table.upstream);
        }
    }
    found
}

#[derive(Debug, PartialEq)]
pub struct Due<Id> {
    /// To start now, most urgent first. No two of their pipelines meet.
    pub now: Vec<Id>,
    /// When the next of the others falls due.
    pub next: Option<TimePoint>,
}

/// `busy` holds the tables that are being refreshed.
pub fn due<Id: Ord + Copy>(tables: &BTreeMap<Id, ScheduledTable<Id>>, busy: &BTreeSet<Id>, now: TimePoint) -> Due<Id> {
    let (mut ready, mut later) = (Vec::new(), Vec::new());
    for (&id, table) in tables {
        let Some(lag) = table.lag else { continue };
        let start = table.current_at.map_or(TimePoint::ZERO, |at| start_after(at, lag, table.duration));
        if start > now {
            later.push(start);
            continue;
        }
        let pipeline = pipeline(tables, id);
        match pipeline.iter().filter_map(|member| tables[member].retry_at).max() {
            Some(retry) if retry > now => later.push(retry),
            _ => ready.push((table.current_at.map(|at| at + lag), id, pipeline)),
        }
    }
    ready.sort();
    let pulled: BTreeSet<Id> = (ready.iter())
        .filter(|(.., pipeline)| pipeline.is_disjoint(busy))
        .flat_map(|(_, id, pipeline)| pipeline.iter().copied().filter(move |member| member != id))
        .collect();
    let mut taken = busy.clone();
    ready.retain(|(_, id, pipeline)| {
        let starts = !pulled.contains(id) && pipeline.is_disjoint(&taken);
        if starts {
            taken.extend(pipeline);
        }
        starts
    });
    Due { now: ready.into_iter().map(|(_, id, _)| id).collect(), next: later.into_iter().min() }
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
    fn pipelines_that_meet_take_turns_and_the_tighter_deadline_wins() {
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
