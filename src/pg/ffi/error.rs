//! Errors between PostgreSQL and Rust.

use super::{compat, list, text};
use crate::error::{Error, Report, Result};
use pgrx::pg_sys::panic::{CaughtError, ErrorReport};
use pgrx::{PgLogLevel, PgMemoryContexts, PgSqlErrorCode, PgTryBuilder, pg_guard, pg_sys};
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::AssertUnwindSafe;

/// The function of PL/pgSQL that reports the error of a `RAISE`.
const RAISE: &CStr = c"exec_stmt_raise";

/// The codes of the fields that name an error's schema, table, column, data type and constraint.
const NAME_FIELDS: [u8; 5] = *b"stcdn";

/// An error as it was raised, in the server's encoding. pgrx keeps only the SQLSTATEs that it knows, only text that
/// is UTF-8, and neither the names nor the context.
struct Original {
    code: i32,
    /// The message, the detail and the hint.
    texts: [Option<CString>; 3],
    /// In the order of [`NAME_FIELDS`].
    names: [Option<CString>; 5],
    context: Option<CString>,
    is_from_raise: bool,
}

impl Original {
    /// # Safety
    /// Each text of `data` is null or a C string.
    unsafe fn copy(data: &pg_sys::ErrorData) -> Self {
        // SAFETY: promised by the caller.
        let own = |text: *mut c_char| (!text.is_null()).then(|| CString::from(unsafe { CStr::from_ptr(text) }));
        let names = [data.schema_name, data.table_name, data.column_name, data.datatype_name, data.constraint_name];
        Self {
            code: data.sqlerrcode,
            texts: [data.message, data.detail, data.hint].map(own),
            names: names.map(own),
            context: own(data.context),
            is_from_raise: own(data.funcname.cast_mut()).as_deref() == Some(RAISE),
        }
    }

    /// The texts as pgrx passes them on.
    fn lossy_texts(&self) -> [Option<String>; 3] {
        self.texts.each_ref().map(|text| text.as_ref().map(|text| text.to_string_lossy().into()))
    }

    /// Whether `later` is this error again, as pgrx has reported it on its way out of a Rust function.
    fn is_garbled_in(&self, later: &Self) -> bool {
        let context = |error: &Self| error.context.clone().unwrap_or_default().into_bytes();
        [self.code, PgSqlErrorCode::ERRCODE_INTERNAL_ERROR as i32].contains(&later.code)
            && later.lossy_texts() == self.lossy_texts()
            && later.names.iter().all(Option::is_none)
            && context(self).ends_with(&context(later))
    }

    fn report(&self) -> Report {
        // A conversion needs a transaction, and fails on bytes that stand for no character.
        let decode = |text: &Option<CString>| {
            let text = text.as_ref()?;
            let converted = is_in_transaction().then(|| unwinding(|| text::decode(text.as_bytes())).ok());
            converted.flatten().or_else(|| Some(text.to_string_lossy().into()))
        };
        Report {
            names: self.names.each_ref().map(decode),
            context: decode(&self.context),
            is_from_raise: self.is_from_raise,
            ..report(self.code, self.texts.each_ref().map(decode))
        }
    }
}

/// An error context callback, whose argument is a cell for the last error.
#[pg_guard]
unsafe extern "C-unwind" fn note_error(last: *mut c_void) {
    // SAFETY: a message is being reported, and its copy is made outside `ErrorContext`, as it has to be.
    unsafe {
        let data = PgMemoryContexts::TopMemoryContext.switch_to(|_| pg_sys::CopyErrorData());
        if (*data).elevel == PgLogLevel::ERROR as i32 {
            let (last, this) = (&*last.cast::<Cell<Option<Original>>>(), Original::copy(&*data));
            last.set(last.take().filter(|earlier| earlier.is_garbled_in(&this)).or(Some(this)));
        }
        pg_sys::FreeErrorData(data);
    }
}

fn report(code: i32, [message, detail, hint]: [Option<String>; 3]) -> Report {
    let sqlstate = (0..5).map(|n| (b'0' + (code >> (6 * n) & 63) as u8) as char).collect();
    Report { sqlstate, message: message.unwrap_or_default(), detail, hint, ..Report::default() }
}

fn is_in_transaction() -> bool {
    // SAFETY: reads the transaction's state only.
    unsafe { pg_sys::IsTransactionState() }
}

/// Catches both ways in which an error leaves `work`. Most unwind. But one that a `#[pg_guard]` function reports when
/// Rust has called it jumps, and would skip the caller's rollback.
fn unwinding<T>(work: impl FnOnce() -> T) -> Result<T, Box<CaughtError>> {
    fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, Box<CaughtError>> {
        PgTryBuilder::new(AssertUnwindSafe(|| Ok(work()))).catch_others(|caught| Err(Box::new(caught))).execute()
    }
    // SAFETY: no panic leaves the closure, and a jump skips no frame here that it would not skip otherwise.
    catch_panic(|| unsafe { pg_sys::ffi::pg_guard_ffi_boundary(|| catch_panic(work)) })?
}

/// Calls `callback` for each message that is reported while `work` runs. If that unwinds, the callback stays
/// until the error is caught.
///
/// # Safety
/// `work` does not unwind, or both `entry` and `argument` outlive the report of its error.
unsafe fn with_callback<T>(
    entry: *mut pg_sys::ErrorContextCallback,
    callback: unsafe extern "C-unwind" fn(*mut c_void),
    argument: *mut c_void,
    work: impl FnOnce() -> T,
) -> T {
    // SAFETY: promised by the caller.
    unsafe {
        let previous = pg_sys::error_context_stack;
        entry.write(pg_sys::ErrorContextCallback { previous, callback: Some(callback), arg: argument });
        pg_sys::error_context_stack = entry;
        let result = work();
        pg_sys::error_context_stack = previous;
        result
    }
}

