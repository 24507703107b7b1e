//! What the scheduler asks of a worker, and what the worker answers.

use super::sweep::SweepOutcome;
use crate::pg::relation::Relation;
use crate::pipe::{Delivery, PipeVerdict};
use crate::pipeline::{SilentShard, TableVerdict};
use crate::task::{Assignment, TaskVerdict};
use crate::timing::waves::Step;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Job {
    Refresh(Step<Relation>),
    /// Tests the condition of the task with this anchor.
    TestCondition(Relation),
    RunTask(Assignment),
    LoadFiles(Delivery),
    Sweep,
    /// Asks whether the shards of these tables still answer.
    AskShards(Vec<Relation>),
}

#[derive(Serialize, Deserialize)]
pub enum JobOutcome {
    Table(TableVerdict),
    Task(TaskVerdict),
    Pipe(PipeVerdict),
    Sweep(SweepOutcome),
    Shards(Option<SilentShard>),
}

impl Job {
    /// Whether the job has a worker of its own, which is connected as an owner.
    pub fn runs_as_owner(&self) -> bool {
        matches!(self, Self::RunTask(_) | Self::LoadFiles(_))
    }

    /// The anchor of the pipe that the job is for.
    pub fn pipe(&self) -> Option<Relation> {
        if let Self::LoadFiles(delivery) = self { Some(delivery.anchor) } else { None }
    }

    /// The anchor of the task that the job is for.
    pub fn task(&self) -> Option<Relation> {
        match self {
            Self::Refresh(_) | Self::LoadFiles(_) | Self::Sweep | Self::AskShards(_) => None,
            Self::TestCondition(anchor) => Some(*anchor),
            Self::RunTask(assignment) => Some(assignment.anchor),
        }
    }
}
