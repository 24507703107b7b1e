//! Refreshes a dynamic table with those upstream: first all the locks, then one snapshot, then each in turn.

use crate::capture::Log;
use crate::catalog::definitions::{self, Definition, TableKind};
use crate::catalog::dependencies::{self, UpstreamScope};
use crate::catalog::refreshes::{RefreshOutcome, Starter};
use crate::catalog::{self, named_locks, readers, restore};
use crate::error::{Error, Result};
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::{Relation, RelationKind};
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self, deadlock};
use crate::refresh::conceal::conceal;
use crate::refresh::freshness::reached_by_refresh;
use crate::refresh::install::{ReadyTable, prepare};
use crate::refresh::maintain::refuse_record;
use crate::refresh::table::Request;
use std::collections::{BTreeMap, BTreeSet};

/// How often a refresh under `READ COMMITTED` starts again because a source gained a partition.
const RESTARTS: u32 = 5;

pub fn refresh(table: Relation, rebuild: bool) -> Result<RefreshOutcome> {
    check_owner(table, "refresh")?;
    Ok(Pipeline::new(Starter::Call).run(table, rebuild, |_| Ok(()))?.0)
}

/// The counts of missing and of extra rows.
pub fn verify(table: Relation) -> Result<(i64, i64)> {
    check_owner(table, "verify")?;
    refuse_record(&definitions::get(table)?, "verify")?;
    Ok(Pipeline::new(Starter::Call).run(table, false, ReadyTable::compare)?.1)
}

/// Comes before any lock, so that only the owner can make anyone wait.
pub fn check_owner(table: Relation, call: &'static str) -> Result<()> {
    transaction::check_writable(call)?;
    if table.owner()?.is_held() && definitions::exists(table)? {
        return Ok(());
    }
    definitions::get(table).and(Err(Error::NotOwner(format!("dynamic table {table}"))))
}

/// Waits for any refresh of the table, and keeps others out until this transaction ends.
pub fn lock(table: Relation) -> Result<Definition> {
    named_locks::refresh(table).take(LockMode::Exclusive);
    table.lock(LockMode::RowExclusive);
    definitions::get(table)
}

pub struct Pipeline {
    starter: Starter,
    /// Upstream first.
    tables: Vec<ReadyTable>,
    /// The table being worked on, which a failure is put down to.
    pub at: Relation,
}

impl Pipeline {
    pub fn new(starter: Starter) -> Self {
        Self { starter, tables: Vec::new(), at: Relation::default() }
    }

    /// `then` gets the table under the snapshot that it was refreshed to.
    pub fn run<T>(
        &mut self,
        table: Relation,
        rebuild: bool,
        then: impl Fn(&ReadyTable) -> Result<T>,
    ) -> Result<(RefreshOutcome, T)> {
        let mut attempt = || {
            deadlock::retry(|| {
                (self.at, self.tables) = (table, Vec::new());
                self.lock_in_order(table)?;
                // Afterwards too, since a restore that has just begun may have dropped the triggers that this put back.
                restore::refuse_during()?;
                self.add(table, &mut Vec::new())?;
                restore::refuse_during()?;
                let parts = self.parts();
                let (moment, data_timestamp) = self.moment()?;
                let result = snapshot::with(moment, || self.refresh_all(rebuild, data_timestamp, &then))?;
                // Attaching waits for no reader, so the queries may have seen rows that the snapshot has not in the log.
                if self.parts() != parts {
                    return Err(Error::ReshapedSince(table.to_string()));
                }
                self.trim()?;
                Ok(result)
            })
        };
        let mut result = attempt();
        for _ in 0..RESTARTS {
            if matches!(result, Err(Error::ReshapedSince(_) | Error::CorrectedSince(_)))
                && !transaction::uses_transaction_snapshot()
            {
                result = attempt();
            }
        }
        result.map_err(|error| match conceal(self.at, error) {
            error @ (Error::Postgres(_) | Error::NotReadable(_) | Error::Internal(_)) => {
                error.with_detail(format!("The refresh of dynamic table {} failed.", self.at))
            }
            named => named,
        })
    }

    /// Refresh locks are taken in one order, so that two pipelines cannot deadlock on them.
    pub fn lock_in_order(&self, table: Relation) -> Result<()> {
        let reach = if self.starter == Starter::Scheduler { UpstreamScope::Scheduled } else { UpstreamScope::Pulled };
        let mut known = dependencies::upstream(table, reach)?;
        known.push(table);
        known.sort();
        known.iter().for_each(|&member| named_locks::refresh(member).take(LockMode::Exclusive));
        Ok(())
    }

