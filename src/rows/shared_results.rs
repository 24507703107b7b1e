//! Lets the calls that one call of a function leads to share their results.
//!
//! The live view of `report` may read `sales` through `daily` and again through `monthly`. Each of those reads calls
//! `freshet.live_changes` for `sales`. Only the first computes anything, and the second gets a copy of its rows.

use super::result_set::ResultSet;
use super::row_set::RowSet;
use crate::error::Result;
use crate::frontier::Snapshot;
use crate::pg::ffi::memory;
use crate::pg::relation::Relation;
use crate::pg::transaction::snapshot;
use pgrx::pg_sys;
use std::cell::RefCell;

thread_local! {
    /// Set while the outermost call runs.
    static SHARED: RefCell<Option<Shared>> = const { RefCell::new(None) };
}

/// The results belong to the outermost call, so they outlive an inner subtransaction that fails.
struct Shared {
    context: pg_sys::MemoryContext,
    owner: pg_sys::ResourceOwner,
    results: Vec<(Relation, Snapshot, RowSet)>,
}

/// Forgets the results when the outermost call ends, be it by an error.
struct OutermostCall;

impl Drop for OutermostCall {
    fn drop(&mut self) {
        SHARED.take();
    }
}

/// Has `compute` fill `output`, unless that has been done for this table and this snapshot within the outermost call.
pub fn once(table: Relation, output: &ResultSet, compute: impl FnOnce() -> Result<()>) -> Result<()> {
    let Some((context, owner)) =
        SHARED.with_borrow(|shared| shared.as_ref().map(|shared| (shared.context, shared.owner)))
    else {
        // SAFETY: a backend has one thread.
        let owner = unsafe { pg_sys::CurrentResourceOwner };
        SHARED.set(Some(Shared { context: memory::current_context(), owner, results: Vec::new() }));
        let _call = OutermostCall;
        return compute();
    };
    let now = snapshot::active();
    let repeated = SHARED.with_borrow(|shared| {
        let mut results = shared.iter().flat_map(|shared| &shared.results);
        let (.., rows) = results.find(|(known, then, _)| *known == table && *then == now)?;
        Some(output.push_all(rows))
    });
    if let Some(outcome) = repeated {
        return outcome;
    }

    compute()?;
    // SAFETY: the outermost call is running, so its context and its owner exist. If making the set fails, the code that
    // catches the error restores both.
    let rows = unsafe {
        let own = std::ptr::replace(&raw mut pg_sys::CurrentResourceOwner, owner);
        let rows = memory::allocating_in(context, || output.no_rows());
        pg_sys::CurrentResourceOwner = own;
        rows
    };
    output.copy_into(&rows);
    SHARED.with_borrow_mut(|shared| {
        if let Some(shared) = shared {
            shared.results.push((table, now, rows));
        }
    });
    Ok(())
}
