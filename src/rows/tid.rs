//! Where a stored row is.

use pgrx::pg_sys;

/// The block and the offset of a stored row, as one number.
pub type Tid = u64;

/// Stands for a row that is not stored. No row is at this position.
pub const NO_TID: Tid = 0;

/// The name of the column in which a set of rows has the `tid` of each. A query that gives the old rows of an edit
/// must use this name, or the write does not find them.
pub const TID_COLUMN: &str = "place";

/// # Safety
/// The slot holds a stored row.
pub unsafe fn of_slot(slot: *mut pg_sys::TupleTableSlot) -> Tid {
    // SAFETY: promised by the caller.
    pgrx::itemptr::item_pointer_to_u64(unsafe { (*slot).tts_tid })
}

/// # Safety
/// The datum is a `tid`.
pub unsafe fn of_datum(datum: pg_sys::Datum) -> Tid {
    // SAFETY: promised by the caller.
    pgrx::itemptr::item_pointer_to_u64(unsafe { *datum.cast_mut_ptr() })
}

pub fn item_pointer(tid: Tid) -> pg_sys::ItemPointerData {
    let mut pointer = pg_sys::ItemPointerData::default();
    pgrx::itemptr::u64_to_item_pointer(tid, &mut pointer);
    pointer
}
