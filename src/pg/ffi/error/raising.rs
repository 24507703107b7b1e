//! Reports an error or a message to PostgreSQL, with all its parts.

use super::callback::{NAME_FIELDS, is_in_transaction, pack_sqlstate, with_callback};
use crate::error::{Error, Report, Result};
use crate::pg::ffi::{compat, list, text};
use pgrx::pg_sys::panic::ErrorReport;
use pgrx::{PgLogLevel, PgSqlErrorCode};
use std::ffi::{c_char, c_void};

/// Ends a function that PostgreSQL called with its value or its error.
pub fn or_raise<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        send(error.report(), PgLogLevel::ERROR);
        unreachable!("reporting an error does not return")
    })
}

pub fn warn(message: String, hint: &str) {
    let report = Report { sqlstate: "01000".into(), message, hint: Some(hint.into()), ..Report::default() };
    send(report, PgLogLevel::WARNING);
}

pub fn notice(message: String, detail: String) {
    let report = Report { sqlstate: "00000".into(), message, detail: Some(detail), ..Report::default() };
    send(report, PgLogLevel::NOTICE);
}

/// Shows under `client_min_messages = debug1`.
pub fn debug(message: String) {
    let report = Report { sqlstate: "00000".into(), message, ..Report::default() };
    send(report, PgLogLevel::DEBUG1);
}

/// Writes to the server's log.
pub fn log(message: String) {
    let report = Report { sqlstate: "00000".into(), message, ..Report::default() };
    send(report, PgLogLevel::LOG);
}

/// Tells the server's log that some work in the background has failed.
pub fn log_failure(work: &str, cause: &Error) {
    let sqlstate = cause.sqlstate().to_string();
    let message = format!("freshet: {work} failed with SQLSTATE {sqlstate}: {cause}");
    send(Report { sqlstate, message, ..Report::default() }, PgLogLevel::LOG);
}

/// pgrx sends what it can of the report, and a callback then puts in the exact parts.
fn send(report: Report, level: PgLogLevel) {
    let code = PgSqlErrorCode::from(pack_sqlstate(&report.sqlstate));
    let mut message = ErrorReport::new(code, report.message.clone(), "freshet");
    if let Some(detail) = &report.detail {
        message = message.set_detail(detail);
    }
    if let Some(hint) = &report.hint {
        message = message.set_hint(hint);
    }
    if !is_in_transaction() {
        return message.report(level);
    }
    let encoded = list::zeroed::<EncodedReport>();
    // SAFETY: the entry and the argument are in the current memory context, which outlives the report.
    unsafe {
        encoded.write(EncodedReport::new(report));
        with_callback(list::zeroed(), correct_report, encoded.cast(), || message.report(level));
    }
}

/// A report with its texts as C strings in the server's encoding. Any text but the message may be null.
struct EncodedReport {
    code: i32,
    message: *mut c_char,
    detail: *mut c_char,
    hint: *mut c_char,
    context: *mut c_char,
    /// In the order of [`NAME_FIELDS`].
    names: [*mut c_char; 5],
    /// The SQL that the position is in.
    sql: *mut c_char,
    position: i32,
}

impl EncodedReport {
    fn new(report: Report) -> Self {
        let encode = |text: Option<String>| match text {
            Some(text) => text::palloc(&text),
            None => std::ptr::null_mut(),
        };
        let (sql, position) = report.position.unzip();
        Self {
            code: pack_sqlstate(&report.sqlstate),
            message: text::palloc(&report.message),
            detail: encode(report.detail),
            hint: encode(report.hint),
            context: encode(report.context),
            names: report.names.map(encode),
            sql: encode(sql),
            position: position.unwrap_or(0) as i32,
        }
    }
}

/// An error context callback, whose argument is an [`EncodedReport`].
unsafe extern "C-unwind" fn correct_report(report: *mut c_void) {
    let format = c"%s".as_ptr();
    // SAFETY: a message is being reported, and the format gets one C string each time.
    unsafe {
        let report = &*report.cast::<EncodedReport>();
        compat::errcode(report.code);
        compat::errmsg_internal(format, report.message);
        if !report.detail.is_null() {
            compat::errdetail_internal(format, report.detail);
        }
        if !report.hint.is_null() {
            compat::errhint(format, report.hint);
        }
        if !report.context.is_null() {
            compat::errcontext_msg(format, report.context);
        }
        for (field, name) in NAME_FIELDS.into_iter().zip(report.names) {
            if !name.is_null() {
                compat::err_generic_string(field.into(), name);
            }
        }
        if !report.sql.is_null() {
            compat::internalerrquery(report.sql);
            compat::internalerrposition(report.position);
        }
    }
}
