//! Refreshes one dynamic table under the active snapshot.

use super::install::{ReadyTable, losing_partition};
use super::{immutable, storage};
use crate::capture::{self, Backlog, Log};
use crate::catalog::definitions::{FailureState, Progress};
use crate::catalog::refreshes::{self, Action, Ending, RefreshOutcome, Starter};
use crate::catalog::{self, readers};
use crate::delta::{self, Edit, Runtime};
use crate::error::{Error, Result};
use crate::options::RefreshMode;
use crate::pg::backend::activity;
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::transaction::{self, snapshot};
use crate::physical::Program;
use crate::query::Condition;
use crate::rows::workspace::Workspace;
use crate::rows::writer::RowCounts;
use crate::sql::{Sql, sql};
use std::collections::BTreeSet;

/// Fewer changes than this are never worth a recompute.
const FEW_CHANGES: u64 = 10_000;

#[derive(Clone, Copy)]
pub struct Request {
    pub starter: Starter,
    pub rebuild: bool,
}

/// Runs as the owner once the query's rows are written. It gets a query for those that came or went,
/// unless all were computed again.
pub type Recorder = fn(&ReadyTable, &mut Workspace, Option<&Sql>) -> Result<RowCounts>;

/// How a table differs from its query.
#[derive(Default)]
pub struct Mismatch {
    /// How many of the query's rows the table lacks.
    pub missing: i64,
    /// How many rows the table has besides.
    pub extra: i64,
}

struct Done {
    action: Action,
    reason: Option<String>,
    written: RowCounts,
    /// Whether the table or any store changed.
    wrote: bool,
    stores_behind: bool,
}

impl ReadyTable {
    /// Brings the query's rows up to date. With a `recorder`, the outcome counts what that writes.
    pub fn refresh_result(
        &mut self,
        request: Request,
        data_timestamp: Timestamp,
        recorder: Option<Recorder>,
    ) -> Result<RefreshOutcome> {
        let started_at = Timestamp::now();
        capture::flush();
        snapshot::see_own_writes();
        let (mut backlog, changed) = self.backlog()?;
        // The next refresh must not take those rows away a second time.
        if let Some((log, reason)) = losing_partition(&self.subscriptions)? {
            readers::outdate(self.definition.table, log.id, &reason)?;
            backlog.gap = Some(reason);
        }
        let full_reason = self.reason_for_full(request, &backlog);
        let before = self.definition.progress.clone();
        let data_timestamp = before.data_timestamp.map_or(data_timestamp, |earlier| earlier.max(data_timestamp));
        let is_quiet = full_reason.is_none() && backlog.is_empty();
        // Taking a frontier assigns a transaction id, which an idle table must not cost.
        let frontier = (!is_quiet).then(capture::frontier_now).transpose()?;
        let mut done = match (&self.compiled.program, full_reason) {
            _ if is_quiet && !self.compiled.built.reads_clock => None,
            (Some(program), None) => Some(self.incremental(program, &changed, recorder)?),
            (_, reason) => Some(self.full(reason)?),
        };
        if let (Some(record), Some(done @ Done { action: Action::Full, .. })) = (recorder, &mut done) {
            done.written = self.run(None, None, |database| record(self, database.workspace, None))?;
        }
        // Stores that the clock has not changed are right for the old clock as well as for the new.
        let Some(Done { action, reason, written, stores_behind, .. }) = done.filter(|it| !is_quiet || it.wrote) else {
            let shown =
                (self.compiled.built.reads_clock && request.starter != Starter::Scheduler).then_some(data_timestamp);
            self.definition.set_progress(Progress {
                data_timestamp: shown.or(before.data_timestamp),
                failure_state: FailureState::default(),
                ..before
            })?;
            return Ok(RefreshOutcome {
                action: Action::NoData,
                reason: None,
                written: RowCounts::default(),
                data_timestamp,
            });
        };
        backlog.since.inspect(|&since| capture::set_source_commit_time(since));
        readers::set_frontier(self.definition.table, Some(&frontier.map_or_else(capture::frontier_now, Ok)?))?;
        let clock = Some(Timestamp::transaction_start());
        self.definition.set_progress(Progress {
            data_timestamp: Some(data_timestamp),
            clock,
            stores_behind,
            failure_state: FailureState::default(),
        })?;
        let outcome = match before.data_timestamp {
            Some(_) => RefreshOutcome { action, reason, written, data_timestamp },
            None => RefreshOutcome { action: Action::Initialize, reason: None, written, data_timestamp },
        };
        refreshes::record(self.definition.table, started_at, request.starter, Ending::Succeeded(&outcome))?;
        Ok(outcome)
    }

