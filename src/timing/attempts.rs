//! When it is a task's turn, as a pure function of the graph, each task's last attempt and the time.

use super::schedule::Schedule;
use super::tables::TimePoint;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How often a condition that stands in for a schedule is tested.
const POLL: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub enum Trigger<Id> {
    Schedule(Schedule),
    Condition,
    After(Vec<Id>),
    /// Only `execute_task` runs it.
    Call,
}

impl<Id> Trigger<Id> {
    /// Whether the next turn always comes within seconds. The turns that such a task skips are not recorded, so that
    /// polling writes nothing. In return it makes up for no turn that it missed during a restart.
    pub fn is_frequent(&self) -> bool {
        match self {
            Self::Condition => true,
            Self::Schedule(Schedule::Every(length)) => *length <= Duration::from_secs(10),
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attempt {
    /// When the root of the graph started. This tells one run of the graph from another.
    pub run: TimePoint,
    /// From 1.
    pub number: i32,
    pub ended_at: TimePoint,
    pub succeeded: bool,
}

/// What the scheduler knows of one task.
#[derive(Clone)]
pub struct ScheduledTask<Id> {
    pub trigger: Trigger<Id>,
    /// `None` while it is suspended.
    pub active_since: Option<TimePoint>,
    pub retries: i32,
    pub last: Option<Attempt>,
    /// When it last let a turn pass, because its condition was false.
    pub passed_at: Option<TimePoint>,
}

/// An attempt that is yet to be made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PendingAttempt {
    pub run: TimePoint,
    pub attempt: i32,
}

/// The tasks that this one runs after, directly or not. In a cycle, it is one of them.
pub fn ancestors<'a, Id: Ord + Copy + 'a>(id: Id, parents: impl Fn(Id) -> &'a [Id]) -> BTreeSet<Id> {
    let (mut found, mut open) = (BTreeSet::new(), parents(id).to_vec());
    while let Some(next) = open.pop() {
        if found.insert(next) {
            open.extend(parents(next));
        }
    }
    found
}

/// Its ancestors that have no parents.
pub fn roots<'a, Id: Ord + Copy + 'a>(id: Id, parents: impl Fn(Id) -> &'a [Id]) -> Vec<Id> {
    ancestors(id, &parents).into_iter().filter(|&it| parents(it).is_empty()).collect()
}

/// The task's next turn, and when it is due.
fn turn<Id: Ord>(
    tasks: &BTreeMap<Id, ScheduledTask<Id>>,
    task: &ScheduledTask<Id>,
    now: TimePoint,
) -> Option<(TimePoint, PendingAttempt)> {
    let since = task.active_since?;
    let is_news = |at: TimePoint| at > since && Some(at) > task.passed_at;
    if let Some(last) = task.last.filter(|it| !it.succeeded && it.number <= task.retries && is_news(it.ended_at)) {
        let pause = (POLL * 2u32.pow(last.number.clamp(1, 8) as u32)).min(LONGEST_PAUSE);
        return Some((last.ended_at + pause, PendingAttempt { run: last.run, attempt: last.number.saturating_add(1) }));
    }
    let (due_at, run) = match &task.trigger {
        Trigger::Schedule(schedule) => {
            let latest = task.last.map(|it| it.run).max(task.passed_at).unwrap_or_default();
            (schedule.next(since, latest.max(since))?, now)
        }
        Trigger::Condition => (task.last.map(|it| it.ended_at).max(task.passed_at).map_or(since, |at| at + POLL), now),
        Trigger::After(parents) => {
            let succeeded = |parent| tasks.get(parent)?.last.filter(|it| it.succeeded);
            let attempts: Vec<Attempt> = parents.iter().map(succeeded).collect::<Option<_>>()?;
            let latest = attempts.iter().max_by_key(|it| it.ended_at).filter(|it| is_news(it.ended_at))?;
            if attempts.iter().any(|it| it.run != latest.run) || task.last.is_some_and(|it| it.run == latest.run) {
                return None;
            }
            (latest.ended_at, latest.run)
        }
        Trigger::Call => return None,
    };
    Some((due_at, PendingAttempt { run, attempt: 1 }))
}

/// Each task's next turn with its time, earliest first. `busy` holds those that are running.
/// A root waits until the last run of its graph is over.
pub fn turns<Id: Ord + Copy>(
    tasks: &BTreeMap<Id, ScheduledTask<Id>>,
    busy: &BTreeSet<Id>,
    now: TimePoint,
) -> Vec<(TimePoint, Id, PendingAttempt)> {
    let parents = |id| match tasks.get(&id) {
        Some(ScheduledTask { trigger: Trigger::After(parents), .. }) => &parents[..],
        _ => &[],
    };
    let next = |(&id, task)| turn(tasks, task, now).map(|(due_at, turn)| (due_at, id, turn));
    let mut turns: Vec<_> = tasks.iter().filter_map(next).collect();
    let unfinished = turns.iter().map(|(_, id, _)| id).chain(busy);
    let held: BTreeSet<Id> = unfinished.flat_map(|&id| roots(id, parents)).collect();
    turns.retain(|(_, id, _)| !busy.contains(id) && !held.contains(id));
    turns.sort_by_key(|&(due_at, ..)| due_at);
    turns
}

#[cfg(test)]
mod tests {
    use super::*;

    fn s(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    /// `last` is the run, and whether its first attempt succeeded a second later.
    fn task(after: &str, last: Option<(u64, bool)>) -> ScheduledTask<char> {
        ScheduledTask {
            trigger: match after {
                "" => Trigger::Schedule(Schedule::Every(s(10))),
                _ => Trigger::After(after.chars().collect()),
            },
            active_since: Some(s(0)),
            retries: 0,
            last: last.map(|(run, succeeded)| Attempt { run: s(run), number: 1, ended_at: s(run + 1), succeeded }),
            passed_at: None,
        }
    }

    fn next(tasks: &[ScheduledTask<char>], busy: &str) -> Vec<(TimePoint, char, PendingAttempt)> {
        turns(&('a'..).zip(tasks.iter().cloned()).collect(), &busy.chars().collect(), s(99))
    }

    fn names(tasks: &[ScheduledTask<char>], busy: &str) -> String {
        next(tasks, busy).iter().map(|(_, id, _)| id).collect()
    }

    #[test]
    fn missed_runs_collapse_into_one() {
        assert_eq!(next(&[task("", Some((10, true)))], ""), [(s(20), 'a', PendingAttempt { run: s(99), attempt: 1 })]);
        assert_eq!(next(&[task("", Some((99, true)))], "")[0].0, s(100));
    }

    #[test]
    fn a_join_needs_all_its_parents_to_succeed_in_one_run() {
        let diamond = |left, right| [task("", Some((20, true))), task("a", left), task("a", right), task("bc", None)];
        assert_eq!(names(&diamond(Some((20, true)), Some((20, true))), ""), "d");
        assert_eq!(names(&diamond(Some((20, true)), Some((10, true))), ""), "c");
        assert_eq!(names(&diamond(Some((20, true)), Some((20, false))), ""), "a");
    }

    #[test]
    fn a_root_waits_for_the_rest_of_its_graph() {
        let root = || task("", Some((10, true)));
        assert_eq!(names(&[root(), task("a", None)], "b"), "");
        assert_eq!(names(&[root(), task("a", Some((10, true)))], ""), "a");
        assert_eq!(names(&[root(), ScheduledTask { passed_at: Some(s(12)), ..task("a", None) }], ""), "a");
    }

    #[test]
    fn a_resumed_child_does_not_join_a_run_that_is_over() {
        let child = ScheduledTask { active_since: Some(s(12)), ..task("a", None) };
        assert_eq!(names(&[task("", Some((10, true))), child], ""), "a");
    }

    #[test]
    fn a_retry_belongs_to_the_run_that_failed() {
        let flaky = ScheduledTask { retries: 1, ..task("", Some((10, false))) };
        let retry = PendingAttempt { run: s(10), attempt: 2 };
        assert_eq!(next(std::slice::from_ref(&flaky), ""), [(s(11) + POLL * 2, 'a', retry)]);
        let spent = ScheduledTask { last: flaky.last.map(|it| Attempt { number: 2, ..it }), ..flaky };
        assert_eq!(next(&[spent], "")[0].2.attempt, 1);
    }
}
