//! The ways to write a table's rows, and what each falls back to.
//!
//! The cheaper ways evaluate the query's expressions on rows that the query itself never sees. With `1 / x`, a row that
//! had `x = 0` between two refreshes raises an error in the change, though the query is fine. So after a data error,
//! an incremental refresh becomes a rebuild of the state tables, and a rebuild becomes a plain run of the query.

use super::immutable::{self, LogUse, ScreenOptions};
use super::ready::ReadyTable;
use super::runtime::{Destination, Input, PgRuntime, with_runtime};
use super::{searches, storage};
use crate::catalog::refreshes::Action;
use crate::delta;
use crate::error::{Error, Result};
use crate::pg::backend::activity;
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::physical::Program;
use crate::profile::{self, Work};
use crate::rows::workspace::Workspace;
use crate::rows::writer::RowCounts;
use crate::sql::{Sql, sql};
use std::collections::BTreeSet;

/// Runs as the owner once the query's rows are written. It gets a query for the rows that came or went, unless all
/// were computed again.
pub type AfterWrite = fn(&ReadyTable, &mut Workspace, Option<&Sql>) -> Result<RowCounts>;

/// The name of the rows that came or went.
const DIFFERENCE: &str = "difference";

const MISSING_ROW_HINT: &str = "Check that the IMMUTABLE functions in its query are so, and that nothing else writes to \
                                it. Otherwise this is a bug in freshet.";

pub struct Written {
    pub action: Action,
    pub reason: Option<String>,
    pub counts: RowCounts,
    /// Whether the table or a state table may have changed, or the clock has moved past a row.
    pub has_changed_anything: bool,
    /// Whether the table was written straight from its query, so that its state tables need a rebuild.
    pub stores_behind: bool,
}

impl Written {
    fn in_full(reason: Option<String>, counts: RowCounts) -> Self {
        Self { action: Action::Full, reason, counts, has_changed_anything: true, stores_behind: false }
    }
}

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub ready: &'a ReadyTable,
    pub recorder: Option<AfterWrite>,
    pub options: ScreenOptions,
}

