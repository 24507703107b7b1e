//! Readers that come and go. A log exists while it has a reader, and holds the columns that any reader needs.
//!
//! Example: one table reads `orders.amount`, so the log has that column. A second table reads `orders.region` too.
//! Writers are locked out, the log gains that column, and the second table's frontier is set past all that was logged
//! without it.

use super::log::Log;
use super::write::frontier_now;
use crate::catalog::{named_locks, readers};
use crate::error::Result;
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::transaction::deadlock;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use std::collections::{BTreeMap, BTreeSet};

/// Makes the reader follow exactly these columns of these sources, from now on.
///
/// Where that changes what is captured, the source's writers wait until this transaction ends.
pub fn subscribe(reader: Relation, wanted: &BTreeMap<Relation, BTreeSet<String>>) -> Result<()> {
    let old_logs = logs_of(reader)?;
    // Other readers are waited for before any writer is locked out.
    let sources: BTreeSet<Relation> = wanted.keys().copied().chain(old_logs.iter().map(|log| log.source)).collect();
    for source in sources {
        lock_log(source, || match wanted.get(&source) {
            Some(columns) => Ok(log_for(source, &old_logs)?.is_some_and(|log| log.captures(columns))),
            None => Ok(false),
        })?;
    }
    deadlock::in_any_order(|| {
        let mut new_logs = Vec::new();
        for (&source, columns) in wanted {
            let log = match log_for(source, &old_logs)? {
                Some(log) if log.captures(columns) => log,
                _ => extend(source, &old_logs, columns)?,
            };
            readers::subscribe(reader, log.id, columns.iter().cloned().collect())?;
            new_logs.push(log);
        }
        for &log in old_logs.iter().filter(|log| !new_logs.contains(log)) {
            unsubscribe(reader, log)?;
            log.trim_if_exists()?;
        }
        Ok(())
    })?;
    let frontier = snapshot::with(SnapshotKind::Latest, frontier_now)?;
    readers::set_frontier(reader, Some(&frontier))
}

/// The source's log. If the source has several, the one that is among the reader's `own` logs.
fn log_for(source: Relation, own: &[Log]) -> Result<Option<Log>> {
    match own.iter().find(|log| log.source == source) {
        Some(&log) => Ok(Some(log)),
        None => Log::of(source),
    }
}

/// Whether [`subscribe`] would find all these columns captured, and leave no source.
pub fn is_ready_for(reader: Relation, wanted: &BTreeMap<Relation, BTreeSet<String>>) -> Result<bool> {
    let logs = logs_of(reader)?;
    let is_fitting = |log: &Log| wanted.get(&log.source).is_some_and(|columns| log.captures(columns));
    Ok(logs.len() == wanted.len() && logs.iter().all(is_fitting))
}

/// For a new reader of all columns. A trigger does not see the columns that are computed when they are read.
pub fn mention_virtual_columns(source: Relation) {
    for column in source.columns().iter().filter(|column| column.is_virtual) {
        let message = format!("the virtual column {} of {} is left out", column.name, source.described());
        error::notice(message, "Only stored columns are captured.".into());
    }
}

/// Takes the log's lock: shared if the log `stays` as it is, and else exclusively. The answer may change during the
/// wait, so it is asked under each lock.
///
/// Even a log that stays needs the lock. Until the new frontier has committed, nothing else shows trimming that the
/// reader is there, or keeps the columns that it counts on from changing.
fn lock_log(source: Relation, stays: impl Fn() -> Result<bool>) -> Result<()> {
    let lock = named_locks::log(source);
    loop {
        lock.take(LockMode::Share);
        if stays()? {
            return Ok(());
        }
        lock.release(LockMode::Share);

        lock.take(LockMode::Exclusive);
        if !stays()? {
            return Ok(());
        }
        lock.release(LockMode::Exclusive);
    }
}

/// Takes the locks that [`forget_reader`] needs.
pub fn lock_to_forget(reader: Relation) -> Result<()> {
    let logs = logs_of(reader)?;
    for log in &logs {
        named_locks::log(log.source).take(LockMode::Exclusive);
    }
    deadlock::in_any_order(|| {
        for log in &logs {
            // A log's last reader takes the triggers off its source.
            let is_last = !readers::has_other_reader(log.id, reader)?;
            log.source.lock_tree(if is_last { LockMode::AccessExclusive } else { LockMode::AccessShare });
        }
        Ok(())
    })
}

