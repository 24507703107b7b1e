//! Partitions that come and go are the row changes that they amount to.

use super::columns::outdate;
use super::{journal, own_tables};
use crate::capture::Log;
use crate::catalog::{named_locks, readers};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;

pub fn created(table: Relation) -> Result<()> {
    Log::covering(table)?.iter().filter(|log| log.source != table).try_for_each(|log| log.watch(&[table]))
}

pub fn attached(table: Relation, partition: Relation) -> Result<()> {
    for log in Log::covering(table)? {
        // Attaching does not wait for readers, and a running refresh may see the rows before the log has them.
        let is_running = |reader| !named_locks::refresh(reader).try_take(LockMode::Exclusive);
        outdate(log, "gained a partition during a refresh", |it| !it.needs_every_change && is_running(it.reader))?;
        log.watch(&partition.tree())?;
        log_rows(log, partition, true)?;
    }
    Ok(())
}

pub fn detached(table: Relation, partition: Relation) -> Result<()> {
    for log in Log::covering(table)? {
        partition.tree().into_iter().try_for_each(|part| log.remove_triggers(part))?;
        log_rows(log, partition, false)?;
    }
    Ok(())
}

/// Takes the locks that dropping it will.
pub fn before_drop(partition: Relation, logs: &[Log]) -> Result<()> {
    let Some(&parent) = partition.lineage().get(1).filter(|_| !logs.is_empty()) else { return Ok(()) };
    parent.lock(LockMode::AccessExclusive);
    let parts = partition.lock_tree(LockMode::AccessExclusive);
    if partition.lineage().get(1) == Some(&parent) {
        logs.iter().try_for_each(|&log| log_rows(log, partition, false))?;
        journal::edit(|journal| journal.emptied.extend(parts));
    }
    Ok(())
}

fn log_rows(log: Log, partition: Relation, came: bool) -> Result<()> {
    // In the middle of a restore there may be no table yet, and so nobody to tell.
    if log.table().is_err() {
        return Ok(());
    }
    readers::note_reshaped(log.id)?;
    log.log_partition(partition, came)
}

/// After a command on a table's triggers, which goes on to its partitions.
pub fn check_triggers(table: Relation) -> Result<()> {
    let logs = Log::among(&[table.lineage(), table.tree()].concat())?;
    for log in logs.iter().filter(|log| !log.watches(&log.source.tree())) {
        log.mark_gap("had its capture triggers disabled or dropped", None);
    }
    own_tables::check_guard(table)
}
