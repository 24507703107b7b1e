//! Logs what DDL does to a source's rows as the row changes that it amounts to. No trigger fires for such DDL, so the
//! tables are read. They must be locked against writers.

use super::change::{self, Operation};
use super::log::Log;
use super::raw::batch::{Packed, Projection};
use super::raw::changes::Marks;
use super::raw::packer::{LARGEST_ROW, TooLarge};
use super::raw::table_scan::SourceColumns;
use super::replay::Unread;
use super::write::{self, LogTarget};
use crate::catalog::{logs, readers};
use crate::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::rows::values::Values;
use std::collections::HashMap;

/// DDL is not held up by more rows than this for readers that can do without them.
const FEW_ROWS: f64 = 100_000.0;

/// If a reader awaits more distinct rows than this, it is taken to await every row.
const MOST_REMEMBERED: usize = 1 << 22;

#[derive(Clone, Copy)]
pub enum PartitionChange {
    Gained,
    Lost,
}

/// Writes changes to a log, from rows that have the log's columns.
struct RowLogger<Pack> {
    log: Log,
    target: LogTarget,
    marks: Marks,
    pack: Pack,
    has_missed_row: bool,
}

impl<Pack: Fn(&Values) -> Result<Packed, TooLarge>> RowLogger<Pack> {
    fn new(log: Log, pack: Pack) -> Result<Self> {
        Ok(Self { log, target: log.target()?, marks: Marks::default(), pack, has_missed_row: false })
    }

    /// Logs a row that went, a row that came, or both as an update. Without a `reader`, the change is for all.
    fn append(&mut self, reader: Option<i32>, old: Option<&Values>, new: Option<&Values>) {
        let halves = match (old, new) {
            (Some(_), Some(_)) => [(Operation::UpdateBefore, old), (Operation::UpdateAfter, new)],
            _ => [(Operation::Delete, old), (Operation::Insert, new)],
        };
        let mut change = Vec::new();
        for (operation, row) in halves {
            match row.map(&self.pack) {
                Some(Ok(packed)) => change.push((operation, packed)),
                Some(Err(TooLarge)) => {
                    self.has_missed_row = true;
                    return;
                }
                None => {}
            }
        }
        write::append(LogTarget { reader, ..self.target }, self.marks, change);
    }

    /// `scan` is the outcome of reading the table.
    fn finish(self, scan: Result<(), TooLarge>) -> Result<()> {
        if scan.is_err() || self.has_missed_row { self.log.miss_large_row() } else { Ok(()) }
    }
}

/// The rows of the source that a reader has yet to see come.
enum Awaited {
    All,
    /// How many copies there are of each row, by its hash.
    Some(HashMap<u64, u64>),
}

impl Awaited {
    /// Counts one copy of the row off, and tells whether there was one.
    fn take(&mut self, row: u64) -> bool {
        let Self::Some(copies) = self else { return true };
        match copies.get_mut(&row) {
            Some(left) if *left > 0 => {
                *left -= 1;
                true
            }
            _ => false,
        }
    }
}

impl Log {
    /// For a change to a row that the log cannot hold. The change is refused if a reader would lose it for good.
    pub(super) fn miss_large_row(self) -> Result<()> {
        let megabytes = LARGEST_ROW >> 20;
        if readers::any_needs_every_change(self.id)? {
            return Err(Error::RowTooLarge { table: self.source.to_string(), megabytes });
        }
        self.mark_gap(&format!("had a change to a row of over {megabytes} MB"), None);
        Ok(())
    }

    /// Whether DDL can read all the source's rows without holding up its users for long.
    pub fn has_small_source(self) -> bool {
        self.source.estimated_rows() <= FEW_ROWS
    }

    /// Logs the rows of a partition as inserted or as deleted, or else a gap.
    pub fn log_partition(self, partition: Relation, change: PartitionChange) -> Result<()> {
        let is_worthwhile = readers::any_insists_on_rows(self.id)? || partition.estimated_rows() <= FEW_ROWS;
        if !is_worthwhile || !partition.tree().iter().all(|part| part.is_permanent_user_table()) {
            match change {
                PartitionChange::Gained => self.mark_gap("gained a partition", None),
                PartitionChange::Lost => self.mark_gap("lost a partition", None),
            }
            return Ok(());
        }
        let shape = SourceColumns::new(self.logged()?);
        let mut logger = RowLogger::new(self, shape.packer(self.source, self.row_type()?))?;
        let scan = shape.rows(partition, |row| {
            match change {
                PartitionChange::Gained => logger.append(None, None, Some(&row)),
                PartitionChange::Lost => logger.append(None, Some(&row), None),
            }
            Ok(())
        });
        logger.finish(scan)
    }

