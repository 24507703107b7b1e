//! Ends freshet's part in a table, because the table is detached or dropped.

use super::kinds;
use super::locks::{check_owner, lock};
use super::prepare::prepare;
use crate::capture::{self, Log, Unread};
use crate::catalog::definitions::{self, Definition, TableKind};
use crate::catalog::refreshes::{self, Starter};
use crate::catalog::{self, authors, dependencies, fragments, own_changes, readers, tallies, wakers};
use crate::error::{Error, Result};
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::relation::polite_locks::lock_politely;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::refresh::{Request, searches, storage};
use crate::shards;
use crate::sql::sql;

/// Turns the table into a plain one. Its readers carry on, because they capture it as they would any table.
pub fn detach(table: Relation) -> Result<()> {
    check_owner(table, "detach")?;
    let definition = lock(table)?;
    if definition.kind == TableKind::History {
        record_last_states(table)?;
    }
    capture::lock_to_forget(table)?;
    if !definition.kind.keeps_history() {
        lock_politely(&[table], LockMode::AccessExclusive)?;
    }
    catalog::execute(&sql!("DROP TRIGGER IF EXISTS freshet_refuse_write ON {name}", name = table.name()?))?;
    catalog::execute(&sql!("DROP TRIGGER IF EXISTS freshet_check_correction ON {name}", name = table.name()?))?;
    storage::drop_key_indexes(&definition, table)?;
    searches::drop_search_indexes(table)?;
    forget(&definition)?;
    capture::forget_reader(table)
}

/// Removes all that freshet kept for a table, but for its place in the logs. The table itself may be gone.
pub fn forget(definition: &Definition) -> Result<()> {
    definitions::delete(definition.table)?;
    refreshes::delete(definition.table)?;
    tallies::delete(definition.table)?;
    authors::forget(definition.table)?;
    wakers::detach(definition.table)?;
    shards::forget(definition.table)?;
    if let Some(anchor) = fragments::delete(definition.table)? {
        capture::forget_reader(anchor)?;
        if let Ok(name) = anchor.name() {
            catalog::execute(&sql!("DROP TYPE {name}", name))?;
        }
    }
    let sources = dependencies::sources_of(definition.table)?;
    dependencies::set(definition.table, Vec::new())?;
    for source in sources {
        searches::review_indexes_at_commit(source)?;
    }
    storage::drop_side_tables(definition.id)
}

/// For a history that is about to lose its log. Most states are recorded while writers go on, and the last ones
/// while they are locked out.
pub fn record_last_states(history: Relation) -> Result<()> {
    if let Some(source) = source_ahead_of_log(&lock(history)?)?
        && own_changes::has_altered(source)?
    {
        let cause = format!("its log lacks changes to {source}, which this transaction has altered and not committed");
        return Err(Error::UnrecordedStates { table: history.to_string(), cause });
    }
    record_or_refuse(history)?;
    capture::lock_out_writers(history)?;
    record_or_refuse(history)
}

/// Refreshes a history, and no table upstream, with all that has been committed.
pub fn record_committed(history: Relation) -> Result<()> {
    let mut ready = prepare(lock(history)?)?;
    let request = Request { starter: Starter::Call, rebuild: false };
    let data_timestamp = Timestamp::now();
    snapshot::with(SnapshotKind::Latest, || kinds::refresh(&mut ready, request, data_timestamp))?;
    Ok(())
}

/// A history that cannot be refreshed, as when its source is gone, may end if it has nothing to lose.
fn record_or_refuse(history: Relation) -> Result<()> {
    let definition = lock(history)?;
    let Err(error) = transaction::in_subtransaction(|| record_committed(history)) else { return Ok(()) };
    let is_cancelled = error.sqlstate().starts_with("57");
    if is_cancelled || error.is_about_locks() {
        return Err(error);
    }
    let is_broken = matches!(error, Error::Broken { .. });
    if has_unread_changes(&definition)? || (!is_broken && source_ahead_of_log(&definition)?.is_some()) {
        return Err(Error::UnrecordedStates { table: history.to_string(), cause: error.to_string() });
    }
    Ok(())
}

/// A history's source, if it may have committed changes that the log lacks. Only a comparison finds those.
fn source_ahead_of_log(definition: &Definition) -> Result<Option<Relation>> {
    for subscription in readers::subscriptions_of(definition.table)? {
        let log = Log::from(subscription.log);
        let Some(frontier) = &subscription.frontier else { continue };
        let parts = log.source.lock_tree(LockMode::AccessShare);
        if parts.is_empty() {
            continue;
        }
        if subscription.outdated.is_some() || log.table().is_err() || !log.watches(&parts) {
            return Ok(Some(log.source));
        }
        let backlog = snapshot::with(SnapshotKind::Latest, || log.backlog(frontier, &subscription.columns))?;
        if backlog.gap.is_some() {
            return Ok(Some(log.source));
        }
    }
    Ok(None)
}

fn has_unread_changes(definition: &Definition) -> Result<bool> {
    for subscription in readers::subscriptions_of(definition.table)? {
        let log = Log::from(subscription.log);
        let Some(frontier) = &subscription.frontier else { continue };
        if log.table().is_err() {
            continue;
        }
        let unread = Unread { log, reader: definition.id, frontier };
        if !snapshot::with(SnapshotKind::Latest, || unread.is_empty())? {
            return Ok(true);
        }
    }
    Ok(false)
}
