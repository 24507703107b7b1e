//! Reads the committed changes in a log one by one, each with its transaction's commit.

use super::change::{self, Operation};
use super::log::Log;
use super::raw::batch::{self, Batch, Commit, Projection};
use super::raw::changes::{Marks, Origin};
use crate::catalog;
use crate::error::{Error, Result};
use crate::frontier::{Frontier, Position};
use crate::pg::relation::Column;
use crate::pg::transaction;
use crate::rows::values::Values;

/// How many batches are searched for a kind of change before it is taken to be there.
const SEARCHED_BATCHES: usize = 100;

/// What a reader of committed transactions has yet to read, as the active snapshot sees it.
pub struct Unread<'a> {
    pub log: Log,
    /// The id under which it may have initial rows.
    pub reader: i32,
    pub frontier: &'a Frontier,
}

impl Unread<'_> {
    /// Visits the initial rows, then each transaction's batches in order, for as long as `visit` says to go on.
    pub(super) fn batches_with_own(&self, mut visit: impl FnMut(&Batch) -> bool) -> Result<()> {
        let mut going = true;
        self.log.initial_rows(self.reader, |batch| {
            going = visit(batch);
            going
        })?;
        self.log.pending_for(Some(self.reader), self.frontier, |batch| going && visit(batch))
    }

    /// Leaves out this transaction's.
    fn batches(&self, mut visit: impl FnMut(&Batch) -> bool) -> Result<()> {
        let own = transaction::xid_if_any().zip(Some(catalog::era()?));
        self.batches_with_own(|batch| {
            own == Some((batch.header.position.xid, batch.header.position.era)) || visit(batch)
        })
    }

    /// Whether there is not even a batch without changes.
    pub fn is_empty(&self) -> Result<bool> {
        let mut is_empty = true;
        self.batches(|_| {
            is_empty = false;
            false
        })?;
        Ok(is_empty)
    }

    /// False only if there is no such change and no gap in the columns. Costs the same for any backlog.
    pub fn may_have(&self, columns: &[String], wanted: impl Fn(Operation, Marks) -> bool) -> Result<bool> {
        let (mut found, mut searched) = (false, 0);
        self.batches(|batch| {
            searched += 1;
            found = searched > SEARCHED_BATCHES
                || super::read::gap_in(batch, columns).is_some()
                || batch.changes().into_iter().any(|code| wanted(change::operation(code), change::marks(code)));
            !found
        })?;
        Ok(found)
    }

    /// Whether there is anything but inserts.
    pub fn removes_rows(&self) -> Result<bool> {
        let mut found = false;
        self.batches(|batch| {
            found = batch.changes().into_iter().any(|code| change::operation(code) != Operation::Insert);
            !found
        })?;
        Ok(found)
    }

    /// Transactions come whole, but not in the order of their commits. What `visit` allocates is soon freed.
    pub fn replay(
        &self,
        columns: &[Column],
        mut visit: impl FnMut(Operation, Origin, &Values) -> Result<()>,
    ) -> Result<()> {
        self.replay_marked(columns, |operation, origin, _, row| visit(operation, origin, row))
    }

    /// As [`Self::replay`], with each change's marks.
    pub fn replay_marked(
        &self,
        columns: &[Column],
        mut visit: impl FnMut(Operation, Origin, Marks, &Values) -> Result<()>,
    ) -> Result<()> {
        let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        let projection = Projection::new(self.log.row_type()?, &names, columns)?;
        let (mut known, mut outcome) = (None, Ok(()));
        let mut replay = |batch: &Batch| {
            let Position { era, xid, .. } = batch.header.position;
            let commit = match known {
                Some((transaction, commit)) if transaction == (era, xid) => commit,
                _ => known.insert(((era, xid), self.commit_of(batch)?)).1,
            };
            let (version, committed_at) = (change::version(era, commit.lsn), commit.at);
            batch.rows(&projection).try_for_each(|(code, row)| {
                let origin = Origin { version, sequence: change::sequence(code), committed_at };
                visit(change::operation(code), origin, change::marks(code), &row)
            })
        };
        self.batches(|batch| {
            outcome = replay(batch);
            outcome.is_ok()
        })?;
        outcome
    }

    /// It is on the transaction's last batch.
    fn commit_of(&self, batch: &Batch) -> Result<Commit> {
        let (first, mut commit) = (batch.header.position, batch.header.commit);
        if commit.is_none() {
            batch::scan(self.log.table()?, &[first..=Position { ordinal: i64::MAX, ..first }], |later| {
                commit = later.header.commit;
                commit.is_none()
            });
        }
        commit.ok_or_else(|| Error::internal(format!("the log of {} lacks a commit", self.log.source)))
    }
}
