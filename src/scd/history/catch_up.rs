//! One refresh of a history: replay the log, and compare with the source if the log falls short.

use super::compare::{ComparedRows, compare};
use super::follow::refuse_unfollowable;
use super::recorder::sum;
use super::replay::{is_loaded_by, pass_committed, replay};
use super::table;
use crate::capture::{self, Backlog, Log, Unread};
use crate::catalog::definitions::{Definition, Progress};
use crate::catalog::readers::{self, Subscription};
use crate::catalog::refreshes::{Action, RefreshOutcome};
use crate::catalog::{self, own_changes};
use crate::error::{Error, Result};
use crate::frontier::Frontier;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::{Column, Relation};
use crate::pg::transaction;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::profile::{self, Work};
use crate::query;
use crate::refresh::{ReadyTable, as_owner};
use crate::rows::writer::RowCounts;
use crate::sql::sql;

/// What a refresh has done.
struct Recorded {
    action: Action,
    reason: Option<String>,
    written: RowCounts,
}

pub fn refresh(ready: &mut ReadyTable, data_timestamp: Timestamp) -> Result<RefreshOutcome> {
    let started_at = Timestamp::now();
    capture::flush();
    snapshot::see_own_writes();
    // What commits after the snapshot must be dated later than what a comparison finds.
    let compared_at = if transaction::uses_transaction_snapshot() { started_at } else { data_timestamp };
    let Some(subscription @ Subscription { frontier: Some(frontier), .. }) = ready.subscriptions.first() else {
        return Err(Error::internal("a history has no place in a log"));
    };
    let backlog = Log::from(subscription.log).backlog(frontier, &subscription.columns)?;
    let pending_since = backlog.since;
    let Recorded { action, reason, written } = catch_up(ready, subscription, frontier, backlog, compared_at)?;

    let definition = &mut ready.definition;
    let before = definition.progress.data_timestamp;
    let data_timestamp = data_timestamp.max(before.unwrap_or(data_timestamp));
    let outcome = RefreshOutcome { action, reason, written, data_timestamp, pending_since };
    if action == Action::NoData {
        definition.set_progress(Progress { data_timestamp: before, ..Progress::default() })?;
        return Ok(outcome);
    }
    definition.set_progress(Progress { data_timestamp: Some(data_timestamp), ..Progress::default() })?;
    Ok(outcome)
}

/// Records what is pending, and moves the frontier past it.
fn catch_up(
    ready: &ReadyTable,
    subscription: &Subscription,
    frontier: &Frontier,
    backlog: Backlog,
    compared_at: Timestamp,
) -> Result<Recorded> {
    let definition = &ready.definition;
    let log = Log::from(subscription.log);
    let is_new = definition.progress.data_timestamp.is_none();
    let reason_to_compare = ready.reinstalled.clone().or(backlog.gap);
    let unread = Unread { log, reader: definition.id, frontier };
    if !is_new && reason_to_compare.is_none() && unread.is_empty()? {
        return Ok(Recorded { action: Action::NoData, reason: None, written: RowCounts::default() });
    }
    ready.watch_reads();
    if let Some(since) = backlog.since {
        capture::set_source_commit_time(since);
    }
    if is_new {
        return fill(definition, log.source, compared_at);
    }

    let replayed = replay(definition, subscription, frontier)?;
    pass_committed(definition.table, frontier)?;
    let written = replayed.written;
    let has_news = replayed.changes > 0 || written != RowCounts::default();
    let action = if has_news { Action::Incremental } else { Action::NoData };
    let Some(reason) = reason_to_compare.or(replayed.skipped) else {
        return Ok(Recorded { action, reason: None, written });
    };
    if comparison_must_wait(definition, log.source)? {
        readers::outdate(definition.table, log.id, &reason)?;
        let reason = format!("the comparison with the source waits for this transaction to commit: {reason}");
        return Ok(Recorded { action, reason: Some(reason), written });
    }
    let compared = compare(definition, log.source, compared_at, ComparedRows::Committed)?;
    Ok(Recorded { action: Action::Full, reason: Some(reason), written: sum(written, compared) })
}

/// Writes the first versions.
fn fill(definition: &Definition, source: Relation, moment: Timestamp) -> Result<Recorded> {
    readers::set_frontier(definition.table, Some(&capture::frontier_now()?))?;
    let written = compare(definition, source, moment, ComparedRows::WithOwnWrites)?;
    let analyze = sql!("ANALYZE {name}", name = definition.table.name()?);
    profile::during(Work::Analyze, || catalog::execute(&analyze))?;
    Ok(Recorded { action: Action::Initialize, reason: None, written })
}

/// The source's committed rows cannot be read after this transaction's DDL. And a history that this transaction has
/// created holds its uncommitted writes, which a comparison with the committed rows would take back.
fn comparison_must_wait(definition: &Definition, source: Relation) -> Result<bool> {
    let is_creator = is_loaded_by(definition.options.history()?, catalog::era()?, transaction::xid());
    Ok(is_creator || own_changes::has_altered(source)?)
}

/// Records a history's pending states, for DDL that is about to make them unreadable. `uncommitted` are the columns
/// that this transaction has added. The caller holds the history's refresh lock, and keeps the source's writers out.
pub fn record_pending(definition: &Definition, subscription: &Subscription, uncommitted: &[Column]) -> Result<()> {
    let Some(frontier) = &subscription.frontier else { return Ok(()) };
    let log = Log::from(subscription.log);
    snapshot::with(SnapshotKind::Latest, || {
        let unread = Unread { log, reader: definition.id, frontier };
        if unread.is_empty()? {
            return Ok(());
        }
        as_owner(definition, || {
            let rows = table::source_query(log.source, &log.source.name()?);
            refuse_unfollowable(log.source, &query::analyze(&rows)?)?;
            table::follow_columns(definition.table, &definition.options.history()?.type2, log.source, uncommitted)
        })?;
        snapshot::see_own_writes();
        let gap = log.backlog(frontier, &subscription.columns)?.gap;
        let replayed = replay(definition, subscription, frontier)?;
        if let Some(reason) = replayed.skipped.or(gap) {
            readers::outdate(definition.table, log.id, &reason)?;
        }
        pass_committed(definition.table, frontier)
    })
}
