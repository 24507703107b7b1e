//! Fills a table a page at a time, as `COPY` does, which writes a fraction of the WAL.
//!
//! That maintains no index, checks no constraint and fires no trigger, so it is only for a table that has none.

use super::canonical::Form;
use super::modify::Modification;
use super::receiver;
use super::row_set::RowSet;
use super::table::Table;
use super::workspace::Workspace;
use crate::error::Result;
use crate::pg::backend::activity;
use crate::pg::ffi::layout::{self, Cell};
use crate::pg::ffi::memory::Scratch;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot;
use crate::sql::Sql;
use pgrx::pg_sys::{self, TupleTableSlot};

/// Rows are written once there are this many, or once they have this size.
const MOST_ROWS: usize = 1000;
const MOST_BYTES: usize = 64 << 10;

impl Table {
    pub(super) fn load(&self, rows: &RowSet) -> Result<()> {
        let positions = rows.positions(&self.columns)?;
        let mut loader = Loader::begin(self, rows.count());
        rows.for_each(|cells| {
            // SAFETY: `positions` has compared the types.
            unsafe { loader.push(&layout::pick(cells, &positions)) };
            Ok(())
        })?;
        loader.finish();
        Ok(())
    }

    /// Writes each row of the query as soon as it is computed, and gives their number. Gives `None`, and runs nothing,
    /// unless the table is new and has nothing to see to.
    pub fn load_query(&self, workspace: &Workspace, query: &Sql) -> Result<Option<u64>> {
        self.id().lock(LockMode::RowExclusive);
        if self.id().pages() > 0 || !self.is_bare()? {
            return Ok(None);
        }
        let prepared = workspace.plan(query)?;
        let shape = prepared.no_rows();
        let positions = shape.positions(&self.columns)?;
        let forms: Vec<Option<Form>> = self.columns.iter().map(|column| Form::of(column.of.0)).collect();
        let has_forms = forms.iter().any(Option::is_some);
        let mut scratch = Scratch::new();
        let mut loader = Loader::begin(self, u64::MAX);
        // SAFETY: the slot holds a row of the shape, and `positions` has compared its types with the table's.
        let mut load_row = |slot| unsafe {
            let mut cells = layout::from_slot(slot, positions.iter().copied());
            if !has_forms {
                return loader.push(&cells);
            }
            scratch.run(|| {
                for (cell, form) in cells.iter_mut().zip(&forms) {
                    if let Some(form) = form {
                        *cell = cell.map(|value| form.apply(value));
                    }
                }
                loader.push(&cells);
            });
        };
        // SAFETY: the receiver lives while the query runs.
        receiver::with(shape.layout(), &mut load_row, |receiver| unsafe { workspace.run(&prepared, receiver) })?;
        let count = loader.finish();
        snapshot::see_own_writes();
        Ok(Some(count))
    }

    fn is_bare(&self) -> Result<bool> {
        let modification = Modification::begin(self);
        let is_bare = modification.can_skip_executor();
        modification.finish()?;
        Ok(is_bare)
    }
}

/// Collects rows, and writes them together.
struct Loader<'a> {
    table: &'a Table,
    state: pg_sys::BulkInsertState,
    command: pg_sys::CommandId,
    slots: Vec<*mut TupleTableSlot>,
    filled_slots: usize,
    filled_bytes: usize,
    written: u64,
    scratch: Scratch,
}

impl<'a> Loader<'a> {
    /// For at most so many rows.
    fn begin(table: &'a Table, rows: u64) -> Self {
        let layout = table.layout().as_ptr();
        // SAFETY: the table is open, and `finish` frees what is made here.
        unsafe {
            if rows > 0 {
                // A parallel query may write its rows, but cannot assign the id for that.
                pg_sys::GetCurrentTransactionId();
            }
            let new_slot = |_| pg_sys::MakeSingleTupleTableSlot(layout, &raw const pg_sys::TTSOpsHeapTuple);
            Self {
                table,
                state: pg_sys::GetBulkInsertState(),
                command: pg_sys::GetCurrentCommandId(true),
                slots: (0..rows.min(MOST_ROWS as u64)).map(new_slot).collect(),
                filled_slots: 0,
                filled_bytes: 0,
                written: 0,
                scratch: Scratch::new(),
            }
        }
    }

    /// # Safety
    /// The cells are of the table's columns.
    unsafe fn push(&mut self, cells: &[Cell]) {
        // SAFETY: promised by the caller. The slot makes a copy of the row in its own memory.
        unsafe {
            let slot = self.table.put(self.slots[self.filled_slots], cells);
            let tuple = pg_sys::ExecFetchSlotHeapTuple(slot, true, std::ptr::null_mut());
            self.filled_bytes += (*tuple).t_len as usize;
        }
        self.filled_slots += 1;
        activity::count_row();
        if self.filled_slots == self.slots.len() || self.filled_bytes >= MOST_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let table = self.table.relation.as_ptr();
        let filled = &mut self.slots[..self.filled_slots];
        // SAFETY: each of these slots holds a row of the table.
        self.scratch.run(|| unsafe {
            pg_sys::table_multi_insert(table, filled.as_mut_ptr(), filled.len() as i32, self.command, 0, self.state);
            for &slot in filled.iter() {
                pg_sys::ExecClearTuple(slot);
            }
        });
        self.written += self.filled_slots as u64;
        self.filled_slots = 0;
        self.filled_bytes = 0;
    }

    /// Gives the number of rows.
    fn finish(mut self) -> u64 {
        if self.filled_slots > 0 {
            self.flush();
        }
        // SAFETY: the slots and the state are this value's own.
        unsafe {
            for &slot in &self.slots {
                pg_sys::ExecDropSingleTupleTableSlot(slot);
            }
            pg_sys::FreeBulkInsertState(self.state);
        }
        self.written
    }
}
