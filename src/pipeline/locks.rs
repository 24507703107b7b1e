//! The refresh lock, which lets one transaction at a time refresh or redefine a table.

use crate::catalog::definitions::{self, Definition};
use crate::catalog::dependencies::{self, UpstreamScope};
use crate::catalog::named_locks;
use crate::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use std::collections::BTreeSet;

/// Comes before any lock, so that only the owner can make anyone wait.
pub fn check_owner(table: Relation, call: &'static str) -> Result<()> {
    transaction::check_writable(call)?;
    if table.owner()?.is_held() && definitions::exists(table)? {
        return Ok(());
    }
    // This raises the better error for a table that is not freshet's.
    definitions::get(table)?;
    Err(Error::NotOwner(format!("dynamic table {table}")))
}

/// Waits for any refresh of the table, keeps others out until this transaction ends, and gives the latest definition.
pub fn lock(table: Relation) -> Result<Definition> {
    named_locks::refresh(table).take(LockMode::Exclusive);
    table.lock(LockMode::RowExclusive);
    definitions::get(table)
}

/// Takes the refresh locks of the table and of those that its refresh pulls along.
pub fn lock_with_upstream(table: Relation) -> Result<()> {
    let mut members = dependencies::upstream(table, UpstreamScope::Pulled)?;
    members.push(table);
    lock_all(&members);
    Ok(())
}

/// All pipelines take refresh locks in the order of the tables' OIDs, so two pipelines cannot deadlock on them.
pub fn lock_all(tables: &[Relation]) {
    for &table in BTreeSet::from_iter(tables) {
        named_locks::refresh(table).take(LockMode::Exclusive);
    }
}
