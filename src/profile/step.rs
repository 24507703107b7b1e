//! The profile of a finished refresh. These types are stored, so a variant may only be appended.

use crate::error::{Error, Result};
use crate::plan::NodeId;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// What a step does. A profile lists its steps in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Work {
    /// All that was done before an error made the refresh try another way.
    Abandoned,
    /// Reading a history's log.
    Changes,
    /// Running a whole query that has no plan, or reading a history's source.
    Query,
    Operator(NodeId),
    /// Keeping changes away from immutable rows.
    Screen,
    /// Writing the query's rows to the table. For a snapshot, that is its copy of the source.
    Write,
    Compare,
    WriteVersions,
    /// Filling the arrangement of this node.
    Arrangement(NodeId),
    /// Building indexes on the table of this name.
    Index(String),
    Analyze,
    /// What the profile itself costs.
    Measuring,
    /// All that is no other step.
    Rest,
    /// Waiting for the shards, and writing their changes to the copies.
    Pull,
}

impl Work {
    /// Whether rows pass through the step on their way from the sources to the table.
    pub(super) fn passes_rows_on(&self) -> bool {
        (Self::Changes..=Self::WriteVersions).contains(self)
    }

    /// `operators` has the text of each node. What follows a colon is not for every reader.
    pub fn describe(&self, operators: &[String]) -> String {
        match self {
            Self::Abandoned => "try a way that raised an error".into(),
            Self::Changes => "read the pending changes".into(),
            Self::Query => "run the query".into(),
            Self::Operator(id) => operators.get(*id).cloned().unwrap_or_else(|| format!("#{id}")),
            Self::Pull => "pull the shards".into(),
            Self::Screen => "protect the immutable rows".into(),
            Self::Write => "write the rows that differ".into(),
            Self::Compare => "compare with the latest versions".into(),
            Self::WriteVersions => "write the versions".into(),
            Self::Arrangement(id) => match operators.get(*id) {
                Some(operator) => format!("fill a store for {operator}"),
                None => format!("fill a store for #{id}"),
            },
            Self::Index(table) => format!("build an index: {table}"),
            Self::Analyze => "gather statistics".into(),
            Self::Measuring => "keep this profile".into(),
            Self::Rest => "start and finish the refresh".into(),
        }
    }
}

/// A figure is `None` if it could not be measured apart from that of another step.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub work: Work,
    /// The position of the step that takes this one's rows, or that needed it.
    pub parent: Option<usize>,
    pub rows_in: Option<u64>,
    pub rows_out: Option<u64>,
    pub rows_read: Option<u64>,
    pub microseconds: Option<u64>,
    /// Parallel workers count the rows that they read for themselves, so `rows_read` lacks those.
    pub has_run_in_parallel: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub steps: Vec<Step>,
}

impl Profile {
    /// `None` if the server counts no rows.
    pub fn rows_read(&self) -> Option<i64> {
        self.steps.iter().filter_map(|step| step.rows_read).reduce(|sum, rows| sum + rows).map(|sum| sum as i64)
    }

    /// Counts some time towards what the profile itself has cost.
    pub fn add_own_cost(&mut self, time: Duration) {
        if let Some(step) = self.steps.iter_mut().find(|step| step.work == Work::Measuring) {
            *step.microseconds.get_or_insert(0) += time.as_micros() as u64;
        }
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        postcard::to_extend(self, Vec::new())
            .map_err(|error| Error::internal(format!("a profile cannot be stored: {error}")))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map_err(|error| Error::internal(format!("a profile cannot be read: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_stays_the_same() {
        let step = |work, parent| Step {
            work,
            parent,
            rows_in: Some(40),
            rows_out: None,
            rows_read: Some(0),
            microseconds: Some(300),
            has_run_in_parallel: false,
        };
        let profile = Profile { steps: vec![step(Work::Operator(2), Some(1)), step(Work::Rest, None)] };
        let figures = [1, 40, 0, 1, 0, 1, 172, 2, 0];
        let stored = [&[2, 3, 2, 1, 1][..], &figures, &[12, 0], &figures].concat();
        assert_eq!(profile.encode().unwrap(), stored);
        assert_eq!(Profile::decode(&stored).unwrap(), profile);
    }
}
