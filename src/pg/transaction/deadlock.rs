//! Ends a deadlock by undoing freshet's side of it and starting that again.
//!
//! PostgreSQL fails the first process that looks for a deadlock and finds one, and each looks once, after
//! `deadlock_timeout`. So the work here looks sooner and keeps looking.

use super::lock::Awaited;
use super::state;
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::{compat, unguarded};
use pgrx::pg_sys;
use std::cell::{Cell, OnceCell};
use std::ffi::c_int;
use std::time::Duration;

const LOOKS_PER_TIMEOUT: c_int = 10;
const RETRIES: u32 = 20;

/// What the timer's handler works with. It is not thread-local, because finding such a value may allocate.
#[derive(Clone, Copy)]
struct Watch {
    /// The value that `log_lock_waits` had.
    logs_waits: bool,
    /// How many looks in a row have found this process waiting.
    looks: c_int,
    awaited: Option<Awaited>,
}

static mut WATCH: Watch = Watch { logs_waits: false, looks: 0, awaited: None };

thread_local! {
    static TIMER: OnceCell<c_int> = const { OnceCell::new() };
    static IS_WATCHING: Cell<bool> = const { Cell::new(false) };
}

extern "C-unwind" fn look() {
    let awaited = Awaited::now();
    // SAFETY: it is a signal handler, and only sets values that nothing else sets while the timer runs.
    unsafe {
        let looks = if awaited.is_some() { WATCH.looks.saturating_add(1) } else { 0 };
        WATCH = Watch { looks, awaited: awaited.or(WATCH.awaited), ..WATCH };
        // Or each look would be logged.
        pg_sys::log_lock_waits = WATCH.logs_waits && [0, LOOKS_PER_TIMEOUT].contains(&looks);
        if awaited.is_some() {
            unguarded::CheckDeadLockAlert();
        }
    }
}

/// Starts looking after so many periods, or stops. Gives the last lock that was waited for.
fn watch(periods: Option<c_int>) -> Option<Awaited> {
    // SAFETY: the timer is this module's own, and is stopped while its handler's state is used.
    unsafe {
        let id = TIMER.with(|id| *id.get_or_init(|| compat::register_timeout(compat::ANY_FREE_TIMER, look)));
        compat::disable_timeout(id, false);
        if !IS_WATCHING.replace(periods.is_some()) {
            WATCH = Watch { logs_waits: pg_sys::log_lock_waits, looks: 0, awaited: None };
        }
        let Watch { logs_waits, awaited, .. } = WATCH;
        pg_sys::log_lock_waits = logs_waits;
        if let Some(periods) = periods {
            let period = (pg_sys::DeadlockTimeout / LOOKS_PER_TIMEOUT).max(5);
            let first = Timestamp::now().plus(Duration::from_millis((periods * period) as u64));
            compat::enable_timeout_every(id, first.0, period);
        }
        awaited
    }
}

/// As [`state::in_subtransaction`], but after a deadlock `work` runs again, once the lock that it waited for is free.
/// It does not keep that lock, which would upset the order that all of freshet's calls follow.
pub fn retry<T>(work: impl FnMut() -> Result<T>) -> Result<T> {
    // The outermost has the most locks to give up.
    if IS_WATCHING.get() { state::in_subtransaction(work) } else { repeat_after_deadlocks(work, false) }
}

/// For work that locks the user's tables, whose writers may keep coming in another order. After a deadlock, the
/// lock that it waited for comes first.
pub fn in_any_order<T>(work: impl FnMut() -> Result<T>) -> Result<T> {
    repeat_after_deadlocks(work, true)
}

/// If even the wait between two runs is a deadlock, the cause is a lock from before the work, and the error stands.
fn repeat_after_deadlocks<T>(mut work: impl FnMut() -> Result<T>, keeps_awaited: bool) -> Result<T> {
    let (is_outermost, mut awaited, mut retries) = (!IS_WATCHING.get(), None::<Awaited>, 0);
    loop {
        let mut has_begun = false;
        let result = state::in_subtransaction(|| {
            if let Some(lock) = awaited {
                // If the other side is freshet's too, it gets its turn to give way before this fails for good.
                watch(Some(if is_outermost { LOOKS_PER_TIMEOUT / 2 } else { 1 }));
                lock.wait(keeps_awaited);
            }
            has_begun = true;
            watch(Some(1));
            work()
        });
        awaited = watch((!is_outermost).then_some(1));
        if !has_begun || retries == RETRIES || !result.as_ref().is_err_and(|error| error.is_deadlock()) {
            return result;
        }
        retries += 1;
    }
}
