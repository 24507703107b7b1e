//! A snapshot that later statements of the transaction go back to.

use super::snapshot;
use crate::pg::ffi::memory::ContextPtr;
use pgrx::pg_sys;
use std::cell::RefCell;
use std::rc::Rc;

/// Release it before its transaction commits, or PostgreSQL warns of a leak. After an abort it only has to be dropped.
/// Clones share one registration, and none of them can be used after its release or after its transaction.
#[derive(Clone)]
pub struct HeldSnapshot(Rc<RefCell<Option<ContextPtr<pg_sys::SnapshotData>>>>);

impl HeldSnapshot {
    /// Holds the active snapshot, which vacuum then respects.
    pub fn take() -> Self {
        let active = snapshot::active_pointer();
        // SAFETY: a snapshot is active, so there is a transaction. PostgreSQL keeps a registered snapshot until that
        // ends. The owner of the active snapshot may yet change it, so a copy is held.
        let held = unsafe {
            pg_sys::PushCopiedSnapshot(active);
            let held =
                pg_sys::RegisterSnapshotOnOwner(pg_sys::GetActiveSnapshot(), pg_sys::TopTransactionResourceOwner);
            pg_sys::PopActiveSnapshot();
            ContextPtr::in_context(pg_sys::TopTransactionContext, held)
        };
        Self(Rc::new(RefCell::new(Some(held))))
    }

    /// Makes the snapshot the active one while `work` runs.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let held = self.0.borrow().as_ref().expect("a held snapshot is used after its release").get();
        // SAFETY: the snapshot is still registered, and the copy that is popped is the one pushed here.
        unsafe {
            pg_sys::PushCopiedSnapshot(held);
            let result = work();
            pg_sys::PopActiveSnapshot();
            result
        }
    }

    /// Does nothing if a clone has been released.
    pub fn release(self) {
        if let Some(held) = self.0.take() {
            // SAFETY: the snapshot is still registered with this owner.
            unsafe { pg_sys::UnregisterSnapshotFromOwner(held.get(), pg_sys::TopTransactionResourceOwner) }
        }
    }
}
