//! What the scheduler asks of a worker, and what the worker answers.

use super::sweep::SweepOutcome;
use crate::pg::relation::Relation;
use crate::pipeline::TableVerdict;
use crate::task::{Assignment, TaskVerdict};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Job {
    Refresh(Relation),
    /// Tests the condition of the task with this anchor.
    TestCondition(Relation),
    RunTask(Assignment),
    Sweep,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum JobOutcome {
    Table(TableVerdict),
    Task(TaskVerdict),
    Sweep(SweepOutcome),
}

impl Job {
    /// The anchor of the task that the job is for.
    pub fn task(self) -> Option<Relation> {
        match self {
            Self::Refresh(_) | Self::Sweep => None,
            Self::TestCondition(anchor) => Some(anchor),
            Self::RunTask(assignment) => Some(assignment.anchor),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::raw::segment::LONGEST_MESSAGE;
    use super::*;
    use crate::timing::attempts::PendingAttempt;
    use std::time::Duration;

    #[test]
    fn the_longest_job_fits_in_the_mailbox() {
        let pending = PendingAttempt { run: Duration::MAX, attempt: i32::MIN };
        let job = Job::RunTask(Assignment { anchor: Relation::new(u32::MAX), pending, follows: Duration::MAX });
        assert!(serde_json::to_vec(&job).unwrap().len() <= LONGEST_MESSAGE);
    }
}