/// Turns an error of PostgreSQL's into a value. The (sub)transaction must then be aborted.
pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (last, mut entry) = (Cell::new(None::<Original>), Default::default());
    // SAFETY: nothing unwinds out of `unwinding`, and the argument is the cell that the callback expects.
    let caught = unsafe { with_callback(&raw mut entry, note_error, last.as_ptr().cast(), || unwinding(work)) };
    caught.unwrap_or_else(|caught| {
        let it = match *caught {
            CaughtError::RustPanic { ereport, .. } => return Err(Error::internal(ereport.message())),
            CaughtError::PostgresError(it) | CaughtError::ErrorReport(it) => it,
        };
        let texts = [Some(it.message()), it.detail(), it.hint()].map(|text| text.map(String::from));
        let original = last.take().filter(|original| original.lossy_texts()[0] == texts[0]);
        let report = original.map_or_else(|| report(it.sql_error_code() as i32, texts), |it| it.report());
        Err(Error::Postgres(Box::new(report)))
    })
}

/// Runs the body of a function that PostgreSQL called, so that any error leaves it as it was raised.
pub fn boundary<T>(work: impl FnOnce() -> Result<T>) -> T {
    or_raise(catch(work))
}

/// Gives an error from parsing `sql` its position in that text, which pgrx would drop.
pub fn with_position<T>(sql: &str, parse: impl FnOnce() -> T) -> Result<T> {
    unsafe extern "C-unwind" fn note(position: *mut c_void) {
        // An error that passes through a hook is reported once more, without its position.
        // SAFETY: the argument is the cell below, and an error is being reported.
        unsafe {
            (*position.cast::<Cell<i32>>())
                .update(|known| Some(compat::geterrposition()).filter(|&it| it > 0).unwrap_or(known))
        }
    }
    let (position, mut entry) = (Cell::new(0), Default::default());
    let attempt = || crate::pg::transaction::in_subtransaction(|| Ok(parse()));
    // SAFETY: an attempt catches its errors, and the argument is the cell that the callback expects.
    let parsed = unsafe { with_callback(&raw mut entry, note, position.as_ptr().cast(), attempt) };
    parsed.map_err(|error| {
        let position = (position.get() > 0).then(|| (sql.to_string(), position.get() as usize));
        Error::Postgres(Box::new(Report { position, ..error.report() }))
    })
}

/// What pgrx cannot pass on of a report, with its texts in the server's encoding. Any of them may be null.
#[derive(Clone, Copy)]
struct Exact {
    code: i32,
    /// The message, the detail, the hint, the context, and the SQL that the position is in.
    texts: [*mut c_char; 5],
    /// In the order of [`NAME_FIELDS`].
    names: [*mut c_char; 5],
    position: i32,
}

/// An error context callback, whose argument is an [`Exact`].
unsafe extern "C-unwind" fn correct(exact: *mut c_void) {
    // SAFETY: a message is being reported, and each format has its one C string.
    unsafe {
        let Exact { code, texts: [message, detail, hint, context, sql], names, position } = *exact.cast();
        compat::errcode(code);
        compat::errmsg_internal(c"%s".as_ptr(), message);
        if !detail.is_null() {
            compat::errdetail_internal(c"%s".as_ptr(), detail);
        }
        if !hint.is_null() {
            compat::errhint(c"%s".as_ptr(), hint);
        }
        if !context.is_null() {
            compat::errcontext_msg(c"%s".as_ptr(), context);
        }
        for (field, name) in NAME_FIELDS.into_iter().zip(names) {
            if !name.is_null() {
                compat::err_generic_string(field.into(), name);
            }
        }
        if !sql.is_null() {
            compat::internalerrquery(sql);
            compat::internalerrposition(position);
        }
    }
}

fn send(report: Report, level: PgLogLevel) {
    let code = report.sqlstate.bytes().rev().fold(0, |code, digit| code << 6 | i32::from(digit - b'0'));
    let mut message = ErrorReport::new(PgSqlErrorCode::from(code), report.message.clone(), "freshet");
    if let Some(detail) = &report.detail {
        message = message.set_detail(detail);
    }
    if let Some(hint) = &report.hint {
        message = message.set_hint(hint);
    }
    if !is_in_transaction() {
        return message.report(level);
    }
    let (sql, position) = report.position.unzip();
    let encode = |text: Option<String>| text.map_or(std::ptr::null_mut(), |text| text::palloc(&text));
    let texts = [Some(report.message), report.detail, report.hint, report.context, sql].map(encode);
    let names = report.names.map(encode);
    let exact = list::zeroed::<Exact>();
    // SAFETY: all is allocated in the current memory context, which outlives the report.
    unsafe {
        exact.write(Exact { code, texts, names, position: position.unwrap_or(0) as i32 });
        with_callback(list::zeroed(), correct, exact.cast(), || message.report(level));
    }
}

/// Ends a function that PostgreSQL called with its value or its error.
pub fn or_raise<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        send(error.report(), PgLogLevel::ERROR);
        unreachable!("reporting an error does not return")
    })
}

pub fn warn(message: String, hint: &str) {
    send(
        Report { sqlstate: "01000".into(), message, hint: Some(hint.into()), ..Report::default() },
        PgLogLevel::WARNING,
    );
}

pub fn notice(message: String, detail: String) {
    send(Report { sqlstate: "00000".into(), message, detail: Some(detail), ..Report::default() }, PgLogLevel::NOTICE);
}

pub fn log(message: String) {
    send(Report { sqlstate: "00000".into(), message, ..Report::default() }, PgLogLevel::LOG);
}
