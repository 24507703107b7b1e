//! A snapshot that later statements of the transaction go back to.

use pgrx::pg_sys;

/// Must be released before its transaction commits, and forgotten if that aborts.
#[derive(Clone, Copy)]
pub struct HeldSnapshot(pg_sys::Snapshot);

impl HeldSnapshot {
    /// The active one, which vacuum then respects.
    pub fn take() -> Self {
        // SAFETY: callers have an active snapshot. Its owner may yet change it, so a copy is held.
        unsafe {
            pg_sys::PushCopiedSnapshot(pg_sys::GetActiveSnapshot());
            let held =
                pg_sys::RegisterSnapshotOnOwner(pg_sys::GetActiveSnapshot(), pg_sys::TopTransactionResourceOwner);
            pg_sys::PopActiveSnapshot();
            Self(held)
        }
    }

    /// Makes it the active one while `work` runs.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: it is still registered, and the snapshot that is popped is the one pushed here.
        unsafe {
            pg_sys::PushCopiedSnapshot(self.0);
            let result = work();
            pg_sys::PopActiveSnapshot();
            result
        }
    }

    pub fn release(self) {
        // SAFETY: it is registered with this owner.
        unsafe { pg_sys::UnregisterSnapshotFromOwner(self.0, pg_sys::TopTransactionResourceOwner) }
    }
}
