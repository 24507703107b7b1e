//! The current transaction: its state, its subtransactions, and the moments at which they end.

use crate::error::{Error, Result};
use crate::frontier::Xid;
use crate::pg::ffi::error::catch;
use crate::pg::ffi::unguarded;
use pgrx::pg_guard;
use pgrx::pg_sys::{self, SubXactEvent, XactEvent};
use std::ffi::c_void;

/// A subtransaction. Those that start later have higher numbers.
pub type SubXactId = pg_sys::SubTransactionId;

/// Runs `work` in a subtransaction, which is rolled back if it fails.
pub fn in_subtransaction<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: the subtransaction that is ended is the one begun here, and the caller's state is restored.
    unsafe {
        let (context, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = context;
        let result = catch(|| work().inspect(|_| pg_sys::ReleaseCurrentSubTransaction()));
        if result.is_err() {
            pg_sys::RollbackAndReleaseCurrentSubTransaction();
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (context, owner);
        result
    }
}

/// Runs `work` in a subtransaction that is always rolled back, which releases its locks too.
pub fn dry_run<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut result = None;
    let undone = in_subtransaction(|| -> Result<T> {
        result = Some(work()?);
        Err(Error::internal("a rehearsal is undone"))
    });
    result.map_or(undone, Ok)
}

/// As [`in_subtransaction`], with `None` for an error, unless that was a cancel, a lock or a lack of resources.
pub fn try_or_none<T>(work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    match in_subtransaction(work) {
        Err(error) if !error.is_about_locks() && !["53", "57", "58"].contains(&&error.sqlstate()[..2]) => Ok(None),
        other => other.map(Some),
    }
}

/// The id of the top-level transaction, which is assigned if it has none.
pub fn xid() -> Xid {
    // SAFETY: callers are in a transaction.
    unsafe { pg_sys::GetTopFullTransactionId().value }
}

pub fn xid_if_any() -> Option<Xid> {
    // SAFETY: reads the transaction's state only.
    Some(unsafe { pg_sys::GetTopFullTransactionIdIfAny().value }).filter(|&xid| xid != 0)
}

pub fn level() -> SubXactId {
    // SAFETY: reads the transaction's state only.
    unsafe { unguarded::GetCurrentSubTransactionId() }
}

/// Where the last WAL record of this transaction ends.
pub fn wal_position() -> u64 {
    // SAFETY: a backend has one thread.
    unsafe { pg_sys::XactLastRecEnd }
}

/// Whether the isolation level is above `READ COMMITTED`.
pub fn uses_transaction_snapshot() -> bool {
    // SAFETY: a backend has one thread.
    unsafe { pg_sys::XactIsoLevel >= pg_sys::XACT_REPEATABLE_READ as i32 }
}

pub fn is_read_only() -> bool {
    // SAFETY: a backend has one thread.
    unsafe { pg_sys::XactReadOnly }
}

/// `what` names the call in the error.
pub fn check_writable(what: &'static str) -> Result<()> {
    if is_read_only() { Err(Error::ReadOnly(what)) } else { Ok(()) }
}

/// Refuses writes while `work` runs. From PostgreSQL 16 on, the setting cannot be changed for a while only.
pub fn read_only<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: a backend has one thread. If `work` fails, aborting the (sub)transaction restores the flag.
    unsafe {
        let earlier = std::ptr::replace(&raw mut pg_sys::XactReadOnly, true);
        let result = work();
        pg_sys::XactReadOnly = earlier;
        result
    }
}

pub fn in_recovery() -> bool {
    // SAFETY: reads shared state only.
    unsafe { pg_sys::RecoveryInProgress() }
}

pub enum TransactionEvent {
    /// About to commit or prepare: deferred triggers have fired, and an error still aborts.
    Committing,
    Ended,
    LevelCommitted {
        level: SubXactId,
        parent: SubXactId,
    },
    LevelAborted {
        level: SubXactId,
    },
}

/// Calls `listener` for the rest of the backend's life. It may raise an error only while committing.
pub fn listen(listener: fn(TransactionEvent)) {
    type Listener = fn(TransactionEvent);

    #[pg_guard]
    unsafe extern "C-unwind" fn on_transaction(event: XactEvent::Type, listener: *mut c_void) {
        let event = match event {
            XactEvent::XACT_EVENT_PRE_COMMIT | XactEvent::XACT_EVENT_PRE_PREPARE => TransactionEvent::Committing,
            XactEvent::XACT_EVENT_COMMIT | XactEvent::XACT_EVENT_PREPARE | XactEvent::XACT_EVENT_ABORT => {
                TransactionEvent::Ended
            }
            _ => return,
        };
        // SAFETY: the argument is the pointer leaked below.
        unsafe { (*listener.cast::<Listener>())(event) }
    }

    #[pg_guard]
    unsafe extern "C-unwind" fn on_level(
        event: SubXactEvent::Type,
        level: SubXactId,
        parent: SubXactId,
        listener: *mut c_void,
    ) {
        let event = match event {
            SubXactEvent::SUBXACT_EVENT_COMMIT_SUB => TransactionEvent::LevelCommitted { level, parent },
            SubXactEvent::SUBXACT_EVENT_ABORT_SUB => TransactionEvent::LevelAborted { level },
            _ => return,
        };
        // SAFETY: the argument is the pointer leaked below.
        unsafe { (*listener.cast::<Listener>())(event) }
    }

    let listener: *mut Listener = Box::into_raw(Box::new(listener));
    // SAFETY: the callbacks and their argument live as long as the process.
    unsafe {
        pg_sys::RegisterXactCallback(Some(on_transaction), listener.cast());
        pg_sys::RegisterSubXactCallback(Some(on_level), listener.cast());
    }
}
