//! What catching and raising share: error context callbacks, and the way in which PostgreSQL stores a report.

use pgrx::pg_sys::{self, ErrorContextCallback};
use std::ffi::c_void;

/// The codes of the fields that name an error's schema, table, column, data type and constraint.
pub const NAME_FIELDS: [u8; 5] = *b"stcdn";

/// PostgreSQL packs the five characters of a SQLSTATE into a number, six bits each and the first one lowest.
pub fn pack_sqlstate(sqlstate: &str) -> i32 {
    sqlstate.bytes().rev().fold(0, |code, character| code << 6 | i32::from(character - b'0'))
}

pub fn unpack_sqlstate(code: i32) -> String {
    (0..5).map(|index| (b'0' + (code >> (6 * index) & 63) as u8) as char).collect()
}

/// Text can be converted between encodings only in a transaction.
pub fn is_in_transaction() -> bool {
    // SAFETY: reads the transaction's state only.
    unsafe { pg_sys::IsTransactionState() }
}

/// Calls `callback` for each message that is reported while `work` runs. If `work` unwinds, the callback stays until
/// the error is caught.
///
/// # Safety
/// `work` does not unwind, or both `entry` and `argument` outlive the report of its error.
pub unsafe fn with_callback<T>(
    entry: *mut ErrorContextCallback,
    callback: unsafe extern "C-unwind" fn(*mut c_void),
    argument: *mut c_void,
    work: impl FnOnce() -> T,
) -> T {
    // SAFETY: promised by the caller.
    unsafe {
        let previous = pg_sys::error_context_stack;
        entry.write(ErrorContextCallback { previous, callback: Some(callback), arg: argument });
        pg_sys::error_context_stack = entry;
        let result = work();
        pg_sys::error_context_stack = previous;
        result
    }
}
