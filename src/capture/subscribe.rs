//! Readers coming and going. A log exists while it has a reader, and holds the columns that any needs.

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
    let before = logs_of(reader)?;
    let own = |source| before.iter().copied().find(|log| log.source == source);
    let fitting = |source, columns| Ok(own(source).or(Log::of(source)?).filter(|log| log.captures(columns)));
    // Other readers are waited for before any writer is locked out.
    for &source in wanted.keys().chain(before.iter().map(|log| &log.source)).collect::<BTreeSet<_>>() {
        lock_log(source, || wanted.get(&source).map_or(Ok(false), |columns| Ok(fitting(source, columns)?.is_some())))?;
    }
    deadlock::in_any_order(|| {
        let mut chosen = Vec::new();
        for (&source, columns) in wanted {
            let log = fitting(source, columns)?.map_or_else(|| extend(source, own(source), columns), Ok)?;
            readers::subscribe(reader, log.id, columns.iter().cloned().collect())?;
            chosen.push(log);
        }
        before.iter().filter(|log| !chosen.contains(log)).try_for_each(|&log| unsubscribe(reader, log))
    })?;
    readers::set_frontier(reader, Some(&snapshot::with(SnapshotKind::Latest, frontier_now)?))
}

/// Whether [`subscribe`] would find all these columns captured, and leave no source.
pub fn is_ready_for(reader: Relation, wanted: &BTreeMap<Relation, BTreeSet<String>>) -> Result<bool> {
    let logs = logs_of(reader)?;
    let is_fitting = |log: &Log| wanted.get(&log.source).is_some_and(|columns| log.captures(columns));
    Ok(logs.len() == wanted.len() && logs.iter().all(is_fitting))
}

/// For a new reader of all columns. A trigger does not see those that are computed when they are read.
pub fn mention_virtual_columns(source: Relation) {
    for column in source.columns().iter().filter(|it| it.is_virtual) {
        let message = format!("the virtual column {} of {} is left out", column.name, source.described());
        error::notice(message, "Only stored columns are captured.".into());
    }
}

/// Shared if the log `stays` as it is: until the new frontier has committed, nothing else shows trimming that the
/// reader is there, nor keeps the columns that it counts on from changing.
fn lock_log(source: Relation, stays: impl Fn() -> Result<bool>) -> Result<()> {
    let lock = named_locks::log(source);
    loop {
        for (mode, is_shared) in [(LockMode::Share, true), (LockMode::Exclusive, false)] {
            lock.take(mode);
            if stays()? == is_shared {
                return Ok(());
            }
            lock.release(mode);
        }
    }
}

/// Takes the locks that [`forget_reader`] needs. A log's last reader takes the triggers off its source.
pub fn lock_to_forget(reader: Relation) -> Result<()> {
    let logs = logs_of(reader)?;
    logs.iter().for_each(|log| named_locks::log(log.source).take(LockMode::Exclusive));
    deadlock::in_any_order(|| {
        for log in &logs {
            log.source.lock_tree(if readers::subscriptions_to(log.id)?.len() == 1 {
                LockMode::AccessExclusive
            } else {
                LockMode::AccessShare
            });
        }
        Ok(())
    })
}

pub fn forget_reader(reader: Relation) -> Result<()> {
    lock_to_forget(reader)?;
    logs_of(reader)?.into_iter().try_for_each(|log| unsubscribe(reader, log))?;
    readers::delete(reader)
}

fn logs_of(reader: Relation) -> Result<Vec<Log>> {
    Ok(readers::subscriptions_of(reader)?.into_iter().map(|it| it.log.into()).collect())
}

impl Log {
    /// Whether every change to these columns is being logged.
    pub fn captures<'a>(self, columns: impl IntoIterator<Item = &'a String>) -> bool {
        let has_all = |logged: Vec<String>| columns.into_iter().all(|name| logged.contains(name));
        self.table().is_ok()
            && self.watches(&self.source.lock_tree(LockMode::AccessShare))
            && self.columns().is_ok_and(has_all)
    }
}

fn extend(source: Relation, own: Option<Log>, columns: &BTreeSet<String>) -> Result<Log> {
    let parts = source.lock_tree(LockMode::ShareRowExclusive);
    let log = match own.or(Log::of(source)?) {
        Some(log) if log.table().is_ok() && log.row_type().is_ok() => {
            if !log.watches(&parts) {
                log.mark_gap("was without its capture triggers", None);
                parts.iter().try_for_each(|&part| log.remove_triggers(part))?;
            }
            log
        }
        damaged => {
            damaged.map_or(Ok(()), Log::drop)?;
            Log::create(source)?
        }
    };
    log.watch(&parts)?;
    let sound = log.columns()?;
    for column in log.retain_columns(|name| sound.contains(name))? {
        log.mark_gap(&format!("has lost or changed its column {column}"), Some(&column));
    }
    let missing: Vec<String> = columns.iter().filter(|name| !sound.contains(name)).cloned().collect();
    let others = readers::subscriptions_to(log.id)?;
    // A reader that counts on a column which had left the log would not notice once it is back.
    for column in missing.iter().filter(|name| others.iter().any(|other| other.columns.contains(name))) {
        log.mark_gap(&format!("has lost or changed its column {column}"), Some(column));
    }
    let mut added = source.columns();
    added.retain(|column| missing.contains(&column.name));
    log.add_columns(&added)?;
    Ok(log)
}

/// Needs the log's lock, exclusively.
fn unsubscribe(reader: Relation, log: Log) -> Result<()> {
    readers::unsubscribe(reader, log.id)?;
    if readers::subscriptions_to(log.id)?.is_empty() {
        return log.drop();
    }
    narrow(log)?;
    // The log's table may be going in the same command.
    if log.table().is_ok() { log.trim() } else { Ok(()) }
}

/// For the end of a call that has redefined the reader, since writers may then have to wait for the commit.
pub fn narrow_logs_of(reader: Relation) -> Result<()> {
    logs_of(reader)?.into_iter().try_for_each(narrow)
}

/// Stops logging the columns that no reader needs. That is not worth waiting for.
fn narrow(log: Log) -> Result<()> {
    let needed =
        || Ok(readers::subscriptions_to(log.id)?.into_iter().flat_map(|it| it.columns).collect::<BTreeSet<_>>());
    let wanted = needed()?;
    let has_spare = log.held_columns().iter().any(|name| !wanted.contains(name));
    if has_spare
        && named_locks::log(log.source).try_take(LockMode::Exclusive)
        && log.source.tree().iter().all(|part| part.try_lock(LockMode::ShareRowExclusive))
    {
        let wanted = needed()?;
        log.retain_columns(|name| wanted.contains(name))?;
    }
    Ok(())
}
