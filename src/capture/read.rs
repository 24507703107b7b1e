//! Reads a log from a frontier onward, as the active snapshot sees it: how much is pending, and its net change.

use super::change;
use super::log::Log;
use super::raw::batch::{self, Batch, Commit, Projection};
use crate::error::{Error, Result};
use crate::frontier::{Era, Frontier, Position, Xid};
use crate::pg::backend::time::Timestamp;
use crate::rows::net::NetChange;
use crate::rows::row_set::RowSet;
use std::collections::BTreeMap;

pub type TransactionId = (Era, Xid);

pub(super) fn transaction_of(batch: &Batch) -> TransactionId {
    (batch.header.position.era, batch.header.position.xid)
}

/// What a reader has yet to read.
#[derive(Default)]
pub struct Backlog {
    /// An update counts as two.
    pub changes: u64,
    /// Why the log cannot bring the reader up to date.
    pub gap: Option<String>,
    /// When the oldest change was committed. For a change that a refresh made, when its cause upstream was.
    pub since: Option<Timestamp>,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.changes == 0 && self.gap.is_none()
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            changes: self.changes + other.changes,
            gap: self.gap.or(other.gap),
            since: self.since.into_iter().chain(other.since).min(),
        }
    }
}

/// The reason of the batch's gap, unless the gap is in another column than these.
pub(super) fn gap_in(batch: &Batch, columns: &[String]) -> Option<String> {
    let gap = batch.header.gap.as_ref()?;
    match &gap.column {
        Some(column) if !columns.contains(column) => None,
        _ => Some(gap.reason.clone()),
    }
}

impl Log {
    /// For a caller that holds no lock on a reader, so that the log may be dropped at any time. `None` if it was.
    pub fn read_if_exists<T>(self, read: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        let Ok(table) = self.table() else { return Ok(None) };
        table.with_share_lock(read).transpose()
    }

    /// Visits each transaction's batches in order, for as long as `visit` says to go on. A batch that is for one reader
    /// alone is visited only if that is `reader`.
    pub(super) fn pending_for(
        self,
        reader: Option<i32>,
        frontier: &Frontier,
        mut visit: impl FnMut(&Batch) -> bool,
    ) -> Result<()> {
        let table = self.table()?;
        let scan = || {
            self.refuse_older_snapshot(table)?;
            batch::scan(table, &frontier.ahead(), |batch| {
                let is_for_another = batch.header.reader.is_some() && batch.header.reader != reader;
                if is_for_another || frontier.has_passed(batch.header.position) {
                    return true;
                }
                visit(batch)
            });
            Ok(())
        };
        table.with_share_lock(scan).unwrap_or(Err(Error::Dropped(table.id())))
    }

    /// Visits the pending batches that are for all readers.
    fn pending(self, frontier: &Frontier, visit: impl FnMut(&Batch) -> bool) -> Result<()> {
        self.pending_for(None, frontier, visit)
    }

    /// Whether `is_wanted` holds for a pending batch. The search stops at the first.
    fn any_pending(self, frontier: &Frontier, is_wanted: impl Fn(&Batch) -> bool) -> Result<bool> {
        let mut found = false;
        self.pending(frontier, |batch| {
            found = is_wanted(batch);
            !found
        })?;
        Ok(found)
    }

    /// Whether there is a change, or a gap in these columns. Costs the same for any backlog.
    pub fn has_pending(self, frontier: &Frontier, columns: &[String]) -> Result<bool> {
        self.any_pending(frontier, |batch| batch.has_changes() || gap_in(batch, columns).is_some())
    }

