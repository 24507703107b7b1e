//! One batch, as a scan of its log has found it.

use super::format::{CHANGES, Header, ROWS};
use super::projection::Projection;
use crate::pg::backend::spi::Value;
use crate::pg::ffi::array::ElementType;
use crate::pg::ffi::layout::{Cells, Layout};
use crate::pg::ffi::memory;
use crate::rows::consolidate::Consolidator;
use crate::rows::row_set::RowSet;
use crate::rows::values::Values;
use pgrx::pg_sys;

/// A stored batch. A scan lends it until it moves on.
pub struct Batch {
    pub header: Header,
    cells: Cells,
    table: pg_sys::Relation,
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
    pub fn changes(&self) -> Vec<i64> {
        // SAFETY: the column is a `bigint[]`.
        unsafe { Vec::read(self.cells[CHANGES]) }.unwrap_or_default()
    }

    /// The projection's columns of each row, with the row's code. The projection must be one of this log's row type.
    pub fn rows<'a>(&'a self, projection: &'a Projection) -> impl Iterator<Item = (i64, Values<'a>)> {
        let array = self.cells[ROWS].expect("a batch has its rows");
        // SAFETY: the column is an array of a composite type, and the context outlives the batch.
        let rows = unsafe {
            memory::allocating_in(self.context, || {
                let array = pg_sys::pg_detoast_datum(array.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
                assert_eq!((*array).elemtype, projection.row_type(), "a batch is read as another log's rows");
                ElementType::composite((*array).elemtype).elements(array).flatten()
            })
        };
        // SAFETY: each row is of the projection's row type, and is in a context that outlives the batch.
        let values = rows.map(|row| unsafe { memory::allocating_in(self.context, || projection.read(row)) });
        self.changes().into_iter().zip(values)
    }

    /// Adds each row to a consolidator of the projection's columns, with the weight that goes with the row's code.
    pub fn add_to(&self, consolidator: &Consolidator, projection: &Projection, weight: impl Fn(i64) -> i8) {
        for (code, row) in self.rows(projection) {
            // SAFETY: `cells_as` compares the types.
            unsafe { consolidator.add(row.cells_as(consolidator.columns()), weight(code)) };
        }
    }

    /// Adds each row, with a weight of +1, to a set that has the projection's columns and a weight.
    pub fn copy_to(&self, rows: &RowSet, projection: &Projection) {
        let columns = projection.columns();
        let types = columns.iter().map(|column| column.of.0).chain([pg_sys::INT4OID]);
        assert!(rows.layout().types().eq(types), "a batch is copied to rows of other columns");
        for (_, row) in self.rows(projection) {
            // SAFETY: the types have been compared.
            unsafe { rows.push(row.cells_as(columns).iter().copied().chain([Some(1.into())])) };
        }
    }

    /// Does not wait for a batch that another transaction is deleting, and leaves that batch alone.
    pub fn delete(&self) {
        let no_crosscheck = std::ptr::null_mut();
        let waits = false;
        let mut failure = pg_sys::TM_FailureData::default();
        // SAFETY: the tuple is a visible one of this table.
        unsafe {
            pg_sys::LockRelation(self.table, pg_sys::RowExclusiveLock as i32);
            let command = pg_sys::GetCurrentCommandId(true);
            let tid = &raw mut (*self.tuple).t_self;
            pg_sys::heap_delete(self.table, tid, command, no_crosscheck, waits, &mut failure, false);
        }
    }
}
