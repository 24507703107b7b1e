//! Lets an owner look into a table, without the locks of a refresh.

use crate::catalog::definitions::{self, Definition};
use crate::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::refresh::{self, ReadyTable};
use crate::{capture, dynamic};

/// Comes before any lock, so that only the owner can make anyone wait.
pub fn owned_definition(table: Relation) -> Result<Definition> {
    let definition = definitions::get(table)?;
    if table.owner()?.is_held() { Ok(definition) } else { Err(Error::NotOwner(format!("dynamic table {table}"))) }
}

/// Runs `look` under one snapshot. Afterwards its locks are released, and all that a function has written is undone.
pub fn looking_at<T>(definition: &Definition, look: impl FnOnce(&ReadyTable) -> Result<T>) -> Result<T> {
    capture::flush();
    transaction::dry_run(|| {
        // Compiling locks the sources, which must come before the snapshot.
        refresh::compile(definition)?;
        snapshot::with(SnapshotKind::Statement, || look(&dynamic::as_seen(definition.clone())?))
    })
}
