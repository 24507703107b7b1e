//! Writes a change to a table that freshet keeps, as the fewest inserts, updates and deletes.
//!
//! The change is consolidated first, so a row that went and came again is not written. Each row that goes is then
//! found by its `tid` or through the table's index. A row that goes and one that comes make an update if they have the
//! same key. All inserts come last, so that a unique index never holds a row that is about to go.
//!
//! For example, `(7, 'open') −1`, `(7, 'paid') +1`, `(8, 'open') −1` and `(9, 'open') +1` are written as an update of
//! order 7, a delete of order 8, and then an insert of order 9.

use super::consolidate::{ConsolidatedRow, Consolidator};
use super::modify::Modification;
use super::overlay::Overlay;
use super::pairing::{Paired, Pairing, RowKey};
use super::row_set::RowSet;
use super::search::IndexSearch;
use super::table::Table;
use crate::delta::Edit;
use crate::error::{Error, Result};
use crate::pg::backend::activity;
use crate::pg::ffi::layout;
use crate::pg::ffi::memory::Scratch;
use crate::pg::transaction::lock::LockMode;

/// An update counts as one of each.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RowCounts {
    pub inserted: i64,
    pub deleted: i64,
}

impl RowCounts {
    pub fn total(self) -> u64 {
        (self.inserted + self.deleted) as u64
    }
}

impl Table {
    /// Writes only what differs. If the caller `wants_difference`, those rows are returned too, with their weights.
    pub fn write(&self, edit: Edit<&RowSet>, wants_difference: bool) -> Result<(RowCounts, Option<RowSet>)> {
        self.id().lock(LockMode::RowExclusive);
        let sorted_by = match self.row_keys.as_deref() {
            Some([first, ..]) => &first.columns,
            _ => &self.key,
        };
        let consolidator = Consolidator::new(self.columns.clone(), sorted_by);
        let difference = wants_difference.then(|| consolidator.weighted());
        let mut writer = Writer::begin(self, &consolidator);
        match edit {
            // In a first fill nothing can cancel, so the rows need no sorting.
            Edit::Replace { old, new } if !wants_difference && old.count() == 0 => writer.insert_all(new)?,
            _ => {
                consolidator.add_edit(edit)?;
                writer.apply(Changes::of_edit(self, &consolidator, edit, difference.as_ref())?)?;
            }
        }
        Ok((writer.finish()?, difference))
    }

    /// The rows that the edit would insert and delete.
    pub fn consolidate(&self, edit: Edit<&RowSet>) -> Result<Consolidator> {
        let consolidator = Consolidator::new(self.columns.clone(), &self.key);
        consolidator.add_edit(edit)?;
        Ok(consolidator)
    }

    /// As [`Self::write`], but to the overlay. An edit without old rows needs the table [`Self::with_overlay`].
    pub fn preview(
        &self,
        edit: Edit<&RowSet>,
        overlay: &mut Overlay,
        wants_difference: bool,
    ) -> Result<Option<RowSet>> {
        self.check_overlay(overlay);
        let consolidator = self.consolidate(edit)?;
        let difference = wants_difference.then(|| consolidator.weighted());
        Changes::of_edit(self, &consolidator, edit, difference.as_ref())?.for_each(|row| {
            for &place in &row.tids {
                overlay.delete(place);
            }
            for _ in 0..row.weight {
                // SAFETY: the row comes out of the consolidator, which has the overlay's columns.
                unsafe { overlay.insert(&consolidator.cells_of(row), row.image.len()) };
            }
            Ok(())
        })?;
        Ok(difference)
    }
}

/// The consolidated rows that are to be written to a table. The consolidator has the table's columns.
struct Changes<'a> {
    consolidator: &'a Consolidator,
    /// Finds the rows that go, if they did not come with their `tid`s.
    search: Option<IndexSearch<'a>>,
    /// Gets a copy of each row. The consolidator has made this set.
    difference: Option<&'a RowSet>,
}

