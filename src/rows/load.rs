//! Fills a table a page at a time, as `COPY` does, which writes a fraction of the WAL.

use super::row_set::RowSet;
use super::table::Table;
use crate::error::Result;
use crate::pg::ffi::layout;
use pgrx::pg_sys;

const MOST_ROWS: usize = 1000;
const MOST_BYTES: usize = 64 << 10;

impl Table {
    /// Maintains no index, checks no constraint and fires no trigger. `positions` are those that the table's
    /// columns have in the rows.
    pub fn load(&self, rows: &RowSet, positions: &[usize]) -> Result<()> {
        let table = self.relation.as_ptr();
        // SAFETY: the rows have the table's types, and each slot makes a copy of its row.
        unsafe {
            let (state, command) = (pg_sys::GetBulkInsertState(), pg_sys::GetCurrentCommandId(true));
            let slot = || pg_sys::MakeSingleTupleTableSlot((*table).rd_att, &raw const pg_sys::TTSOpsHeapTuple);
            let mut slots: Vec<_> = (0..MOST_ROWS.min(rows.count() as usize)).map(|_| slot()).collect();
            let (mut filled, mut bytes, mut left) = (0, 0, rows.count());
            rows.for_each(|cells| {
                let slot = self.put(slots[filled], &layout::pick(cells, positions));
                let tuple = pg_sys::ExecFetchSlotHeapTuple(slot, true, std::ptr::null_mut());
                (filled, bytes, left) = (filled + 1, bytes + (*tuple).t_len as usize, left - 1);
                if filled == slots.len() || bytes >= MOST_BYTES || left == 0 {
                    pg_sys::table_multi_insert(table, slots.as_mut_ptr(), filled as i32, command, 0, state);
                    slots[..filled].iter().for_each(|&slot| _ = pg_sys::ExecClearTuple(slot));
                    (filled, bytes) = (0, 0);
                }
                Ok(())
            })?;
            slots.into_iter().for_each(|slot| pg_sys::ExecDropSingleTupleTableSlot(slot));
            pg_sys::FreeBulkInsertState(state);
        }
        Ok(())
    }
}
