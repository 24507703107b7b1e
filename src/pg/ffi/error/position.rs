//! The position of an error in the SQL that was being parsed, which pgrx drops.

use super::callback::with_callback;
use crate::error::{Error, Report, Result};
use crate::pg::ffi::compat;
use crate::pg::transaction;
use pgrx::pg_sys;
use std::cell::Cell;
use std::ffi::c_void;

/// Counts characters from 1.
type Position = Cell<Option<usize>>;

/// Runs `parse` in a subtransaction, and gives its error the position in `sql`.
pub fn with_position<T>(sql: &str, parse: impl FnOnce() -> T) -> Result<T> {
    let position = Position::new(None);
    let mut entry = pg_sys::ErrorContextCallback::default();
    let argument = std::ptr::from_ref(&position).cast_mut().cast();
    let work = || transaction::in_subtransaction(|| Ok(parse()));
    // SAFETY: a subtransaction catches its errors, and the argument is the cell that the callback expects.
    let parsed = unsafe { with_callback(&raw mut entry, note_position, argument, work) };
    parsed.map_err(|error| {
        let position = position.get().map(|position| (sql.to_string(), position));
        Error::Postgres(Box::new(Report { position, ..error.report() }))
    })
}

/// An error context callback, whose argument is a [`Position`].
unsafe extern "C-unwind" fn note_position(position: *mut c_void) {
    // SAFETY: a message is being reported, and the argument is the cell above.
    unsafe {
        let reported = compat::geterrposition();
        // An error that passes through a hook is reported once more, without its position.
        if reported > 0 {
            (*position.cast::<Position>()).set(Some(reported as usize));
        }
    }
}
