//! Work that can fail without failing the transaction.

use crate::error::{Error, Result};
use crate::pg::ffi::error::catch;
use crate::pg::ffi::unguarded;
use pgrx::pg_sys;

/// A subtransaction. Those that start later have higher numbers.
pub type SubXactId = pg_sys::SubTransactionId;

/// The current subtransaction.
pub fn level() -> SubXactId {
    // SAFETY: reads the transaction's state only.
    unsafe { unguarded::GetCurrentSubTransactionId() }
}

/// Runs `work` in a subtransaction, which is rolled back if `work` fails. `work` allocates in the caller's memory
/// context.
pub fn in_subtransaction<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: the subtransaction that is ended is the one begun here, and the caller's state is restored.
    unsafe {
        let context = pg_sys::CurrentMemoryContext;
        let owner = pg_sys::CurrentResourceOwner;
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = context;
        let result = catch(|| {
            let value = work()?;
            pg_sys::ReleaseCurrentSubTransaction();
            Ok(value)
        });
        if result.is_err() {
            pg_sys::RollbackAndReleaseCurrentSubTransaction();
        }
        pg_sys::CurrentMemoryContext = context;
        pg_sys::CurrentResourceOwner = owner;
        result
    }
}

/// Runs `work` in a subtransaction that is always rolled back, which releases its locks too.
pub fn dry_run<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut value = None;
    let rolled_back = in_subtransaction(|| {
        value = Some(work()?);
        Err(Error::internal("a dry run is rolled back"))
    });
    match value {
        Some(value) => Ok(value),
        None => rolled_back,
    }
}

/// Works like [`in_subtransaction`], but gives `None` if `work` fails. An error that says nothing about the work itself
/// stays an error: one about locks, a cancellation, or a lack of resources.
pub fn try_or_none<T>(work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    match in_subtransaction(work) {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_interruption() => Err(error),
        Err(_) => Ok(None),
    }
}
