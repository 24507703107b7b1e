//! The scheduler's tasks. The catalog has their attempts; only the turns that frequent tasks skip are kept in memory.

use super::TICK;
use super::job::Job;
use super::pool::{Ended, Pool};
use crate::catalog::{named_locks, tasks};
use crate::error::Result;
use crate::pg::backend::identity::Role;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use crate::task::{self, Assignment, TaskVerdict};
use crate::timing::attempts::{self, ScheduledTask};
use crate::timing::tables::TimePoint;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Tasks that are due at once take turns, which is not worth a word.
const OVERDUE: Duration = Duration::from_secs(3);

/// What it takes to start a task.
struct Start {
    owner: Role,
    has_condition: bool,
    timeout: Option<Duration>,
}

#[derive(Default)]
pub struct Tasks {
    tasks: BTreeMap<Relation, ScheduledTask<Relation>>,
    starts: BTreeMap<Relation, Start>,
    /// Those whose conditions have been tested for their next turn.
    tested: BTreeSet<Relation>,
    /// Those that gave way, and when to try them again.
    postponed: BTreeMap<Relation, TimePoint>,
    pub is_needed: bool,
    pub is_starved: bool,
    /// Those that are overdue, because other tasks have all the workers that tasks may have.
    pub waiting: Vec<Relation>,
}

impl Tasks {
    /// Gives the relations whose change calls for another load.
    pub fn load(&mut self) -> Result<Vec<Relation>> {
        let (all, mut loaded) = (tasks::all()?, Self::default());
        for it in &all {
            let (has_condition, timeout) = (it.body.condition.is_some(), it.body.timeout);
            let mut task = task::for_scheduler(it);
            let remembered = match self.tasks.get(&it.anchor) {
                Some(known) => known.passed_at,
                None if has_condition && task.trigger.is_frequent() => Some(Timestamp::now().moment()),
                None => None,
            };
            task.passed_at = task.passed_at.max(remembered);
            loaded.starts.insert(it.anchor, Start { owner: it.anchor.owner()?, has_condition, timeout });
            loaded.tasks.insert(it.anchor, task);
        }
        (self.tasks, self.starts) = (loaded.tasks, loaded.starts);
        self.is_needed = all.iter().any(|it| it.resumed_at.is_some());
        Ok(self.tasks.keys().copied().chain([tasks::relation()?]).collect())
    }

    /// Starts what is due, and tells when to look again.
    pub fn dispatch(&mut self, pool: &mut Pool, now: TimePoint) -> Option<TimePoint> {
        self.postponed.retain(|_, until| *until > now);
        (self.is_starved, self.waiting) = (false, Vec::new());
        for (due_at, anchor, turn) in attempts::turns(&self.tasks, &pool.jobs().filter_map(Job::task).collect(), now) {
            if due_at > now {
                return Some(due_at);
            }
            if !pool.has_room_for_task() {
                self.waiting.extend((now - due_at > OVERDUE).then_some(anchor));
                continue;
            }
            if self.postponed.contains_key(&anchor) || named_locks::task(anchor).is_contended(LockMode::Share) {
                continue;
            }
            let Start { owner, has_condition, timeout } = self.starts[&anchor];
            let follows = self.tasks[&anchor].last.map(|it| it.ended_at).unwrap_or_default();
            self.is_starved = !match has_condition && !self.tested.contains(&anchor) {
                true => pool.start(Job::Test(anchor), timeout),
                false => pool.start_as(owner, Job::Run(Assignment { anchor, turn, follows }), timeout),
            };
            if self.is_starved {
                break;
            }
        }
        None
    }

    pub fn learn(&mut self, anchor: Relation, ended: &Ended) {
        let verdict = match (ended.answer, ended.job) {
            (Some(answer), _) => TaskVerdict::ALL[answer],
            (None, Job::Run(assignment)) => task::record_loss(assignment, ended.started_at),
            (None, _) => TaskVerdict::WorthStarting,
        };
        self.tested.remove(&anchor);
        let Some(task) = self.tasks.get_mut(&anchor) else { return };
        let now = Timestamp::now().moment();
        match verdict {
            TaskVerdict::Done => {}
            TaskVerdict::ConditionFalse => task.passed_at = Some(now),
            TaskVerdict::WorthStarting => self.tested.extend([anchor]),
            TaskVerdict::GaveWay => self.postponed.extend([(anchor, now + TICK * 2)]),
        }
    }
}
