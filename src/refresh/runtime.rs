//! Carries out the engine's steps in the database.

use super::expectations::{self, Routed};
use super::immutable::{self, ScreenOptions};
use super::preview::Preview;
use super::queries::Queries;
use super::ready::ReadyTable;
use super::session::{as_owner, in_owners_session};
use super::{searches, storage};
use crate::capture::Log;
use crate::delta::{self, Edit, Rows, Runtime, Served};
use crate::error::{Error, Result};
use crate::pg::backend::identity;
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::memory::Scratch;
use crate::pg::relation::Relation;
use crate::physical::{Arranged, Lookup, Program, StateTable};
use crate::plan::{Col, NodeId, Source};
use crate::profile::{self, Work};
use crate::rows::result_set::ResultSet;
use crate::rows::table::Table;
use crate::rows::workspace::{self, Workspace};
use crate::rows::writer::RowCounts;
use crate::sql::{QualifiedName, Sql, sql};
use std::collections::BTreeSet;

/// Compiling a plan of many small joins takes far longer than running it.
const PLANNER_SETTINGS: [&str; 3] = ["jit=off", "from_collapse_limit=8", "join_collapse_limit=8"];

/// With rows this dear and pages this cheap, a join searches an index for each changed row unless about
/// a fifth of the table would be read anyway.
const INCREMENTAL_SETTINGS: [&str; 5] =
    ["cpu_tuple_cost=0.1", "random_page_cost=1", "seq_page_cost=1", "enable_nestloop=on", "enable_indexscan=on"];

/// Each round of a preview reads all that the earlier ones would have written, so a deeper loop runs the whole query.
const MOST_PREVIEWED_ROUNDS: usize = 500;

/// What the steps compute from.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// The pending changes of the sources that have these ids.
    Changes(&'a BTreeSet<u32>),
    /// All rows of the sources.
    Sources,
}

/// Where the steps write to.
#[derive(Clone, Copy)]
pub enum Destination<'a> {
    /// The table and its state tables.
    Tables(ScreenOptions),
    /// Nothing is written. The result set gets what would be written to the table.
    Preview(&'a ResultSet),
}

pub struct PgRuntime<'a, 'b> {
    ready: &'a ReadyTable,
    input: Input<'a>,
    destination: Destination<'a>,
    pub queries: Queries<'a, 'b>,
    /// What has been written to the table itself.
    pub written: RowCounts,
    /// The tables that have changed.
    pub touched: Vec<QualifiedName>,
    /// Whether the clock has made a step read rows, which the next refresh should not read again.
    pub has_followed_clock: bool,
    /// The name under which to keep the change to the query's rows, if it is wanted.
    pub difference: Option<String>,
    /// Why a step has had to run the whole query.
    pub recomputed: Option<String>,
    /// The step of the profile that the engine is working for.
    step: Work,
    has_screened: bool,
    /// How many rounds the loops have taken.
    rounds: usize,
    early_use: searches::EarlyUse,
    preview: Preview,
}

/// The one scope in which a table's SQL runs: as its owner, with its settings, and with a workspace for the results.
/// The snapshot is the active one.
pub fn with_runtime<T>(
    ready: &ReadyTable,
    input: Input,
    destination: Destination,
    steps: impl FnOnce(&mut PgRuntime) -> Result<T>,
) -> Result<T> {
    let definition = &ready.definition;
    let is_captured = ready.compiled.analysis.captured.is_some();
    let (settings, cached_plans) = match input {
        Input::Changes(_) => ([&PLANNER_SETTINGS[..], &INCREMENTAL_SETTINGS].concat(), Some(&ready.compiled.plans)),
        Input::Sources => (PLANNER_SETTINGS.to_vec(), None),
    };
    let run_steps = |workspace: &mut Workspace| {
        let is_under_own_policies = is_captured && definition.table.has_row_security();
        let mut runtime = PgRuntime {
            ready,
            input,
            destination,
            queries: Queries { definition, workspace, is_under_own_policies },
            written: RowCounts::default(),
            touched: Vec::new(),
            has_followed_clock: false,
            difference: None,
            recomputed: None,
            step: Work::Query,
            has_screened: false,
            rounds: 0,
            early_use: searches::EarlyUse::new(&ready.compiled),
            preview: Preview::default(),
        };
        let value = steps(&mut runtime)?;
        if let Destination::Preview(output) = destination
            && let Some((table, overlay)) = runtime.preview.written_to(&ready.compiled.whole.table)
        {
            runtime.open_result(table)?.report(overlay, output)?;
        }
        Ok(value)
    };
    let run = || identity::with_settings(&settings, || workspace::with(cached_plans, run_steps));
    let run_as_owner = || if is_captured { as_owner(definition, run) } else { in_owners_session(definition, run) };
    match destination {
        Destination::Tables(_) => run_as_owner(),
        // The query of a table that is being refreshed may read a live view.
        Destination::Preview(_) => profile::unmeasured(run_as_owner),
    }
}