pub fn forget_reader(reader: Relation) -> Result<()> {
    forget_readers(&[reader])
}

/// Trims each log once, since trimming looks at all the readers that are left.
pub fn forget_readers(forgotten: &[Relation]) -> Result<()> {
    let mut logs = BTreeSet::new();
    for &reader in forgotten {
        lock_to_forget(reader)?;
        for log in logs_of(reader)? {
            unsubscribe(reader, log)?;
            logs.insert(log);
        }
        readers::delete(reader)?;
    }
    for log in logs {
        log.trim_if_exists()?;
    }
    Ok(())
}

fn logs_of(reader: Relation) -> Result<Vec<Log>> {
    Ok(readers::subscriptions_of(reader)?.into_iter().map(|subscription| subscription.log.into()).collect())
}

impl Log {
    /// The log may have gone with its last reader, or its table may be going in the same command.
    fn trim_if_exists(self) -> Result<()> {
        if self.table().is_ok() { self.trim() } else { Ok(()) }
    }

    /// Whether every change to these columns is being logged.
    pub fn captures<'a>(self, columns: impl IntoIterator<Item = &'a String>) -> bool {
        if self.table().is_err() || !self.watches(&self.source.lock_tree(LockMode::AccessShare)) {
            return false;
        }
        let Ok(logged) = self.columns() else { return false };
        columns.into_iter().all(|name| logged.contains(name))
    }
}

/// Gives the source a log that captures these columns. Locks out its writers.
fn extend(source: Relation, own: &[Log], columns: &BTreeSet<String>) -> Result<Log> {
    let parts = source.lock_tree(LockMode::ShareRowExclusive);
    let log = match log_for(source, own)? {
        Some(log) if log.table().is_ok() && log.row_type().is_ok() => {
            if !log.watches(&parts) {
                log.mark_gap("was without its capture triggers", None);
                log.remove_triggers(&parts)?;
            }
            log
        }
        Some(damaged) => {
            damaged.drop()?;
            Log::create(source)?
        }
        None => Log::create(source)?,
    };
    log.watch(&parts)?;
    capture_columns(log, columns)?;
    Ok(log)
}

fn capture_columns(log: Log, columns: &BTreeSet<String>) -> Result<()> {
    let mark_gap = |column: &str| log.mark_gap(&format!("has lost or changed its column {column}"), Some(column));
    let sound = log.columns()?;
    for column in log.retain_columns(|name| sound.contains(name))? {
        mark_gap(&column);
    }
    let missing: Vec<&String> = columns.iter().filter(|name| !sound.contains(name)).collect();
    let subscriptions = readers::subscriptions_to(log.id)?;
    for column in &missing {
        // A reader that counts on a column which had left the log would not notice once it is back.
        if subscriptions.iter().any(|subscription| subscription.columns.contains(column)) {
            mark_gap(column);
        }
    }
    let mut added = log.source.columns();
    added.retain(|column| missing.contains(&&column.name));
    log.add_columns(&added)
}

/// Needs the log's lock, exclusively.
fn unsubscribe(reader: Relation, log: Log) -> Result<()> {
    readers::unsubscribe(reader, log.id)?;
    if readers::has_other_reader(log.id, reader)? { narrow(log) } else { log.drop() }
}

/// For the end of a call that has redefined the reader, since writers may then have to wait for the commit.
pub fn narrow_logs_of(reader: Relation) -> Result<()> {
    for log in logs_of(reader)? {
        narrow(log)?;
    }
    Ok(())
}

/// Stops logging the columns that no reader needs, if the locks are free. It is not worth waiting for them.
fn narrow(log: Log) -> Result<()> {
    if readers::unneeded(log.id, log.held_columns())?.is_empty() {
        return Ok(());
    }
    let is_locked = named_locks::log(log.source).try_take(LockMode::Exclusive)
        && log.source.tree().iter().all(|part| part.try_lock(LockMode::ShareRowExclusive));
    if is_locked {
        // A reader may have come before the lock was taken.
        log.remove_columns(&readers::unneeded(log.id, log.held_columns())?)?;
    }
    Ok(())
}
