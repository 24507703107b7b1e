//! The scheduler's dynamic tables. It keeps what it learns in memory, so an idle pipeline writes nothing.

use super::TICK;
use super::job::Job;
use super::pool::Pool;
use crate::catalog::refreshes::Starter;
use crate::catalog::{definitions, dependencies};
use crate::error::Result;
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
    /// Each table that is being refreshed, with all that it pulled along when that began.
    running: BTreeMap<Relation, BTreeSet<Relation>>,
    /// Those that had no work when they were last due.
    idle: BTreeMap<Relation, Idle>,
    pub is_needed: bool,
    pub is_starved: bool,
}

impl Tables {
    /// Gives the relations whose change calls for another load.
    pub fn load(&mut self) -> Result<Vec<Relation>> {
        let (all, edges) = (definitions::all()?, dependencies::edges()?);
        let is_pulled = |table: Relation| all.iter().any(|it| it.table == table && it.is_pulled(Starter::Scheduler));
        let mut known = std::mem::take(&mut self.tables);
        for definition in &all {
            let (table, progress) = (definition.table, &definition.progress);
            let earlier = known.remove(&table).unwrap_or_default();
            let retry_at = progress.failure_state.retry_at.map(Timestamp::moment);
            let current_at = earlier.current_at.max(progress.data_timestamp.map(Timestamp::moment));
            self.tables.insert(
                table,
                ScheduledTable {
                    lag: definition.target_lag.duration().filter(|_| !definition.suspended),
                    upstream: edges
                        .iter()
                        .filter(|&&(reader, source)| reader == table && is_pulled(source))
                        .map(|edge| edge.1)
                        .collect(),
                    current_at: current_at.filter(|_| retry_at.is_none() && progress.data_timestamp.is_some()),
                    retry_at,
                    ..earlier
                },
            );
        }
        self.idle.clear();
        self.is_needed = all.iter().any(|it| it.target_lag.duration().is_some());
        Ok(vec![definitions::relation()?])
    }

    /// Starts what is due, and tells when to look again.
    pub fn dispatch(&mut self, pool: &mut Pool, now: TimePoint) -> Option<TimePoint> {
        let due = tables::due(&self.tables, &self.running.values().flatten().copied().collect(), now);
        let (due_count, doubtful) = (due.now.len(), self.settle_idle(due.now));
        let next = if doubtful.len() < due_count { Some(now) } else { due.next };
        doubtful.into_iter().fold(next, |next, table| if self.start(pool, table) { Some(now) } else { next })
    }

    /// Marks as current, in one transaction, the pipelines that are still idle. Gives the other tables.
    fn settle_idle(&mut self, mut due: Vec<Relation>) -> Vec<Relation> {
        if due.iter().any(|table| self.idle.contains_key(table)) {
            let started_at = Timestamp::now();
            // After an error, each of the rest gets a transaction of its own.
            let _ = worker::transaction(|| {
                let now = snapshot::active();
                due.retain(|&table| {
                    let pipeline = tables::pipeline(&self.tables, table);
                    let is_idle = |member| self.idle.get_mut(member).is_some_and(|it| it.confirm(&now) == Ok(true));
                    let is_settled = pipeline.iter().all(is_idle);
                    if is_settled {
                        self.mark_current(&pipeline, started_at);
                    }
                    !is_settled
                });
                Ok(())
            });
        }
        due
    }

    fn has_work(&mut self, pipeline: &BTreeSet<Relation>) -> Result<bool> {
        self.idle.retain(|table, _| !pipeline.contains(table));
        for &member in pipeline {
            let Some(idle) = Idle::find(member)? else { return Ok(true) };
            self.idle.insert(member, idle);
        }
        Ok(false)
    }

    /// Whether it was settled on the spot, which may have made something else due.
    fn start(&mut self, pool: &mut Pool, table: Relation) -> bool {
        let (pipeline, started_at) = (tables::pipeline(&self.tables, table), Timestamp::now());
        if worker::transaction(|| self.has_work(&pipeline)) == Ok(false) {
            self.mark_current(&pipeline, started_at);
            return true;
        }
        if !pool.has_room_for_refresh() {
            return false;
        }
        self.is_starved = !pool.start(Job::Refresh(table), None);
        let runs_here = self.is_starved && !pool.is_refreshing();
        if runs_here || !self.is_starved {
            self.running.insert(table, pipeline);
        }
        if runs_here {
            self.learn(table, started_at, pipeline::run_scheduled(table));
        }
        runs_here
    }

    fn mark_current(&mut self, pipeline: &BTreeSet<Relation>, at: Timestamp) {
        for member in pipeline {
            self.tables.entry(*member).and_modify(|it| (it.current_at, it.retry_at) = (Some(at.moment()), None));
        }
    }

    pub fn learn(&mut self, table: Relation, started_at: Timestamp, verdict: TableVerdict) {
        let (pipeline, now) = (self.running.remove(&table).unwrap_or_default(), Timestamp::now());
        let Some(table) = self.tables.get_mut(&table) else { return };
        match verdict {
            TableVerdict::Refreshed => {
                table.duration = now.since(started_at).max(table.duration * 3 / 4);
                self.mark_current(&pipeline, started_at);
            }
            TableVerdict::GaveWay => table.retry_at = Some(now.moment() + TICK),
            // A failure that counts is in the catalog too, with its own time. Being broken is not.
            TableVerdict::Failed => {
                let wait = tables::backoff(table.lag, 1, now.since(started_at));
                table.retry_at = table.retry_at.max(Some(now.moment() + wait));
            }
        }
    }
}
