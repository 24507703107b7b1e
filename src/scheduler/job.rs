//! What a worker can be asked to do, and its side of the mailbox.

use super::raw::mailbox::{self, Message};
use super::{GIVE_WAY, SETTINGS, handover, sweep};
use crate::pg::relation::Relation;
use crate::pg::worker;
use crate::pipeline;
use crate::task::{self, Assignment};
use crate::timing::attempts::PendingAttempt;
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Job {
    Refresh(Relation),
    /// Tests the condition of the task with this anchor.
    Test(Relation),
    Run(Assignment),
    Sweep,
}

impl Job {
    pub fn message(self) -> Message {
        match self {
            Self::Refresh(table) => [0, table.id().into(), 0, 0, 0],
            Self::Sweep => [3, 0, 0, 0, 0],
            Self::Test(anchor) => [1, anchor.id().into(), 0, 0, 0],
            Self::Run(Assignment { anchor, turn, follows }) => {
                [2, anchor.id().into(), turn.run.as_micros() as u64, turn.attempt as u64, follows.as_micros() as u64]
            }
        }
    }

    fn read([kind, relation, run, attempt, follows]: Message) -> Self {
        let relation = Relation::new(relation as u32);
        match kind {
            0 => Self::Refresh(relation),
            1 => Self::Test(relation),
            3 => Self::Sweep,
            _ => Self::Run(Assignment {
                anchor: relation,
                turn: PendingAttempt { run: Duration::from_micros(run), attempt: attempt as i32 },
                follows: Duration::from_micros(follows),
            }),
        }
    }

    /// The anchor of the task that it is for.
    pub fn task(self) -> Option<Relation> {
        match self {
            Self::Refresh(_) | Self::Sweep => None,
            Self::Test(anchor) | Self::Run(Assignment { anchor, .. }) => Some(anchor),
        }
    }
}

pub fn run_worker(argument: worker::Argument) {
    let give_way = worker::role().is_none().then_some(GIVE_WAY);
    let handle = worker::start(argument, &[&SETTINGS, give_way.as_slice()].concat());
    mailbox::serve(handle, |message| match Job::read(message) {
        _ if handover::mismatch().is_some() => handover::MISMATCHED,
        Job::Refresh(table) => pipeline::run_scheduled(table) as u32,
        Job::Sweep => sweep::sweep_all() as u32,
        Job::Test(anchor) => task::test_condition(anchor) as u32,
        Job::Run(assignment) => task::run_turn(assignment) as u32,
    });
}
