//! Ends the refreshes that wait for a shard which has stopped answering.
//!
//! A pull may rightly take an hour, and the worker that waits for it cannot tell that from a shard that has frozen or
//! vanished. It would keep its locks and its slot for ever. So while a step is slow, another worker keeps asking the
//! step's shards a question that takes no work. If one gives no answer, the step's worker is terminated, and the refresh
//! counts as failed in that shard's name.

use super::job::Job;
use super::pool::Pool;
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::worker;
use crate::pipeline::{self, SilentShard};
use crate::timing::tables::TimePoint;
use crate::timing::waves::Step;
use std::time::Duration;

/// A step counts as slow after this long, and its shards are then asked at this interval.
const INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Lookout {
    looked_at: TimePoint,
    /// The shards because of which workers were terminated, until those have ended.
    silent_shards: Vec<SilentShard>,
}

impl Lookout {
    /// The job starts even if the pool is full, since all its workers may be stuck.
    pub fn dispatch(&mut self, pool: &mut Pool, now: TimePoint) -> Result<()> {
        if now.abs_diff(self.looked_at) < INTERVAL || pool.jobs().any(|job| matches!(job, Job::AskShards(_))) {
            return Ok(());
        }
        self.looked_at = now;
        let slow: Vec<Relation> = pool.steps_older_than(INTERVAL).flat_map(|step| &step.tables).copied().collect();
        if slow.is_empty() {
            return Ok(());
        }
        let with_shards = worker::transaction(|| those_with_shards(&slow))?;
        if !with_shards.is_empty() {
            pool.start(Job::AskShards(with_shards), None);
        }
        Ok(())
    }

    /// Takes note of a shard that has not answered since `asked_at`.
    pub fn learn(&mut self, pool: &Pool, asked_at: Timestamp, shard: SilentShard) {
        if pool.terminate_refresh(shard.table, asked_at) {
            self.silent_shards.push(shard);
        }
    }

    /// For a step that has ended: the shard because of which its worker was terminated.
    pub fn take_cause(&mut self, step: &Step<Relation>) -> Option<SilentShard> {
        self.silent_shards.extract_if(.., |shard| step.tables.contains(&shard.table)).last()
    }
}

fn those_with_shards(tables: &[Relation]) -> Result<Vec<Relation>> {
    let mut with_shards = Vec::new();
    for &table in tables {
        if !pipeline::servers_read_by(table)?.is_empty() {
            with_shards.push(table);
        }
    }
    Ok(with_shards)
}
