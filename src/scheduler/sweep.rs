//! One sweep of the change logs.
//!
//! A refresh trims the logs that it has read, but two refreshes at once can each leave what the other still needed. A
//! sweep removes that. In a large log it also releases the tables that have fallen too far behind.

use crate::capture::Log;
use crate::error::Result;
use crate::pg::ffi::error;
use crate::pg::worker;
use crate::pipeline;
use serde::{Deserialize, Serialize};

/// A log of fewer bytes is quick to read, and never worth discarding a table's pending changes for.
const SMALL_LOG: i64 = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum SweepScope {
    SmallLogs,
    AllLogs,
}

/// From best to worst. The outcome of a sweep is the worst of those of its logs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SweepOutcome {
    Done,
    /// A log was locked, or has been dropped.
    GaveWay,
    LeftLargeLogs,
}

pub fn run_in_worker() -> SweepOutcome {
    match run(SweepScope::AllLogs) {
        Ok(outcome) => outcome,
        Err(cause) => {
            error::log(format!("freshet could not sweep its logs: {cause}"));
            SweepOutcome::GaveWay
        }
    }
}

/// Sweeps each log in a transaction of its own.
pub fn run(scope: SweepScope) -> Result<SweepOutcome> {
    let mut worst = SweepOutcome::Done;
    for log in worker::transaction(Log::all)? {
        let outcome = match worker::transaction(|| sweep_log(log, scope)) {
            Ok(outcome) => outcome,
            Err(cause) if cause.is_about_locks() || is_dropped(log)? => SweepOutcome::GaveWay,
            Err(cause) => return Err(cause),
        };
        worst = worst.max(outcome);
    }
    Ok(worst)
}

fn is_dropped(log: Log) -> Result<bool> {
    worker::transaction(|| Ok(log.table().is_err()))
}

fn sweep_log(log: Log, scope: SweepScope) -> Result<SweepOutcome> {
    if log.is_plainly_empty()? {
        return Ok(SweepOutcome::Done);
    }
    if log.table()?.bytes() >= SMALL_LOG {
        if scope == SweepScope::SmallLogs {
            return Ok(SweepOutcome::LeftLargeLogs);
        }
        pipeline::release_laggards(log)?;
    }
    log.trim()?;
    Ok(SweepOutcome::Done)
}