    /// Logs for all readers that these columns, which the log has NULL for so far, have got their values.
    pub fn log_filled(self, filled: &[String]) -> Result<()> {
        let shape = SourceColumns::new(self.logged()?);
        let mut logger = RowLogger::new(self, shape.packer(self.source, self.row_type()?))?;
        let scan = self.each_filled(&shape, filled, |before, after| logger.append(None, Some(before), Some(after)));
        logger.finish(scan)
    }

    /// As [`Self::log_filled`], for each of these readers alone, and only in the rows that it has yet to see come.
    /// Later changes would not cancel those otherwise. The readers in `wanting_all_rows` get every row.
    pub fn log_filled_for(self, readers: &[Unread], wanting_all_rows: &[i32], filled: &[String]) -> Result<()> {
        write::flush();
        let shape = SourceColumns::new(self.logged()?);
        let mut addressees = Vec::new();
        for unread in readers {
            if wanting_all_rows.contains(&unread.reader) {
                addressees.push((unread.reader, Awaited::All));
            } else if let Some(awaited) = self.awaited_rows(unread, &shape, filled)? {
                addressees.push((unread.reader, awaited));
            }
        }
        if addressees.is_empty() {
            return Ok(());
        }
        let mut logger = RowLogger::new(self, shape.packer(self.source, self.row_type()?))?;
        let scan = self.each_filled(&shape, filled, |before, after| {
            let hash = shape.hash(before);
            for (reader, awaited) in &mut addressees {
                if awaited.take(hash) {
                    logger.append(Some(*reader), Some(before), Some(after));
                }
            }
        });
        logger.finish(scan)
    }

    /// The rows that the reader's pending changes add, hashed without the `filled` columns. `None` if there are none.
    fn awaited_rows(self, unread: &Unread, shape: &SourceColumns, filled: &[String]) -> Result<Option<Awaited>> {
        let columns = self.logged()?;
        let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        let projection = Projection::new(self.row_type()?, &names, &columns)?;
        let mut copies = HashMap::new();
        let mut outcome = Ok(());
        snapshot::with(SnapshotKind::Latest, || {
            unread.batches_with_own(|batch| {
                outcome = batch.each_row(&projection, |code, row| {
                    if change::operation(code).weight() > 0 {
                        let hash = shape.hash(&shape.without(row, |name| filled.contains(name)));
                        *copies.entry(hash).or_default() += 1;
                    }
                    Ok(())
                });
                outcome.is_ok() && copies.len() <= MOST_REMEMBERED
            })
        })?;
        outcome?;
        Ok(match copies.len() {
            0 => None,
            1..=MOST_REMEMBERED => Some(Awaited::Some(copies)),
            _ => Some(Awaited::All),
        })
    }

    /// Visits each row that has a value in one of these columns, without those values and with them.
    fn each_filled(
        self,
        shape: &SourceColumns,
        filled: &[String],
        mut visit: impl FnMut(&Values, &Values),
    ) -> Result<(), TooLarge> {
        shape.rows(self.source, |row| {
            let before = shape.without(&row, |name| filled.contains(name));
            if !before.has_nulls_of(&row) {
                visit(&before, &row);
            }
            Ok(())
        })
    }

    /// Makes this the log of another table, and moves its triggers there.
    pub fn move_to(self, source: Relation) -> Result<Self> {
        // The log has no source while the old triggers go. One table may be a partition of the other, and dropped
        // triggers would then count as a gap.
        logs::replace(logs::Entry { id: self.id, source }, || self.remove_triggers(&self.source.tree()))?;
        let moved = Self { source, ..self };
        moved.watch(&source.tree())?;
        Ok(moved)
    }

    /// Logs how the source differs from the table that it took the place of. Rows of one key make an update.
    pub fn log_difference(self, old_source: Relation, key: &[String]) -> Result<()> {
        let shape = SourceColumns::new(self.logged()?);
        let mut logger = RowLogger::new(self, shape.packer(self.source, self.row_type()?))?;
        logger.marks.is_restated = true;
        let scan = shape
            .difference([old_source, self.source], key, |[old, new]| logger.append(None, old.as_ref(), new.as_ref()))?;
        logger.finish(scan)
    }
}
