//! Reads a table's rows without SQL, so that no policy hides a row and no user's code runs.

use super::class::Relation;
use crate::pg::ffi::layout;
use crate::pg::ffi::memory::Scratch;
use crate::pg::transaction::snapshot;
use pgrx::pg_sys::{self, ScanDirection::ForwardScanDirection};
use std::ptr::null_mut;

/// Which of a table's rows to take.
pub enum Visibility {
    /// The rows that the active snapshot sees.
    BySnapshot,
    /// The rows that the table has now, at any isolation level and without a predicate lock. Writers must be locked
    /// out.
    Now,
}

impl Relation {
    /// Visits a slot with each row of the table itself, up to the first error. What `visit` allocates is freed after
    /// each row.
    pub fn each_row<E>(
        self,
        visibility: Visibility,
        mut visit: impl FnMut(*mut pg_sys::TupleTableSlot) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut scratch = Scratch::new();
        // SAFETY: the table is open and has storage, and all that is opened here is closed.
        self.with_pointer(|table| unsafe {
            assert!(!(*table).rd_tableam.is_null(), "a relation without rows of its own is scanned");
            let snapshot = match visibility {
                Visibility::BySnapshot => snapshot::active_pointer(),
                Visibility::Now => &raw mut pg_sys::SnapshotSelfData,
            };
            let slot = pg_sys::table_slot_create(table, null_mut());
            let scan = pg_sys::table_beginscan(table, snapshot, 0, null_mut());
            let mut outcome = Ok(());
            while outcome.is_ok() && pg_sys::table_scan_getnextslot(scan, ForwardScanDirection, slot) {
                outcome = scratch.run(|| visit(slot));
            }
            pg_sys::table_endscan(scan);
            pg_sys::ExecDropSingleTupleTableSlot(slot);
            outcome
        })
    }

    /// Whether the table or one of its partitions has a row for which `is_wanted` holds. `is_wanted` is told which of
    /// the named columns are not NULL. Writers must be locked out.
    pub fn has_row(self, names: &[&String], is_wanted: impl Fn(&[bool]) -> bool) -> bool {
        struct Found;

        self.leaves().into_iter().any(|leaf| {
            let columns = leaf.columns();
            let index_of = |name: &&String| Some(columns.iter().find(|column| column.name == **name)?.index());
            let indexes: Vec<usize> = names.iter().filter_map(index_of).collect();
            let search = leaf.each_row(Visibility::Now, |slot| {
                // SAFETY: the slot holds a row of the leaf.
                let cells = unsafe { layout::from_slot(slot, indexes.iter().copied()) };
                let has_values: Vec<bool> = cells.iter().map(Option::is_some).collect();
                if is_wanted(&has_values) { Err(Found) } else { Ok(()) }
            });
            matches!(search, Err(Found))
        })
    }

    /// Writers must be locked out.
    pub fn is_empty(self) -> bool {
        !self.has_row(&[], |_| true)
    }
}
