//! Installs and refreshes a history. It replays its log, and reads its source only where the log falls short.

use super::record::{self, ComparedRows, Replayed};
use super::shape::HistoryShape;
use crate::capture::{self, Log, Unread};
use crate::catalog::definitions::{Definition, Progress};
use crate::catalog::readers::{self, Subscription};
use crate::catalog::refreshes::{self, Action, Ending, RefreshOutcome};
use crate::catalog::{self, own_changes};
use crate::error::{Error, Result};
use crate::frontier::Frontier;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::{Column, Relation, RelationKind};
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self};
use crate::query::{self, Analysis, OutputColumn};
use crate::refresh::{self, Compiled, ReadyTable, Renames, Request};
use crate::rows::writer::RowCounts;
use crate::scd::columns::broken;
use crate::sql::sql;

const UNCAPTURED_WRITES: &str = "its source was written while not all changes to it were captured";

/// Refuses a source whose changes the history's owner cannot capture.
pub fn followable(source: Relation, analysis: &Analysis) -> Result<()> {
    let why = match &analysis.plan {
        _ if source.kind() == RelationKind::View => "it has no rows of its own".into(),
        Err(unsupported) => unsupported.0.clone(),
        Ok(_) => return Ok(()),
    };
    let hint = "A history needs a logged table that its owner may read whole and has TRIGGER on. \
                Put a dynamic table between, or use freshet.create_snapshot().";
    Err(Error::NoHistory { source_name: source.described(), why, hint })
}

pub fn follow_source(definition: &mut Definition) -> Result<()> {
    let shape = HistoryShape::of(&definition.options)?;
    let Some(source) = Relation::find(&shape.source) else { return Ok(()) };
    let sql = shape.source_query(source);
    if std::mem::replace(&mut definition.sql, sql) == definition.sql { Ok(()) } else { definition.save() }
}

pub fn follow_names(definition: &mut Definition, renames: &Renames) -> Result<Vec<(String, String)>> {
    let mut shape = HistoryShape::of(&definition.options)?;
    shape.source = renames.relations.first().map_or(shape.source, |(_, new)| new.clone());
    shape.key.iter_mut().chain(&mut shape.tracked).for_each(|name| *name = renames.column(name));
    definition.options = shape.to_options();
    definition.query = sql!("SELECT * FROM {name}", name = shape.source).to_string();
    Ok(renames.columns.clone())
}

pub fn check_columns(definition: &Definition, columns: &[OutputColumn]) -> Result<()> {
    let HistoryShape { key, tracked, .. } = HistoryShape::of(&definition.options)?;
    let lost = key.into_iter().chain(tracked).find(|name| !columns.iter().any(|it| it.name == *name));
    lost.map_or(Ok(()), |name| Err(broken(definition.table, format!("its source has lost the column {name}"))))
}

pub fn install(definition: &Definition, compiled: &Compiled) -> Result<()> {
    let (table, shape) = (definition.table, HistoryShape::of(&definition.options)?);
    let source = Relation::get(&shape.source)?;
    followable(source, &compiled.analysis).map_err(|error| broken(table, error.to_string()))?;
    refresh::as_owner(definition, || shape.follow_columns(table, source, &[]))?;
    let (wanted, subscriptions) =
        (compiled.analysis.captured.clone().unwrap_or_default(), readers::subscriptions_of(table)?);
    let is_captured = |own: &Subscription| {
        let log = Log::from(own.log);
        own.frontier.is_some() && wanted.get(&log.source).is_some_and(|columns| log.captures(columns))
    };
    let place = subscriptions.iter().find(|own| is_captured(own)).cloned();
    // It can keep its place then, and the refresh needs no lock. An older snapshot might not see the DDL.
    if let Some(own) = &place
        && wanted[&own.log.source].iter().eq(&own.columns)
        && !transaction::uses_transaction_snapshot()
    {
        readers::subscribe(table, own.log.id, own.columns.clone())?;
        return if awaits_own_commit(own) { compare_again(table) } else { Ok(()) };
    }
    // Subscribing moves the frontier to now, so all before it is recorded first, with writers locked out.
    for subscription in &subscriptions {
        let log = Log::from(subscription.log);
        let is_there = !log.source.lock_tree(LockMode::ShareRowExclusive).is_empty() && log.table().is_ok();
        if let Some(frontier) = subscription.frontier.as_ref().filter(|_| is_there) {
            snapshot::with(SnapshotKind::Latest, || record::replay(definition, subscription, frontier))?;
        }
    }
    capture::subscribe(table, &wanted)?;
    readers::need_every_change(table)?;
    // This transaction's own changes stay unread, if the log has them.
    if let Some(frontier) = place.as_ref().and_then(|own| own.frontier.as_ref()) {
        snapshot::with(SnapshotKind::Latest, || pass_committed(table, frontier))?;
    }
    let misses_own_writes = match &place {
        Some(own) => awaits_own_commit(own),
        None => definition.progress.data_timestamp.is_some() && own_changes::may_have_written(source)?,
    };
    if misses_own_writes { compare_again(table) } else { Ok(()) }
}

