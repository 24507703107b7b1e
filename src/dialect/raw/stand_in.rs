//! A *stand-in* takes the place of a raw expression that freshet wants to analyze itself.
//!
//! The analyzer has a hook only for column references. So a stand-in is one, such as `"freshet: call"."3".iff` for the
//! fourth call. Its last name is the one that the expression would have given its column.

use crate::pg::ffi::{list, text};
use pgrx::pg_sys::{self, ColumnRef, NodeTag};
use std::ffi::c_int;

/// `family` tells whose stand-in it is, and `number` which of theirs.
pub fn new(family: &str, number: usize, column_name: &str, location: c_int) -> ColumnRef {
    // SAFETY: each name is a C string.
    let fields =
        [family, &number.to_string(), column_name].map(|name| unsafe { pg_sys::makeString(text::palloc(name)) });
    ColumnRef { type_: NodeTag::T_ColumnRef, fields: list::of(fields), location }
}

/// The number, if the reference is a stand-in of that family.
///
/// # Safety
/// The reference is a valid raw node.
pub unsafe fn number(reference: *mut ColumnRef, family: &str) -> Option<usize> {
    // SAFETY: promised by the caller.
    match &unsafe { list::strings((*reference).fields) }[..] {
        [first, number, _] if first == family => number.parse().ok(),
        _ => None,
    }
}
