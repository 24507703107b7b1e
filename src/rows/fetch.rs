//! Reads the rows of a table that freshet keeps into a set of rows, each with its `tid`.

use super::hash::KeyColumn;
use super::row_set::RowSet;
use super::search::IndexSearch;
use super::table::Table;
use super::tid::{TID_COLUMN, Tid};
use crate::error::Result;
use crate::pg::ffi::layout::{self, Cell, Cells};
use crate::pg::ffi::memory::Scratch;
use pgrx::pg_sys;

impl Table {
    /// The rows that have one of the keys. Without keys, or if the table has no key, all rows.
    pub fn fetch(&self, keys: Option<&RowSet>) -> Result<RowSet> {
        let rows = self.no_rows();
        let keep = |cells: Cells, tid: Tid| {
            // SAFETY: the cells are of the table's columns.
            unsafe { rows.push_with_tid(cells, tid) };
            true
        };
        match keys {
            Some(keys) if !self.key.is_empty() => {
                let positions = keys.positions(self.columns_at(&self.key))?;
                // An index scan does not free all that it allocates, and a loop fetches in every round.
                Scratch::new().run(|| {
                    let mut search = IndexSearch::new(self)?;
                    keys.for_each(|cells| {
                        // SAFETY: `positions` has compared the types.
                        unsafe { search.find(&layout::pick(cells, &positions), keep) };
                        Ok(())
                    })
                })?;
            }
            _ => self.scan(keep),
        }
        Ok(rows)
    }

    /// Works like [`Self::fetch`], for a table that has at most one row for each key. The search for a key ends at
    /// that row, and so passes by its dead versions.
    pub fn fetch_one_each(&self, keys: &RowSet) -> Result<RowSet> {
        let rows = self.no_rows();
        let positions = keys.positions(self.columns_at(&self.key))?;
        let mut search = IndexSearch::new(self)?;
        // SAFETY: `positions` has compared the types, and the rows that are found have the table's columns.
        keys.for_each(|cells| unsafe {
            search.find_newest_first(&layout::pick(cells, &positions), |stored, tid| {
                rows.push_with_tid(stored, tid);
                false
            });
            Ok(())
        })?;
        Ok(rows)
    }

    /// A left join of the rows to the table. The rows have some of the table's columns, the key among them. Each gets
    /// the other columns and the `tid` of the stored row that matches it, or else NULLs.
    ///
    /// A stored row matches if its key is equal and its other shared columns are identical. Where a key can be equal
    /// without being identical, one of those columns tells the difference.
    pub fn complete(&self, rows: &RowSet) -> Result<RowSet> {
        let is_shared = |&position: &usize| rows.layout().position(&self.columns[position].name).is_some();
        let (mut compared, missing): (Vec<usize>, Vec<usize>) = (0..self.columns.len()).partition(is_shared);
        compared.retain(|position| !self.key.contains(position));
        let key_in_rows = rows.positions(self.columns_at(&self.key))?;
        let compared_in_rows = rows.positions(self.columns_at(&compared))?;
        let comparisons: Vec<KeyColumn> = self.columns_at(&compared).map(KeyColumn::of).collect();
        let is_match = |stored: &[Cell], given: &[Cell]| {
            (0..compared.len()).all(|index| {
                // SAFETY: `positions` has compared the types.
                unsafe { comparisons[index].identical(stored[compared[index]], given[compared_in_rows[index]]) }
            })
        };

        let mut columns = rows.all_columns();
        columns.extend(self.columns_at(&missing).cloned());
        let completed = RowSet::with_extra(&columns, TID_COLUMN, pg_sys::TIDOID);
        let mut search = IndexSearch::new(self)?;
        // SAFETY: `positions` has compared the key's types, and each row that is pushed has the columns listed above.
        rows.for_each(|given| unsafe {
            let mut is_found = false;
            search.find_newest_first(&layout::pick(given, &key_in_rows), |stored, tid| {
                is_found = is_match(&stored, given);
                if is_found {
                    completed.push_with_tid(given.iter().copied().chain(layout::pick(&stored, &missing)), tid);
                }
                !is_found
            });
            if !is_found {
                let nulls = std::iter::repeat_n(None, missing.len() + 1);
                completed.push(given.iter().copied().chain(nulls));
            }
            Ok(())
        })?;
        Ok(completed)
    }
}
