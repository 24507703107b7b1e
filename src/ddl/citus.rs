//! What DDL has to mind in a database with Citus. `docs/design/citus.md` has the reasons.

use super::locks::{self, ReaderScope};
use super::raw::Command;
use super::{journal, subscribers};
use crate::capture::Log;
use crate::catalog::{citus, definitions, readers};
use crate::error::{Error, Result};
use crate::pg::ffi::text::readable_name;
use crate::pg::relation::Relation;

/// Citus must not mind the triggers that are older than it, or than this release.
pub fn after_extension() -> Result<()> {
    if !citus::is_installed() {
        return Ok(());
    }
    Log::all()?.into_iter().try_for_each(Log::fit_to_citus)
}

/// PostgreSQL drops each trigger of a detached partition that has a parent, and so the hidden ones of its own logs too.
/// The partition is still locked, so no change is missed.
pub fn after_detach(partition: Relation) -> Result<()> {
    if !citus::is_installed() {
        return Ok(());
    }
    Log::among(&partition.tree())?.into_iter().try_for_each(|log| log.watch(&log.source.tree()))
}

/// With the capture triggers in place, such a command would fail, or else every later write would.
pub fn before_going_columnar(command: &Command) -> Result<()> {
    let Some(table) = command.table_going_columnar().filter(|&table| locks::is_owned(table)) else { return Ok(()) };
    for log in Log::covering(table)? {
        locks::lock_with_readers(log.source, ReaderScope::All)?;
    }
    end_capture(Log::covering(table)?, format!("give {} columnar storage", table.described()))
}

/// Citus adds a local table to its metadata by renaming it to a shard, and creating an empty shell under the old name.
/// That must not pass for a swap, in which every row would count as deleted.
pub fn after_rename(table: Relation) -> Result<()> {
    if !citus::is_installed() {
        return Ok(());
    }
    let Some(name) = citus::name_before_becoming_shard(table)? else { return Ok(()) };
    let action = format!("let Citus manage table {}.{}", readable_name(&name.schema), readable_name(&name.name));
    if definitions::find(table)?.is_some() {
        let (why, hint) = ("freshet writes only to local tables", "freshet.detach() makes it a plain table.");
        return Err(Error::WouldCorrupt { action, why, hint });
    }
    journal::edit(|journal| journal.awaited_shell = Some(name));
    end_capture(Log::among(&[table])?, action)
}

/// Until it has created the shell, Citus drops the views on the table. It creates them again afterwards.
pub fn is_making_shell() -> bool {
    journal::read(|journal| journal.awaited_shell.clone()).is_some_and(|name| Relation::find(&name).is_none())
}

/// A table that has lost a log is recomputed by its next refresh. Other readers would lose changes.
fn end_capture(logs: Vec<Log>, action: String) -> Result<()> {
    for log in logs {
        if readers::any_follows_commits(log.id)? {
            return Err(Error::WouldCorrupt {
                action,
                why: "a stream, a history or a table with immutable_where needs each of its changes",
                hint: "Drop that reader, or put a dynamic table between. The view freshet.dependents shows the readers.",
            });
        }
        log.drop()?;
    }
    Ok(())
}

/// A fragment's query keeps the old name, which another column may take.
pub fn after_column_rename(log: Log) -> Result<()> {
    let unheeded = citus::unheeded_fragments()?;
    if unheeded.is_empty() {
        return Ok(());
    }
    subscribers::outdate(log, "had a column renamed", |subscription| unheeded.contains(&subscription.reader))
}
