//! What has been measured of a step while its refresh is running.

use super::reads::Holder;
use super::step::Work;
use std::collections::BTreeMap;
use std::time::Duration;

pub type FiguresByStep = BTreeMap<Work, Figures>;

#[derive(Default)]
pub struct Figures {
    pub rows_in: Option<u64>,
    pub rows_out: Option<u64>,
    /// For an operator: whether its rows were computed by themselves, and not within a statement of their reader.
    pub is_computed: bool,
    /// For an operator: whether it has run any statement.
    pub has_run_statement: bool,
    pub(super) has_run_in_parallel: bool,
    pub(super) duration: Option<Duration>,
    pub(super) reads: BTreeMap<Holder, u64>,
    /// Whether some of the rows that a later step has read may have been read for this one.
    pub(super) shares_reads: bool,
    pub(super) parent: Option<Work>,
}

impl Figures {
    pub(super) fn add_time(&mut self, time: Duration) {
        *self.duration.get_or_insert_default() += time;
    }

    pub(super) fn add_reads(&mut self, reads: impl IntoIterator<Item = (Holder, u64)>) {
        for (holder, rows) in reads {
            *self.reads.entry(holder).or_default() += rows;
        }
    }

    pub(super) fn rows_read(&self) -> Option<u64> {
        if self.shares_reads && self.reads.is_empty() { None } else { Some(self.reads.values().sum()) }
    }
}
