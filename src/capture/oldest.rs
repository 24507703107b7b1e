//! The age of a reader's backlog, for monitoring. The cost does not grow with the backlog, and nothing here waits.

use super::log::Log;
use super::raw::batch::{self, Commit};
use super::read::gap_in;
use crate::error::Result;
use crate::frontier::{Frontier, Position};
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use std::ops::RangeInclusive;

/// A log is in the order in which its transactions began to write. The first to commit is among the first few, unless
/// more than this many long ones overlap.
const MOST_TRANSACTIONS: usize = 16;

impl Log {
    /// `None` if DDL has locked the log, or has dropped it.
    pub fn read_unless_locked<T>(self, read: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        let Ok(table) = self.table() else { return Ok(None) };
        let with_indexes = || Relation::unless_locked(&table.all_indexes(), read);
        Relation::unless_locked(&[table], with_indexes).flatten().transpose()
    }

    /// When the oldest pending change was committed. For a change that a refresh made, when its cause upstream was.
    pub fn oldest_pending(self, frontier: &Frontier, columns: &[String]) -> Result<Option<Timestamp>> {
        let table = self.table()?;
        let mut commits = Vec::new();
        for range in frontier.ahead() {
            commits.extend(first_commits(table, range, frontier, columns));
        }
        Ok(commits.iter().map(|commit| commit.caused_at.unwrap_or(commit.at)).min())
    }
}

/// The commits of the first transactions in the range that concern the reader.
fn first_commits(
    table: Relation,
    mut range: RangeInclusive<Position>,
    frontier: &Frontier,
    columns: &[String],
) -> Vec<Commit> {
    let mut commits = Vec::new();
    while !range.is_empty() && commits.len() < MOST_TRANSACTIONS {
        let mut long_transaction = None;
        batch::scan(table, std::slice::from_ref(&range), |batch| {
            let is_pending = batch.header.reader.is_none() && !frontier.has_passed(batch.header.position);
            if is_pending && (batch.has_changes() || gap_in(batch, columns).is_some()) {
                match batch.header.commit {
                    Some(commit) => commits.push(commit),
                    None => long_transaction = Some(batch.header.position),
                }
            }
            long_transaction.is_none() && commits.len() < MOST_TRANSACTIONS
        });
        // The commit is on the transaction's last batch, and those between need not be read.
        let Some(position) = long_transaction else { break };
        commits.extend(batch::commit_of(table, position));
        range = Position { xid: position.xid + 1, ordinal: 0, ..position }..=*range.end();
    }
    commits
}
