//! Has `ALTER TABLE` run on an empty table, where it takes only a moment, and then puts a copy of the rows back.
//!
//! freshet's event triggers read the table's rows for the sake of its streams and histories, before the command and
//! after it. So the table is emptied at the very end of the first trigger, and is refilled at the very start of the
//! second. They see what they would see of PostgreSQL's own rewrite.

use super::altering::CommandLocks;
use super::moved_columns::Missing;
use crate::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::rows::frozen;
use crate::rows::row_set::RowSet;
use std::cell::RefCell;

pub struct Refill {
    pub table: Relation,
    /// Under the names and in the types that the columns have after the command.
    pub rows: RowSet,
    /// The columns that the command drops and adds again, and whose values are in `rows`.
    pub added_back: Vec<String>,
    pub missing: Missing,
    /// Whether the rows have been deleted, and come back only for the snapshots that are older than that.
    pub are_rows_deleted: bool,
    pub locks: CommandLocks,
}

/// The refill of a command that is running.
struct Pending {
    refill: Refill,
    is_emptied: bool,
}

thread_local! {
    static PENDING: RefCell<Option<Pending>> = RefCell::default();
}

/// Puts back what was pending for an outer command, also after an error. A history may follow its source's columns
/// in the middle of a command on that source.
struct Outer(Option<Pending>);

impl Drop for Outer {
    fn drop(&mut self) {
        PENDING.set(self.0.take());
    }
}

/// `alter` runs one `ALTER TABLE` on the table.
pub fn around(refill: Refill, alter: impl FnOnce() -> Result<()>) -> Result<()> {
    let table = refill.table;
    let _outer = Outer(PENDING.replace(Some(Pending { refill, is_emptied: false })));
    alter()?;
    if PENDING.with_borrow(Option::is_some) {
        return Err(Error::internal(format!("freshet's event triggers did not fire for the change to {table}")));
    }
    Ok(())
}

/// For the end of the event trigger before a command that changes the table's columns.
pub fn before_command(table: Relation) {
    let Some(mut pending) = take_pending(|pending| pending.refill.table == table && !pending.is_emptied) else {
        return;
    };
    table.give_empty_files();
    pending.is_emptied = true;
    PENDING.set(Some(pending));
}

/// For the start of the event trigger after that command. Gives the columns that were added back with their values.
pub fn after_command(table: Relation) -> Result<Vec<String>> {
    let Some(Pending { refill, .. }) = take_pending(|pending| pending.refill.table == table && pending.is_emptied)
    else {
        return Ok(Vec::new());
    };
    refill.missing.give_back()?;
    refill.locks.trade();
    frozen::load(table, &refill.rows)?;
    if refill.are_rows_deleted {
        table.delete_loaded_rows();
    }
    table.rebuild_indexes();
    refill.locks.lock_followers()?;
    Ok(refill.added_back)
}

fn take_pending(is_wanted: impl FnOnce(&mut Pending) -> bool) -> Option<Pending> {
    PENDING.with_borrow_mut(|pending| pending.take_if(is_wanted))
}
