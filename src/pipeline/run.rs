//! Refreshes a table together with those upstream of it: first all the locks, then one snapshot, then each table.
//!
//! Say that `report` reads `daily` and `orders`, and `daily` reads `orders` too. If each table had its own snapshot,
//! `report` could join today's orders to yesterday's totals. So the pipeline `[daily, report]` runs in one transaction
//! and under one snapshot. The writes to `daily` go to its log, where the refresh of `report` finds them.

use super::data_age::reached_by_refresh;
use super::kinds;
use super::locks::{check_owner, lock, lock_with_upstream};
use super::prepare::{Survey, prepare, prepare_with};
use crate::capture::Log;
use crate::catalog::definitions::{self, TableKind};
use crate::catalog::refreshes::{RefreshOutcome, Starter};
use crate::catalog::{self, named_locks, readers, restore};
use crate::error::{Error, Result};
use crate::inspect::{Mismatch, compare};
use crate::pg::backend::identity;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::{Relation, RelationKind};
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self, deadlock};
use crate::pg::worker::hanging_up;
use crate::refresh::{ReadyTable, Request, conceal, refuse_if_keeps_history};
use crate::shards;
use std::collections::BTreeSet;

/// How often a refresh under `READ COMMITTED` starts again because its snapshot was overtaken.
const MOST_RESTARTS: u32 = 5;

pub fn refresh(table: Relation, rebuild: bool) -> Result<RefreshOutcome> {
    check_owner(table, "refresh")?;
    let goal = if rebuild { Goal::Rebuild } else { Goal::Refresh };
    Ok(Pipeline::new(Starter::Call).run(table, goal)?.outcome)
}

/// Refreshes the table, and compares it with its query under the same snapshot.
pub fn verify(table: Relation) -> Result<Mismatch> {
    check_owner(table, "verify")?;
    refuse_if_keeps_history(&definitions::get(table)?, "verify")?;
    Ok(Pipeline::new(Starter::Call).run(table, Goal::Verify)?.mismatch)
}

/// What to do with the target, which is the last table of a pipeline. The tables upstream are just refreshed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    Refresh,
    Rebuild,
    Verify,
}

pub(super) struct Finished {
    outcome: RefreshOutcome,
    /// Zero unless the goal is to verify.
    mismatch: Mismatch,
}

pub struct Pipeline {
    pub(super) starter: Starter,
    /// Each table comes after those that it reads.
    pub(super) tables: Vec<ReadyTable>,
    /// The table that is being worked on, to which a failure is attributed.
    pub current: Option<Relation>,
    /// The earliest time of the snapshots that the transaction had on other servers before this pipeline.
    old_remote_snapshot: Option<Timestamp>,
}

impl Pipeline {
    pub fn new(starter: Starter) -> Self {
        Self { starter, tables: Vec::new(), current: None, old_remote_snapshot: None }
    }

    pub fn refresh(&mut self, target: Relation) -> Result<RefreshOutcome> {
        Ok(self.run(target, Goal::Refresh)?.outcome)
    }

    fn run(&mut self, target: Relation, goal: Goal) -> Result<Finished> {
        self.old_remote_snapshot = shards::oldest_snapshot()?;
        let is_deploy = self.starter == Starter::Creation || goal == Goal::Rebuild;
        if is_deploy && let Some(finished) = self.run_with_upstream_ahead(target, goal)? {
            return Ok(finished);
        }
        self.repeat(target, |pipeline| {
            pipeline.add_target(target)?;
            pipeline.under_snapshot(target, |pipeline, now| pipeline.refresh_tables(goal, now))
        })
    }

    /// Makes attempts until one meets no deadlock and is not overtaken. Each runs in a subtransaction, so a failed
    /// attempt leaves nothing behind.
    pub(super) fn repeat<T>(&mut self, target: Relation, attempt: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        let mut restarts = 0;
        loop {
            let result = deadlock::retry(|| {
                self.current = Some(target);
                self.tables.clear();
                attempt(self)
            });
            match result {
                Ok(finished) => return Ok(finished),
                Err(error) if restarts < MOST_RESTARTS && is_cured_by_new_snapshot(&error) => restarts += 1,
                Err(error) => return Err(failure_of(self.current.unwrap_or(target), error)),
            }
        }
    }

    fn add_target(&mut self, target: Relation) -> Result<()> {
        let _activity = named_locks::activity(target).share_briefly();
        lock_with_upstream(target)?;
        restore::refuse_during()?;
        self.add_with_upstream(target, &mut Vec::new())
    }

