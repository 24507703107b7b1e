//! Fills a table a page at a time, as `COPY` does, which writes a fraction of the WAL.

use super::row_set::RowSet;
use super::table::Table;
use crate::error::Result;
use crate::pg::ffi::layout;
use pgrx::pg_sys;

/// Rows are written once there are this many, or once they have this size.
const MOST_ROWS: usize = 1000;
const MOST_BYTES: usize = 64 << 10;

impl Table {
    /// Maintains no index, checks no constraint and fires no trigger.
    pub(super) fn load(&self, rows: &RowSet) -> Result<()> {
        let positions = rows.positions(&self.columns)?;
        let table = self.relation.as_ptr();
        let mut rows_left = rows.count();
        let mut filled_slots = 0;
        let mut filled_bytes = 0;
        // SAFETY: `positions` has compared the types, and each slot makes a copy of its row.
        unsafe {
            let state = pg_sys::GetBulkInsertState();
            let command = pg_sys::GetCurrentCommandId(true);
            let new_slot = |_| pg_sys::MakeSingleTupleTableSlot((*table).rd_att, &raw const pg_sys::TTSOpsHeapTuple);
            let mut slots: Vec<_> = (0..MOST_ROWS.min(rows_left as usize)).map(new_slot).collect();
            rows.for_each(|cells| {
                let slot = self.put(slots[filled_slots], &layout::pick(cells, &positions));
                let tuple = pg_sys::ExecFetchSlotHeapTuple(slot, true, std::ptr::null_mut());
                filled_slots += 1;
                filled_bytes += (*tuple).t_len as usize;
                rows_left -= 1;
                if filled_slots == slots.len() || filled_bytes >= MOST_BYTES || rows_left == 0 {
                    pg_sys::table_multi_insert(table, slots.as_mut_ptr(), filled_slots as i32, command, 0, state);
                    for &slot in &slots[..filled_slots] {
                        pg_sys::ExecClearTuple(slot);
                    }
                    filled_slots = 0;
                    filled_bytes = 0;
                }
                Ok(())
            })?;
            for slot in slots {
                pg_sys::ExecDropSingleTupleTableSlot(slot);
            }
            pg_sys::FreeBulkInsertState(state);
        }
        Ok(())
    }
}
