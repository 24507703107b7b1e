//! Ends a deadlock by undoing freshet's side of it and starting that side again.
//!
//! PostgreSQL fails the first process that checks for a deadlock and finds one. Each process checks once, after it has
//! waited for `deadlock_timeout`. A user's statement must not be the one that fails, so a timer makes freshet's work
//! check ten times in each `deadlock_timeout`.
//!
//! For example, a refresh holds `orders` and waits for `customers`. Five seconds later, a user who holds `customers`
//! asks for `orders`. The user would check after one second. The refresh checks within a tenth of that, finds the
//! deadlock, rolls back its subtransaction, waits until `customers` is free, and starts again.
//!
//! A wait outside a lock's queue is for the end of the holder's transaction. But the holder may be a call of freshet's
//! that has given way, and no longer holds the lock. So such a deadlock counts only if it is still there on a new look.

use super::awaited::AwaitedLock;
use super::in_subtransaction;
use crate::error::{Error, Result};
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::{compat, unguarded};
use pgrx::pg_sys;
use std::cell::{Cell, OnceCell};
use std::ffi::c_int;
use std::time::Duration;

const CHECKS_PER_TIMEOUT: c_int = 10;
const SHORTEST_PERIOD_MS: c_int = 5;
const MOST_RETRIES: u32 = 20;

/// How many deadlocks with one holder end the work, before a user's statement would check. With precedence they come
/// sooner after each other, and outlast the holder's own wait between two runs.
const MOST_DEADLOCKS_WITH_HOLDER: usize = 3;
const MOST_DEADLOCKS_WITH_PRECEDENCE: usize = 8;

/// What the timer's handler works with.
#[derive(Clone, Copy)]
struct Watch {
    /// The value that `log_lock_waits` had.
    logs_waits: bool,
    /// How many checks in a row have found this process waiting.
    checks: c_int,
    last_awaited: Option<AwaitedLock>,
}

/// This is not thread-local, because finding such a value may allocate, which a signal handler must not do.
static mut WATCH: Watch = Watch { logs_waits: false, checks: 0, last_awaited: None };

thread_local! {
    static TIMER: OnceCell<c_int> = const { OnceCell::new() };
    static IS_WATCHING: Cell<bool> = const { Cell::new(false) };
    static HAS_PRECEDENCE: Cell<bool> = const { Cell::new(false) };
}

/// For a transaction with locks that others wait for, and that its later calls cannot give up. Those calls look again
/// while the others are still standing back.
pub fn set_precedence(has_precedence: bool) {
    HAS_PRECEDENCE.set(has_precedence);
}

/// What the next run does with the lock that ended the last one, once that lock is free.
#[derive(Clone, Copy, PartialEq)]
enum AfterWaiting {
    Release,
    /// Only a lock on a relation is kept.
    Keep,
}

/// Works like [`in_subtransaction`], but after a deadlock `work` runs again, once the lock that it waited for is free.
/// That lock is not kept, because it would upset the order that all of freshet's calls follow.
pub fn retry<T>(work: impl FnMut() -> Result<T>) -> Result<T> {
    // Only the outermost call retries, because it has the most locks to give up.
    if IS_WATCHING.get() { in_subtransaction(work) } else { repeat_after_deadlocks(work, AfterWaiting::Release) }
}

/// Works like [`retry`], for work that locks the user's tables, whose writers may keep coming in another order. After a
/// deadlock, the lock that the work waited for is taken first.
pub fn in_any_order<T>(work: impl FnMut() -> Result<T>) -> Result<T> {
    repeat_after_deadlocks(work, AfterWaiting::Keep)
}

fn repeat_after_deadlocks<T>(mut work: impl FnMut() -> Result<T>, after_waiting: AfterWaiting) -> Result<T> {
    let is_outermost = !IS_WATCHING.get();
    let mut awaited: Option<AwaitedLock> = None;
    let mut retries = 0;
    let has_precedence = HAS_PRECEDENCE.get();
    let most_with_holder = if has_precedence { MOST_DEADLOCKS_WITH_PRECEDENCE } else { MOST_DEADLOCKS_WITH_HOLDER };
    let mut holders_met = Vec::new();
    loop {
        let mut has_begun = false;
        let result = in_subtransaction(|| {
            if let Some(lock) = awaited {
                // If the other side is freshet's too, the later check lets that side give way before this one fails for
                // good.
                let stands_back = is_outermost && !(has_precedence && lock.is_on_holder());
                start_checking(if stands_back { CHECKS_PER_TIMEOUT / 2 } else { 1 });
                lock.take();
                if after_waiting == AfterWaiting::Release || !lock.is_on_relation() {
                    lock.release();
                }
            }
            has_begun = true;
            start_checking(1);
            work()
        });
        awaited = pause_checking().last_awaited;
        if is_outermost {
            IS_WATCHING.set(false);
        } else {
            start_checking(1);
        }
        if !result.as_ref().is_err_and(Error::is_deadlock) {
            return result;
        }
        let can_retry = if let Some(holder) = awaited.filter(|lock| lock.is_on_holder()) {
            holders_met.push(holder);
            holders_met.iter().filter(|met| **met == holder).count() < most_with_holder
        } else {
            retries += 1;
            // If even the wait between two runs is a deadlock, the cause is a lock from before the work.
            has_begun && retries <= MOST_RETRIES
        };
        if !can_retry {
            return result;
        }
        if !has_begun {
            awaited = None;
        }
    }
}

fn timer() -> c_int {
    // SAFETY: the handler lives as long as the process.
    TIMER.with(|timer| *timer.get_or_init(|| unsafe { compat::register_timeout(compat::ANY_FREE_TIMER, check) }))
}

/// The first check comes after so many periods, and then one comes in each.
fn start_checking(periods: c_int) {
    pause_checking();
    IS_WATCHING.set(true);
    // SAFETY: the timer is this module's own.
    unsafe {
        let period = (pg_sys::DeadlockTimeout / CHECKS_PER_TIMEOUT).max(SHORTEST_PERIOD_MS);
        let first = Timestamp::now().plus(Duration::from_millis((periods * period) as u64));
        compat::enable_timeout_every(timer(), first.0, period);
    }
}

/// Stops the timer, and gives what it has seen since the outermost call began to watch.
fn pause_checking() -> Watch {
    // SAFETY: the timer is this module's own, and is stopped before its handler's state is used.
    unsafe {
        compat::disable_timeout(timer(), false);
        if !IS_WATCHING.get() {
            WATCH = Watch { logs_waits: pg_sys::log_lock_waits, checks: 0, last_awaited: None };
        }
        pg_sys::log_lock_waits = WATCH.logs_waits;
        WATCH
    }
}

/// The timer's handler. If this process is waiting for a lock, it makes PostgreSQL check for a deadlock.
extern "C-unwind" fn check() {
    let awaited = AwaitedLock::now();
    // SAFETY: this signal handler only sets values that nothing else sets while the timer runs.
    unsafe {
        let checks = if awaited.is_some() { WATCH.checks.saturating_add(1) } else { 0 };
        WATCH = Watch { checks, last_awaited: awaited.or(WATCH.last_awaited), ..WATCH };
        // PostgreSQL logs a wait at each check. The user expects that only once, after `deadlock_timeout`.
        pg_sys::log_lock_waits = WATCH.logs_waits && (checks == 0 || checks == CHECKS_PER_TIMEOUT);
        if awaited.is_some() {
            unguarded::CheckDeadLockAlert();
        }
    }
}