pub fn refresh(prepared: &mut ReadyTable, request: Request, data_timestamp: Timestamp) -> Result<RefreshOutcome> {
    let (started_at, before) = (Timestamp::now(), prepared.definition.progress.data_timestamp);
    capture::flush();
    snapshot::see_own_writes();
    // What commits after the snapshot must come later than what is found by comparing.
    let compared_at = if transaction::uses_transaction_snapshot() { started_at } else { data_timestamp };
    let (action, reason, written) = catch_up(prepared, compared_at)?;
    let data_timestamp = before.map_or(data_timestamp, |earlier| earlier.max(data_timestamp));
    let (outcome, definition) = (RefreshOutcome { action, reason, written, data_timestamp }, &mut prepared.definition);
    let has_news = action != Action::NoData;
    let data_timestamp = if has_news { Some(data_timestamp) } else { before };
    definition.set_progress(Progress { data_timestamp, ..Progress::default() })?;
    if has_news {
        refreshes::record(definition.table, started_at, request.starter, Ending::Succeeded(&outcome))?;
    }
    Ok(outcome)
}

/// Has the next refresh compare the source, for writes of this transaction that the log lacks.
fn compare_again(table: Relation) -> Result<()> {
    for subscription in readers::subscriptions_of(table)? {
        readers::outdate(table, subscription.log.id, UNCAPTURED_WRITES)?;
    }
    Ok(())
}

/// Whether this transaction has called [`compare_again`].
fn awaits_own_commit(subscription: &Subscription) -> bool {
    let placed_by = subscription.frontier.as_ref().map(|frontier| frontier.reader.xid);
    subscription.outdated.as_deref() == Some(UNCAPTURED_WRITES) && placed_by == transaction::xid_if_any()
}

/// Records the committed states that a history has yet to, for DDL that is about to make them unreadable. Needs
/// its refresh lock, and the source's writers locked out. `unborn` are the columns that this transaction has added.
pub fn record_pending(definition: &Definition, subscription: &Subscription, unborn: &[Column]) -> Result<()> {
    let (log, Some(frontier)) = (Log::from(subscription.log), &subscription.frontier) else { return Ok(()) };
    snapshot::with(SnapshotKind::Latest, || {
        if (Unread { log, reader: definition.id, frontier }).is_empty()? {
            return Ok(());
        }
        refresh::as_owner(definition, || {
            let shape = HistoryShape { source: log.source.name()?, ..HistoryShape::of(&definition.options)? };
            followable(log.source, &query::analyze(&shape.source_query(log.source))?)?;
            shape.follow_columns(definition.table, log.source, unborn)
        })?;
        snapshot::see_own_writes();
        let gap = log.backlog(frontier, &subscription.columns)?.gap;
        if let Some(reason) = record::replay(definition, subscription, frontier)?.skipped.or(gap) {
            readers::outdate(definition.table, log.id, &reason)?;
        }
        pass_committed(definition.table, frontier)
    })
}

fn pass_committed(table: Relation, frontier: &Frontier) -> Result<()> {
    readers::set_frontier(
        table,
        Some(&frontier.past_committed(catalog::era()?, transaction::xid(), snapshot::active())),
    )
}

/// Records what is pending, and moves the frontier past it.
fn catch_up(prepared: &ReadyTable, compared_at: Timestamp) -> Result<(Action, Option<String>, RowCounts)> {
    let definition = &prepared.definition;
    let place = prepared.subscriptions.first().and_then(|it| Some((it, it.frontier.as_ref()?)));
    let (subscription, frontier) = place.ok_or_else(|| Error::internal("a history has no place in a log"))?;
    let (table, log) = (definition.table, Log::from(subscription.log));
    let backlog = log.backlog(frontier, &subscription.columns)?;
    let (is_new, reason) = (definition.progress.data_timestamp.is_none(), prepared.reinstalled.clone().or(backlog.gap));
    if !is_new && reason.is_none() && (Unread { log, reader: definition.id, frontier }).is_empty()? {
        return Ok((Action::NoData, None, RowCounts::default()));
    }
    backlog.since.inspect(|&since| capture::set_source_commit_time(since));
    if is_new {
        readers::set_frontier(table, Some(&capture::frontier_now()?))?;
        let written = record::compare(definition, log.source, compared_at, ComparedRows::WithOwnWrites)?;
        catalog::execute(&sql!("ANALYZE {name}", name = table.name()?))?;
        return Ok((Action::Initialize, None, written));
    }
    let Replayed { changes, written, skipped } = record::replay(definition, subscription, frontier)?;
    pass_committed(table, frontier)?;
    let replay_action =
        if changes > 0 || written != RowCounts::default() { Action::Incremental } else { Action::NoData };
    let Some(reason) = reason.or(skipped) else { return Ok((replay_action, None, written)) };
    // The committed rows are out of reach after this transaction's DDL. A history that it has created has its own.
    let is_creator = HistoryShape::of(&definition.options)?.is_loaded_by(catalog::era()?, transaction::xid());
    if is_creator || own_changes::has_altered(log.source)? {
        readers::outdate(table, log.id, &reason)?;
        let put_off = format!("the comparison with the source waits for this transaction to commit: {reason}");
        return Ok((replay_action, Some(put_off), written));
    }
    let compared = record::compare(definition, log.source, compared_at, ComparedRows::Committed)?;
    Ok((Action::Full, Some(reason), record::sum(written, compared)))
}
