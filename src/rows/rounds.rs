//! What a loop does with sets of rows between its rounds. The work is in proportion to one round's rows.

use super::row_set::RowSet;
use crate::error::{Error, Result};
use crate::pg::ffi::layout;
use crate::pg::ffi::memory::Scratch;
use pgrx::pg_sys;

impl RowSet {
    /// A set with the same columns and no rows.
    pub fn empty_like(&self) -> Self {
        Self::new(self.layout().copy())
    }

    /// Adds the rows of a set that has this one's columns.
    pub fn append(&self, rows: &RowSet) -> Result<()> {
        let positions = rows.positions(&self.all_columns())?;
        rows.for_each(|cells| {
            // SAFETY: `positions` has compared the types.
            unsafe { self.push(layout::pick(cells, &positions)) };
            Ok(())
        })
    }

    /// The rows after those that were taken before, up to the first whose last column is not 0. Also gives that
    /// column's value, which is a `bigint`. Nothing else may read the set.
    pub fn take_run(&self) -> Result<(RowSet, Option<i64>)> {
        if self.layout().types().last() != Some(pg_sys::INT8OID) {
            return Err(Error::internal("rows do not end with a bigint"));
        }
        let width = self.layout().width();
        let run = self.empty_like();
        let mut scratch = Scratch::new();
        let mut gap = Some(0);
        // SAFETY: the slot and the run are of the store's layout, and each row is copied before the next is read.
        unsafe {
            let slot = pg_sys::MakeSingleTupleTableSlot(self.layout().as_ptr(), &raw const pg_sys::TTSOpsMinimalTuple);
            while gap == Some(0) {
                gap = None;
                if pg_sys::tuplestore_gettupleslot(self.store(), true, false, slot) {
                    scratch.run(|| {
                        let cells = layout::from_slot(slot, 0..width);
                        gap = cells[width - 1].map(|value| value.value() as i64);
                        run.push(cells);
                    });
                }
            }
            pg_sys::ExecDropSingleTupleTableSlot(slot);
        }
        Ok((run, gap))
    }
}