impl PgRuntime<'_, '_> {
    /// The engine writes nothing if the net change is empty. But a row may have come, frozen and gone in it.
    pub fn screen_empty_change(&mut self, table: &StateTable) -> Result<()> {
        if self.has_screened || self.ready.immutable_where().is_none() {
            return Ok(());
        }
        let no_rows = sql!("SELECT *, 1 AS w FROM {stored} WHERE false", stored = table.relation(sql!("stored")));
        let change = self.queries.run("no_change", &no_rows)?;
        self.write(None, table, Edit::Apply { change: &change, old: None })?;
        Ok(())
    }

    /// Makes a preview read these dynamic tables as their own refreshes would leave them.
    pub fn preview_upstream(&mut self, tables: &[Relation]) -> Result<()> {
        for subscription in &self.ready.subscriptions {
            if tables.contains(&subscription.log.source) {
                self.preview.add_upstream(&mut self.queries, subscription)?;
            }
        }
        Ok(())
    }

    /// The change to write in place of the edit, if the table has immutable rows.
    fn screened(&mut self, table: &StateTable, edit: Edit<&Rows>) -> Result<Option<Rows>> {
        let Some(condition) = self.ready.immutable_where() else { return Ok(None) };
        let options = match self.destination {
            Destination::Tables(options) => Some(options),
            // A live view reads a table upstream as a refresh would leave it.
            Destination::Preview(_) => None,
        };
        let screen = || immutable::screen(&mut self.queries, self.ready, table, condition, edit, options);
        let screened = profile::during(Work::Screen, screen)?;
        profile::note(Work::Screen, |figures| figures.rows_out = Some(screened.change.count));
        self.has_screened = true;
        if screened.has_read_everything {
            self.recomputed =
                Some("rows may have become immutable between two commits that changed the sources".into());
        }
        Ok(Some(screened.change))
    }

    /// Writes the violations, and gives the rows to write in place of the edit's if an expectation drops any.
    fn routed(&mut self, table: &StateTable, edit: Edit<&Rows>) -> Result<Option<Rows>> {
        let (Some(violated), None) = (table.violated, self.ready.immutable_where()) else { return Ok(None) };
        let is_preview = self.is_preview();
        let route = || expectations::route(&mut self.queries, table, violated, edit, is_preview);
        let Routed { kept, has_changed_violations } = profile::during(Work::Write, route)?;
        if has_changed_violations {
            self.touched.push(expectations::store::name(&self.ready.definition));
        }
        Ok(kept)
    }

    /// Writes the violations of a table with immutable rows. `change` is what the screen has let through of the edit.
    fn judge_screened(&mut self, table: &StateTable, edit: Edit<&Rows>, change: &Rows) -> Result<()> {
        let stored = match edit {
            Edit::Replace { old, .. } => Some(old),
            Edit::Apply { .. } => None,
        };
        let is_preview = self.is_preview();
        let follow = || expectations::follow_table(&mut self.queries, table, stored, change, is_preview);
        if profile::during(Work::Write, follow)? {
            self.touched.push(expectations::store::name(&self.ready.definition));
        }
        Ok(())
    }

    /// Opens the table that holds the query's rows, with the present time for its columns that hold `now()`.
    fn open_result(&self, table: &StateTable) -> Result<Table> {
        let stored = storage::open(&self.ready.definition, table)?;
        let times = &self.ready.compiled.analysis.updated_at_values;
        if times.is_empty() {
            return Ok(stored);
        }
        stored.with_times(&self.queries.workspace.query(&sql!("SELECT {list}", list = Sql::list(times)))?)
    }

    /// Writes to the table that holds the query's rows.
    fn write_result(&mut self, name: Option<String>, table: &StateTable, edit: Edit<&Rows>) -> Result<Option<Rows>> {
        let kept = self.routed(table, edit)?;
        let edit = match (&kept, edit) {
            (Some(new), Edit::Replace { old, .. }) => Edit::Replace { old, new },
            (Some(change), Edit::Apply { old, .. }) => Edit::Apply { change, old },
            (None, _) => edit,
        };
        let screened = self.screened(table, edit)?;
        if let Some(change) = &screened {
            self.judge_screened(table, edit, change)?;
        }
        let edit = match &screened {
            Some(change) => Edit::Apply { change, old: edit.old() },
            None => edit,
        };
        if self.is_preview() {
            return self.preview.write(&mut self.queries, name, table, edit);
        }
        let difference = profile::during(Work::Write, || self.write_rows(name, table, edit))?;
        let written = self.written.total();
        let given = match (edit, self.input) {
            (Edit::Apply { change, .. }, _) => change.count,
            (Edit::Replace { new, .. }, Input::Sources) => new.count,
            // The rule has given whole groups, and its change is the rows in which those differ.
            (Edit::Replace { .. }, Input::Changes(_)) => written,
        };
        note_write(given, written);
        Ok(difference)
    }

