//! What a worker does with a step of a wave: it runs the step's transaction, and records a failure.

use super::lag;
use super::locks::lock;
use super::prepare::start_capture;
use super::run::Pipeline;
use super::silent_shards::{SilentShard, refuse_if_lately_silent};
use crate::catalog::definitions::{self, FailureState};
use crate::catalog::refreshes::{self, Ending, Starter};
use crate::catalog::{named_locks, restore};
use crate::error::{Error, Result};
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::transaction::awaited::{self, AwaitedLock};
use crate::pg::transaction::lock::LockMode;
use crate::pg::{transaction, worker};
use crate::shards;
use crate::timing::tables::{TimePoint, backoff};
use crate::timing::waves::{Refreshed, Step};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const MOST_WASTED_BY_OUTAGE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub enum TableVerdict {
    Refreshed(Refreshed),
    /// The step's sources were not at the wave's moment, or one of its tables is no longer scheduled.
    OutOfStep,
    /// The refresh of this table would have had to wait for a lock, which may be known.
    GaveWay(Relation, Option<AwaitedLock>),
    Failed {
        table: Relation,
        /// The time in the failure's record, if it has one.
        recorded_at: Option<TimePoint>,
        /// The time that the attempt is charged with. The wait before the next one grows with it.
        wasted: Duration,
    },
    WorkerLost,
}

/// Runs a step in a transaction of its own, and records a failure in another. `on_snapshot` is called once the step's
/// inputs may move on.
pub fn run_scheduled(step: &Step<Relation>, on_snapshot: &dyn Fn()) -> TableVerdict {
    let started_at = Timestamp::now();
    let mut pipeline = Pipeline::new(Starter::Scheduler);
    let (result, awaited_lock) = awaited::watch(|| capture_and_refresh(&mut pipeline, step, on_snapshot));
    let table = pipeline.current.unwrap_or(step.tables[0]);
    match result {
        Ok(refreshed) => TableVerdict::Refreshed(refreshed),
        Err(Error::OutOfStep(_)) => TableVerdict::OutOfStep,
        Err(cause) if cause.is_about_locks() => TableVerdict::GaveWay(table, awaited_lock),
        Err(cause) => fail(table, step, started_at, &cause),
    }
}

/// For a step whose worker the scheduler has terminated, because of that shard.
pub fn record_silence(step: &Step<Relation>, started_at: Timestamp, shard: &SilentShard) -> TableVerdict {
    fail(shard.table, step, started_at, &shards::no_answer(&shard.server))
}

fn fail(table: Relation, step: &Step<Relation>, started_at: Timestamp, cause: &Error) -> TableVerdict {
    let recorded = worker::transaction(|| record_failure(table, step.shortest_lag, started_at, cause));
    if let Err(unrecorded) = &recorded {
        error::log(format!("freshet could not record that a refresh failed ({cause}): {unrecorded}"));
    }
    let recorded_at = (recorded == Ok(true)).then(|| started_at.moment());
    TableVerdict::Failed { table, recorded_at, wasted: wasted_time(started_at, cause) }
}

/// A shard that goes away an hour into a refresh does not say that the next attempt will fail too.
fn wasted_time(started_at: Timestamp, cause: &Error) -> Duration {
    let took = Timestamp::now().since(started_at);
    if shards::is_outage(cause) { took.min(MOST_WASTED_BY_OUTAGE) } else { took }
}

/// Starting a capture locks out writers. So that is committed first, and no writer waits for the refresh.
fn capture_and_refresh(pipeline: &mut Pipeline, step: &Step<Relation>, on_snapshot: &dyn Fn()) -> Result<Refreshed> {
    let refreshed = worker::user_transaction(|| {
        lock_tables(pipeline, step)?;
        if start_captures(pipeline, step)? { Ok(None) } else { pipeline.run_step(step, on_snapshot).map(Some) }
    })?;
    if let Some(refreshed) = refreshed {
        return Ok(refreshed);
    }
    worker::user_transaction(|| {
        lock_tables(pipeline, step)?;
        pipeline.run_step(step, on_snapshot)
    })
}