    /// Takes the snapshot for the tables that were added, runs `refresh` under it, and trims the logs. `refresh` gets a
    /// time up to which the snapshot holds every commit.
    pub(super) fn under_snapshot<T>(
        &mut self,
        target: Relation,
        refresh: impl FnOnce(&mut Self, Timestamp) -> Result<T>,
    ) -> Result<T> {
        // A restore that has just begun may have dropped the triggers that preparing has put back.
        restore::refuse_during()?;

        let partitions = self.partitions();
        let (snapshot_kind, now) = self.choose_snapshot()?;
        let now = self.allow_for_other_servers(now)?;
        let finished = snapshot::with(snapshot_kind, || refresh(self, now))?;
        // Attaching a partition does not wait for running queries. So the queries may have seen rows that the snapshot
        // does not see in the log.
        if self.partitions() != partitions {
            return Err(Error::ReshapedSince(target.to_string()));
        }
        self.trim_logs()?;
        Ok(finished)
    }

    /// Prepares the table, and adds it after the tables that it pulls along. `path` has the tables that wait for it.
    pub(super) fn add_with_upstream(&mut self, table: Relation, path: &mut Vec<Relation>) -> Result<()> {
        if path.contains(&table) {
            return Err(Error::Cycle(table.to_string()));
        }
        if self.tables.iter().any(|added| added.definition.table == table) {
            return Ok(());
        }
        let mut ready = self.lock_and_prepare(table)?;

        path.push(table);
        for upstream in definitions::among(&ready.compiled.sources())? {
            if upstream.is_pulled(self.starter) {
                self.add_with_upstream(upstream.table, path)?;
            }
        }
        path.pop();

        // A table upstream that was installed anew may have changed the types of its columns.
        if self.tables.iter().any(|added| added.reinstalled.is_some()) {
            self.current = Some(table);
            let first = ready;
            ready = prepare(first.definition.clone())?;
            ready.remember(first);
        }
        if ready.immutable_where().is_some() {
            ready.pulled_along = self.tables.clone();
        }
        self.tables.push(ready);
        Ok(())
    }

    pub(super) fn lock_and_prepare(&mut self, table: Relation) -> Result<ReadyTable> {
        self.lock_and_prepare_with(table, Survey::Now)
    }

    pub(super) fn lock_and_prepare_with(&mut self, table: Relation, survey: Survey) -> Result<ReadyTable> {
        self.current = Some(table);
        let ready = prepare_with(lock(table)?, survey)?;
        for part in ready.compiled.source_trees() {
            if has_unfinished_write(part)? {
                return Err(Error::SourceInUse { table: table.to_string(), written: part.to_string() });
            }
        }
        Ok(ready)
    }

    /// The partitioned sources, with their partitions.
    fn partitions(&self) -> Vec<Relation> {
        let sources = self.tables.iter().flat_map(|table| &table.compiled.analysis.relations);
        sources.filter(|source| source.kind() == RelationKind::Partitioned).flat_map(|source| source.tree()).collect()
    }

    /// The snapshot to use, and a time up to which it holds every commit.
    fn choose_snapshot(&self) -> Result<(SnapshotKind, Timestamp)> {
        if !transaction::uses_transaction_snapshot() {
            return Ok((SnapshotKind::Statement, Timestamp::now()));
        }
        if self.is_past_transaction_snapshot()? {
            return Ok((SnapshotKind::Latest, Timestamp::now()));
        }
        for ready in &self.tables {
            let mut relations = ready.compiled.source_trees();
            relations.push(ready.definition.table);
            if snapshot::with(SnapshotKind::Statement, || catalog::any_is_rewritten_since(relations))? {
                return Err(Error::ReshapedSince(ready.definition.table.to_string()));
            }
        }
        Ok((SnapshotKind::Statement, Timestamp::transaction_start()))
    }

    /// Lowers `now` to a time up to which the snapshots on other servers hold every commit too.
    fn allow_for_other_servers(&self, mut now: Timestamp) -> Result<Timestamp> {
        for ready in &self.tables {
            let is_captured = ready.definition.compiled_info.is_captured;
            if is_captured || !ready.compiled.source_trees().into_iter().any(Relation::is_foreign) {
                continue;
            }
            hanging_up::stand_by();
            now = now.min(Timestamp::transaction_start());
            // Where the rows come from fragments, the shards themselves refuse to go back in time.
            let progress = &ready.definition.progress;
            let is_from_query = ready.compiled.sharded().is_none() || progress.stores_behind;
            if is_from_query && self.old_remote_snapshot.is_some_and(|old| Some(old) < progress.data_timestamp) {
                return Err(Error::RefreshedSince(ready.definition.table.to_string()));
            }
        }
        Ok(now)
    }

