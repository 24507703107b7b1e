//! One batch, as a scan of its log has found it.

use super::format::{CHANGES, Header, ROWS};
use crate::pg::ffi::array::ElementType;
use crate::pg::ffi::layout::{Cells, Layout};
use crate::pg::ffi::memory;
use pgrx::pg_sys::{self, Datum, Oid};

/// A stored batch. A scan lends it until it moves on.
pub struct Batch {
    pub header: Header,
    cells: Cells,
    pub(super) table: pg_sys::Relation,
    tuple: pg_sys::HeapTuple,
    /// The context in which the batch's rows are unpacked, so that they live as long as the batch.
    context: pg_sys::MemoryContext,
}

impl Batch {
    /// # Safety
    /// The table is an open log, and the tuple is its own. Both, and the current memory context, outlive the batch.
    pub(super) unsafe fn new(table: pg_sys::Relation, tuple: pg_sys::HeapTuple) -> Option<Self> {
        // SAFETY: promised by the caller.
        unsafe {
            let cells = Layout::from_raw(&(*table).rd_att).deform((*tuple).t_data);
            let header = Header::from_cells(&cells)?;
            Some(Self { header, cells, table, tuple, context: memory::current_context() })
        }
    }

    /// The code of each row.
    pub fn changes(&self) -> impl Iterator<Item = i64> {
        self.words().iter().copied().filter(|&word| word >= 0)
    }

    pub fn has_changes(&self) -> bool {
        !self.words().is_empty()
    }

    /// The column `changes`: the code of each row, followed by the keys of the values that the row leaves out.
    pub(super) fn words(&self) -> &[i64] {
        let array = self.cells[CHANGES].expect("a batch has its codes");
        // SAFETY: the column is a `bigint[]`, and the context outlives the batch. In an array of one dimension without
        // NULLs, the header is followed by the length, the lower bound and the elements.
        unsafe {
            let array = memory::allocating_in(self.context, || pg_sys::pg_detoast_datum(array.cast_mut_ptr()));
            let array = array.cast::<pg_sys::ArrayType>();
            if (*array).ndim == 0 {
                return &[];
            }
            assert!((*array).ndim == 1 && (*array).dataoffset == 0, "a batch has malformed codes");
            let length = array.add(1).cast::<i32>();
            std::slice::from_raw_parts(length.add(2).cast(), *length as usize)
        }
    }

    /// The logged rows, which live as long as the batch. Panics unless they are of this type.
    pub(super) fn logged_rows(&self, row_type: Oid) -> impl Iterator<Item = Datum> {
        let array = self.cells[ROWS].expect("a batch has its rows");
        // SAFETY: the column is an array of a composite type, and the context outlives the batch.
        unsafe {
            memory::allocating_in(self.context, || {
                let array = pg_sys::pg_detoast_datum(array.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
                assert_eq!((*array).elemtype, row_type, "a batch is read as another log's rows");
                ElementType::composite(row_type).elements(array).flatten()
            })
        }
    }

    /// Tells whether the batch was deleted. Does not wait for a batch that another transaction is deleting, and leaves
    /// that batch alone.
    pub fn delete(&self) -> bool {
        let no_crosscheck = std::ptr::null_mut();
        let waits = false;
        let mut failure = pg_sys::TM_FailureData::default();
        // SAFETY: the tuple is a visible one of this table.
        unsafe {
            pg_sys::LockRelation(self.table, pg_sys::RowExclusiveLock as i32);
            let command = pg_sys::GetCurrentCommandId(true);
            let tid = &raw mut (*self.tuple).t_self;
            let outcome = pg_sys::heap_delete(self.table, tid, command, no_crosscheck, waits, &mut failure, false);
            outcome == pg_sys::TM_Result::TM_Ok
        }
    }
}
