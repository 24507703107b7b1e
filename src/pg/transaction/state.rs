//! The current transaction's id and modes.

use crate::error::{Error, Result};
use crate::frontier::Xid;
use pgrx::pg_sys;

/// The id of the top-level transaction, which is assigned if it has none.
pub fn xid() -> Xid {
    // SAFETY: callers are in a transaction.
    unsafe { pg_sys::GetTopFullTransactionId().value }
}

pub fn xid_if_any() -> Option<Xid> {
    // SAFETY: reads the transaction's state only.
    let xid = unsafe { pg_sys::GetTopFullTransactionIdIfAny().value };
    if xid == 0 { None } else { Some(xid) }
}

/// Whether a row's `xmin` is this transaction, or one of its subtransactions that has not aborted.
pub fn is_own(xmin: u32) -> bool {
    // SAFETY: reads the transaction's state only.
    unsafe { pg_sys::TransactionIdIsCurrentTransactionId(xmin.into()) }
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

/// Refuses writes while `work` runs. This sets the flag itself, because from PostgreSQL 16 on the setting
/// `transaction_read_only` cannot be changed for a while only.
pub fn read_only<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: a backend has one thread. If `work` fails, aborting the (sub)transaction restores the flag.
    unsafe {
        let was_read_only = std::ptr::replace(&raw mut pg_sys::XactReadOnly, true);
        let result = work();
        pg_sys::XactReadOnly = was_read_only;
        result
    }
}

/// Whether the server is a standby, or is recovering from a crash.
pub fn in_recovery() -> bool {
    // SAFETY: reads shared state only.
    unsafe { pg_sys::RecoveryInProgress() }
}