    fn write_rows(&mut self, name: Option<String>, table: &StateTable, edit: Edit<&Rows>) -> Result<Option<Rows>> {
        let edit = edit.try_map(|rows| self.queries.get(rows))?;
        let mut stored = self.open_result(table)?;
        if !self.ready.definition.kind.keeps_history() {
            stored = stored.with_row_keys(self.ready.row_keys()?);
        }
        let name = name.or(self.difference.clone());
        let (written, difference) = stored.write(edit, name.is_some())?;
        self.written = written;
        if written != RowCounts::default() {
            self.touched.push(table.table.clone());
        }
        match (name, difference) {
            (Some(name), Some(difference)) => Ok(Some(self.queries.keep(&name, difference)?)),
            _ => Ok(None),
        }
    }

    fn write_state(&mut self, name: Option<String>, table: &StateTable, edit: Edit<&Rows>) -> Result<Option<Rows>> {
        if self.is_preview() {
            return self.preview.write(&mut self.queries, name, table, edit);
        }
        let edit = edit.try_map(|rows| self.queries.get(rows))?;
        let write = || storage::open(&self.ready.definition, table)?.write(edit, name.is_some());
        // A loop writes in every round, so a write that gives no rows leaves no memory behind either.
        let (written, difference) = if name.is_some() { write()? } else { Scratch::new().run(write)? };
        if written != RowCounts::default() {
            self.touched.push(table.table.clone());
        }
        match (name, difference) {
            (Some(name), Some(difference)) => Ok(Some(self.queries.keep(&name, difference)?)),
            _ => Ok(None),
        }
    }
}

fn note_write(given: u64, written: u64) {
    profile::note(Work::Write, |figures| {
        figures.rows_in = Some(given);
        figures.rows_out = Some(written);
    });
}

impl Runtime for PgRuntime<'_, '_> {
    fn pending(&mut self, name: String, source: &Source, columns: &[(Col, String)]) -> Result<Rows> {
        let has_changes = matches!(self.input, Input::Changes(changed) if changed.contains(&source.id));
        let table = Relation::new(source.id);
        if !has_changes && !self.preview.has_change_of(table) {
            profile::note(self.step.clone(), |figures| figures.rows_in = Some(0));
            return Ok(Rows { name, count: 0 });
        }
        if let Some(changes) = self.ready.copy_changes.as_ref().and_then(|all| all.get(&source.id)) {
            profile::note(self.step.clone(), |figures| figures.rows_in = Some(changes.count()));
            return self.queries.keep_net(&name, columns.iter().map(|(_, own)| own.clone()).collect(), changes);
        }
        let no_log = || Error::internal(format!("{} has no log", source.name));
        let mut subscriptions = self.ready.subscriptions.iter();
        let subscription = subscriptions.find(|candidate| candidate.log.source.id() == source.id).ok_or_else(no_log)?;
        let frontier = subscription.frontier.as_ref().ok_or_else(no_log)?;
        let aliases: Vec<_> = columns.iter().map(|(column, name)| (name.as_str(), column.to_string())).collect();
        let (net_changes, pending) = Log::from(subscription.log).net_changes(frontier, &aliases)?;
        profile::note(self.step.clone(), |figures| figures.rows_in = Some(pending));
        let logged = self.queries.keep(&name, net_changes)?;
        self.preview.with_upstream_change(&mut self.queries, table, columns, logged)
    }

    fn query(&mut self, name: String, sql: &Sql) -> Result<Rows> {
        let sql = self.preview.corrected(&mut self.queries, &self.ready.subscriptions, sql)?;
        profile::note(self.step.clone(), |figures| figures.has_run_statement = true);
        self.queries.run(&name, &sql)
    }

    fn consolidate(&mut self, name: String, columns: &[Col], rows: &Rows) -> Result<Rows> {
        if !self.queries.get(rows)?.has_deletes()? {
            return Ok(rows.clone());
        }
        self.queries.consolidate(&name, columns.iter().map(Col::to_string).collect(), rows)
    }

    fn append(&mut self, name: String, rows: &Rows) -> Result<Rows> {
        Ok(Rows { count: self.queries.workspace.append(&name, &rows.name)?, name })
    }

    fn take_run(&mut self, name: String, rows: &Rows) -> Result<(Rows, Option<i64>)> {
        let (run, gap) = self.queries.get(rows)?.take_run()?;
        Ok((self.queries.keep(&name, run)?, gap))
    }

