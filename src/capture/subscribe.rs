//! Readers that come and go. A log exists while it has a reader, and holds the columns that any reader needs.
//!
//! Example: one table reads `orders.amount`, so the log has that column. A second table reads `orders.region` too.
//! The log gains that column, and the second table's frontier is then set past all that was logged without it.

use super::log::Log;
use super::need::Need;
use super::write::frontier_now;
use super::{ahead, leftovers};
use crate::catalog::{named_locks, readers};
use crate::error::Result;
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::relation::polite_locks::lock_politely;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use std::collections::{BTreeMap, BTreeSet};

/// Makes the reader follow exactly these columns of these sources, from now on.
pub fn subscribe(reader: Relation, wanted: &BTreeMap<Relation, BTreeSet<String>>) -> Result<()> {
    let old_logs = logs_of(reader)?;
    let mut needs = Vec::new();
    for (&source, columns) in wanted {
        // Until the new frontier has committed, only this lock keeps the log, its columns and its batches for the
        // reader.
        named_locks::log(source).take(LockMode::Share);
        needs.push(Need::new(source, columns, &old_logs));
    }
    ahead::meet_in_worker(&needs)?;
    lock_unmet(&needs)?;

    let mut new_logs = Vec::new();
    for need in &needs {
        let log = match need.met_by()? {
            Some(log) => log,
            None => need.meet()?,
        };
        readers::subscribe(reader, log.id, need.columns.iter().cloned().collect())?;
        log.fit_to_citus()?;
        new_logs.push(log);
    }
    for &log in old_logs.iter().filter(|log| !new_logs.contains(log)) {
        unsubscribe(reader, log)?;
        log.trim_if_read()?;
    }
    let frontier = snapshot::with(SnapshotKind::Latest, frontier_now)?;
    readers::set_frontier(reader, Some(&frontier))
}

/// For a stream or a history that has just subscribed.
pub fn need_every_change(reader: Relation) -> Result<()> {
    readers::need_every_change(reader)?;
    logs_of(reader)?.into_iter().try_for_each(Log::fit_to_citus)
}

/// For the needs that no worker could meet. The writers of those sources wait until this transaction ends.
fn lock_unmet(needs: &[Need]) -> Result<()> {
    let mut parts = Vec::new();
    for need in needs {
        if need.met_by()?.is_none() {
            parts.extend(need.source.tree());
        }
    }
    lock_politely(&parts, LockMode::ShareRowExclusive)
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

/// Takes the locks that [`forget_reader`] needs. They keep DDL from changing the subscriptions.
pub fn lock_to_forget(reader: Relation) -> Result<()> {
    for log in logs_of(reader)? {
        log.source.lock_tree(LockMode::AccessShare);
    }
    Ok(())
}

/// Keeps the writers of the reader's sources out until this transaction ends.
pub fn lock_out_writers(reader: Relation) -> Result<()> {
    let parts: Vec<Relation> = logs_of(reader)?.iter().flat_map(|log| log.source.tree()).collect();
    lock_politely(&parts, LockMode::ShareRowExclusive)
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
        log.trim_if_read()?;
    }
    Ok(())
}

fn logs_of(reader: Relation) -> Result<Vec<Log>> {
    Ok(readers::subscriptions_of(reader)?.into_iter().map(|subscription| subscription.log.into()).collect())
}

impl Log {
    /// A log without readers is about to go as a whole. Another's table may be going in the same command.
    fn trim_if_read(self) -> Result<()> {
        if self.table().is_ok() && readers::has_reader(self.id)? { self.trim() } else { Ok(()) }
    }
}

fn unsubscribe(reader: Relation, log: Log) -> Result<()> {
    leftovers::tidy_at_end(log.source);
    readers::unsubscribe(reader, log.id)
}

/// For a call that has redefined the reader, which may now need fewer columns.
pub fn narrow_logs_of(reader: Relation) -> Result<()> {
    for log in logs_of(reader)? {
        leftovers::tidy_at_end(log.source);
    }
    Ok(())
}
