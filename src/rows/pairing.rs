//! Finds the updates among the rows that a table loses and gains.
//!
//! A change only says that `(7, 'open')` went and `(7, 'paid')` came. If the first column is a key, that is one row,
//! and foreign keys, triggers, publications and streams must see an update. Rows are sorted by a hash of the key, so
//! both halves arrive together. Those that find no partner are tried with the table's next key.

use super::consolidate::{ConsolidatedRow, Consolidator};
use super::hash::KeyColumn;
use crate::error::Result;
use crate::pg::ffi::layout::Cells;

/// More rows than this have one hash only if their columns are no key. They are not held in memory, nor paired.
const LARGEST_GROUP: usize = 64;

/// Columns that tell a table's rows apart. A table of at most one row has a key without columns.
#[derive(Clone, Debug, PartialEq)]
pub struct RowKey {
    /// Positions among the table's columns, not counting its stamps.
    pub columns: Vec<usize>,
    /// True for the key of a `GROUP BY`, and false for a unique index.
    pub matches_nulls: bool,
}

pub enum Paired<'a> {
    Update { old: &'a ConsolidatedRow, new: &'a ConsolidatedRow },
    Alone(&'a ConsolidatedRow),
}

/// Takes the rows of a net that is sorted by the key.
pub struct Pairing<'a> {
    net: &'a Consolidator,
    key: &'a RowKey,
    types: Vec<KeyColumn>,
    /// The latest rows, whose keys have the same hash.
    group: Vec<ConsolidatedRow>,
    /// The hash of a group that was too large.
    oversized: Option<[u8; 8]>,
}

impl<'a> Pairing<'a> {
    pub fn new(net: &'a Consolidator, key: &'a RowKey) -> Self {
        let types = key.columns.iter().map(|&index| net.columns[index].key_column()).collect();
        Self { net, key, types, group: Vec::new(), oversized: None }
    }

    pub fn push(&mut self, row: ConsolidatedRow, visit: &mut impl FnMut(Paired) -> Result<()>) -> Result<()> {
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
            self.group.drain(..).try_for_each(|row| visit(Paired::Alone(&row)))?;
        }
        Ok(())
    }

    /// Must be called after the last row. A key is an update only if it lost exactly one row and gained exactly one.
    pub fn flush(&mut self, visit: &mut impl FnMut(Paired) -> Result<()>) -> Result<()> {
        if let [only] = &self.group[..] {
            visit(Paired::Alone(only))?;
            self.group.clear();
            return Ok(());
        }
        // SAFETY: the images are the net's.
        let cells: Vec<Cells> = self.group.iter().map(|row| unsafe { self.net.layout.cells(&row.image) }).collect();
        for (index, row) in self.group.iter().enumerate() {
            let others = (0..cells.len()).filter(|&other| other != index);
            let mut namesakes = others.filter(|&other| self.have_same_key(&cells[index], &cells[other]));
            let partner = match (namesakes.next(), namesakes.next()) {
                (Some(only), None) => Some(&self.group[only]),
                _ => None,
            };
            match partner {
                Some(new) if (row.weight, new.weight) == (-1, 1) => visit(Paired::Update { old: row, new })?,
                // The old row's turn makes the update.
                Some(old) if (old.weight, row.weight) == (-1, 1) => {}
                _ => visit(Paired::Alone(row))?,
            }
        }
        self.group.clear();
        Ok(())
    }

    /// A net without a key sorts by the whole row, but all its rows have the same key.
    fn hash_of(&self, row: &ConsolidatedRow) -> [u8; 8] {
        if self.key.columns.is_empty() { [0; 8] } else { row.head }
    }

    fn have_same_key(&self, first: &Cells, second: &Cells) -> bool {
        self.key.columns.iter().zip(&self.types).all(|(&index, column)| {
            let can_match = self.key.matches_nulls || first[index].is_some();
            // SAFETY: the cells are of the net's columns.
            can_match && unsafe { column.equal(first[index], second[index]) }
        })
    }
}
