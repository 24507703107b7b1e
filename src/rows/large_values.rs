//! Keeps an update from storing a large value again that it leaves as it is.

use super::hash::KeyColumn;
use super::table::Table;
use super::tid::Tid;
use crate::pg::ffi::layout::{self, Cell, Cells};
use crate::pg::ffi::toast::ToastPointer;
use pgrx::pg_sys::TupleTableSlot;

/// A value of fewer bytes is seldom stored out of line, and costs little to store again.
const LARGE_VALUE: usize = 1000;

impl Table {
    /// The cells `after`, with the stored row's pointer for each large value that the update leaves as it is. PostgreSQL
    /// then does not store that value again, and capture sees that it has not changed. The pointers are valid until
    /// another row is put into the slot.
    ///
    /// # Safety
    /// The `tid` is that of a visible row, which has the cells `before`. The cells and the slot are of this table.
    pub(super) unsafe fn with_stored_large_values(
        &self,
        tid: Tid,
        before: &[Cell],
        after: &[Cell],
        slot: *mut TupleTableSlot,
    ) -> Cells {
        let mut cells = Cells::from_slice(after);
        // SAFETY: promised by the caller. Only values of variable length are measured.
        unsafe {
            for (position, column) in self.columns.iter().enumerate() {
                let Some(value) = after[position] else { continue };
                let is_large = self.layout().has_variable_length(column.index())
                    && pgrx::varsize_any(value.cast_mut_ptr()) >= LARGE_VALUE;
                if !is_large || !KeyColumn::of(column).identical(before[position], after[position]) {
                    continue;
                }
                self.fetch_version(tid, slot);
                let stored = layout::from_slot(slot, [column.index()])[0];
                if stored.is_some_and(|stored| ToastPointer::of(stored).is_some()) {
                    cells[position] = stored;
                }
            }
        }
        cells
    }
}
