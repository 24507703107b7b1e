//! The moments at which transactions and subtransactions end.

use super::subtransaction::SubXactId;
use pgrx::pg_guard;
use pgrx::pg_sys::{self, SubXactEvent, XactEvent};
use std::ffi::c_void;

pub enum TransactionEvent {
    /// The transaction is about to commit or prepare. Deferred triggers have fired, and an error still aborts it.
    Committing,
    /// The transaction has committed, prepared or aborted.
    Ended,
    /// A subtransaction's work has become its parent's.
    LevelCommitted { level: SubXactId, parent: SubXactId },
    /// A subtransaction has been rolled back.
    LevelAborted { level: SubXactId },
}

type Listener = fn(TransactionEvent);

/// Calls `listener` for the rest of the backend's life. It may raise an error only for
/// [`TransactionEvent::Committing`].
pub fn listen(listener: Listener) {
    let listener: *mut Listener = Box::into_raw(Box::new(listener));
    // SAFETY: the callbacks and their argument live as long as the process.
    unsafe {
        pg_sys::RegisterXactCallback(Some(on_transaction), listener.cast());
        pg_sys::RegisterSubXactCallback(Some(on_subtransaction), listener.cast());
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn on_transaction(event: XactEvent::Type, listener: *mut c_void) {
    use XactEvent::*;
    let event = match event {
        XACT_EVENT_PRE_COMMIT | XACT_EVENT_PRE_PREPARE => TransactionEvent::Committing,
        XACT_EVENT_COMMIT | XACT_EVENT_PREPARE | XACT_EVENT_ABORT => TransactionEvent::Ended,
        _ => return,
    };
    // SAFETY: the argument is the pointer that `listen` has leaked.
    unsafe { (*listener.cast::<Listener>())(event) }
}

#[pg_guard]
unsafe extern "C-unwind" fn on_subtransaction(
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
    // SAFETY: the argument is the pointer that `listen` has leaked.
    unsafe { (*listener.cast::<Listener>())(event) }
}
