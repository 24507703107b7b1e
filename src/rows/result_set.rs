//! The result of a function in `FROM` whose caller lists the columns. It spills past `work_mem`.

use super::row_set::RowSet;
use super::values::Values;
use crate::error::{Error, Result};
use crate::pg::backend::spi::Parameter;
use crate::pg::ffi::layout::{self, Cell, Layout, OwnedLayout};
use crate::pg::ffi::list;
use crate::pg::ffi::memory::{self, ContextPtr};
use crate::pg::relation::{self, Column};
use pgrx::pg_sys::{self, NodeTag, SetFunctionReturnMode as Mode};

pub struct ResultSet {
    /// The executor owns the rows.
    store: ContextPtr<pg_sys::Tuplestorestate>,
    layout: OwnedLayout,
    columns: Vec<Column>,
}

impl ResultSet {
    /// Tells the executor that the call returns these rows.
    ///
    /// # Safety
    /// The call is running.
    pub unsafe fn of(call: pg_sys::FunctionCallInfo) -> Result<Self> {
        // SAFETY: promised by the caller. The store is made in the memory of the query that reads it.
        unsafe {
            if list::cast::<pg_sys::ReturnSetInfo>((*call).resultinfo, NodeTag::T_ReturnSetInfo).is_none() {
                return Err(Error::NotThroughView);
            }
            let request = &mut *(*call).resultinfo.cast::<pg_sys::ReturnSetInfo>();
            if request.expectedDesc.is_null() || request.allowedModes & Mode::SFRM_Materialize as i32 == 0 {
                return Err(Error::NotThroughView);
            }
            let can_go_back = request.allowedModes & Mode::SFRM_Materialize_Random as i32 != 0;
            let store = memory::allocating_in((*request.econtext).ecxt_per_query_memory, || {
                ContextPtr::new(pg_sys::tuplestore_begin_heap(can_go_back, false, pg_sys::work_mem))
            });
            request.returnMode = Mode::SFRM_Materialize;
            request.setResult = store.get();
            let layout = Layout::from_raw(&request.expectedDesc).copy();
            Ok(Self { store, layout, columns: relation::columns_of(request.expectedDesc) })
        }
    }

    /// The columns that the caller has listed.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The row fills the first columns, and `rest` fills the others.
    pub fn push(&self, row: &Values, rest: &[&dyn Parameter]) -> Result<()> {
        let (rest_types, rest_cells): (Vec<_>, Vec<_>) = rest.iter().map(|value| value.typed()).unzip();
        if !self.layout.types().skip(row.width()).eq(rest_types) {
            return Err(Error::NotThroughView);
        }
        let row_cells = row.cells_as(&self.columns[..row.width()]);
        // SAFETY: all the types have been compared.
        unsafe { self.push_cells(row_cells.iter().copied().chain(rest_cells)) };
        Ok(())
    }

    /// Adds a row that has a field for each column.
    pub fn push_fields(&self, fields: &[&dyn Parameter]) -> Result<()> {
        let (types, cells): (Vec<_>, Vec<_>) = fields.iter().map(|field| field.typed()).unzip();
        if !self.layout.types().eq(types) {
            return Err(Error::internal("the library does not match the installed SQL"));
        }
        // SAFETY: the types have been compared.
        unsafe { self.push_cells(cells) };
        Ok(())
    }

    pub fn push_all(&self, rows: &RowSet) -> Result<()> {
        if !rows.layout().types().eq(self.layout.types()) {
            return Err(Error::internal("the library does not match the installed SQL"));
        }
        rows.for_each(|cells| {
            // SAFETY: the types have been compared.
            unsafe { self.push_cells(cells.iter().copied()) };
            Ok(())
        })
    }

    /// # Safety
    /// The cells are of the result's columns.
    pub(super) unsafe fn push_cells(&self, cells: impl IntoIterator<Item = Cell>) {
        let (mut values, mut nulls) = layout::split(cells);
        let store = self.store.get();
        // SAFETY: promised by the caller.
        unsafe { pg_sys::tuplestore_putvalues(store, self.layout.as_ptr(), values.as_mut_ptr(), nulls.as_mut_ptr()) }
    }

    /// An empty set with the result's columns.
    pub(super) fn no_rows(&self) -> RowSet {
        RowSet::new(self.layout.copy())
    }

    /// Adds the rows so far to a set that [`Self::no_rows`] has made.
    pub(super) fn copy_into(&self, rows: &RowSet) {
        assert!(rows.layout().types().eq(self.layout.types()), "a result is copied to other columns");
        let store = self.store.get();
        // SAFETY: the slot and both stores have the same layout.
        unsafe {
            let slot = pg_sys::MakeSingleTupleTableSlot(self.layout.as_ptr(), &raw const pg_sys::TTSOpsMinimalTuple);
            while pg_sys::tuplestore_gettupleslot(store, true, false, slot) {
                pg_sys::check_for_interrupts!();
                pg_sys::tuplestore_puttupleslot(rows.store(), slot);
            }
            pg_sys::ExecDropSingleTupleTableSlot(slot);
            pg_sys::tuplestore_rescan(store);
        }
    }

    /// Forgets the rows so far.
    pub fn clear(&self) {
        // SAFETY: the store is valid.
        unsafe { pg_sys::tuplestore_clear(self.store.get()) }
    }
}
