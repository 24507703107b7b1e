//! Rows in a tuplestore, which spills to disk past `work_mem`.

use super::canonical::Form;
use crate::error::{Error, Result};
use crate::pg::backend::spi::Value;
use crate::pg::ffi::layout::{self, Cell, Layout};
use crate::pg::relation::{self, Column};
use crate::pg::transaction::Scratch;
use pgrx::pg_sys::{self, Oid};
use std::collections::BTreeSet;

/// The name of the column that holds +1 or −1.
pub const WEIGHT: &str = "w";

/// Must be dropped before the memory context in which it was made.
pub struct RowSet {
    pub store: *mut pg_sys::Tuplestorestate,
    pub layout: Layout,
}

impl RowSet {
    pub fn new(layout: Layout) -> Self {
        // SAFETY: callers are in a transaction.
        Self { store: unsafe { pg_sys::tuplestore_begin_heap(false, false, pg_sys::work_mem) }, layout }
    }

    /// With the columns, then one more of a type that has no modifier or collation.
    pub fn with_extra(columns: &[Column], name: &str, of: Oid) -> Self {
        let columns = columns.iter().map(|column| (column.name.as_str(), column.of));
        Self::new(Layout::new(&columns.chain([(name, (of, -1, pg_sys::InvalidOid))]).collect::<Vec<_>>()))
    }

    pub fn all_columns(&self) -> Vec<Column> {
        // SAFETY: the layout is valid.
        unsafe { relation::columns_of(self.layout.0) }
    }

    /// Where it has each of these columns, by name and with the same base type.
    pub fn positions<'a>(&self, columns: impl IntoIterator<Item = &'a Column>) -> Result<Vec<usize>> {
        // SAFETY: the types are those of existing columns.
        let fits = |column: &Column, own: Oid| unsafe {
            own == column.of.0 || pg_sys::getBaseType(own) == pg_sys::getBaseType(column.of.0)
        };
        let position = |column: &Column| {
            let found =
                self.layout.position(&column.name).filter(|&it| fits(column, self.layout.attribute(it).atttypid));
            found.ok_or_else(|| Error::internal(format!("column {} has changed its type", column.name)))
        };
        columns.into_iter().map(position).collect()
    }

    pub fn columns(&self, names: impl Iterator<Item = String>) -> Result<Vec<Column>> {
        let all = self.all_columns();
        names
            .map(|name| {
                all.iter()
                    .find(|it| it.name == name)
                    .cloned()
                    .ok_or_else(|| Error::internal(format!("rows lack the column {name}")))
            })
            .collect()
    }

    pub fn count(&self) -> u64 {
        // SAFETY: the store is this value's own.
        unsafe { pg_sys::tuplestore_tuple_count(self.store) as u64 }
    }

    /// # Safety
    /// The cells are of this layout.
    pub unsafe fn push(&self, cells: impl IntoIterator<Item = Cell>) {
        let (mut values, mut nulls) = layout::split(cells);
        // SAFETY: promised by the caller.
        unsafe {
            pg_sys::check_for_interrupts!();
            pg_sys::tuplestore_putvalues(self.store, self.layout.0, values.as_mut_ptr(), nulls.as_mut_ptr())
        }
    }

    /// What `visit` allocates is freed after each row. It gets each value in its canonical form, so a row is
    /// stored, and hashed by an index, in the form in which it is later searched for.
    pub fn for_each(&self, mut visit: impl FnMut(&[Cell]) -> Result<()>) -> Result<()> {
        let scratch = Scratch::new();
        let form_at = |index| Some((index, Form::of(self.layout.attribute(index).atttypid)?));
        let forms: Vec<(usize, Form)> = (0..self.layout.width()).filter_map(form_at).collect();
        // SAFETY: the slot is of the store's layout, and each row is visited before the next is read.
        unsafe {
            let slot = pg_sys::MakeSingleTupleTableSlot(self.layout.0, &raw const pg_sys::TTSOpsMinimalTuple);
            pg_sys::tuplestore_select_read_pointer(self.store, 0);
            pg_sys::tuplestore_rescan(self.store);
            while pg_sys::tuplestore_gettupleslot(self.store, true, false, slot) {
                scratch.run(|| {
                    let mut cells = layout::from_slot(slot, 0..self.layout.width());
                    for &(index, form) in &forms {
                        cells[index] = cells[index].map(|value| form.apply(value));
                    }
                    visit(&cells)
                })?;
            }
            pg_sys::ExecDropSingleTupleTableSlot(slot);
        }
        Ok(())
    }

    /// Whether any row has a weight below zero.
    pub fn has_deletes(&self) -> Result<bool> {
        let (weight, mut found) = (self.layout.position(WEIGHT), false);
        self.for_each(|cells| {
            found |= weight.and_then(|index| cells[index]).is_some_and(|it| (it.value() as i8) < 0);
            Ok(())
        })?;
        Ok(found)
    }

    /// The first row's first value, which must be `text`.
    pub fn first_text(&self) -> Result<Option<String>> {
        if self.all_columns().first().is_none_or(|it| it.of.0 != pg_sys::TEXTOID) {
            return Err(Error::internal("rows do not start with text"));
        }
        let mut first = None;
        self.for_each(|cells| {
            // SAFETY: the type has been checked.
            first.get_or_insert_with(|| unsafe { String::read(cells[0]) });
            Ok(())
        })?;
        Ok(first.flatten())
    }

    /// Which of the first columns are NULL, for each combination that occurs, unless there are over `limit`.
    pub fn null_patterns(&self, columns: usize, limit: usize) -> Result<Option<Vec<Vec<bool>>>> {
        let mut patterns = BTreeSet::new();
        self.for_each(|cells| {
            if patterns.len() <= limit {
                patterns.insert(cells.iter().take(columns).map(Option::is_none).collect());
            }
            Ok(())
        })?;
        Ok((patterns.len() <= limit).then(|| patterns.into_iter().collect()))
    }
}

impl Drop for RowSet {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the store is this value's own.
            unsafe { pg_sys::tuplestore_end(self.store) }
        }
    }
}
