//! Decides when and in which process the logs are swept, and removes old records of refreshes.

use super::job::Job;
use super::pool::Pool;
use super::sweep::{self, SweepOutcome, SweepScope};
use crate::catalog::refreshes;
use crate::error::Result;
use crate::frontier::Snapshot;
use crate::pg::backend::time::Timestamp;
use crate::pg::transaction::snapshot;
use crate::pg::worker;
use crate::timing::tables::TimePoint;
use std::time::Duration;

const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After a worker has swept large logs, the next sweep waits this many times as long as that one took.
const PAUSE_FACTOR: u32 = 20;
/// The same after a sweep of small logs, during which the scheduler starts nothing.
const PAUSE_FACTOR_OF_SCHEDULER: u32 = 100;

#[derive(Default)]
pub struct Sweeper {
    swept_at: TimePoint,
    /// The snapshot of the last complete sweep. Until more has committed, another sweep would find nothing new.
    swept_under: Option<Snapshot>,
    pause: Duration,
}

impl Sweeper {
    pub fn dispatch(&mut self, pool: &mut Pool, now: TimePoint) -> Result<()> {
        let is_due = now.abs_diff(self.swept_at) >= self.pause.max(SHORTEST_PAUSE);
        if !is_due || pool.jobs().any(|job| matches!(job, Job::Sweep)) {
            return Ok(());
        }
        self.swept_at = now;
        self.pause = Duration::ZERO;
        worker::transaction(refreshes::trim)?;

        let snapshot = worker::transaction(|| Ok(snapshot::active()))?;
        if self.swept_under.as_ref() == Some(&snapshot) {
            return Ok(());
        }
        let mut outcome = sweep::run(SweepScope::SmallLogs)?;
        self.pause = (Timestamp::now().moment().abs_diff(now) * PAUSE_FACTOR_OF_SCHEDULER).min(LONGEST_PAUSE);
        if outcome == SweepOutcome::LeftLargeLogs {
            outcome = sweep_large_logs(pool)?;
        }
        self.swept_under = if outcome == SweepOutcome::GaveWay { None } else { Some(snapshot) };
        Ok(())
    }

    /// Takes note of a sweep that a worker has ended.
    pub fn learn(&mut self, started_at: Timestamp, outcome: SweepOutcome) {
        self.pause = Timestamp::now().since(started_at) * PAUSE_FACTOR;
        if outcome != SweepOutcome::Done {
            self.swept_under = None;
        }
    }
}

/// Leaves the large logs to a worker, because no refresh starts while the scheduler reads one. The scheduler sweeps
/// them itself only if the server has no free slot.
fn sweep_large_logs(pool: &mut Pool) -> Result<SweepOutcome> {
    if !pool.has_room_for_refresh() {
        Ok(SweepOutcome::GaveWay)
    } else if pool.start(Job::Sweep, None) {
        Ok(SweepOutcome::LeftLargeLogs)
    } else {
        sweep::run(SweepScope::AllLogs)
    }
}
