//! The result of a function in `FROM` whose caller lists the columns. It spills past `work_mem`.

use super::row_set::RowSet;
use super::values::Values;
use crate::error::{Error, Result};
use crate::pg::backend::spi::Parameter;
use crate::pg::ffi::layout::{self, Cell, Layout};
use crate::pg::ffi::list;
use crate::pg::relation::{self, Column};
use pgrx::pg_sys::{self, NodeTag, SetFunctionReturnMode as Mode};

pub struct ResultSet {
    store: *mut pg_sys::Tuplestorestate,
    layout: Layout,
    pub columns: Vec<Column>,
}

impl ResultSet {
    /// Takes the argument that pgrx passes to a function that asks for it. The executor owns the rows.
    pub fn of(call: pg_sys::FunctionCallInfo) -> Result<Self> {
        // SAFETY: the call is running, and what the executor is handed lives as long as its query.
        unsafe {
            let info = list::cast::<pg_sys::ReturnSetInfo>((*call).resultinfo, NodeTag::T_ReturnSetInfo);
            if info.is_none_or(|it| it.expectedDesc.is_null() || it.allowedModes & Mode::SFRM_Materialize as i32 == 0) {
                return Err(Error::NotThroughView);
            }
            let info = &mut *(*call).resultinfo.cast::<pg_sys::ReturnSetInfo>();
            let can_go_back = info.allowedModes & Mode::SFRM_Materialize_Random as i32 != 0;
            pgrx::PgMemoryContexts::For((*info.econtext).ecxt_per_query_memory).switch_to(|_| {
                info.returnMode = Mode::SFRM_Materialize;
                info.setResult = pg_sys::tuplestore_begin_heap(can_go_back, false, pg_sys::work_mem);
            });
            let layout = Layout(info.expectedDesc);
            Ok(Self { store: info.setResult, layout, columns: relation::columns_of(layout.0) })
        }
    }

    /// The row must have been read as the first columns, and `rest` fills the others.
    pub fn push(&self, row: &Values, rest: &[&dyn Parameter]) -> Result<()> {
        let (types, cells): (Vec<_>, Vec<_>) = rest.iter().map(|it| it.typed()).unzip();
        if !(row.0.len()..self.layout.width()).map(|index| self.layout.attribute(index).atttypid).eq(types) {
            return Err(Error::NotThroughView);
        }
        // SAFETY: a projection gives values of the types of its columns, and the others have been compared.
        unsafe { self.push_cells(row.0.iter().copied().chain(cells)) };
        Ok(())
    }

    pub fn push_all(&self, rows: &RowSet) -> Result<()> {
        let types = |layout: Layout| (0..layout.width()).map(move |index| layout.attribute(index).atttypid);
        if !types(rows.layout).eq(types(self.layout)) {
            return Err(Error::internal("the library does not match the installed SQL"));
        }
        rows.for_each(|cells| {
            // SAFETY: the types have been compared.
            unsafe { self.push_cells(cells.iter().copied()) };
            Ok(())
        })
    }

    /// # Safety
    /// The cells are of the output's columns.
    pub unsafe fn push_cells(&self, cells: impl IntoIterator<Item = Cell>) {
        let (mut values, mut nulls) = layout::split(cells);
        // SAFETY: promised by the caller.
        unsafe { pg_sys::tuplestore_putvalues(self.store, self.layout.0, values.as_mut_ptr(), nulls.as_mut_ptr()) }
    }

    /// Forgets the rows so far.
    pub fn clear(&self) {
        // SAFETY: the store is valid.
        unsafe { pg_sys::tuplestore_clear(self.store) }
    }
}
