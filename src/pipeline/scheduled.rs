//! What the scheduler does with a dynamic table.

use super::locks::{lock, lock_with_upstream};
use super::prepare::start_capture;
use super::run::Pipeline;
use crate::catalog::definitions::{self, FailureState};
use crate::catalog::dependencies::{self, UpstreamScope};
use crate::catalog::refreshes::{self, Ending, Starter};
use crate::catalog::restore;
use crate::error::{Error, Result};
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::{transaction, worker};
use crate::timing::tables::backoff;

#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum TableVerdict {
    Refreshed,
    /// The refresh would have had to wait for a lock.
    GaveWay,
    Failed,
}

/// What the transaction of a scheduled refresh may do.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Start any capture that is missing, and refresh only if none was.
    CaptureOrRefresh,
    Refresh,
}

/// Refreshes a table in a transaction of its own, and records a failure in another.
pub fn run_scheduled(table: Relation) -> TableVerdict {
    let started_at = Timestamp::now();
    let mut pipeline = Pipeline::new(Starter::Scheduler);
    match capture_and_refresh(&mut pipeline, table) {
        Ok(()) => TableVerdict::Refreshed,
        Err(cause) if cause.is_about_locks() => TableVerdict::GaveWay,
        Err(cause) => {
            let failed = pipeline.current.unwrap_or(table);
            if let Err(unrecorded) = worker::transaction(|| record_failure(table, failed, started_at, &cause)) {
                error::log(format!("freshet could not record that a refresh failed ({cause}): {unrecorded}"));
            }
            TableVerdict::Failed
        }
    }
}

/// Starting a capture locks out writers. So that is committed first, and no writer waits for the refresh.
fn capture_and_refresh(pipeline: &mut Pipeline, table: Relation) -> Result<()> {
    let mut next = Some(Stage::CaptureOrRefresh);
    while let Some(stage) = next {
        next = worker::user_transaction(|| run_stage(pipeline, table, stage))?;
    }
    Ok(())
}

/// Gives the stage that is left for the next transaction.
fn run_stage(pipeline: &mut Pipeline, table: Relation, stage: Stage) -> Result<Option<Stage>> {
    worker::report(&format!("refresh {table}"));
    lock_with_upstream(table, Starter::Scheduler)?;
    // The table may have been dropped or altered since the scheduler chose it.
    let Some(definition) = definitions::find(table)? else { return Ok(None) };
    if definition.suspended || definition.target_lag.duration().is_none() {
        return Ok(None);
    }
    if stage == Stage::CaptureOrRefresh && start_captures(table)? {
        return Ok(Some(Stage::Refresh));
    }
    pipeline.refresh(table)?;
    Ok(None)
}

/// The tables that a scheduled refresh of the target refreshes.
fn members(target: Relation) -> Result<Vec<Relation>> {
    let mut tables = dependencies::upstream(target, UpstreamScope::Scheduled)?;
    tables.push(target);
    Ok(tables)
}

/// Tells whether any capture was started.
fn start_captures(target: Relation) -> Result<bool> {
    restore::refuse_during()?;
    let mut has_started = false;
    for table in members(target)? {
        match transaction::in_subtransaction(|| start_capture(lock(table)?)) {
            Ok(is_started) => has_started |= is_started,
            Err(cause) if cause.is_about_locks() => return Err(cause),
            // The refresh raises the error again, and knows which table to put it down to.
            Err(_) => {}
        }
    }
    Ok(has_started)
}

/// `failed` is the target, or the table upstream whose refresh raised the error.
fn record_failure(target: Relation, failed: Relation, started_at: Timestamp, cause: &Error) -> Result<()> {
    if !failed.exists() {
        return Ok(());
    }
    let mut definition = lock(failed)?;
    let message = cause.to_string();
    let before = &definition.progress.failure_state;
    let last_error = Some(message.clone());
    definition.progress.failure_state = if matches!(cause, Error::Broken { .. } | Error::Cycle(_)) {
        if before.broken && before.last_error == last_error {
            return Ok(());
        }
        // Only DDL mends a broken table, so there is no time for a retry.
        FailureState { broken: true, failures: 0, last_error, retry_at: None }
    } else {
        let failures = before.failures.saturating_add(1);
        let both = definitions::among(&[failed, target])?;
        let shortest_lag = both.iter().filter_map(|table| table.target_lag.duration()).min();
        let now = Timestamp::now();
        let retry_at = now.plus(backoff(shortest_lag, failures, now.since(started_at)));
        FailureState { broken: false, failures, last_error, retry_at: Some(retry_at) }
    };
    definition.save()?;

    for table in members(target)? {
        if dependencies::upstream(table, UpstreamScope::Pulled)?.contains(&failed) {
            let ending = Ending::UpstreamFailed(format!("{failed}: {message}"));
            refreshes::record(table, started_at, Starter::Scheduler, ending)?;
        }
    }
    refreshes::record(failed, started_at, Starter::Scheduler, Ending::Failed(message))
}