impl Writer<'_> {
    pub fn incremental(self, program: &Program, changed_sources: &BTreeSet<u32>) -> Result<Written> {
        let table = self.ready.definition.table;
        storage::ensure_key_indexes(&self.ready.definition, program)?;
        searches::review_leftover_key_index(&self.ready.definition)?;
        searches::drop_needless_arrangements(self.ready, program)?;
        let applied = transaction::in_subtransaction(|| {
            self.run(Input::Changes(changed_sources), |runtime| self.apply_changes(program, runtime))
        });
        if applied.is_err() {
            profile::abandon();
        }
        match applied {
            Ok(written) => Ok(written),
            Err(cause @ (Error::NullKey { .. } | Error::Unrecordable { .. } | Error::ExpectationFailed { .. })) => {
                Err(cause)
            }
            // The terms of a change pair up rows that never existed together.
            Err(cause) if cause.is_about_data() => {
                self.full(Some(format!("applying the changes raised an error: {cause}")))
            }
            // The new partition's rows are in the source, but not yet in the log that the snapshot sees.
            Err(cause) if cause.is_missing_row() && self.ready.compiled.has_gained_partition() => {
                Err(Error::ReshapedSince(table.to_string()))
            }
            Err(cause) if cause.is_missing_row() => {
                error::warn(format!("dynamic table {table} is being rebuilt, because {cause}"), MISSING_ROW_HINT);
                self.full(Some(cause.to_string()))
            }
            Err(cause) => Err(cause),
        }
    }

    pub fn full(self, reason: Option<String>) -> Result<Written> {
        let written = match self.ready.immutable_where() {
            Some(_) => self.recompute_around_immutable_rows(reason)?,
            None => self.recompute(reason)?,
        };
        self.record_all(written)
    }

    /// Leaves the state tables behind.
    pub fn straight_from_query(self, reason: String) -> Result<Written> {
        self.record_all(Written { stores_behind: true, ..Written::in_full(Some(reason), self.run_query()?) })
    }

    fn record_all(self, mut written: Written) -> Result<Written> {
        if let Some(record) = self.recorder {
            written.counts = self.run(Input::Sources, |runtime| record(self.ready, runtime.queries.workspace, None))?;
        }
        Ok(written)
    }

    fn run<T>(self, input: Input, steps: impl FnOnce(&mut PgRuntime) -> Result<T>) -> Result<T> {
        profile::during(Work::Rest, || with_runtime(self.ready, input, Destination::Tables(self.options), steps))
    }

    fn apply_changes(self, program: &Program, runtime: &mut PgRuntime) -> Result<Written> {
        if self.recorder.is_some() {
            runtime.difference = Some(DIFFERENCE.into());
        }
        delta::refresh(program, runtime)?;
        runtime.screen_empty_change(program.table())?;
        let mut counts = runtime.written;
        if let Some(record) = self.recorder
            && counts != RowCounts::default()
        {
            counts = record(self.ready, runtime.queries.workspace, Some(&self.difference(program)))?;
        }
        let reason = runtime.recomputed.take();
        Ok(Written {
            action: if reason.is_some() { Action::Full } else { Action::Incremental },
            reason,
            counts,
            has_changed_anything: !runtime.touched.is_empty() || runtime.has_followed_clock,
            stores_behind: false,
        })
    }

    /// A query for the rows that came or went, under the query's names for their columns.
    fn difference(self, program: &Program) -> Sql {
        let mut columns = Vec::new();
        let analysis = &self.ready.compiled.analysis;
        let mut times = analysis.updated_at_values.iter().cloned();
        for (stored, output) in program.table().names().into_iter().zip(&analysis.columns) {
            let value = match stored {
                Some(column) => sql!("{column}", column),
                None => times.next().unwrap_or_default(),
            };
            columns.push(sql!("{value} AS {name}", value, name = Sql::name(&output.name)));
        }
        sql!("SELECT {columns} FROM {rows}", columns = Sql::list(columns), rows = Sql::name(DIFFERENCE))
    }

    /// A state that the sources no longer have must not stop the table for good by raising an error in the replay.
    fn recompute_around_immutable_rows(self, reason: Option<String>) -> Result<Written> {
        match transaction::in_subtransaction(|| self.recompute(reason.clone())) {
            // A violated constraint is about the rows that the replay has found, so skipping it would lose them.
            Err(cause) if cause.is_about_data() && !cause.sqlstate().starts_with("23") => {
                let log_use = match self.options.log_use {
                    LogUse::Replay => LogUse::Search,
                    LogUse::Search => LogUse::Ignore,
                    LogUse::Ignore => return Err(cause),
                };
                profile::abandon();
                let options = ScreenOptions { log_use, ..self.options };
                Self { options, ..self }.recompute_around_immutable_rows(reason)
            }
            outcome => outcome,
        }
    }

    fn recompute(self, reason: Option<String>) -> Result<Written> {
        let definition = &self.ready.definition;
        let _stage = match &reason {
            Some(reason) if self.ready.is_filled() => {
                // What follows a colon is an error's message, and other roles can read the stage.
                let public_part = reason.split(": ").next().unwrap_or_default();
                Some(activity::show(format_args!("recomputing {}: {public_part}", definition.table)))
            }
            _ => None,
        };
        let Some(program) = &self.ready.compiled.program else {
            return Ok(Written::in_full(reason, self.run_query()?));
        };
        match self.in_spite_of_search_indexes(|| self.rebuild_state(program)) {
            Ok(counts) => {
                for id in searches::find_arrangements(program) {
                    searches::rebuild_arrangement(definition, program, id)?;
                }
                self.index(program)?;
                searches::index_own_rows(self.ready, program)?;
                Ok(Written::in_full(reason, counts))
            }
            Err(cause @ Error::ExpectationFailed { .. }) => Err(cause),
            // A state table has rows that the query itself may never get to.
            Err(cause) if cause.is_about_data() => {
                profile::abandon();
                let reason = format!("a row that the query does not use raised an error: {cause}");
                Ok(Written { stores_behind: true, ..Written::in_full(Some(reason), self.run_query()?) })
            }
            Err(cause) => Err(cause),
        }
    }

    /// Writes in a subtransaction. A search index must not stop that by refusing a long value, so it is dropped.
    fn in_spite_of_search_indexes(self, write: impl Fn() -> Result<RowCounts>) -> Result<RowCounts> {
        let outcome = transaction::in_subtransaction(&write);
        if !outcome.as_ref().is_err_and(Error::is_past_limit) {
            return outcome;
        }
        profile::abandon();
        let compiled = &self.ready.compiled;
        let state_tables = compiled.program.iter().flat_map(Program::state_tables);
        let mut has_dropped_any = false;
        for table in state_tables.chain([&compiled.whole]).filter_map(|state| Relation::find(&state.table)) {
            has_dropped_any |= searches::drop_search_indexes(table)?;
        }
        if has_dropped_any { transaction::in_subtransaction(&write) } else { outcome }
    }

    /// Computes every state table, and the table, from the sources.
    fn rebuild_state(self, program: &Program) -> Result<RowCounts> {
        let program = searches::for_fill(&self.ready.definition, program)?;
        self.run(Input::Sources, |runtime| {
            delta::rebuild(&program, runtime, storage::analyze_if_small)?;
            Ok(runtime.written)
        })
    }

    fn index(self, program: &Program) -> Result<()> {
        let _stage = activity::show(format_args!("indexing {}", self.ready.definition.table));
        storage::ensure_key_indexes(&self.ready.definition, program)?;
        for (_, state) in program.side_tables() {
            storage::analyze_briefly(state)?;
        }
        if !self.ready.is_filled() {
            storage::analyze_briefly(program.table())?;
        }
        Ok(())
    }

    /// Writes the table straight from its query.
    fn run_query(self) -> Result<RowCounts> {
        let query = self.ready.as_judged_rows(&self.ready.compiled.judged_query);
        let overwrite = |runtime: &mut PgRuntime| {
            let query =
                immutable::without_frozen_rows(&mut runtime.queries, self.ready, &self.ready.compiled.whole, &query)?;
            let rows = profile::during(Work::Query, || delta::overwrite(runtime, &self.ready.compiled.whole, &query))?;
            profile::note(Work::Query, |figures| figures.rows_out = Some(rows));
            Ok(runtime.written)
        };
        self.in_spite_of_search_indexes(|| self.run(Input::Sources, overwrite))
    }
}
