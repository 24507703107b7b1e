//! What the scheduler does with a dynamic table.

use super::locks::{lock, lock_with_upstream};
use super::prepare::start_capture;
use super::run::Pipeline;
use crate::capture::Log;
use crate::catalog::definitions::{self, FailureState, TableKind};
use crate::catalog::dependencies::{self, UpstreamScope};
use crate::catalog::refreshes::{self, Ending, Starter};
use crate::catalog::{named_locks, readers, restore};
use crate::error::{Error, Result};
use crate::options::RefreshMode;
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::error;
use crate::pg::relation::{Relation, invalidation};
use crate::pg::transaction::lock::LockMode;
use crate::pg::{transaction, worker};
use crate::timing::tables::backoff;

#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum TableVerdict {
    Refreshed,
    /// It would have had to wait for a lock.
    GaveWay,
    Failed,
}

/// Refreshes a table in a transaction of its own, and records a failure in another.
pub fn run_scheduled(table: Relation) -> TableVerdict {
    let (started_at, mut pipeline) = (Timestamp::now(), Pipeline::new(Starter::Scheduler));
    // Tells whether it has only started a capture, which is committed first so that no writer waits for the refresh.
    let mut run = |may_capture: bool| {
        worker::user_transaction(|| {
            worker::report(&format!("refresh {table}"));
            lock_with_upstream(table, Starter::Scheduler)?;
            if definitions::find(table)?.is_none_or(|it| it.suspended || it.target_lag.duration().is_none()) {
                return Ok(false);
            }
            if may_capture && start_captures(table)? {
                return Ok(true);
            }
            pipeline.refresh(table).map(|_| false)
        })
    };
    let result = run(true).and_then(|has_captured| if has_captured { run(false).map(drop) } else { Ok(()) });
    match result {
        Ok(()) => TableVerdict::Refreshed,
        Err(cause) if cause.is_about_locks() => TableVerdict::GaveWay,
        Err(cause) => {
            let culprit = pipeline.current.unwrap_or(table);
            if let Err(unrecorded) = worker::transaction(|| record_failure(table, culprit, started_at, &cause)) {
                error::log(format!("freshet could not record that a refresh failed ({cause}): {unrecorded}"));
            }
            TableVerdict::Failed
        }
    }
}

/// Errors other than a wait are left for the refresh, which knows whose they are.
fn start_captures(table: Relation) -> Result<bool> {
    restore::refuse_during()?;
    let mut has_started = false;
    for member in dependencies::upstream(table, UpstreamScope::Scheduled)?.into_iter().chain([table]) {
        match transaction::in_subtransaction(|| start_capture(lock(member)?)) {
            Err(cause) if cause.is_about_locks() => return Err(cause),
            other => has_started |= other.unwrap_or(false),
        }
    }
    Ok(has_started)
}

fn record_failure(target: Relation, culprit: Relation, started_at: Timestamp, cause: &Error) -> Result<()> {
    if !culprit.exists() {
        return Ok(());
    }
    let (mut definition, message) = (lock(culprit)?, cause.to_string());
    let before = definition.progress.failure_state.clone();
    let broken = matches!(cause, Error::Broken { .. } | Error::Cycle(_));
    if broken && before.broken && before.last_error.as_ref() == Some(&message) {
        return Ok(());
    }
    let failures = if broken { 0 } else { before.failures.saturating_add(1) };
    let lag = definitions::among(&[culprit, target])?.iter().filter_map(|it| it.target_lag.duration()).min();
    let now = Timestamp::now();
    let retry_at = (!broken).then(|| now.plus(backoff(lag, failures, now.since(started_at))));
    definition.progress.failure_state = FailureState { broken, failures, last_error: Some(message.clone()), retry_at };
    definition.save()?;
    for table in dependencies::upstream(target, UpstreamScope::Scheduled)?.into_iter().chain([target]) {
        if dependencies::upstream(table, UpstreamScope::Pulled)?.contains(&culprit) {
            refreshes::record(
                table,
                started_at,
                Starter::Scheduler,
                Ending::UpstreamFailed(format!("{culprit}: {message}")),
            )?;
        }
    }
    refreshes::record(culprit, started_at, Starter::Scheduler, Ending::Failed(message))
}

/// A table that is further behind in a log than a recompute would cost gives up its place there.
pub fn release_laggards(log: Log) -> Result<()> {
    for subscription in readers::subscriptions_to(log.id)? {
        let (table, Some(frontier)) = (subscription.reader, &subscription.frontier) else { continue };
        if definitions::find(table)?
            .is_none_or(|it| it.requested_mode == RefreshMode::Incremental || it.kind == TableKind::History)
        {
            continue;
        }
        let source_rows = readers::source_rows(&readers::subscriptions_of(table)?);
        let is_far_behind =
            log.backlog(frontier, &subscription.columns)?.changes as f64 > 2.0 * source_rows.max(50_000.0);
        if is_far_behind
            && named_locks::refresh(table).try_take(LockMode::Exclusive)
            && readers::frontier(table)?.as_ref() == Some(frontier)
        {
            readers::set_frontier(table, None)?;
            invalidation::invalidate(definitions::relation()?);
        }
    }
    Ok(())
}
