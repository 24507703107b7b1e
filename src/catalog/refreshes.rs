//! The record of refreshes.

use super::operator_names::{self, OperatorNames};
use super::raw::by_key::{self, ColumnValue};
use super::statements::{latest, query, query_visible, update};
use super::{installation, named_locks, settings, tallies};
use crate::error::Result;
use crate::options::{Choice, choice};
use crate::pg::backend::spi::Row;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::{Lock, LockMode};
use crate::profile::Profile;
use crate::rows::writer::RowCounts;
use serde::{Deserialize, Serialize};
use std::time::Instant;

choice!(Action for "action" { Initialize = "initialize", Incremental = "incremental", Full = "full", NoData = "no_data" });
choice!(
    #[derive(Serialize, Deserialize)]
    Starter for "started_by" { Creation = "creation", Call = "call", Scheduler = "scheduler" }
);

/// A refresh may leave a record for this fraction of the retention longer.
const STEPS_IN_RETENTION: u32 = 100;

#[derive(Clone, Debug)]
pub struct RefreshOutcome {
    pub action: Action,
    pub reason: Option<String>,
    pub written: RowCounts,
    pub data_timestamp: Timestamp,
    /// When the oldest change that the refresh found was committed.
    pub pending_since: Option<Timestamp>,
}

pub enum Ending<'a> {
    Succeeded { outcome: &'a RefreshOutcome, profile: Profile, operators: Option<&'a OperatorNames> },
    Failed(String),
    UpstreamFailed(String),
}

fn next_id() -> Result<i64> {
    let sequence = installation::table("refresh_ids")?;
    // Nothing may wait while it has the numbering.
    sequence.lock(LockMode::RowExclusive);
    named_locks::NUMBERING.take(LockMode::Exclusive);
    let id = by_key::next_value(sequence)?;
    named_locks::NUMBERING.release(LockMode::Exclusive);
    Ok(id)
}

/// Adds the record of a refresh, and removes the table's records that are past retention. The table was complete up to
/// `complete_up_to` before the refresh, unless it had never been filled.
pub fn record(
    table: Relation,
    started_at: Timestamp,
    starter: Starter,
    complete_up_to: Option<Timestamp>,
    ending: Ending,
) -> Result<()> {
    let mut ended_at = Timestamp::now();
    tallies::count(table, started_at, complete_up_to, &ending)?;
    let id = next_id()?;
    let (state, outcome, profile, error) = match ending {
        Ending::Succeeded { outcome, mut profile, operators } => {
            let started = Instant::now();
            operators.map(|operators| operators.keep(table, id)).transpose()?;
            let naming = started.elapsed();
            profile.add_own_cost(naming);
            // The refresh lasts as long as its steps together.
            ended_at = ended_at.plus(naming);
            ("succeeded", Some(outcome), Some(profile), None)
        }
        Ending::Failed(error) => ("failed", None, None, Some(error)),
        Ending::UpstreamFailed(error) => ("upstream_failed", None, None, Some(error)),
    };
    let refreshes = installation::table("refreshes")?;
    remove_expired(refreshes, table, started_at)?;
    let fields: [ColumnValue; _] = [
        ("name", &table),
        ("started_at", &started_at),
        ("duration", &ended_at.since(started_at)),
        ("started_by", &starter.word().to_string()),
        ("state", &state.to_string()),
        ("action", &outcome.map(|outcome| outcome.action.word().to_string())),
        ("reason", &outcome.and_then(|outcome| outcome.reason.clone())),
        ("rows_inserted", &outcome.map(|outcome| outcome.written.inserted)),
        ("rows_deleted", &outcome.map(|outcome| outcome.written.deleted)),
        ("data_timestamp", &outcome.map(|outcome| outcome.data_timestamp)),
        ("error", &error),
        ("id", &id),
        ("rows_read", &profile.as_ref().and_then(Profile::rows_read)),
        ("profile", &profile.as_ref().map(Profile::encode).transpose()?),
        ("lag", &complete_up_to.map(|moment| ended_at.since(moment))),
    ];
    latest(|| by_key::insert(refreshes, &fields))
}

