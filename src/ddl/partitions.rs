//! Partitions that come and go are logged as the row changes that they amount to.

use super::{journal, own_tables, subscribers};
use crate::capture::{Log, PartitionChange};
use crate::catalog::{named_locks, readers};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;

/// A new table that is a partition of a source needs its own trigger for `TRUNCATE`.
pub fn created(table: Relation) -> Result<()> {
    for log in Log::covering(table)? {
        if log.source != table {
            log.watch(&[table])?;
        }
    }
    Ok(())
}

pub fn attached(table: Relation, partition: Relation) -> Result<()> {
    for log in Log::covering(table)? {
        // Attaching does not wait for readers, and a running refresh may see the rows before the log has them.
        subscribers::outdate(log, "gained a partition during a refresh", |subscription| {
            !subscription.needs_every_change && !named_locks::refresh(subscription.reader).try_take(LockMode::Exclusive)
        })?;
        log.watch(&partition.tree())?;
        log_rows(log, partition, PartitionChange::Gained)?;
    }
    Ok(())
}

pub fn detached(table: Relation, partition: Relation) -> Result<()> {
    for log in Log::covering(table)? {
        log.remove_triggers(&partition.tree())?;
        log_rows(log, partition, PartitionChange::Lost)?;
    }
    Ok(())
}

/// Logs the partition's rows as deleted in the logs of its ancestors. Takes the locks that dropping it will.
pub fn before_drop(partition: Relation, logs: &[Log]) -> Result<()> {
    let Some(parent) = parent_of(partition) else { return Ok(()) };
    if logs.is_empty() {
        return Ok(());
    }
    parent.lock(LockMode::AccessExclusive);
    let parts = partition.lock_tree(LockMode::AccessExclusive);
    // The partition may have been detached during the wait.
    if parent_of(partition) != Some(parent) {
        return Ok(());
    }
    for &log in logs {
        log_rows(log, partition, PartitionChange::Lost)?;
    }
    journal::edit(|journal| journal.emptied.extend(parts));
    Ok(())
}

fn parent_of(partition: Relation) -> Option<Relation> {
    partition.lineage().get(1).copied()
}

fn log_rows(log: Log, partition: Relation, change: PartitionChange) -> Result<()> {
    // In the middle of a restore there may be no table yet, and so nobody to tell.
    if log.table().is_err() {
        return Ok(());
    }
    readers::note_reshaped(log.id)?;
    log.log_partition(partition, change)
}

/// For after a command on a table's triggers, which goes on to its partitions.
pub fn check_triggers(table: Relation) -> Result<()> {
    for log in Log::among(&[table.lineage(), table.tree()].concat())? {
        if !log.watches(&log.source.tree()) {
            log.mark_gap("had its capture triggers disabled or dropped", None);
        }
    }
    own_tables::check_guard(table)
}
