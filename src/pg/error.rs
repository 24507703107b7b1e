//! Errors between PostgreSQL and Rust.

use super::{compat, text};
use crate::base::error::{Error, Report, Result};
use pgrx::pg_sys::panic::{CaughtError, ErrorReport};
use pgrx::{PgLogLevel, PgSqlErrorCode, PgTryBuilder, pg_sys};
use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::panic::AssertUnwindSafe;

/// Turns an error of PostgreSQL's into a value. The (sub)transaction must then be aborted.
pub(super) fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    PgTryBuilder::new(AssertUnwindSafe(work))
        .catch_others(|caught| match caught {
            CaughtError::RustPanic { ereport, .. } => Err(Error::internal(ereport.message())),
            CaughtError::PostgresError(it) | CaughtError::ErrorReport(it) => Err(Error::Postgres(Box::new(Report {
                sqlstate: (0..5).map(|n| (b'0' + (it.sql_error_code() as i32 >> (6 * n) & 63) as u8) as char).collect(),
                message: it.message().into(),
                detail: it.detail().map(Into::into),
                hint: it.hint().map(Into::into),
                position: None,
            }))),
        })
        .execute()
}

/// Gives an error from parsing `sql` its position in that text, which pgrx would drop.
pub(super) fn with_position<T>(sql: &str, parse: impl FnOnce() -> T) -> Result<T> {
    unsafe extern "C-unwind" fn note(position: *mut c_void) {
        // An error that passes through a hook is reported once more, without its position.
        // SAFETY: the argument is the cell below, and an error is being reported.
        unsafe {
            (*position.cast::<Cell<i32>>())
                .update(|known| Some(compat::geterrposition()).filter(|&it| it > 0).unwrap_or(known))
        }
    }
    let position = Cell::new(0);
    // SAFETY: the callback is off the stack again before it, or its argument, goes out of scope.
    let parsed = unsafe {
        let previous = pg_sys::error_context_stack;
        let mut callback =
            pg_sys::ErrorContextCallback { previous, callback: Some(note), arg: position.as_ptr().cast() };
        pg_sys::error_context_stack = &raw mut callback;
        let parsed = super::transaction::attempt(|| Ok(parse()));
        pg_sys::error_context_stack = previous;
        parsed
    };
    parsed.map_err(|error| {
        let position = (position.get() > 0).then(|| (sql.to_string(), position.get() as usize));
        Error::Postgres(Box::new(Report { position, ..error.report() }))
    })
}

fn send(report: Report, level: PgLogLevel) {
    let code = report.sqlstate.bytes().rev().fold(0, |code, digit| code << 6 | i32::from(digit - b'0'));
    let mut message = ErrorReport::new(PgSqlErrorCode::from(code), report.message, "freshet");
    if let Some(detail) = report.detail {
        message = message.set_detail(detail);
    }
    if let Some(hint) = report.hint {
        message = message.set_hint(hint);
    }
    message.report(level);
}

/// Ends a function that PostgreSQL called with its value or its error.
pub fn or_raise<T>(result: Result<T>) -> T {
    unsafe extern "C-unwind" fn point(place: *mut c_void) {
        // SAFETY: the argument is the pair below, and an error is being reported.
        unsafe {
            let (sql, position) = *place.cast::<(*const c_char, i32)>();
            compat::internalerrquery(sql);
            compat::internalerrposition(position);
        }
    }
    result.unwrap_or_else(|error| {
        let report = error.report();
        if let Some((sql, position)) = &report.position {
            let (place, callback) = (super::list::zeroed::<(*const c_char, i32)>(), super::list::zeroed());
            // SAFETY: both outlive the report, and whatever catches the error resets the stack.
            unsafe {
                place.write((text::palloc(sql), *position as i32));
                let previous = pg_sys::error_context_stack;
                *callback = pg_sys::ErrorContextCallback { previous, callback: Some(point), arg: place.cast() };
                pg_sys::error_context_stack = callback;
            }
        }
        send(report, PgLogLevel::ERROR);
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
