//! Finds the updates among the rows that a table loses and gains.
//!
//! A change only says that `(7, 'open')` went and `(7, 'paid')` came. If the first column is a key, that is one row,
//! and foreign keys, triggers, publications and streams must see an update. Rows are sorted by a hash of the key, so
//! both halves arrive together. Those that find no partner are tried with the table's next key.

use super::consolidate::{ConsolidatedRow, Consolidator, SortHash};
use super::hash::KeyColumn;
use crate::error::Result;
use crate::pg::ffi::layout::Cells;

/// More rows than this have one hash only if their columns are no key. They are not held in memory, nor paired.
const LARGEST_GROUP: usize = 64;

/// Columns that tell a table's rows apart. A table of at most one row has a key without columns.
#[derive(Clone, Debug, PartialEq)]
pub struct RowKey {
    /// Positions among the table's columns, not counting those that get the time of each write.
    pub columns: Vec<usize>,
    /// True for the key of a `GROUP BY`, and false for a unique index.
    pub matches_nulls: bool,
}

pub(super) enum Paired<'a> {
    Update { old: &'a ConsolidatedRow, new: &'a ConsolidatedRow },
    Alone(&'a ConsolidatedRow),
}

/// Takes the rows of a consolidator that sorts by the key.
pub(super) struct Pairing<'a> {
    consolidator: &'a Consolidator,
    key: &'a RowKey,
    key_columns: Vec<KeyColumn>,
    /// The latest rows, whose keys have the same hash.
    group: Vec<ConsolidatedRow>,
    /// The hash of a group that was too large.
    oversized: Option<SortHash>,
}

impl<'a> Pairing<'a> {
    pub fn new(consolidator: &'a Consolidator, key: &'a RowKey) -> Self {
        let key_columns = key.columns.iter().map(|&index| KeyColumn::of(&consolidator.columns()[index])).collect();
        Self { consolidator, key, key_columns, group: Vec::new(), oversized: None }
    }

    /// # Safety
    /// The row came out of the consolidator.
    pub unsafe fn push(&mut self, row: ConsolidatedRow, visit: &mut impl FnMut(Paired) -> Result<()>) -> Result<()> {
        let hash = self.hash_of(&row);
        if self.oversized == Some(hash) {
            return visit(Paired::Alone(&row));
        }
        if self.group.first().is_some_and(|first| self.hash_of(first) != hash) {
            self.flush(visit)?;
        }
        self.group.push(row);
        if self.group.len() > LARGEST_GROUP {
            self.oversized = Some(hash);
            for row in self.group.drain(..) {
                visit(Paired::Alone(&row))?;
            }
        }
        Ok(())
    }

    /// Visits the rows that are held back. Must be called after the last row.
    pub fn flush(&mut self, visit: &mut impl FnMut(Paired) -> Result<()>) -> Result<()> {
        match &self.group[..] {
            [only] => visit(Paired::Alone(only))?,
            _ => self.pair_group(visit)?,
        }
        self.group.clear();
        Ok(())
    }

    /// A key is updated only if it lost exactly one row and gained exactly one.
    fn pair_group(&self, visit: &mut impl FnMut(Paired) -> Result<()>) -> Result<()> {
        // SAFETY: the rows came out of the consolidator.
        let cells: Vec<Cells> = self.group.iter().map(|row| unsafe { self.consolidator.cells_of(row) }).collect();
        for (index, row) in self.group.iter().enumerate() {
            match self.only_partner(&cells, index) {
                Some(new) if row.weight == -1 && new.weight == 1 => visit(Paired::Update { old: row, new })?,
                // The update is made when the loop is at the old row.
                Some(old) if old.weight == -1 && row.weight == 1 => {}
                _ => visit(Paired::Alone(row))?,
            }
        }
        Ok(())
    }

    /// The other row of the group that has the key of the row at `index`, if there is exactly one.
    fn only_partner(&self, cells: &[Cells], index: usize) -> Option<&ConsolidatedRow> {
        let has_same_key = |&other: &usize| other != index && self.have_same_key(&cells[index], &cells[other]);
        let mut partners = (0..cells.len()).filter(has_same_key);
        match (partners.next(), partners.next()) {
            (Some(only), None) => Some(&self.group[only]),
            _ => None,
        }
    }

    /// With a key of no columns, the consolidator sorts by the whole row, but all rows have the same key.
    fn hash_of(&self, row: &ConsolidatedRow) -> SortHash {
        if self.key.columns.is_empty() { SortHash::default() } else { row.sort_key }
    }

    fn have_same_key(&self, first: &Cells, second: &Cells) -> bool {
        self.key.columns.iter().zip(&self.key_columns).all(|(&index, column)| {
            let can_match = self.key.matches_nulls || first[index].is_some();
            // SAFETY: the cells are of the consolidator's columns.
            can_match && unsafe { column.equal(first[index], second[index]) }
        })
    }
}
