//! A limit on how long a piece of work may take.

use super::state;
use crate::error::{Error, Result};
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::compat;
use pgrx::pg_sys;
use std::cell::{Cell, OnceCell};
use std::ffi::c_int;
use std::time::Duration;

/// The work may catch a cancellation and carry on.
const REPEAT_MS: c_int = 100;

thread_local! {
    static ID: OnceCell<c_int> = const { OnceCell::new() };
    static DEADLINE: Cell<Option<Timestamp>> = const { Cell::new(None) };
}

fn set(deadline: Option<Timestamp>) {
    extern "C-unwind" fn cancel() {
        // SAFETY: it is a signal handler, and only sets flags.
        unsafe { compat::StatementCancelHandler(pg_sys::SIGINT as c_int) }
    }
    // SAFETY: the timer is this module's own, and a cancellation is taken back only if it may have caused one.
    unsafe {
        let id = ID.with(|id| *id.get_or_init(|| compat::register_timeout(compat::ANY_FREE_TIMER, cancel)));
        compat::disable_timeout(id, false);
        if DEADLINE.replace(deadline).is_some_and(|previous| previous <= Timestamp::now()) {
            pg_sys::QueryCancelPending = 0;
        }
        if let Some(deadline) = deadline {
            compat::enable_timeout_every(id, deadline.0, REPEAT_MS);
        }
    }
}

/// Runs `work` in a subtransaction, which is rolled back if it fails or outlasts the limit. Limits nest.
pub fn within<T>(limit: Option<Duration>, work: impl FnOnce() -> Result<T>, late: impl Fn() -> Error) -> Result<T> {
    let (outer, own) = (DEADLINE.get(), limit.map(|limit| Timestamp::now().plus(limit)));
    let is_late = || own.is_some_and(|deadline| deadline <= Timestamp::now());
    let result = state::in_subtransaction(|| {
        set(own.into_iter().chain(outer).min());
        let value = work()?;
        set(outer);
        if is_late() { Err(late()) } else { Ok(value) }
    });
    set(outer);
    result.map_err(|error| if is_late() { late() } else { error })
}
