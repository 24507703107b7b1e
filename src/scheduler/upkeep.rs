//! Adds what starts the next scheduler, where a restore or `pg_upgrade` has left that out.

use crate::catalog::{definitions, named_locks, wakers};
use crate::error::Result;
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use crate::pg::worker;
use crate::timing::tables::TimePoint;
use std::time::Duration;

const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Upkeep {
    is_done: bool,
    tried_at: TimePoint,
}

impl Upkeep {
    /// A failure holds up no refresh.
    pub fn run(&mut self, now: TimePoint) {
        if self.is_done || now.abs_diff(self.tried_at) < RETRY_AFTER {
            return;
        }
        let outcome = add_missing();
        (self.is_done, self.tried_at) = (outcome == Ok(true), now);
        if let Some(cause) = outcome.err().filter(|cause| !cause.is_about_locks()) {
            error::log(format!("freshet could not provide for starting its scheduler after a restart: {cause}"));
        }
    }
}

/// Whether nothing is missing any more.
fn add_missing() -> Result<bool> {
    worker::transaction(wakers::ensure_login_trigger)?;
    let mut is_complete = true;
    for table in worker::transaction(wakers::unattached)? {
        is_complete &= worker::transaction(|| attach_if_free(table))?;
    }
    Ok(is_complete)
}

fn attach_if_free(table: Relation) -> Result<bool> {
    if !named_locks::refresh(table).try_take(LockMode::Exclusive) {
        return Ok(false);
    }
    if let Some(definition) = definitions::find(table)? {
        wakers::attach(table, definition.id)?;
    }
    Ok(true)
}