impl<'a> Changes<'a> {
    fn of_edit(
        table: &'a Table,
        consolidator: &'a Consolidator,
        edit: Edit<&RowSet>,
        difference: Option<&'a RowSet>,
    ) -> Result<Self> {
        let search = match edit {
            Edit::Apply { old: None, .. } => Some(IndexSearch::new(table)?),
            _ => None,
        };
        Ok(Self { consolidator, search, difference })
    }

    /// A row that goes is visited with the `tid` of a stored copy for each unit of its weight.
    fn for_each(mut self, mut visit: impl FnMut(&mut ConsolidatedRow) -> Result<()>) -> Result<()> {
        self.consolidator.drain(|row| {
            let copies_to_delete = (-row.weight).max(0) as usize;
            if copies_to_delete > 0
                && let Some(search) = &mut self.search
            {
                // SAFETY: the consolidator has the table's columns.
                unsafe { search.locate(self.consolidator, row) };
            }
            if row.tids.len() < copies_to_delete {
                return Err(Error::MissingRow);
            }
            row.tids.truncate(copies_to_delete);
            if let Some(difference) = self.difference {
                // SAFETY: the row and the set are the consolidator's own.
                unsafe { self.consolidator.copy_into(row, difference) };
            }
            visit(row)
        })
    }
}

/// Every row that a writer gets has come out of a consolidator with the table's columns.
struct Writer<'a> {
    table: &'a Table,
    consolidator: &'a Consolidator,
    modification: Modification<'a>,
    written: RowCounts,
}

impl<'a> Writer<'a> {
    fn begin(table: &'a Table, consolidator: &'a Consolidator) -> Self {
        Self { table, consolidator, modification: Modification::begin(table), written: RowCounts::default() }
    }

    fn finish(self) -> Result<RowCounts> {
        self.modification.finish()?;
        Ok(self.written)
    }

    fn apply(&mut self, changes: Changes) -> Result<()> {
        let inserts = self.consolidator.weighted();
        match &self.table.row_keys {
            Some(keys) => self.pair_by_keys(changes, keys, &inserts)?,
            None => self.pair_neighbours(changes, &inserts)?,
        }
        self.insert_all(&inserts)
    }

    /// Updates the rows that keep the first of the keys, by which the changes are sorted. The other rows are sorted by
    /// the next key, and tried again.
    fn pair_by_keys(&mut self, changes: Changes, keys: &[RowKey], inserts: &RowSet) -> Result<()> {
        let Some((key, later_keys)) = keys.split_first() else {
            return changes.for_each(|row| self.delete_or_put_off(row, inserts));
        };
        let unpaired = later_keys.first().map(|next| Consolidator::new(self.table.columns.clone(), &next.columns));
        let mut write = |paired: Paired| match (paired, &unpaired) {
            (Paired::Update { old, new }, _) => self.update(old, new),
            (Paired::Alone(row), None) => self.delete_or_put_off(row, inserts),
            (Paired::Alone(row), Some(unpaired)) => {
                // SAFETY: both consolidators have the table's columns.
                unsafe { unpaired.add_again(row) };
                Ok(())
            }
        };
        let mut pairing = Pairing::new(changes.consolidator, key);
        // SAFETY: the rows come out of the pairing's consolidator.
        changes.for_each(|row| unsafe { pairing.push(std::mem::take(row), &mut write) })?;
        Scratch::new().run(|| pairing.flush(&mut write))?;

        let Some(consolidator) = &unpaired else { return Ok(()) };
        self.pair_by_keys(Changes { consolidator, search: None, difference: None }, later_keys, inserts)
    }

    /// Nobody watches a state table, so any row that comes may overwrite one that goes. Within one key, that spares the
    /// index a new entry.
    fn pair_neighbours(&mut self, changes: Changes, inserts: &RowSet) -> Result<()> {
        // The previous row, which may yet find a partner. Its weight is 0 once it has been written.
        let mut previous = ConsolidatedRow::default();
        changes.for_each(|row| {
            let has_same_key = previous.sort_key == row.sort_key || self.table.key.is_empty();
            match (previous.weight, row.weight) {
                (-1, 1) if has_same_key => self.update(&previous, row)?,
                (1, -1) if has_same_key => self.update(row, &previous)?,
                _ => {
                    self.delete_or_put_off(&previous, inserts)?;
                    std::mem::swap(&mut previous, row);
                    return Ok(());
                }
            }
            previous.weight = 0;
            previous.tids.clear();
            Ok(())
        })?;
        Scratch::new().run(|| self.delete_or_put_off(&previous, inserts))
    }