    /// What is pending in all its logs, and the ids of the sources that have any of it.
    pub fn backlog(&self) -> Result<(Backlog, BTreeSet<u32>)> {
        let (mut total, mut changed) = (Backlog::default(), BTreeSet::new());
        for subscription in &self.subscriptions {
            let Some(frontier) = &subscription.frontier else { continue };
            let backlog = Log::from(subscription.log).backlog(frontier, &subscription.columns)?;
            changed.extend((!backlog.is_empty()).then_some(subscription.log.source.id()));
            total = total.plus(backlog);
        }
        Ok((total, changed))
    }

    pub fn reason_for_full(&self, request: Request, backlog: &Backlog) -> Option<String> {
        let (built, progress) = (&self.compiled.built, &self.definition.progress);
        if request.rebuild || progress.data_timestamp.is_none() {
            return Some("a rebuild was asked for".into());
        }
        let follows_clock = !built.reads_clock || (built.full_reason.is_none() && !progress.stores_behind);
        if self.reinstalled.is_none() && built.is_captured && follows_clock && backlog.is_empty() {
            return None;
        }
        let behind = progress.stores_behind.then(|| "the last refresh could not update its stores".into());
        let is_large = self.definition.requested_mode == RefreshMode::Auto
            && backlog.changes > FEW_CHANGES
            && backlog.changes as f64 > self.cost_of_recomputing();
        let cheaper = is_large.then(|| format!("recomputing is cheaper than applying {} changes", backlog.changes));
        built.full_reason.clone().or(self.reinstalled.clone()).or(backlog.gap.clone()).or(behind).or(cheaper)
    }

    /// In changes. Applying one takes about as long as reading four source rows, or comparing one stored row.
    fn cost_of_recomputing(&self) -> f64 {
        let stores = self.compiled.program.iter().flat_map(Program::state_tables);
        let stored: f64 = stores.filter_map(|it| Relation::find(&it.table)).map(Relation::estimated_rows).sum();
        readers::source_rows(&self.subscriptions) / 4.0 + stored
    }

    fn incremental(&self, program: &Program, changed: &BTreeSet<u32>, recorder: Option<Recorder>) -> Result<Done> {
        storage::ensure_key_indexes(&self.definition, program)?;
        let apply = || {
            self.run(Some(changed), None, |database| {
                database.difference = recorder.map(|_| "difference".into());
                delta::refresh(program, database)?;
                let written = match recorder.filter(|_| database.written != RowCounts::default()) {
                    Some(record) => record(self, database.workspace, Some(&self.difference(program)))?,
                    None => database.written,
                };
                Ok((written, !database.touched.is_empty(), database.recomputed.take()))
            })
        };
        match transaction::in_subtransaction(apply) {
            Ok((written, wrote, reason)) => {
                let action = if reason.is_some() { Action::Full } else { Action::Incremental };
                Ok(Done { action, reason, written, wrote, stores_behind: false })
            }
            Err(cause @ (Error::NullKey { .. } | Error::Unrecordable { .. })) => Err(cause),
            // The terms of a change pair up rows that never existed together.
            Err(cause) if cause.is_about_data() => {
                self.full(Some(format!("applying the changes raised an error: {cause}")))
            }
            // Its rows are in the source, but not yet in the log that the snapshot sees.
            Err(cause) if cause.is_missing_row() && self.compiled.has_gained_partition() => {
                Err(Error::ReshapedSince(self.definition.table.to_string()))
            }
            Err(cause) if cause.is_missing_row() => {
                error::warn(
                    format!("dynamic table {} is being rebuilt, because {cause}", self.definition.table),
                    "Check that the IMMUTABLE functions in its query are so, and that nothing else writes to it. Otherwise this is a bug in freshet.",
                );
                self.full(Some(cause.to_string()))
            }
            Err(cause) => Err(cause),
        }
    }

