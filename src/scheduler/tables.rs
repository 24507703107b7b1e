//! The scheduler's dynamic tables.
//!
//! Most tables that fall due have no changes to apply. The scheduler finds that out itself, without a worker, and notes
//! in memory that they are current. So an idle pipeline writes nothing.

use super::constants::TICK;
use super::job::Job;
use super::pool::Pool;
use crate::catalog::refreshes::Starter;
use crate::catalog::{definitions, dependencies};
use crate::error::Result;
use crate::frontier::Snapshot;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::transaction::snapshot;
use crate::pg::worker;
use crate::pipeline::{self, TableVerdict};
use crate::refresh::Idle;
use crate::timing::tables::{self, ScheduledTable, TimePoint};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Tables {
    tables: BTreeMap<Relation, ScheduledTable<Relation>>,
    /// Each table that is being refreshed, with its pipeline as that was when the refresh began.
    running: BTreeMap<Relation, BTreeSet<Relation>>,
    /// The tables that had no work when they were last due.
    idle: BTreeMap<Relation, Idle>,
    /// Whether any table has an interval as its target lag.
    pub is_needed: bool,
    /// Whether the last refresh found no free slot in the server.
    pub is_starved: bool,
}

/// What became of a table that was due.
#[derive(PartialEq)]
enum Dispatched {
    /// The scheduler has dealt with the table itself, which may have made another one due.
    Finished,
    InWorker,
    Waiting,
}

impl Tables {
    /// Reads the catalog. Gives the relations whose change calls for another load.
    pub fn load(&mut self) -> Result<Vec<Relation>> {
        let definitions = definitions::all()?;
        let edges = dependencies::edges()?;
        let pulled: BTreeSet<Relation> = definitions
            .iter()
            .filter(|definition| definition.is_pulled(Starter::Scheduler))
            .map(|definition| definition.table)
            .collect();
        let mut known = std::mem::take(&mut self.tables);
        for definition in &definitions {
            let table = definition.table;
            let remembered = known.remove(&table).unwrap_or_default();
            let lag = if definition.suspended { None } else { definition.target_lag.duration() };
            let upstream = edges
                .iter()
                .filter(|(reader, source)| *reader == table && pulled.contains(source))
                .map(|&(_, source)| source)
                .collect();
            let retry_at = definition.progress.failure_state.retry_at.map(Timestamp::moment);
            let current_at = match definition.progress.data_timestamp {
                Some(refreshed_at) if retry_at.is_none() => remembered.current_at.max(Some(refreshed_at.moment())),
                _ => None,
            };
            let duration = remembered.duration;
            self.tables.insert(table, ScheduledTable { lag, upstream, current_at, duration, retry_at });
        }
        self.idle.clear();
        self.is_needed = definitions.iter().any(|definition| definition.target_lag.duration().is_some());
        Ok(vec![definitions::relation()?])
    }

    /// Starts what is due, and tells when to look again.
    pub fn dispatch(&mut self, pool: &mut Pool, now: TimePoint) -> Option<TimePoint> {
        let busy = self.running.values().flatten().copied().collect();
        let mut due = tables::due(&self.tables, &busy, now);
        let due_count = due.now.len();
        self.remove_still_idle(&mut due.now);
        let mut has_finished_any = due.now.len() < due_count;
        for table in due.now {
            has_finished_any |= self.start(pool, table) == Dispatched::Finished;
        }
        if has_finished_any { Some(now) } else { due.next }
    }

    /// Marks the pipelines that are still idle as current, all in one transaction, and takes them out of `due`.
    fn remove_still_idle(&mut self, due: &mut Vec<Relation>) {
        if !due.iter().any(|table| self.idle.contains_key(table)) {
            return;
        }
        let started_at = Timestamp::now();
        // After an error the other tables stay in `due`, where each gets a transaction of its own.
        let _ = worker::transaction(|| {
            let snapshot = snapshot::active();
            due.retain(|&table| {
                let pipeline = tables::pipeline(&self.tables, table);
                let is_idle = pipeline.iter().all(|member| self.is_still_idle(*member, &snapshot));
                if is_idle {
                    self.mark_current(&pipeline, started_at);
                }
                !is_idle
            });
            Ok(())
        });
    }

    fn is_still_idle(&mut self, table: Relation, snapshot: &Snapshot) -> bool {
        self.idle.get_mut(&table).is_some_and(|idle| idle.confirm(snapshot) == Ok(true))
    }

    /// Looks at each table of the pipeline anew, and remembers those that are idle.
    fn has_work(&mut self, pipeline: &BTreeSet<Relation>) -> Result<bool> {
        self.idle.retain(|table, _| !pipeline.contains(table));
        for &member in pipeline {
            let Some(idle) = Idle::find(member)? else { return Ok(true) };
            self.idle.insert(member, idle);
        }
        Ok(false)
    }

    fn start(&mut self, pool: &mut Pool, table: Relation) -> Dispatched {
        let pipeline = tables::pipeline(&self.tables, table);
        let started_at = Timestamp::now();
        if worker::transaction(|| self.has_work(&pipeline)) == Ok(false) {
            self.mark_current(&pipeline, started_at);
            return Dispatched::Finished;
        }
        if !pool.has_room_for_refresh() {
            return Dispatched::Waiting;
        }
        self.is_starved = !pool.start(Job::Refresh(table), None);
        if !self.is_starved {
            self.running.insert(table, pipeline);
            return Dispatched::InWorker;
        }
        if pool.is_refreshing() {
            return Dispatched::Waiting;
        }
        // The server has no free slot, and no worker is about to become free. So the scheduler does the refresh itself.
        self.running.insert(table, pipeline);
        let verdict = pipeline::run_scheduled(table);
        self.learn(table, started_at, verdict);
        Dispatched::Finished
    }

    fn mark_current(&mut self, pipeline: &BTreeSet<Relation>, at: Timestamp) {
        for member in pipeline {
            if let Some(table) = self.tables.get_mut(member) {
                table.current_at = Some(at.moment());
                table.retry_at = None;
            }
        }
    }

    /// Takes note of a refresh that has ended.
    pub fn learn(&mut self, table: Relation, started_at: Timestamp, verdict: TableVerdict) {
        let pipeline = self.running.remove(&table).unwrap_or_default();
        let now = Timestamp::now();
        let Some(table) = self.tables.get_mut(&table) else { return };
        match verdict {
            TableVerdict::Refreshed => {
                // The estimate rises at once after a slow refresh, and falls by at most a quarter after a quick one.
                table.duration = now.since(started_at).max(table.duration * 3 / 4);
                self.mark_current(&pipeline, started_at);
            }
            TableVerdict::GaveWay => table.retry_at = Some(now.moment() + TICK),
            // The catalog has a time for the retry after most failures, but not for a table that is broken.
            TableVerdict::Failed => {
                let wait = tables::backoff(table.lag, 1, now.since(started_at));
                table.retry_at = table.retry_at.max(Some(now.moment() + wait));
            }
        }
    }
}