/// Takes the refresh locks in the order of the tables' OIDs, as every pipeline does.
fn lock_tables(pipeline: &mut Pipeline, step: &Step<Relation>) -> Result<()> {
    let mut tables = step.tables.clone();
    tables.sort();
    match tables.len() - 1 {
        0 => worker::report(&format!("refresh {}", tables[0])),
        others => worker::report(&format!("refresh {} and {others} more", tables[0])),
    }
    for table in tables {
        pipeline.current = Some(table);
        named_locks::refresh(table).take(LockMode::Exclusive);
        // The table may have been dropped or altered since the scheduler chose it.
        if !definitions::find(table)?.is_some_and(|definition| definition.is_pulled(Starter::Scheduler)) {
            return Err(Error::OutOfStep(table.to_string()));
        }
        refuse_if_lately_silent(table)?;
    }
    Ok(())
}

/// Tells whether any capture was started.
fn start_captures(pipeline: &mut Pipeline, step: &Step<Relation>) -> Result<bool> {
    restore::refuse_during()?;
    let mut has_started = false;
    for &table in &step.tables {
        pipeline.current = Some(table);
        match transaction::in_subtransaction(|| start_capture(lock(table)?)) {
            Ok(is_started) => has_started |= is_started,
            Err(cause) if cause.is_about_locks() => return Err(cause),
            // The refresh raises the error again, and knows which table to put it down to.
            Err(_) => {}
        }
    }
    Ok(has_started)
}

/// Tells whether the failure got a record. It reaches the server's log unless the last attempt failed in the same way.
fn record_failure(table: Relation, lag: Option<Duration>, started_at: Timestamp, cause: &Error) -> Result<bool> {
    if !table.exists() {
        return Ok(false);
    }
    let mut definition = lock(table)?;
    let before = definition.progress.failure_state.clone();
    let message = cause.to_string();
    let last_error = Some(message.clone());
    let is_broken = matches!(cause, Error::Broken { .. } | Error::Cycle(_));
    let is_known = before.last_error == last_error;
    // DDL notes that it has broken a table, before any refresh has failed.
    let is_repeated = is_known && before.failures > 0;
    if is_broken && before.broken && is_repeated {
        return Ok(false);
    }
    definition.progress.failure_state = if is_broken {
        // Only DDL mends a broken table, so there is no time for a retry.
        FailureState { broken: true, failures: 1, last_error, retry_at: None }
    } else {
        let failures = before.failures.saturating_add(1);
        let retry_at = Timestamp::now().plus(backoff(lag, failures, wasted_time(started_at, cause)));
        FailureState { broken: false, failures, last_error, retry_at: Some(retry_at) }
    };
    definition.save()?;
    let gets_record = !(is_broken && before.broken && is_known);
    if gets_record {
        let complete_up_to = lag::complete_up_to(&definition, started_at)?;
        refreshes::record(table, started_at, Starter::Scheduler, complete_up_to, Ending::Failed(message))?;
    }
    if !is_repeated {
        error::log_failure(&format!("the refresh of {table}"), cause);
    }
    Ok(gets_record)
}

/// Records for each of the `readers` that it was not refreshed, because the refresh of `failed` at that time failed.
pub fn record_upstream_failure(failed: Relation, started_at: Timestamp, readers: &[Relation]) -> Result<()> {
    let culprit = definitions::get(failed)?;
    let Some(message) = &culprit.progress.failure_state.last_error else { return Ok(()) };
    let culprit_complete_up_to = lag::complete_up_to(&culprit, started_at)?;
    for reader in definitions::among(readers)? {
        let complete_up_to = lag::own_complete_up_to(&reader, started_at)?.min(culprit_complete_up_to);
        let ending = Ending::UpstreamFailed(format!("{failed}: {message}"));
        refreshes::record(reader.table, started_at, Starter::Scheduler, complete_up_to, ending)?;
    }
    Ok(())
}
