//! What the scheduler and its workers do with a task.

use super::names::qualified;
use super::raw::script;
use super::run;
use crate::catalog::named_locks;
use crate::catalog::tasks::{self, Task};
use crate::error::{Error, Result};
use crate::pg::backend::identity::Role;
use crate::pg::backend::time::{self, Timestamp};
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use crate::pg::worker;
use crate::sql::sql;
use crate::timing::attempts::{self, PendingAttempt, Trigger};
use crate::timing::schedule::Schedule;
use crate::timing::tables::TimePoint;

/// A turn that a worker is to take.
#[derive(Clone, Copy)]
pub struct Assignment {
    pub anchor: Relation,
    pub turn: PendingAttempt,
    /// When the attempt before it ended, or zero. If another has ended since, the turn has been taken.
    pub follows: TimePoint,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TaskVerdict {
    /// The catalog tells what comes next.
    Done,
    ConditionFalse,
    /// The condition is true, or it fails. The owner's worker will find the same, and record it.
    WorthStarting,
    /// It would have had to wait for a lock, or could not record its failure.
    GaveWay,
}

impl TaskVerdict {
    /// By discriminant.
    pub const ALL: [Self; 4] = [Self::Done, Self::ConditionFalse, Self::WorthStarting, Self::GaveWay];
}

impl Assignment {
    /// The task, if it is still waiting for this turn.
    fn task(self) -> Result<Option<Task>> {
        let follows = |task: &Task| task.last.map(|it| it.ended_at).unwrap_or_default() == self.follows;
        Ok(tasks::find(self.anchor)?.filter(follows))
    }
}

pub fn parse_schedule(text: &str) -> Result<Schedule> {
    Schedule::parse(text, time::parse_interval, time::find_zone)
}

fn stored_schedule(text: &str) -> Option<Schedule> {
    Schedule::stored(text, time::parse_interval, time::find_zone)
}

pub fn next_run_at(text: &str, resumed_at: Timestamp) -> Option<Timestamp> {
    stored_schedule(text)?.next(resumed_at.moment(), Timestamp::now().moment()).map(Timestamp::at)
}

pub fn for_scheduler(task: &Task) -> attempts::ScheduledTask<Relation> {
    let body = &task.body;
    let trigger = match (&body.schedule, &body.condition) {
        _ if !body.after.is_empty() => Trigger::After(body.after.clone()),
        // A server that has lost the time zone still runs the other tasks.
        (Some(text), _) => stored_schedule(text).map_or(Trigger::Call, Trigger::Schedule),
        (None, Some(_)) => Trigger::Condition,
        (None, None) => Trigger::Call,
    };
    let active_since = task.active_since.filter(|_| task.may_run).map(Timestamp::moment);
    let passed_at = task.skipped_at.map(Timestamp::moment);
    attempts::ScheduledTask { trigger, active_since, retries: body.retries, last: task.last, passed_at }
}

fn skip_turn(task: &Task) -> Result<TaskVerdict> {
    if !for_scheduler(task).trigger.is_frequent() {
        task.record_skip()?;
    }
    Ok(TaskVerdict::ConditionFalse)
}

/// In a worker of the pool, so that a false condition costs no new process.
pub fn test_condition(anchor: Relation) -> TaskVerdict {
    let tested = worker::user_transaction(|| {
        let Some(task) = tasks::find(anchor)? else { return Ok(TaskVerdict::ConditionFalse) };
        worker::report(&format!("condition of task {}", qualified(&task.name)));
        if run::as_owner(&task, || run::condition_holds(&task))? {
            Ok(TaskVerdict::WorthStarting)
        } else {
            skip_turn(&task)
        }
    });
    tested
        .unwrap_or_else(|cause| if cause.is_about_locks() { TaskVerdict::GaveWay } else { TaskVerdict::WorthStarting })
}

/// In a new worker that is connected as the owner. The task stays locked until a failure is recorded too.
pub fn run_turn(assignment: Assignment) -> TaskVerdict {
    let (lock, started_at) = (named_locks::task(assignment.anchor), Timestamp::now());
    if !lock.try_hold() {
        return TaskVerdict::GaveWay;
    }
    let verdict = worker::user_transaction(|| {
        let Some(task) = assignment.task()? else { return Ok(TaskVerdict::Done) };
        if task.active_since.is_none() || task.anchor.owner()? != Role::current() {
            return Ok(TaskVerdict::GaveWay);
        }
        worker::report(&format!("task {}", qualified(&task.name)));
        let fire_deferred_triggers = || script::run(&sql!("SET CONSTRAINTS ALL IMMEDIATE")).map(drop);
        match run::attempt(&task, fire_deferred_triggers)? {
            true => task.end_turn(assignment.turn, started_at, None).map(|()| TaskVerdict::Done),
            false => skip_turn(&task),
        }
    });
    let verdict = verdict.unwrap_or_else(|cause| record_failure(assignment, started_at, |_| Ok(cause)));
    lock.let_go();
    verdict
}

/// For a worker that ended without an answer.
pub fn record_loss(assignment: Assignment, started_at: Timestamp) -> TaskVerdict {
    record_failure(assignment, started_at, |task| {
        named_locks::task(task.anchor).take(LockMode::Exclusive);
        Ok(if !tasks::owner_may_connect(task.anchor)? {
            cannot_connect(task)?
        } else if task.body.timeout.is_some_and(|limit| Timestamp::now().since(started_at) > limit) {
            Error::TaskTimedOut(qualified(&task.name))
        } else {
            Error::TaskTerminated(qualified(&task.name))
        })
    })
}

pub fn cannot_connect(task: &Task) -> Result<Error> {
    Ok(Error::OwnerCannotConnect { task: qualified(&task.name), owner: task.anchor.owner()?.name().to_string() })
}

fn record_failure(
    assignment: Assignment,
    started_at: Timestamp,
    cause: impl FnOnce(&Task) -> Result<Error>,
) -> TaskVerdict {
    let recorded = worker::transaction(|| match assignment.task()? {
        Some(task) => task.end_turn(assignment.turn, started_at, Some(cause(&task)?.to_string())),
        None => Ok(()),
    });
    recorded.map(|()| TaskVerdict::Done).unwrap_or_else(|unrecorded| {
        error::log(format!("freshet could not record that a task failed: {unrecorded}"));
        TaskVerdict::GaveWay
    })
}
