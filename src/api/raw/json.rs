//! `jsonb` arguments. pgrx reads them as UTF-8, whatever the server's encoding.

use crate::error::{Error, Result};
use crate::pg::ffi::text;
use pgrx::{AnyElement, pg_sys};
use std::ffi::CStr;

/// The text of a `jsonb` argument.
pub fn text_of(argument: &AnyElement) -> Result<String> {
    if argument.oid() != pg_sys::JSONBOID {
        return Err(Error::internal("an argument is not jsonb"));
    }
    // SAFETY: the type has been checked, and its output function gives a C string.
    let printed = unsafe { pgrx::direct_function_call::<&CStr>(pg_sys::jsonb_out, &[Some(argument.datum())]) };
    Ok(text::decode(printed.unwrap_or_default().to_bytes()))
}