    pub fn backlog(self, frontier: &Frontier, columns: &[String]) -> Result<Backlog> {
        let mut backlog = Backlog::default();
        // A transaction's commit is on its last batch, and counts only if one of its batches concerns the reader.
        let mut last_with_news = None;
        self.pending(frontier, |batch| {
            let mut own = Backlog { changes: batch.changes().count() as u64, gap: gap_in(batch, columns), since: None };
            if !own.is_empty() {
                last_with_news = Some(transaction_of(batch));
            }
            if let Some(commit) = batch.header.commit
                && last_with_news == Some(transaction_of(batch))
            {
                own.since = Some(commit.caused_at.unwrap_or(commit.at));
            }
            backlog = std::mem::take(&mut backlog).plus(own);
            true
        })?;
        Ok(backlog)
    }

    /// Each transaction that has pending changes, with its commit unless it is the current transaction.
    pub fn pending_transactions(self, frontier: &Frontier) -> Result<BTreeMap<TransactionId, Option<Commit>>> {
        let mut transactions = BTreeMap::new();
        self.pending(frontier, |batch| {
            // The reader's own last refresh can have left a batch that holds nothing but the commit.
            let transaction = transaction_of(batch);
            if batch.has_changes() || transactions.contains_key(&transaction) {
                transactions.insert(transaction, batch.header.commit);
            }
            true
        })?;
        Ok(transactions)
    }

    /// The columns for which some pending changes have no values.
    pub fn lost_columns(self, frontier: &Frontier) -> Result<Vec<String>> {
        let mut lost = Vec::new();
        self.pending(frontier, |batch| {
            lost.extend(batch.header.gap.as_ref().and_then(|gap| gap.column.clone()));
            true
        })?;
        Ok(lost)
    }

    /// The pending changes to some columns, each given with the name to give it, as rows with weights.
    /// A row that came and went is left out. Also tells how many changes were pending.
    pub fn net_changes(self, frontier: &Frontier, columns: &[(&str, String)]) -> Result<(RowSet, u64)> {
        self.net_changes_of(frontier, columns, |_| true)
    }

    /// As [`Self::net_changes`], for some of the pending transactions.
    pub fn net_changes_of(
        self,
        frontier: &Frontier,
        columns: &[(&str, String)],
        is_wanted: impl Fn(TransactionId) -> bool,
    ) -> Result<(RowSet, u64)> {
        let available = self.source.columns();
        let mut names = Vec::new();
        let mut aliased = Vec::new();
        for (name, alias) in columns {
            let Some(column) = available.iter().find(|column| column.name == *name) else {
                return Err(Error::internal(format!("{} lacks the column {name}", self.source)));
            };
            names.push(*name);
            aliased.push(column.named(alias));
        }
        let projection = Projection::new(self.row_type()?, &names, &aliased)?;

        let mut changes = 0;
        let mut removes_rows = false;
        self.each_batch_of(frontier, &is_wanted, |batch| {
            changes += batch.changes().count() as u64;
            removes_rows = removes_rows || batch.changes().any(|code| change::operation(code).weight() < 0);
            Ok(())
        })?;
        if removes_rows {
            let mut net = NetChange::new(aliased, changes);
            self.each_batch_of(frontier, is_wanted, |batch| batch.add_to(&mut net, &projection))?;
            return Ok((net.into_rows()?, changes));
        }
        // Nothing can cancel, so the rows need not be compared.
        let rows = RowSet::weighted(&aliased);
        self.each_batch_of(frontier, is_wanted, |batch| batch.copy_to(&rows, &projection))?;
        Ok((rows, changes))
    }

    fn each_batch_of(
        self,
        frontier: &Frontier,
        is_wanted: impl Fn(TransactionId) -> bool,
        mut visit: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        self.pending(frontier, |batch| {
            if is_wanted(transaction_of(batch)) {
                outcome = visit(batch);
            }
            outcome.is_ok()
        })?;
        outcome
    }

    /// How many changes the log holds, whoever has read them.
    pub fn size(self) -> Result<i64> {
        let mut changes = 0;
        batch::scan(self.table()?, &[Position::FIRST..=Position::LAST], |batch| {
            changes += batch.changes().count() as i64;
            true
        });
        Ok(changes)
    }
}
