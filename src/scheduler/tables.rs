//! The scheduler's dynamic tables. `timing/waves/` says which steps are ready, and this file gets them done.

use super::blocked_tables::BlockedTables;
use super::blockers::Blockers;
use super::idle_tables::IdleTables;
use super::job::Job;
use super::pool::Pool;
use crate::catalog::definitions::{self, Definition};
use crate::catalog::refreshes::Starter;
use crate::catalog::{dependencies, fragments};
use crate::error::Result;
use crate::pg::backend::identity;
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::transaction::snapshot;
use crate::pg::worker;
use crate::pipeline::{self, TableVerdict};
use crate::timing::tables::{TimePoint, backoff};
use crate::timing::waves::{Description, Moment, Step, Waves};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

/// A step waits this long for a busy worker before another is launched. Most refreshes end sooner than a launch would.
const WAIT_BEFORE_LAUNCH: Duration = Duration::from_millis(10);

/// A step that has work, and waits for a worker.
struct Queued {
    step: Step<Relation>,
    since: TimePoint,
}

/// A step's deadline, wave and first table. So the most urgent step is first.
type QueueKey = (TimePoint, u64, Relation);

fn queue_key(step: &Step<Relation>) -> QueueKey {
    (step.deadline, step.wave, step.tables[0])
}

#[derive(Default)]
pub struct Tables {
    waves: Waves<Relation>,
    queue: BTreeMap<QueueKey, Queued>,
    idle: IdleTables,
    blocked: BlockedTables,
    pub blockers: Blockers,
    /// Whether any table has an interval as its target lag, or is a fragment. Only the sweeps bound the logs of a
    /// fragment that its hub has stopped pulling.
    pub is_needed: bool,
    /// Whether the last refresh found no free slot in the server, and could not wait for a worker.
    pub is_starved: bool,
}

impl Tables {
    /// Reads the catalog. Gives the relations whose change calls for another load.
    pub fn load(&mut self) -> Result<Vec<Relation>> {
        let definitions = definitions::all()?;
        let mut sources = dependencies::tables_read()?;
        let mut descriptions = Vec::new();
        for definition in &definitions {
            descriptions.push(describe(definition, sources.remove(&definition.table).unwrap_or_default()));
        }
        self.waves.load(descriptions, Timestamp::now().moment());
        self.idle = IdleTables::default();
        let any_has_lag = definitions.iter().any(|definition| definition.target_lag.duration().is_some());
        self.is_needed = any_has_lag || fragments::any()?;
        Ok(vec![definitions::relation()?])
    }

    /// Starts what is due, and tells when to look again.
    pub fn dispatch(&mut self, pool: &mut Pool, now: TimePoint) -> Result<Option<TimePoint>> {
        for step in pool.steps_with_snapshots() {
            self.waves.note_snapshot(step, now);
        }
        self.blocked.release(&mut self.waves, now);
        self.blockers.look(now);
        self.waves.plan(pool.most_long_refreshes(), now);
        while let Some(step) = self.waves.next_step_with_work() {
            self.queue.insert(queue_key(&step), Queued { step, since: now });
        }
        if self.waves.has_ready_step() {
            // The scheduler waits for no lock here, because all other tables would wait with it.
            worker::transaction(|| {
                identity::with_settings(&["lock_timeout=1ms"], || self.skip_or_queue_ready_steps(now));
                Ok(())
            })?;
        }
        let next_start = self.start_queued_steps(pool);
        Ok(next_start.into_iter().chain(self.waves.next_plan()).min())
    }

    /// The active snapshot holds every commit up to `now`.
    fn skip_or_queue_ready_steps(&mut self, now: TimePoint) {
        let moment = Moment { at: now, snapshot: snapshot::active() };
        while let Some(step) = self.waves.next_step() {
            // The step is in the queue during the look, so that no error can lose it.
            let key = queue_key(&step);
            let queued = self.queue.entry(key).or_insert(Queued { step, since: now });
            if self.idle.is_needless(&queued.step, &self.waves, &moment.snapshot) {
                self.waves.skip(&queued.step, moment.clone(), now);
                self.queue.remove(&key);
            }
        }
    }