    /// The rows that came or went, under the query's names for their columns.
    fn difference(&self, program: &Program) -> Sql {
        let columns =
            program.table().names().into_iter().zip(&self.compiled.analysis.columns).map(|(column, output)| {
                let value = column.map_or(sql!("pg_catalog.now()"), |it| sql!("{it}", it));
                sql!("{value} AS {name}", value, name = Sql::name(&output.name))
            });
        sql!("SELECT {columns} FROM difference", columns = Sql::list(columns))
    }

    fn full(&self, reason: Option<String>) -> Result<Done> {
        let why = reason.as_ref().filter(|_| self.definition.progress.data_timestamp.is_some());
        // What follows the colon is an error's message, and other roles can read the stage.
        let why = why.and_then(|why| why.split(": ").next());
        let _stage = why.map(|why| activity::show(format_args!("recomputing {}: {why}", self.definition.table)));
        let done = |written, stores_behind| Done { action: Action::Full, reason, written, wrote: true, stores_behind };
        let Some(program) = &self.compiled.program else { return Ok(done(self.write_query()?, false)) };
        let rebuild = || self.run(None, None, |database| delta::rebuild(program, database).map(|()| database.written));
        let written = match transaction::in_subtransaction(rebuild) {
            // A store computes rows that the query itself may never get to.
            Err(cause) if cause.is_about_data() => {
                let reason = Some(format!("a row that the query does not use raised an error: {cause}"));
                return Ok(Done { reason, ..done(self.write_query()?, true) });
            }
            other => other?,
        };
        let _stage = activity::show(format_args!("indexing {}", self.definition.table));
        storage::ensure_key_indexes(&self.definition, program)?;
        storage::index_side_tables(program, self.compiled.analysis.calls_only_builtins)?;
        if self.definition.progress.data_timestamp.is_none() {
            catalog::execute(&sql!("ANALYZE {table}", table = program.table().table))?;
        }
        Ok(done(written, false))
    }

    /// The first refresh writes every row.
    pub fn frozen(&self) -> Option<&Condition> {
        self.compiled.frozen.as_ref().filter(|_| self.definition.progress.data_timestamp.is_some())
    }

    /// A query with the table's columns, under the names that `whole` has for them.
    pub fn as_rows(&self, query: &Sql) -> Sql {
        let whole = &self.compiled.whole;
        sql!(
            "SELECT {list} FROM ({query}) AS result{names}",
            list = Sql::list(&whole.columns),
            query,
            names = whole.aliases()
        )
    }

    fn write_query(&self) -> Result<RowCounts> {
        self.run(None, None, |database| {
            delta::overwrite(database, &self.compiled.whole, &self.as_rows(&self.definition.sql))?;
            Ok(database.written)
        })
    }

    /// How many of the query's rows the table lacks, and how many it has besides.
    pub fn compare(&self) -> Result<Mismatch> {
        let _stage = activity::show(format_args!("comparing {} with its query", self.definition.table));
        self.run(None, None, |database| {
            let whole = &self.compiled.whole;
            let (stored, wanted) = delta::both_sides(database, whole, &self.as_rows(&self.definition.sql))?;
            let mut change = database.net_of("unequal", whole, Edit::Replace { old: &stored, new: &wanted })?;
            if let Some(condition) = self.frozen() {
                let is_immutable = immutable::meets(condition, whole, Timestamp::transaction_start());
                let mutable = sql!("SELECT * FROM {change} WHERE NOT {is_immutable}", change, is_immutable);
                change = database.query("mutable".into(), &mutable)?;
            }
            let edit = Edit::Apply { change: database.workspace.get(&change.name)?, old: None };
            let (missing, extra) = storage::open(&self.definition, whole)?.consolidate(edit)?.into_counts()?;
            Ok(Mismatch { missing, extra })
        })
    }
}
