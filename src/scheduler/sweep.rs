//! Removes old records, and from the logs what two refreshes at once have both left or only laggards would read.

use super::job::Job;
use super::pool::{Ended, Pool};
use crate::capture::Log;
use crate::catalog::refreshes;
use crate::error::Result;
use crate::frontier::Snapshot;
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::error;
use crate::pg::transaction::snapshot;
use crate::pg::worker;
use crate::pipeline;
use crate::timing::tables::TimePoint;
use std::time::Duration;

const EVERY: Duration = Duration::from_secs(5);
/// A log of fewer bytes is quick to read, and never worth a reader's place.
const SMALL_LOG: i64 = 16 << 20;
/// After large logs, a worker gets this many times as long for other jobs.
const REST: u32 = 20;

#[derive(Default)]
pub struct Sweeper {
    swept_at: TimePoint,
    /// Until more has committed than this sees, another sweep would find nothing new.
    seen: Option<Snapshot>,
    rest: Duration,
}

impl Sweeper {
    /// Leaves large logs to a worker, since no refresh starts while the scheduler reads one.
    pub fn dispatch(&mut self, pool: &mut Pool, now: TimePoint) -> Result<()> {
        if now.abs_diff(self.swept_at) < EVERY.max(self.rest) || pool.jobs().any(|job| matches!(job, Job::Sweep)) {
            return Ok(());
        }
        (self.swept_at, self.rest) = (now, Duration::ZERO);
        worker::transaction(refreshes::trim)?;
        let seen = Some(worker::transaction(|| Ok(snapshot::active()))?);
        if seen == self.seen {
            return Ok(());
        }
        let outcome = match sweep(false)? {
            SweepOutcome::LeftLargeLogs if !pool.has_room_for_refresh() => SweepOutcome::GaveWay,
            SweepOutcome::LeftLargeLogs if !pool.start(Job::Sweep, None) => sweep(true)?,
            outcome => outcome,
        };
        self.seen = seen.filter(|_| outcome != SweepOutcome::GaveWay);
        Ok(())
    }

    pub fn learn(&mut self, ended: &Ended) {
        self.rest = Timestamp::now().since(ended.started_at) * REST;
        self.seen.take_if(|_| ended.answer != Some(SweepOutcome::Done as usize));
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SweepOutcome {
    Done,
    GaveWay,
    LeftLargeLogs,
}

/// The job of a worker.
pub fn sweep_all() -> SweepOutcome {
    sweep(true).unwrap_or_else(|cause| {
        error::log(format!("freshet could not sweep its logs: {cause}"));
        SweepOutcome::GaveWay
    })
}

fn sweep(large_too: bool) -> Result<SweepOutcome> {
    let mut worst = SweepOutcome::Done;
    for log in worker::transaction(Log::all)? {
        worst = worst.max(match worker::transaction(|| sweep_log(log, large_too)) {
            Ok(outcome) => outcome,
            Err(cause) if !cause.is_about_locks() && worker::transaction(|| Ok(log.table().is_ok()))? => {
                return Err(cause);
            }
            Err(_) => SweepOutcome::GaveWay,
        });
    }
    Ok(worst)
}

fn sweep_log(log: Log, large_too: bool) -> Result<SweepOutcome> {
    if log.is_plainly_empty()? {
        return Ok(SweepOutcome::Done);
    }
    if log.table()?.bytes() >= SMALL_LOG {
        if !large_too {
            return Ok(SweepOutcome::LeftLargeLogs);
        }
        pipeline::release_laggards(log)?;
    }
    log.trim().map(|()| SweepOutcome::Done)
}
