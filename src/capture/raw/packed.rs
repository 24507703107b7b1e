//! A row as a log holds it.

use super::format::ValueKey;
use crate::pg::ffi::layout::{Cell, Layout};
use crate::pg::ffi::{memory, unguarded};
use pgrx::pg_sys::{self, Datum, HeapTuple};

/// A value of a log's row type. Once it has left the packer, nothing in it is stored out of line.
pub struct Packed {
    /// In the top memory context, since a row waits for its batch beyond its trigger's call and its subtransaction.
    tuple: HeapTuple,
    /// The large values that the row has NULL for, because the log keeps them apart.
    pub(super) left_out: Box<[ValueKey]>,
}

impl Packed {
    /// # Safety
    /// There is a cell of the right type for each attribute.
    pub(super) unsafe fn new(row_type: &Layout, cells: impl IntoIterator<Item = Cell>) -> Self {
        // SAFETY: promised by the caller, and the top context always exists.
        let tuple = unsafe { memory::allocating_in(pg_sys::TopMemoryContext, || row_type.form(cells)) };
        Self { tuple, left_out: Box::default() }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: the tuple is this value's own, and has `t_len` bytes.
        unsafe { std::slice::from_raw_parts((*self.tuple).t_data.cast(), (*self.tuple).t_len as usize) }
    }

    /// What the row takes in a batch, with its padding, its code and its keys.
    pub fn size(&self) -> usize {
        self.bytes().len().next_multiple_of(8) + size_of::<i64>() + size_of_val(&self.left_out[..])
    }

    pub(super) fn has_value_out_of_line(&self) -> bool {
        // SAFETY: the tuple is this value's own.
        let infomask = unsafe { (*(*self.tuple).t_data).t_infomask };
        infomask & pg_sys::HEAP_HASEXTERNAL as u16 != 0
    }

    /// The datum lives as long as this value.
    pub(super) fn datum(&self) -> Datum {
        self.bytes().as_ptr().into()
    }
}

impl Drop for Packed {
    /// No abort empties the top context, so the tuple is freed while an error unwinds too.
    fn drop(&mut self) {
        // SAFETY: the tuple is this value's own. It is a single allocation, and freeing that raises no error.
        unsafe { unguarded::pfree(self.tuple.cast()) }
    }
}
