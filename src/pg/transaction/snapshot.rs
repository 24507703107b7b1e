//! The snapshot that a piece of work runs under.

use crate::frontier::{Snapshot, Xid};
use pgrx::pg_sys;

#[derive(Clone, Copy, PartialEq)]
pub enum SnapshotKind {
    /// What a new statement would see: above `READ COMMITTED`, the transaction's snapshot.
    Statement,
    /// All that has committed, at any isolation level.
    Latest,
    /// What the running query sees of other transactions.
    Query,
}

/// Makes a snapshot the active one while `work` runs.
pub fn with<T>(moment: SnapshotKind, work: impl FnOnce() -> T) -> T {
    // SAFETY: the snapshot that is popped is the one pushed here.
    unsafe {
        pg_sys::CommandCounterIncrement();
        pg_sys::PushCopiedSnapshot(match moment {
            SnapshotKind::Statement => pg_sys::GetTransactionSnapshot(),
            SnapshotKind::Latest => pg_sys::GetLatestSnapshot(),
            SnapshotKind::Query => pg_sys::GetActiveSnapshot(),
        });
        pg_sys::UpdateActiveSnapshotCommandId();
        let result = work();
        pg_sys::PopActiveSnapshot();
        result
    }
}

/// Lets the snapshot of [`with`] see what this transaction has written since it was taken.
pub fn see_own_writes() {
    // SAFETY: the active snapshot is a private copy that no running query holds.
    unsafe {
        pg_sys::CommandCounterIncrement();
        pg_sys::UpdateActiveSnapshotCommandId();
    }
}

/// Whether this transaction has written since the active snapshot was taken, as it may have under a cursor.
pub fn misses_own_writes() -> bool {
    // SAFETY: callers have an active snapshot.
    unsafe { (*pg_sys::GetActiveSnapshot()).curcid != pg_sys::GetCurrentCommandId(false) }
}

/// The active snapshot. On a standby it does not list the running transactions.
pub fn active() -> Snapshot {
    // SAFETY: callers have an active snapshot, whose `xip` holds `xcnt` ids.
    unsafe {
        let snapshot = &*pg_sys::GetActiveSnapshot();
        let next = pg_sys::ReadNextFullTransactionId().value;
        let widen =
            |xid: pg_sys::TransactionId| -> Xid { next - u64::from((next as u32).wrapping_sub(xid.into_inner())) };
        let running = (0..snapshot.xcnt as usize).map(|index| widen(*snapshot.xip.add(index)));
        Snapshot::new(widen(snapshot.xmax), running)
    }
}