    /// Tells when to try again, if that is not when a worker answers.
    fn start_queued_steps(&mut self, pool: &mut Pool) -> Option<TimePoint> {
        let started_at = Timestamp::now();
        let now = started_at.moment();
        while pool.has_room_for_refresh() {
            let Entry::Occupied(entry) = self.queue.entry(self.next_in_queue(pool)?) else { return None };
            let Queued { step, since } = entry.get();
            if self.blocked.block_on_sources(&mut self.waves, step, now) {
                self.waves.abandon(&entry.remove().step, now);
                continue;
            }
            if pool.is_refreshing() && !pool.has_idle_worker() && now.abs_diff(*since) < WAIT_BEFORE_LAUNCH {
                return Some(*since + WAIT_BEFORE_LAUNCH);
            }
            if pool.start(Job::Refresh(step.clone()), None) {
                self.is_starved = false;
                self.waves.start(&entry.remove().step, now);
            } else if pool.is_refreshing() {
                self.is_starved = step.deadline < now;
                return None;
            } else {
                // The server has no free slot, and no worker is about to become free. So the scheduler does the step.
                self.is_starved = true;
                let step = entry.remove().step;
                self.learn(&step, started_at, pipeline::run_scheduled(&step, &|| {}));
                return Some(now);
            }
        }
        if self.queue.values().any(|Queued { step, .. }| step.deadline < now && !self.waves.is_long(step)) {
            // A step of one table is known to be long afterwards, so it is not ended a second time.
            pool.free_last_worker(|step| step.tables.len() == 1 && !self.waves.is_long(step));
        }
        None
    }

    /// The most urgent step that may start.
    fn next_in_queue(&self, pool: &Pool) -> Option<QueueKey> {
        let has_room_for_long = pool.has_room_for_long_refresh(|step| self.waves.is_long(step));
        let next = self.queue.iter().find(|(_, queued)| has_room_for_long || !self.waves.is_long(&queued.step));
        next.map(|(&key, _)| key)
    }

    /// Takes note of a step that has ended.
    pub fn learn(&mut self, step: &Step<Relation>, started_at: Timestamp, verdict: TableVerdict) {
        let now = Timestamp::now().moment();
        let took = now.abs_diff(started_at.moment());
        if !matches!(verdict, TableVerdict::GaveWay(..)) {
            self.blockers.forget(&step.tables);
        }
        match verdict {
            TableVerdict::Refreshed(refreshed) => return self.waves.finish(step, refreshed, took, now),
            TableVerdict::OutOfStep if step.inputs.is_some() => return self.waves.miss(step, now),
            TableVerdict::OutOfStep | TableVerdict::WorkerLost => {
                for &table in &step.tables {
                    self.waves.change_pace(table, |pace| pace.pause(took, now));
                }
                if let [table] = step.tables[..] {
                    self.waves.change_pace(table, |pace| pace.own_duration = pace.own_duration.max(took));
                }
            }
            TableVerdict::GaveWay(table, lock) => {
                let table = blamed(step, table);
                self.waves.change_pace(table, |pace| pace.pause(took, now));
                if let Some(lock) = lock {
                    self.blockers.note(table, lock);
                    self.blocked.block(&mut self.waves, table, lock, now);
                }
            }
            TableVerdict::Failed { table, recorded_at, wasted } => {
                // The catalog has a time for the retry after most failures, but not for a table that is broken.
                let retry_at = now + backoff(step.shortest_lag, 1, wasted);
                self.waves.change_pace(blamed(step, table), |pace| pace.retry_at = pace.retry_at.max(Some(retry_at)));
                if let Some(recorded_at) = recorded_at {
                    tell_readers(table, recorded_at, &self.waves.waiting_for(table, step.wave, now));
                }
            }
        }
        self.waves.abandon(step, now);
    }
}

fn describe(definition: &Definition, sources: Vec<Relation>) -> Description<Relation> {
    Description {
        id: definition.table,
        lag: definition.target_lag.duration(),
        is_left_alone: !definition.is_pulled(Starter::Scheduler),
        sources,
        // The catalog does not say whether a query without a plan reads the clock. If it does, it is not captured.
        reads_clock: definition.compiled_info.reads_clock || !definition.compiled_info.is_captured,
        has_immutable_rows: definition.immutable_where.is_some(),
        data_timestamp: definition.progress.data_timestamp.map(Timestamp::moment),
        retry_at: definition.progress.failure_state.retry_at.map(Timestamp::moment),
    }
}

/// The table of the step that has to wait for `culprit`. After DDL, a step can refresh a table upstream that the
/// scheduler does not know it to read.
fn blamed(step: &Step<Relation>, culprit: Relation) -> Relation {
    if step.tables.contains(&culprit) { culprit } else { step.tables[step.tables.len() - 1] }
}

fn tell_readers(failed: Relation, failed_at: TimePoint, readers: &[Relation]) {
    if readers.is_empty() {
        return;
    }
    if let Err(cause) =
        worker::transaction(|| pipeline::record_upstream_failure(failed, Timestamp::at(failed_at), readers))
    {
        error::log(format!("freshet could not record that a refresh upstream failed: {cause}"));
    }
}