    /// Whether this transaction has moved a table past its own snapshot. It does that when it starts a capture, which
    /// covers nothing from before its start. If another transaction has done so, this is an error, because a table
    /// never goes back in time.
    fn is_past_transaction_snapshot(&self) -> Result<bool> {
        let own_snapshot = snapshot::with(SnapshotKind::Statement, snapshot::active);
        let era = catalog::era()?;
        let mut is_past = false;
        for ready in &self.tables {
            let table = ready.definition.table;
            let Some(frontier) = readers::frontier(table)? else { continue };
            if frontier.reader.era != era {
                continue;
            }
            if Some(frontier.reader.xid) == transaction::xid_if_any() {
                is_past |= !own_snapshot.includes(&frontier.snapshot);
            } else if !own_snapshot.sees(frontier.reader.xid) {
                return Err(Error::RefreshedSince(table.to_string()));
            }
        }
        Ok(is_past)
    }

    /// Runs under the pipeline's snapshot, which holds every commit up to `now`.
    pub(super) fn refresh_tables(&mut self, goal: Goal, now: Timestamp) -> Result<Finished> {
        let data_timestamps = self.data_timestamps(now)?;
        let mut tables = self.tables.iter_mut().zip(data_timestamps);
        let (target, target_timestamp) = tables.next_back().ok_or_else(|| Error::internal("the pipeline is empty"))?;
        for (upstream, data_timestamp) in tables {
            self.current = Some(upstream.definition.table);
            kinds::refresh(upstream, Request { starter: self.starter, rebuild: false }, data_timestamp)?;
        }
        self.current = Some(target.definition.table);
        let request = Request { starter: self.starter, rebuild: goal == Goal::Rebuild };
        let outcome = kinds::refresh(target, request, target_timestamp)?;
        let mismatch = if goal == Goal::Verify { compare(target)? } else { Mismatch::default() };
        if mismatch != Mismatch::default()
            && target.compiled.sharded().is_some()
            && let Some(server) = shards::shard_ahead()
        {
            return Err(Error::ShardAhead { table: target.definition.table.to_string(), server });
        }
        Ok(Finished { outcome, mismatch })
    }

    /// The data timestamp that each table will have after a refresh at `now`.
    fn data_timestamps(&self, now: Timestamp) -> Result<Vec<Timestamp>> {
        let Some(target) = self.tables.last() else { return Ok(Vec::new()) };
        // The target reads all the others, so none of them is further behind.
        let is_any_behind = reached_by_refresh(target.definition.table, self.starter, now)? < now;
        let mut data_timestamps = Vec::new();
        for ReadyTable { definition, .. } in &self.tables {
            // A history dates the states that it finds by its data timestamp, so that is the time of the refresh.
            if is_any_behind && definition.kind != TableKind::History {
                data_timestamps.push(reached_by_refresh(definition.table, self.starter, now)?);
            } else {
                data_timestamps.push(now);
            }
        }
        Ok(data_timestamps)
    }

    fn trim_logs(&self) -> Result<()> {
        let subscriptions = self.tables.iter().flat_map(|table| &table.subscriptions);
        let logs: BTreeSet<Log> = subscriptions.map(|subscription| Log::from(subscription.log)).collect();
        for log in logs {
            log.trim()?;
        }
        Ok(())
    }
}

/// Whether something committed after the snapshot was taken, and a new attempt would see it.
fn is_cured_by_new_snapshot(error: &Error) -> bool {
    matches!(error, Error::ReshapedSince(_) | Error::CorrectedSince(_)) && !transaction::uses_transaction_snapshot()
}

/// The error as the caller may see it, with the name of the table whose refresh raised it.
fn failure_of(table: Relation, error: Error) -> Error {
    match conceal(table, error) {
        unnamed @ (Error::Postgres(_) | Error::NotReadable(_) | Error::Internal(_)) => {
            unnamed.with_detail(format!("The refresh of dynamic table {table} failed."))
        }
        named => named,
    }
}

/// Only a refresh writes to a dynamic table without immutable rows, and it runs restricted. So outside of one, whatever
/// has such a table open only reads it.
fn has_unfinished_write(source: Relation) -> Result<bool> {
    if !source.is_being_written() {
        return Ok(false);
    }
    let only_refreshes_write = definitions::find(source)?
        .is_some_and(|upstream| !upstream.kind.keeps_history() && !upstream.has_immutable_rows());
    Ok(identity::is_restricted() || !only_refreshes_write)
}
