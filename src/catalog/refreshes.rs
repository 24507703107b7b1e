//! The record of refreshes.

use super::raw::by_key::{self, ColumnValue};
use super::statements::{latest, query, update};
use super::{installation, named_locks, settings};
use crate::error::Result;
use crate::options::{Choice, choice};
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::{Lock, LockMode};
use crate::rows::writer::RowCounts;

choice!(Action for "action" { Initialize = "initialize", Incremental = "incremental", Full = "full", NoData = "no_data" });
choice!(Starter for "started_by" { Creation = "creation", Call = "call", Scheduler = "scheduler" });

#[derive(Clone, Debug)]
pub struct RefreshOutcome {
    pub action: Action,
    pub reason: Option<String>,
    pub written: RowCounts,
    pub data_timestamp: Timestamp,
}

pub enum Ending<'a> {
    Succeeded(&'a RefreshOutcome),
    Failed(String),
    UpstreamFailed(String),
}

/// Adds the record of a refresh, and removes the table's records that are past retention.
pub fn record(table: Relation, started_at: Timestamp, starter: Starter, ending: Ending) -> Result<()> {
    let (state, outcome, error) = match ending {
        Ending::Succeeded(outcome) => ("succeeded", Some(outcome), None),
        Ending::Failed(error) => ("failed", None, Some(error)),
        Ending::UpstreamFailed(error) => ("upstream_failed", None, Some(error)),
    };
    let refreshes = installation::table("refreshes")?;
    let retention = settings::history_retention();
    let oldest = latest(|| by_key::first(refreshes, ("name", &table), |row| row.get("started_at")))?;
    if oldest.is_some_and(|oldest| started_at.since(oldest) > retention) {
        let delete = "DELETE FROM freshet.refreshes WHERE name = $1 AND started_at < $2 - $3";
        update(delete, &[&table, &started_at, &retention])?;
    }
    let fields: [ColumnValue; _] = [
        ("name", &table),
        ("started_at", &started_at),
        ("duration", &Timestamp::now().since(started_at)),
        ("started_by", &starter.word().to_string()),
        ("state", &state.to_string()),
        ("action", &outcome.map(|outcome| outcome.action.word().to_string())),
        ("reason", &outcome.and_then(|outcome| outcome.reason.clone())),
        ("rows_inserted", &outcome.map(|outcome| outcome.written.inserted)),
        ("rows_deleted", &outcome.map(|outcome| outcome.written.deleted)),
        ("data_timestamp", &outcome.map(|outcome| outcome.data_timestamp)),
        ("error", &error),
    ];
    latest(|| by_key::insert(refreshes, &fields))
}

/// Removes the records of refreshes and of tasks that are past retention, except for what is running now.
pub fn trim() -> Result<()> {
    trim_unlocked(
        named_locks::refresh,
        "SELECT name FROM freshet.definitions d
         WHERE (SELECT min(started_at) FROM freshet.refreshes WHERE name = d.name) < now() - $1",
        "DELETE FROM freshet.refreshes WHERE name = ANY ($1) AND started_at < now() - $2",
    )?;
    trim_unlocked(
        named_locks::task,
        "SELECT anchor AS name FROM freshet.task_definitions d
         WHERE (SELECT min(started_at) FROM freshet.task_attempts WHERE anchor = d.anchor) < now() - $1",
        "DELETE FROM freshet.task_attempts WHERE anchor = ANY ($1) AND started_at < now() - $2",
    )
}

/// `expired` finds the objects that have old records, and `delete` removes the records of those whose lock is free.
fn trim_unlocked(lock: fn(Relation) -> Lock, expired: &'static str, delete: &'static str) -> Result<()> {
    let retention = settings::history_retention();
    let mut names: Vec<Relation> = query(expired, &[&retention], |row| row.get("name"))?;
    names.retain(|&name| lock(name).try_take(LockMode::Exclusive));
    if names.is_empty() { Ok(()) } else { update(delete, &[&names, &retention]) }
}

pub fn delete(table: Relation) -> Result<()> {
    update("DELETE FROM freshet.refreshes WHERE name = $1", &[&table])
}
