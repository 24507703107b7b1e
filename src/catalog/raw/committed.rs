//! Reads without the writes of this transaction.

use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use pgrx::pg_sys;

/// Runs `work` under the active snapshot, without what this transaction has written. A table that this
/// transaction has truncated or rewritten looks empty.
pub fn without_own_writes<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the snapshot that is changed is a new copy, and is the one that is popped.
    unsafe {
        pg_sys::PushCopiedSnapshot(pg_sys::GetActiveSnapshot());
        // A snapshot sees the commands of its own transaction that come before this one.
        (*pg_sys::GetActiveSnapshot()).curcid = 0;
        let result = work();
        pg_sys::PopActiveSnapshot();
        result
    }
}

/// Whether this transaction holds exactly this lock on the table or on one of its partitions.
pub fn is_locked_here(table: Relation, mode: LockMode) -> bool {
    table.tree().into_iter().any(|part| part.is_locked_by_me(mode))
}