    fn repeats(&mut self, _: &str) -> Result<bool> {
        self.rounds += 1;
        if self.is_preview() && self.rounds > MOST_PREVIEWED_ROUNDS { Err(Error::NoPreview) } else { Ok(true) }
    }

    fn is_preview(&self) -> bool {
        matches!(self.destination, Destination::Preview(_))
    }

    fn last_clock(&self) -> Sql {
        self.ready.definition.progress.clock.unwrap_or_else(Timestamp::transaction_start).to_sql()
    }

    fn record_clock(&mut self) {
        self.has_followed_clock = true;
    }

    fn arranged(&mut self, program: &Program) -> Result<Arranged> {
        if self.is_preview() {
            return Ok(searches::readable_arrangements(&self.ready.definition, program));
        }
        let arranged = searches::find_arrangements(program);
        for id in &arranged {
            storage::ensure_key_index(&self.ready.definition, &program.arrangements[id])?;
        }
        Ok(arranged)
    }

    fn serve(&mut self, program: &Program, arranged: &Arranged, lookup: &Lookup) -> Result<Served> {
        let early_use = if self.is_preview() { None } else { Some(&mut self.early_use) };
        let served = searches::serve(self.ready, program, arranged, lookup, early_use)?;
        if served == Served::ByNewArrangement {
            // The arrangement has the rows for this refresh's clock, so the refresh must record that clock.
            self.touched.push(program.arrangements[&lookup.search.node].table.clone());
        }
        Ok(served)
    }

    fn estimated_rows(&self, table: &StateTable) -> Result<f64> {
        Ok(Relation::get(&table.table)?.estimated_rows())
    }

    fn null_patterns(&mut self, rows: &Rows, columns: usize, limit: usize) -> Result<Option<Vec<Vec<bool>>>> {
        self.queries.get(rows)?.null_patterns(columns, limit)
    }

    fn fetch(&mut self, name: String, table: &StateTable, keys: Option<&Rows>) -> Result<Rows> {
        let keys = keys.map(|keys| self.queries.get(keys)).transpose()?;
        let stored = self.preview.open(&self.ready.definition, table)?;
        let rows = match keys {
            Some(keys) if table.has_one_row_per_key => stored.fetch_one_each(keys)?,
            // All rows of the result are only fetched to be compared with those of the query.
            None if matches!(self.input, Input::Sources) && table.table == self.ready.compiled.whole.table => {
                profile::during(Work::Write, || stored.fetch(None))?
            }
            _ => stored.fetch(keys)?,
        };
        self.queries.keep(&name, rows)
    }

    fn complete(&mut self, name: String, table: &StateTable, rows: &Rows) -> Result<Rows> {
        let completed = self.preview.open(&self.ready.definition, table)?.complete(self.queries.get(rows)?)?;
        self.queries.keep(&name, completed)
    }

    fn fill(&mut self, table: &StateTable, query: &Sql) -> Result<Option<u64>> {
        let is_result = table.table == self.ready.compiled.whole.table;
        if self.is_preview() {
            return Ok(None);
        }
        if is_result && self.ready.immutable_where().is_some() {
            let query = immutable::without_frozen_rows(&mut self.queries, self.ready, table, query)?;
            return delta::overwrite(self, table, &query).map(Some);
        }
        if table.violated.is_some() {
            return Ok(None);
        }
        let stored = if is_result { self.open_result(table)? } else { storage::open(&self.ready.definition, table)? };
        let Some(count) = self.queries.load(&stored, query)? else { return Ok(None) };
        if is_result {
            self.written = RowCounts { inserted: count as i64, deleted: 0 };
            note_write(count, count);
        }
        if count > 0 {
            self.touched.push(table.table.clone());
        }
        Ok(Some(count))
    }

    fn work_for(&mut self, id: NodeId) {
        self.step = Work::Operator(id);
        profile::enter(Work::Operator(id));
    }

    fn note_computed(&mut self, id: NodeId, rows: u64) {
        profile::note(Work::Operator(id), |figures| {
            figures.is_computed = true;
            figures.rows_out = Some(rows);
        });
    }

    fn note_grouped(&mut self, id: NodeId, groups: &Rows, column: &str) -> Result<()> {
        if self.is_preview() {
            return Ok(());
        }
        profile::pass_reads_to(Work::Operator(id));
        let rows = profile::during(Work::Measuring, || self.queries.get(groups)?.sum(column))?;
        profile::note(Work::Operator(id), |figures| figures.rows_out = Some(rows as u64));
        Ok(())
    }

    fn write(&mut self, name: Option<String>, table: &StateTable, edit: Edit<&Rows>) -> Result<Option<Rows>> {
        if table.table == self.ready.compiled.whole.table {
            self.write_result(name, table, edit)
        } else {
            self.write_state(name, table, edit)
        }
    }
}