    fn add(&mut self, table: Relation, path: &mut Vec<Relation>) -> Result<()> {
        if path.contains(&table) {
            return Err(Error::Cycle(table.to_string()));
        }
        if self.tables.iter().any(|it| it.definition.table == table) {
            return Ok(());
        }
        self.at = table;
        let mut prepared = prepare(lock(table)?)?;
        let mut parts = prepared.compiled.analysis.relations.iter().flat_map(|source| source.tree());
        if let Some(written) = parts.find(|part| part.is_being_written()) {
            return Err(Error::SourceInUse { table: table.to_string(), written: written.to_string() });
        }
        path.push(table);
        for upstream in definitions::among(&prepared.compiled.analysis.relations.iter().copied().collect::<Vec<_>>())? {
            if upstream.is_pulled(self.starter) {
                self.add(upstream.table, path)?;
            }
        }
        path.pop();
        // A table upstream may have changed the types of its columns.
        if self.tables.iter().any(|it| it.reinstalled.is_some()) {
            self.at = table;
            let reinstalled = prepared.reinstalled;
            prepared = prepare(prepared.definition)?;
            prepared.reinstalled = reinstalled.or(prepared.reinstalled);
        }
        self.tables.push(prepared);
        Ok(())
    }

    /// The partitioned sources, with their partitions.
    fn parts(&self) -> Vec<Relation> {
        let sources = self.tables.iter().flat_map(|table| &table.compiled.analysis.relations);
        sources.filter(|source| source.kind() == RelationKind::Partitioned).flat_map(|source| source.tree()).collect()
    }

    /// The snapshot to use, and a time up to which it holds every commit. A table never goes back in time.
    fn moment(&self) -> Result<(SnapshotKind, Timestamp)> {
        if !transaction::uses_transaction_snapshot() {
            return Ok((SnapshotKind::Statement, Timestamp::now()));
        }
        let (own, era) = (snapshot::with(SnapshotKind::Statement, snapshot::active), catalog::era()?);
        let mut moment = (SnapshotKind::Statement, Timestamp::transaction_start());
        for table in self.tables.iter().map(|it| it.definition.table) {
            let Some(frontier) = readers::frontier(table)?.filter(|it| it.reader.era == era) else { continue };
            let is_own = Some(frontier.reader.xid) == transaction::xid_if_any();
            if !is_own && !own.sees(frontier.reader.xid) {
                return Err(Error::RefreshedSince(table.to_string()));
            }
            // This transaction has started a capture, which covers nothing from before its start.
            if is_own && !own.includes(&frontier.snapshot) {
                moment = (SnapshotKind::Latest, Timestamp::now());
            }
        }
        for table in self.tables.iter().filter(|_| moment.0 == SnapshotKind::Statement) {
            let mut parts: Vec<Relation> =
                table.compiled.analysis.relations.iter().flat_map(|source| source.tree()).collect();
            parts.push(table.definition.table);
            if snapshot::with(SnapshotKind::Statement, || catalog::any_is_rewritten_since(parts))? {
                return Err(Error::ReshapedSince(table.definition.table.to_string()));
            }
        }
        Ok(moment)
    }

    fn refresh_all<T>(
        &mut self,
        rebuild: bool,
        data_timestamp: Timestamp,
        then: impl FnOnce(&ReadyTable) -> Result<T>,
    ) -> Result<(RefreshOutcome, T)> {
        let ages = self.ages(data_timestamp)?;
        let (target, upstream) =
            self.tables.split_last_mut().ok_or_else(|| Error::internal("the pipeline is empty"))?;
        for table in upstream {
            self.at = table.definition.table;
            table.refresh(Request { starter: self.starter, rebuild: false }, ages[&self.at])?;
        }
        self.at = target.definition.table;
        let outcome = target.refresh(Request { starter: self.starter, rebuild }, ages[&self.at])?;
        Ok((outcome, then(target)?))
    }

    /// How old each table's data will be after a refresh at `now`. A history dates what it finds by that time.
    fn ages(&self, now: Timestamp) -> Result<BTreeMap<Relation, Timestamp>> {
        let (mut ages, mut may_be_behind) = (BTreeMap::new(), true);
        for (position, ReadyTable { definition, .. }) in self.tables.iter().rev().enumerate() {
            let reached = if may_be_behind { reached_by_refresh(definition.table, self.starter, now)? } else { now };
            // The target reads all the others, so none of them is further behind.
            may_be_behind &= position > 0 || reached < now;
            ages.insert(definition.table, if definition.kind == TableKind::History { now } else { reached });
        }
        Ok(ages)
    }

    fn trim(&self) -> Result<()> {
        let logs: BTreeSet<Log> =
            self.tables.iter().flat_map(|table| &table.subscriptions).map(|it| it.log.into()).collect();
        logs.into_iter().try_for_each(Log::trim)
    }
}
