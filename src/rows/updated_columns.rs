//! Tells `UPDATE OF` triggers which columns an update sets.
//!
//! A refresh writes whole rows, so a column counts as set only if its value has changed.

use super::hash::KeyColumn;
use super::table::Table;
use super::tid::Tid;
use crate::pg::ffi::{layout, memory};
use pgrx::pg_sys::{self, TupleTableSlot};
use std::ptr::null_mut;

pub struct UpdatedColumns {
    estate: *mut pg_sys::EState,
    /// Where the triggers look for the columns.
    set: *mut *mut pg_sys::Bitmapset,
    /// Whether an update has changed each of the table's attributes. Empty unless a trigger names columns.
    ever_changed: Vec<bool>,
}

impl UpdatedColumns {
    /// # Safety
    /// The set is in the executor's memory, and the value is not used after the executor has been freed.
    pub unsafe fn new(
        table: &Table,
        estate: *mut pg_sys::EState,
        set: *mut *mut pg_sys::Bitmapset,
        triggers: &[pg_sys::Trigger],
    ) -> Self {
        let names_columns = triggers.iter().any(|trigger| trigger.tgnattr > 0);
        let ever_changed = if names_columns { vec![false; table.layout().width()] } else { Vec::new() };
        Self { estate, set, ever_changed }
    }

    /// Which columns will change is not known yet, so every statement trigger fires.
    pub fn set_for_statement_start(&self) {
        self.set(&vec![true; self.ever_changed.len()]);
    }

    /// Sets the columns that differ between the stored row and the new one. The stored row is put into `old_slot`.
    ///
    /// # Safety
    /// The `tid` is that of a stored row, the slots are the table's, and `new_slot` holds a row.
    pub unsafe fn set_for_row(
        &mut self,
        table: &Table,
        old: Tid,
        old_slot: *mut TupleTableSlot,
        new_slot: *mut TupleTableSlot,
    ) {
        if self.ever_changed.is_empty() {
            return;
        }
        let layout = table.layout();
        let mut changed = vec![false; layout.width()];
        // SAFETY: promised by the caller.
        unsafe {
            table.fetch_version(old, old_slot);
            let before = layout::from_slot(old_slot, 0..layout.width());
            let after = layout::from_slot(new_slot, 0..layout.width());
            for index in (0..layout.width()).filter(|&index| !layout.attribute(index).attisdropped) {
                let column = KeyColumn::new(layout.attribute(index).atttypid, pg_sys::InvalidOid);
                changed[index] = !column.identical(before[index], after[index]);
                self.ever_changed[index] |= changed[index];
            }
        }
        self.set(&changed);
    }

    /// Sets the columns that have changed in any row.
    pub fn set_for_statement_end(&self) {
        self.set(&self.ever_changed);
    }

    /// `changed` has an element for each attribute.
    fn set(&self, changed: &[bool]) {
        // SAFETY: the set is in the executor's memory, and a queued trigger has its own copy.
        unsafe {
            pg_sys::bms_free(std::ptr::replace(self.set, null_mut()));
            memory::allocating_in((*self.estate).es_query_cxt, || {
                for (number, &is_changed) in (1..).zip(changed) {
                    if is_changed {
                        let member = number - pg_sys::FirstLowInvalidHeapAttributeNumber;
                        *self.set = pg_sys::bms_add_member(*self.set, member);
                    }
                }
            });
        }
    }
}
