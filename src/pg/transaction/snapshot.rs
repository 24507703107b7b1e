//! The snapshot that a piece of work runs under.

use crate::frontier::{Snapshot, Xid};
use crate::pg::ffi::unguarded;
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

/// Makes a snapshot the active one while `work` runs. The snapshot sees all that this transaction has written so far.
pub fn with<T>(kind: SnapshotKind, work: impl FnOnce() -> T) -> T {
    // SAFETY: the snapshot that is popped is the one pushed here.
    unsafe {
        pg_sys::CommandCounterIncrement();
        pg_sys::PushCopiedSnapshot(match kind {
            SnapshotKind::Statement => pg_sys::GetTransactionSnapshot(),
            SnapshotKind::Latest => pg_sys::GetLatestSnapshot(),
            SnapshotKind::Query => active_pointer(),
        });
        pg_sys::UpdateActiveSnapshotCommandId();
        let result = work();
        pg_sys::PopActiveSnapshot();
        result
    }
}

/// The active snapshot as PostgreSQL has it. Panics if there is none.
pub fn active_pointer() -> pg_sys::Snapshot {
    // SAFETY: the snapshot is asked for only if there is one.
    unsafe {
        assert!(unguarded::ActiveSnapshotSet(), "no snapshot is active");
        pg_sys::GetActiveSnapshot()
    }
}

/// Lets the snapshot of [`with`] see what this transaction has written since it was taken.
pub fn see_own_writes() {
    // SAFETY: a snapshot is active. It is the private copy that `with` made, which no running query holds.
    unsafe {
        assert!(unguarded::ActiveSnapshotSet(), "no snapshot is active");
        pg_sys::CommandCounterIncrement();
        pg_sys::UpdateActiveSnapshotCommandId();
    }
}

/// Whether this transaction has written since the active snapshot was taken, as it may have under a cursor.
pub fn misses_own_writes() -> bool {
    // SAFETY: the active snapshot is valid.
    unsafe { (*active_pointer()).curcid != pg_sys::GetCurrentCommandId(false) }
}

/// The active snapshot sees this transaction's writes from before the command with this number.
pub fn active_command() -> u32 {
    // SAFETY: the active snapshot is valid.
    unsafe { (*active_pointer()).curcid }
}

/// The active snapshot as plain data. On a standby it does not list the running transactions.
pub fn active() -> Snapshot {
    // SAFETY: the active snapshot is valid, and its `xip` holds `xcnt` ids.
    unsafe {
        let snapshot = &*active_pointer();
        let next = pg_sys::ReadNextFullTransactionId().value;
        let running = (0..snapshot.xcnt as usize).map(|index| with_epoch(*snapshot.xip.add(index), next));
        Snapshot::new(with_epoch(snapshot.xmax, next), running)
    }
}

/// The 64 bits of an id that was assigned less than 2³² transactions before `next`.
fn with_epoch(xid: pg_sys::TransactionId, next: Xid) -> Xid {
    let age = (next as u32).wrapping_sub(xid.into_inner());
    next - u64::from(age)
}
