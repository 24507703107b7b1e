//! Logs what DDL does to a source's rows as the row changes that it is. The tables that it reads must be locked
//! against writers.

use super::change::{self, Operation};
use super::log::Log;
use super::raw::batch::{Batch, Projection};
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

/// DDL is not held up by more rows than this for tables that may be recomputed instead.
const FEW_ROWS: f64 = 100_000.0;

/// Past this many, every row is taken to have changes in the log.
const MOST_REMEMBERED: usize = 1 << 22;

/// Logs a row that went, a row that came, or both as an update: for one reader, or else for all.
type Append<'a> = &'a dyn Fn(Option<i32>, [Option<&Values>; 2]);

impl Log {
    /// For a change to a row that the log cannot hold. It is refused if a reader would lose it for good.
    pub(super) fn miss_large_row(self) -> Result<()> {
        let megabytes = LARGEST_ROW >> 20;
        if readers::any_needs_every_change(self.id)? {
            return Err(Error::RowTooLarge { table: self.source.to_string(), megabytes });
        }
        self.mark_gap(&format!("had a change to a row of over {megabytes} MB"), None);
        Ok(())
    }

    fn log_rows(self, find: impl FnOnce(&SourceColumns, Append) -> Result<Result<(), TooLarge>>) -> Result<()> {
        self.log_marked_rows(Marks::default(), find)
    }

    fn log_marked_rows(
        self,
        marks: Marks,
        find: impl FnOnce(&SourceColumns, Append) -> Result<Result<(), TooLarge>>,
    ) -> Result<()> {
        let (shape, target) = (SourceColumns::new(self.logged()?), self.target()?);
        let (pack, is_whole) = (shape.packer(self.source, self.row_type()?), std::cell::Cell::new(true));
        let append = |reader, rows: [Option<&Values>; 2]| {
            let operations = match rows {
                [Some(_), Some(_)] => [Operation::UpdateBefore, Operation::UpdateAfter],
                _ => [Operation::Delete, Operation::Insert],
            };
            let present = operations.into_iter().zip(rows).filter_map(|(operation, row)| Some((operation, row?)));
            match present.map(|(operation, row)| Ok((operation, pack(row)?))).collect::<Result<Vec<_>, TooLarge>>() {
                Ok(change) => _ = write::append(LogTarget { reader, ..target }, marks, change),
                Err(TooLarge) => is_whole.set(false),
            }
        };
        if find(&shape, &append)?.is_err() || !is_whole.get() {
            return self.miss_large_row();
        }
        Ok(())
    }

    /// Logs the rows of a partition as inserted if it `came`, and else as deleted.
    pub fn log_partition(self, partition: Relation, came: bool) -> Result<()> {
        let is_worthwhile = readers::any_insists_on_rows(self.id)? || partition.estimated_rows() <= FEW_ROWS;
        if !is_worthwhile || !partition.tree().iter().all(|part| part.is_permanent_user_table()) {
            self.mark_gap(if came { "gained a partition" } else { "lost a partition" }, None);
            return Ok(());
        }
        self.log_rows(|shape, append| {
            Ok(shape.rows(partition, |row| {
                append(None, if came { [None, Some(&row)] } else { [Some(&row), None] });
                Ok(())
            }))
        })
    }

    /// Whether DDL can read all the source's rows without holding up its users for long.
    pub fn has_small_source(self) -> bool {
        self.source.estimated_rows() <= FEW_ROWS
    }

    /// Logs that these columns, which the log has NULL for so far, have values in every row.
    pub fn log_filled(self, filled: &[String]) -> Result<()> {
        self.log_rows(|shape, append| Ok(self.each_filled(shape, filled, |rows| append(None, rows.map(Some)))))
    }

    /// As [`Self::log_filled`], for each of these readers alone, and only in the rows that it has yet to see come.
    /// Later changes would not cancel those otherwise. The readers in `in_all_rows` get every row.
    pub fn log_filled_for(self, readers: &[Unread], in_all_rows: &[i32], filled: &[String]) -> Result<()> {
        write::flush();
        self.log_rows(|shape, append| {
            let columns = self.logged()?;
            let names: Vec<&str> = columns.iter().map(|it| it.name.as_str()).collect();
            let (projection, mut awaited) = (Projection::new(self.row_type()?, &names, &columns)?, Vec::new());
            for unread in readers {
                if in_all_rows.contains(&unread.reader) {
                    awaited.push((unread.reader, None));
                    continue;
                }
                let mut copies = HashMap::<u64, u64>::new();
                let count = |batch: &Batch| {
                    for (_, row) in batch.rows(&projection).filter(|(code, _)| change::operation(*code).weight() > 0) {
                        *copies.entry(shape.hash(&shape.without(&row, |name| filled.contains(name)))).or_default() += 1;
                    }
                    copies.len() <= MOST_REMEMBERED
                };
                snapshot::with(SnapshotKind::Latest, || unread.batches_with_own(count))?;
                if !copies.is_empty() {
                    awaited.push((unread.reader, (copies.len() <= MOST_REMEMBERED).then_some(copies)));
                }
            }
            if awaited.is_empty() {
                return Ok(Ok(()));
            }
            Ok(self.each_filled(shape, filled, |[before, after]| {
                let hash = shape.hash(before);
                for (reader, copies) in &mut awaited {
                    let take = |left: &mut u64| std::mem::replace(left, left.saturating_sub(1)) > 0;
                    if copies.as_mut().is_none_or(|it| it.get_mut(&hash).is_some_and(take)) {
                        append(Some(*reader), [Some(before), Some(after)]);
                    }
                }
            }))
        })
    }

    /// Visits each row that has a value in one of these columns, without those values and with them.
    fn each_filled(
        self,
        shape: &SourceColumns,
        filled: &[String],
        mut visit: impl FnMut([&Values; 2]),
    ) -> Result<(), TooLarge> {
        shape.rows(self.source, |row| {
            let before = shape.without(&row, |name| filled.contains(name));
            if !before.has_nulls_of(&row) {
                visit([&before, &row]);
            }
            Ok(())
        })
    }

    /// Makes it the log of another table, and moves its triggers there.
    pub fn move_to(self, source: Relation) -> Result<Self> {
        let moved = Self { source, ..self };
        // One may be a partition of the other, where dropped triggers would count as a gap.
        let unwatch = || self.source.tree().into_iter().try_for_each(|part| self.remove_triggers(part));
        logs::replace(logs::Entry { id: self.id, source }, unwatch)?;
        moved.watch(&source.tree()).map(|()| moved)
    }

    /// Logs how the source differs from the table that it took the place of. Rows of one key make an update.
    pub fn log_difference(self, old: Relation, key: &[String]) -> Result<()> {
        self.log_marked_rows(Marks { is_restated: true, ..Marks::default() }, |shape, append| {
            shape.difference([old, self.source], key, |rows| append(None, rows.each_ref().map(Option::as_ref)))
        })
    }
}