/// The profile of the refresh with this id, or else of the last one that succeeded, with the texts of its operators.
/// `None` if there is no such refresh.
pub fn find_profile(table: Relation, id: Option<i64>) -> Result<Option<(Option<Profile>, Vec<String>)>> {
    let sql = "SELECT profile, coalesce((
                   SELECT texts FROM freshet.operator_names WHERE name = $1 AND first_refresh <= r.id
                   ORDER BY first_refresh DESC LIMIT 1), '{}') AS texts
               FROM freshet.refreshes r WHERE name = $1 AND coalesce(id = $2, state = 'succeeded')
               ORDER BY started_at DESC LIMIT 1";
    let mut found = query_visible(sql, &[&table, &id], |row| {
        let stored: Option<Vec<u8>> = row.get("profile")?;
        Ok((stored.as_deref().map(Profile::decode).transpose()?, row.get("texts")?))
    })?;
    Ok(found.pop())
}

/// Finding the oldest record means passing the deleted ones that an old snapshot keeps. So only the first refresh in
/// each step of time looks for it.
fn remove_expired(refreshes: Relation, table: Relation, now: Timestamp) -> Result<()> {
    let retention = settings::history_retention();
    let step = (retention / STEPS_IN_RETENTION).as_micros().max(1) as i64;
    let started_at = |row: &Row| row.get::<Timestamp>("started_at");
    let newest = latest(|| by_key::last(refreshes, ("name", &table), started_at))?;
    if newest.is_none_or(|newest| newest.0 / step == now.0 / step) {
        return Ok(());
    }
    let oldest = latest(|| by_key::first(refreshes, ("name", &table), started_at))?;
    if oldest.is_some_and(|oldest| now.since(oldest) > retention) {
        let delete = "DELETE FROM freshet.refreshes WHERE name = $1 AND started_at < $2 - $3";
        update(delete, &[&table, &now, &retention])?;
        operator_names::trim(&vec![table])?;
    }
    Ok(())
}

/// Removes the records of refreshes and of tasks that are past retention, except for what is running now.
pub fn trim() -> Result<()> {
    let trimmed = trim_unlocked(
        named_locks::refresh,
        "SELECT name FROM freshet.definitions d
         WHERE (SELECT min(started_at) FROM freshet.refreshes WHERE name = d.name) < now() - $1",
        "DELETE FROM freshet.refreshes WHERE name = ANY ($1) AND started_at < now() - $2",
    )?;
    if !trimmed.is_empty() {
        operator_names::trim(&trimmed)?;
    }
    trim_unlocked(
        named_locks::task,
        "SELECT anchor AS name FROM freshet.task_definitions d
         WHERE (SELECT min(started_at) FROM freshet.task_attempts WHERE anchor = d.anchor) < now() - $1",
        "DELETE FROM freshet.task_attempts WHERE anchor = ANY ($1) AND started_at < now() - $2",
    )?;
    Ok(())
}

/// `expired` finds the objects that have old records, and `delete` removes the records of those whose lock is free.
/// Gives those objects.
fn trim_unlocked(lock: fn(Relation) -> Lock, expired: &'static str, delete: &'static str) -> Result<Vec<Relation>> {
    let retention = settings::history_retention();
    let mut names: Vec<Relation> = query(expired, &[&retention], |row| row.get("name"))?;
    names.retain(|&name| lock(name).try_take(LockMode::Exclusive));
    if !names.is_empty() {
        update(delete, &[&names, &retention])?;
    }
    Ok(names)
}

pub fn delete(table: Relation) -> Result<()> {
    operator_names::delete(table)?;
    update("DELETE FROM freshet.refreshes WHERE name = $1", &[&table])
}