    fn update(&mut self, old: &ConsolidatedRow, new: &ConsolidatedRow) -> Result<()> {
        self.written.deleted += 1;
        self.written.inserted += 1;
        activity::count_row();
        // SAFETY: the images are of the table's columns, and the `tid` is that of a visible row.
        unsafe {
            let before = self.consolidator.cells_of(old);
            let after = self.consolidator.cells_of(new);
            self.modification.update(old.tids[0], &before, &after)
        }
    }

    /// Deletes a row that goes. A row that comes is added to `inserts`, which are written last.
    fn delete_or_put_off(&mut self, row: &ConsolidatedRow, inserts: &RowSet) -> Result<()> {
        if row.weight > 0 {
            // SAFETY: the image is of the table's columns, and the consolidator has made the set.
            unsafe { self.consolidator.copy_into(row, inserts) };
            return Ok(());
        }
        for &tid in &row.tids {
            self.written.deleted += 1;
            activity::count_row();
            // SAFETY: the `tid` is that of a visible row.
            unsafe { self.modification.delete(tid) }?;
        }
        Ok(())
    }

    fn insert_all(&mut self, rows: &RowSet) -> Result<()> {
        self.written.inserted += rows.count() as i64;
        activity::expect_rows(rows.count());
        if self.modification.can_skip_executor() {
            return self.table.load(rows);
        }
        let positions = rows.positions(&self.table.columns)?;
        rows.for_each(|cells| {
            activity::count_row();
            // SAFETY: `positions` has compared the types.
            unsafe { self.modification.insert(&layout::pick(cells, &positions)) }
        })
    }
}

#[cfg(any(test, feature = "pg_test"))]
#[pgrx::pg_schema]
mod tests {
    use super::RowCounts;
    use crate::delta::Edit;
    use crate::error::Error;
    use crate::pg::relation::Relation;
    use crate::pg::transaction;
    use crate::pg::transaction::snapshot::{self, SnapshotKind};
    use crate::rows::table::Table;
    use crate::rows::workspace::{self, Workspace};
    use crate::sql::{QualifiedName, Sql};
    use pgrx::prelude::*;

    const SETUP: &str = "
        CREATE TABLE t (v numeric);
        INSERT INTO t VALUES (1.0), (1.00), (NULL), (NULL);
        CREATE INDEX i ON t (freshet.key_hash(v))";

    fn find(name: &str) -> Option<Relation> {
        Relation::find(&QualifiedName::new("public", name))
    }

    /// Applies weighted rows to the table of [`SETUP`], and gives the counts and the table's rows.
    fn write(change: &str) -> Result<(RowCounts, String), Error> {
        Spi::run(SETUP).unwrap();
        let apply = |workspace: &mut Workspace| {
            let table = Table::open(find("t").unwrap(), &[Some("v".into())], &["v".into()], find("i"))?;
            let rows = workspace.query(&Sql::trusted(format!("SELECT * FROM (VALUES {change}) AS change (v, w)")))?;
            let (written, _) = table.write(Edit::Apply { change: &rows, old: None }, false)?;
            Ok(written)
        };
        let written =
            transaction::in_subtransaction(|| snapshot::with(SnapshotKind::Latest, || workspace::with(None, apply)))?;
        Ok((written, Spi::get_one("SELECT array_agg(v::text ORDER BY v::text)::text FROM t").unwrap().unwrap()))
    }

    #[pg_test]
    fn a_write_takes_one_copy_of_the_identical_row() {
        let done = write("(1.00, -1), (NULL, -1), (2, 1), (3, 1), (3, -1)");
        assert_eq!(done, Ok((RowCounts { inserted: 1, deleted: 2 }, "{1.0,2,NULL}".into())));
    }

    #[pg_test]
    fn deleting_a_row_that_is_only_equal_is_an_error() {
        assert_eq!(write("(1.000, -1)"), Err(Error::MissingRow));
    }
}
