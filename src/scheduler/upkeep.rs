//! Adds the objects that start the scheduler after a restart, where a restore or `pg_upgrade` has left them out.
//! `sql/waking.sql` describes those objects.

use crate::catalog::{authors, definitions, named_locks, wakers};
use crate::error::Result;
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use crate::pg::worker;
use crate::timing::tables::TimePoint;
use crate::{capture, shards};
use std::time::Duration;

const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Upkeep {
    is_done: bool,
    tried_at: TimePoint,
}

impl Upkeep {
    /// A failure is only logged, so that it holds up no refresh.
    pub fn run(&mut self, now: TimePoint) {
        if self.is_done || now.abs_diff(self.tried_at) < RETRY_AFTER {
            return;
        }
        self.tried_at = now;
        match add_missing() {
            Ok(is_complete) => self.is_done = is_complete,
            Err(cause) if cause.is_about_locks() => {}
            Err(cause) => {
                error::log(format!("freshet could not provide for starting its scheduler after a restart: {cause}"));
            }
        }
    }
}

/// Tells whether nothing is missing any more.
fn add_missing() -> Result<bool> {
    worker::transaction(wakers::ensure_login_trigger)?;
    // A crash may have cut a deploy short.
    worker::transaction(capture::look_for_leftovers)?;
    worker::transaction(shards::look_for_loose_claims)?;
    worker::transaction(authors::note_unknown)?;
    let mut is_complete = true;
    for table in worker::transaction(wakers::unattached)? {
        is_complete &= worker::transaction(|| attach_if_free(table))?;
    }
    Ok(is_complete)
}

/// Gives false for a table that is being refreshed or redefined.
fn attach_if_free(table: Relation) -> Result<bool> {
    if !named_locks::refresh(table).try_take(LockMode::Exclusive) {
        return Ok(false);
    }
    if let Some(definition) = definitions::find(table)? {
        wakers::attach(table, definition.id)?;
    }
    Ok(true)
}
