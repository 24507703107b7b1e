//! A step of a wave as a worker gets it, and a table's part in a wave as the scheduler keeps it.

use crate::frontier::{Snapshot, Xid};
use crate::timing::tables::TimePoint;
use serde::{Deserialize, Serialize};
use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Duration;

/// A state of the plain tables.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moment {
    /// The snapshot holds every commit up to this time.
    pub at: TimePoint,
    pub snapshot: Snapshot,
}

/// The refreshes of one transaction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step<Id> {
    pub wave: u64,
    /// Never empty. Each table comes after those that it reads.
    pub tables: Vec<Id>,
    /// `None` for the first step of a wave. Any other step has one table, and reads these.
    pub inputs: Option<Inputs<Id>>,
    /// When the first table that waits for the step exceeds its lag.
    pub deadline: TimePoint,
    /// The shortest lag among the tables and those downstream.
    pub shortest_lag: Option<Duration>,
    /// Whether a `manual` or suspended table is upstream, whose data may be older than the moment.
    pub is_held_back: bool,
}

impl<Id> Step<Id> {
    pub fn has_changed_input(&self) -> bool {
        self.inputs.as_ref().is_some_and(|inputs| inputs.have_changed)
    }
}

/// The scheduled tables that a step reads, which earlier steps have brought to the moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inputs<Id> {
    pub tables: Vec<Id>,
    pub moment: Moment,
    /// The transactions of those earlier steps.
    pub refreshed_by: Vec<Xid>,
    /// Whether the step must read the tables at exactly the moment. Otherwise a later state will do.
    pub is_exact: bool,
    /// Whether one of the tables is known to have changed.
    pub have_changed: bool,
}

/// What a step has done.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refreshed {
    /// When and under which snapshot the step ran.
    pub moment: Moment,
    /// `None` if the step wrote nothing.
    pub xid: Option<Xid>,
    /// Whether the rows of each of its tables have changed.
    pub has_changed_rows: bool,
}

pub(super) struct Wave {
    pub number: u64,
    pub started_at: TimePoint,
    /// Known once the first step is done.
    pub moment: OnceCell<Moment>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// So many of the table's inputs are not done yet.
    Waiting(usize),
    /// The table's step is ready, or has begun and has no snapshot yet.
    Ready,
    /// The step has its snapshot.
    Reading,
    Done,
}

/// A table's part in a wave. A table is in at most one wave.
pub(super) struct Member {
    pub wave: Rc<Wave>,
    pub stage: Stage,
    pub deadline: TimePoint,
    /// Whether the table, or one downstream in this wave, has several sources. See [`Inputs::is_exact`].
    pub is_exact: bool,
    pub has_changed_input: bool,
    /// When a worker got the step. Only the first table of a step has this.
    pub running_since: Option<TimePoint>,
    pub refreshed_by: Option<Xid>,
}

impl Member {
    pub fn new(wave: &Rc<Wave>, stage: Stage, deadline: TimePoint, is_exact: bool) -> Self {
        let wave = wave.clone();
        Self { wave, stage, deadline, is_exact, has_changed_input: false, running_since: None, refreshed_by: None }
    }

    /// Whether the table's inputs must stay as they are.
    pub fn holds_inputs(&self) -> bool {
        self.is_exact && matches!(self.stage, Stage::Waiting(_) | Stage::Ready)
    }
}
