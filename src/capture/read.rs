//! Reads a log from a frontier onward, as the active snapshot sees it.

use super::change;
use super::log::Log;
use super::raw::batch::{self, Batch, Commit, Projection};
use crate::error::{Error, Result};
use crate::frontier::{Era, Frontier, Position, Xid};
use crate::pg::backend::time::Timestamp;
use crate::rows::consolidate::Consolidator;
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
    /// When the oldest of it was committed, or what caused it upstream.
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

/// A gap in a column that the reader does not read is none to it.
pub(super) fn gap_in(batch: &Batch, columns: &[String]) -> Option<String> {
    let gap = batch.header.gap.as_ref()?;
    gap.column.as_ref().is_none_or(|column| columns.contains(column)).then(|| gap.reason.clone())
}

impl Log {
    /// For those who hold no lock on a reader, so that the log may be dropped under them. `None` if it was.
    pub fn read_if_exists<T>(self, read: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        self.table().ok().and_then(|table| table.with_share_lock(read)).transpose()
    }

    /// Visits each transaction's batches in order, for as long as `visit` says to go on.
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
                let is_anothers = batch.header.reader.is_some_and(|it| Some(it) != reader);
                is_anothers || frontier.has_passed(batch.header.position) || visit(batch)
            });
            Ok(())
        };
        table.with_share_lock(scan).unwrap_or(Err(Error::Dropped(table.id())))
    }

    /// Those that are for all readers.
    fn pending(self, frontier: &Frontier, visit: impl FnMut(&Batch) -> bool) -> Result<()> {
        self.pending_for(None, frontier, visit)
    }

    /// Costs the same for any backlog.
    pub fn has_pending(self, frontier: &Frontier, columns: &[String]) -> Result<bool> {
        let mut found = false;
        self.pending(frontier, |batch| {
            found = !batch.changes().is_empty() || gap_in(batch, columns).is_some();
            !found
        })?;
        Ok(found)
    }

    pub fn backlog(self, frontier: &Frontier, columns: &[String]) -> Result<Backlog> {
        let (mut backlog, mut last_with_news) = (Backlog::default(), None);
        self.pending(frontier, |batch| {
            let Position { era, xid, .. } = batch.header.position;
            let own = Backlog { changes: batch.changes().len() as u64, gap: gap_in(batch, columns), since: None };
            if !own.is_empty() {
                last_with_news = Some((era, xid));
            }
            let commit = batch.header.commit.filter(|_| last_with_news == Some((era, xid)));
            backlog = std::mem::take(&mut backlog)
                .plus(Backlog { since: commit.map(|it| it.caused_at.unwrap_or(it.at)), ..own });
            true
        })?;
        Ok(backlog)
    }

    /// Each pending transaction, with its commit unless it is this one.
    pub fn pending_transactions(self, frontier: &Frontier) -> Result<BTreeMap<TransactionId, Option<Commit>>> {
        let mut transactions = BTreeMap::new();
        self.pending(frontier, |batch| {
            transactions.insert(transaction_of(batch), batch.header.commit);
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
    /// A row that came and went is left out.
    pub fn net_changes(self, frontier: &Frontier, columns: &[(&str, String)]) -> Result<RowSet> {
        self.net_changes_of(frontier, columns, |_| true)
    }

    /// As [`Self::net_changes`], for some of the pending transactions.
    pub fn net_changes_of(
        self,
        frontier: &Frontier,
        columns: &[(&str, String)],
        is_wanted: impl Fn(TransactionId) -> bool,
    ) -> Result<RowSet> {
        let available = self.source.columns();
        let renamed = |(name, alias): &(&str, String)| {
            let column = available.iter().find(|column| column.name == *name);
            Ok(column.ok_or_else(|| Error::internal(format!("{} lacks the column {name}", self.source)))?.named(alias))
        };
        let wanted: Vec<_> = columns.iter().map(renamed).collect::<Result<_>>()?;
        let projection =
            Projection::new(self.row_type()?, &columns.iter().map(|(name, _)| *name).collect::<Vec<_>>(), &wanted)?;
        let (net, weight, mut has_deletes) =
            (Consolidator::new(wanted, &[]), |code| change::operation(code).weight(), false);
        self.pending(frontier, |batch| {
            has_deletes = batch.changes().into_iter().any(|code| weight(code) < 0);
            !has_deletes
        })?;
        // Where nothing can cancel, the rows need no sorting.
        let inserted = (!has_deletes).then(|| net.weighted());
        self.pending(frontier, |batch| {
            match &inserted {
                _ if !is_wanted(transaction_of(batch)) => {}
                Some(rows) => batch.copy_to(rows, &projection),
                None => batch.add_to(&net, &projection, weight),
            }
            true
        })?;
        inserted.map_or_else(|| net.into_rows(), Ok)
    }

    /// How many changes it holds, whoever has read them.
    pub fn size(self) -> Result<i64> {
        let mut changes = 0;
        batch::scan(self.table()?, &[Position::FIRST..=Position::LAST], |batch| {
            changes += batch.changes().len() as i64;
            true
        });
        Ok(changes)
    }
}
