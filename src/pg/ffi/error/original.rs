//! An error as PostgreSQL raised it, before pgrx has dropped parts of it.

use super::callback::unpack_sqlstate;
use crate::error::Report;
use pgrx::{PgSqlErrorCode, pg_sys};
use std::ffi::{CStr, CString, c_char};

/// The function of PL/pgSQL that reports the error of a `RAISE`.
const RAISE: &CStr = c"exec_stmt_raise";

/// An error as it was raised. Its texts are in the server's encoding.
pub struct OriginalError {
    code: i32,
    message: Option<CString>,
    detail: Option<CString>,
    hint: Option<CString>,
    /// In the order of [`super::callback::NAME_FIELDS`].
    names: [Option<CString>; 5],
    context: Option<CString>,
    is_from_raise: bool,
}

impl OriginalError {
    /// # Safety
    /// Each text of `data` is null or a C string.
    pub unsafe fn copy(data: &pg_sys::ErrorData) -> Self {
        // SAFETY: promised by the caller.
        let copy =
            |text: *mut c_char| if text.is_null() { None } else { Some(unsafe { CStr::from_ptr(text) }.to_owned()) };
        let names = [data.schema_name, data.table_name, data.column_name, data.datatype_name, data.constraint_name];
        Self {
            code: data.sqlerrcode,
            message: copy(data.message),
            detail: copy(data.detail),
            hint: copy(data.hint),
            names: names.map(copy),
            context: copy(data.context),
            is_from_raise: copy(data.funcname.cast_mut()).as_deref() == Some(RAISE),
        }
    }

    /// Whether pgrx passes this error on with that message.
    pub fn has_message(&self, message: &str) -> bool {
        self.message.as_deref().is_some_and(|own| own.to_string_lossy() == message)
    }

    /// Whether `later` is this error again, as pgrx has reported it on its way out of a Rust function.
    pub fn is_repeated_by(&self, later: &Self) -> bool {
        let may_have_same_code = later.code == self.code || later.code == PgSqlErrorCode::ERRCODE_INTERNAL_ERROR as i32;
        may_have_same_code
            && later.lossy_texts() == self.lossy_texts()
            && later.names.iter().all(Option::is_none)
            && self.context_bytes().ends_with(later.context_bytes())
    }

    /// The message, the detail and the hint as pgrx passes them on.
    fn lossy_texts(&self) -> [Option<String>; 3] {
        [&self.message, &self.detail, &self.hint].map(|text| Some(text.as_ref()?.to_string_lossy().into()))
    }

    fn context_bytes(&self) -> &[u8] {
        self.context.as_deref().unwrap_or_default().to_bytes()
    }

    /// `decode` converts a text from the server's encoding.
    pub fn report(&self, decode: impl Fn(&CStr) -> String) -> Report {
        let decode = |text: &Option<CString>| text.as_deref().map(&decode);
        Report {
            sqlstate: unpack_sqlstate(self.code),
            message: decode(&self.message).unwrap_or_default(),
            detail: decode(&self.detail),
            hint: decode(&self.hint),
            names: self.names.each_ref().map(decode),
            context: decode(&self.context),
            is_from_raise: self.is_from_raise,
            ..Report::default()
        }
    }
}
