//! What the scheduler asks of a worker, and what the worker answers.

use super::sweep::SweepOutcome;
use crate::pg::relation::Relation;
use crate::pipeline::TableVerdict;
use crate::task::{Assignment, TaskVerdict};
use crate::timing::waves::Step;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Job {
    Refresh(Step<Relation>),
    /// Tests the condition of the task with this anchor.
    TestCondition(Relation),
    RunTask(Assignment),
    Sweep,
}

#[derive(Serialize, Deserialize)]
pub enum JobOutcome {
    Table(TableVerdict),
    Task(TaskVerdict),
    Sweep(SweepOutcome),
}

impl Job {
    /// The anchor of the task that the job is for.
    pub fn task(&self) -> Option<Relation> {
        match self {
            Self::Refresh(_) | Self::Sweep => None,
            Self::TestCondition(anchor) => Some(*anchor),
            Self::RunTask(assignment) => Some(assignment.anchor),
        }
    }
}
