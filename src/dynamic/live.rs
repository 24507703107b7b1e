//! Live views: a dynamic table's stored rows, corrected by what a refresh would write at the reader's snapshot.
//!
//! Say that the table holds `(monday, 10)`, and a sale of 5 is pending. The view calls `freshet.live_changes`, which
//! runs the steps of a refresh as a preview. That gives the `ctid` of the row to remove, and the row `(monday, 15)` to
//! add. Where a preview is not possible, the function runs the whole query, and gives its difference from the table.
//! `docs/design/live-views.md` explains the method.

use crate::catalog::definitions::{self, CompiledInfo, Definition, Progress};
use crate::catalog::refreshes::Starter;
use crate::catalog::{self, dependencies, holders, readers, streams};
use crate::delta::Runtime;
use crate::error::{Error, Result};
use crate::pg::backend::spi;
use crate::pg::ffi::error;
use crate::pg::relation::{Relation, Right};
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::refresh::{self, Destination, Input, ReadyTable, storage, with_runtime};
use crate::rows::result_set::ResultSet;
use crate::rows::shared_results;
use crate::sql::{QualifiedName, Sql, sql};
use crate::{capture, delta, query};
use std::collections::{BTreeMap, BTreeSet};

pub fn create_live_view(
    name: &QualifiedName,
    table: Relation,
    or_replace: bool,
    if_not_exists: bool,
) -> Result<Relation> {
    if let Some(existing) = Relation::find(name)
        && !or_replace
    {
        return if if_not_exists { Ok(existing) } else { Err(Error::AlreadyExists(existing.to_string())) };
    }
    if readable_definition(table)?.immutable_where.is_some() {
        return Err(Error::FrozenIsNotLive(table.to_string()));
    }
    spi::execute(&sql!("CREATE OR REPLACE VIEW {name} AS {query}", name, query = live_query(table)?))?;
    Relation::get(name)
}

/// Conditions on the view reach the stored rows, and so their indexes.
fn live_query(table: Relation) -> Result<Sql> {
    let name = table.name()?;
    Ok(sql!(
        "WITH changes AS MATERIALIZED (SELECT * FROM freshet.live_changes({id}::pg_catalog.regclass, NULL::{name}))
         SELECT * FROM {name} AS stored WHERE NOT EXISTS (SELECT FROM changes WHERE changes.removed = stored.ctid)
         UNION ALL
         SELECT (changes.added).* FROM changes WHERE changes.removed IS NULL",
        id = sql!("'{id}'", id = i64::from(table.id())),
        name
    ))
}

/// The definition, if the current user may see the table's rows.
fn readable_definition(table: Relation) -> Result<Definition> {
    let definition = definitions::get(table)?;
    refresh::refuse_if_keeps_history(&definition, "a live view")?;
    let reads_table = table.allows(Right::Select);
    if reads_table && !table.has_row_security() {
        return Ok(definition);
    }
    // A policy filters the stored rows of a live view, but cannot filter the pending ones.
    let mut granted = dependencies::live_views(table)?;
    granted.retain(|view| view.allows(Right::Select));
    let passes_on_owners_rights = !granted.is_empty() && !granted.iter().any(|view| view.is_security_invoker());
    let binds_owner = spi::as_role(table.owner()?, || table.has_row_security());
    if passes_on_owners_rights && !binds_owner {
        Ok(definition)
    } else if passes_on_owners_rights || reads_table {
        Err(Error::LiveViewUnderRowSecurity(table.to_string()))
    } else {
        Err(Error::LiveViewNotGranted(table.to_string()))
    }
}

/// Gives `output` the rows that a refresh would delete and insert. Takes no lock that a refresh waits for.
pub fn live_changes(table: Relation, output: &ResultSet) -> Result<()> {
    if definitions::find(table)?.is_none() && !dependencies::live_views(table)?.is_empty() {
        return Err(Error::LiveViewOfPlainTable(table.to_string()));
    }
    let misses_own_writes = snapshot::misses_own_writes();
    let ready = as_seen(readable_definition(table)?)?;
    check_types(&ready)?;
    if table.is_hidden() && snapshot::active_command() == 0 {
        // A stream on a view reads under a snapshot that sees neither this transaction's writes nor their batches.
        return preview_or_run_query(&ready, output);
    }
    if misses_own_writes || ready.compiled.source_trees().into_iter().any(Relation::is_being_written) {
        // The logs do not say which of this transaction's writes the running statement sees.
        let upstream = pulled_upstream(&ready)?.iter().map(|definition| definition.table).collect();
        return run_query(&ready, upstream, output);
    }
    capture::flush();
    snapshot::with(SnapshotKind::Query, || shared_results::once(table, output, || preview_or_run_query(&ready, output)))
}

fn preview_or_run_query(ready: &ReadyTable, output: &ResultSet) -> Result<()> {
    let stale = stale_upstream(ready, &mut Verdicts::new())?;
    if stale.is_empty() && !has_own_work(ready)? {
        return Ok(());
    }
    match transaction::in_subtransaction(|| preview(ready, &stale, output)) {
        Err(cause @ Error::ExpectationFailed { .. }) => Err(cause),
        Err(cause) if cause == Error::NoPreview || cause.is_about_data() || cause.is_missing_row() => {
            let table = ready.definition.table;
            // The role that reads the message may not be the current one, which is the owner of a table downstream.
            let cause = if cause.may_quote_value() { format!("error {}", cause.sqlstate()) } else { cause.to_string() };
            error::debug(format!("a live view of {table} runs its whole query: {cause}"));
            output.clear();
            run_query(ready, stale, output)
        }
        outcome => outcome,
    }
}

/// The latest definition, with the progress that the active snapshot sees.
pub fn as_seen(mut latest: Definition) -> Result<ReadyTable> {
    let table = latest.table;
    let compiled = refresh::compile_as_typed(&mut latest)?;
    let definition = match definitions::visible(table)? {
        Some(seen) => Definition { compiled_info: seen.compiled_info, progress: seen.progress, ..latest },
        None => Definition { compiled_info: CompiledInfo::default(), progress: Progress::default(), ..latest },
    };
    let subscriptions = readers::visible_subscriptions_of(table)?;
    let reinstalled = refresh::rebuild_reason(&definition, &compiled, &subscriptions)?;
    Ok(ReadyTable {
        definition,
        compiled,
        subscriptions,
        reinstalled,
        former_subscriptions: Vec::new(),
        pulled_along: Vec::new(),
        copy_changes: None,
    })
}

/// The live view keeps the table's columns from following the types of their sources.
fn check_types(ready: &ReadyTable) -> Result<()> {
    if ready.reinstalled.is_none() {
        return Ok(());
    }
    let table = ready.definition.table;
    for (column, output) in table.columns().into_iter().zip(&ready.compiled.analysis.columns) {
        if column.declared_type() != output.of {
            let cause = format!("its column {} has to follow its source's type, but a view uses it", column.name);
            return Err(Error::Broken { table: table.to_string(), cause });
        }
    }
    Ok(())
}

/// The ids of the sources with changes. `None` if a refresh would be full.
fn changed_sources(ready: &ReadyTable) -> Result<Option<BTreeSet<u32>>> {
    if ready.reinstalled.is_some() {
        return Ok(None);
    }
    let (backlog, changed) = ready.backlog()?;
    if !backlog.is_empty() && !lock_stores_if_free(ready) {
        return Ok(None);
    }
    if refresh::reason_for_full(ready, &backlog).is_some() { Ok(None) } else { Ok(Some(changed)) }
}

/// A deploy that replaces the stores has them locked until it commits. The view then runs its query, and does not wait.
fn lock_stores_if_free(ready: &ReadyTable) -> bool {
    let side_tables = ready.compiled.program.iter().flat_map(|program| program.side_tables());
    let mut stores = side_tables.map(|(_, state)| Relation::find(&state.table));
    stores.all(|store| store.is_some_and(|store| store.try_lock(LockMode::AccessShare) && store.exists()))
}

/// Whether a refresh could change the table even if the tables upstream stayed as they are.
fn has_own_work(ready: &ReadyTable) -> Result<bool> {
    let has_no_changes = changed_sources(ready)?.is_some_and(|changed| changed.is_empty());
    Ok(!has_no_changes || ready.compiled.info.reads_clock)
}

/// The dynamic tables that a refresh would pull along, and whose pending rows the query can be given.
fn pulled_upstream(ready: &ReadyTable) -> Result<Vec<Definition>> {
    // A stream shows the rows that its view has, so it reads the tables below that view as they stand.
    let table = ready.definition.table;
    if table.is_hidden() && !streams::among(&vec![holders::shown_as(table)?])?.is_empty() {
        return Ok(Vec::new());
    }
    let mut upstream = definitions::among(&ready.compiled.sources())?;
    upstream.retain(|definition| definition.is_pulled(Starter::Call) && !definition.kind.keeps_history());
    upstream.retain(|definition| !ready.compiled.analysis.behind_views.contains(&definition.table));
    Ok(upstream)
}

/// For each table upstream that a refresh may change first, a query for the rows that it would then have. A table is
/// left out unless the owner may read all of it.
pub fn live_upstream(ready: &ReadyTable) -> Result<BTreeMap<Relation, Sql>> {
    let mut stale = stale_upstream(ready, &mut Verdicts::new())?;
    let is_readable = |table: &Relation| table.allows(Right::Select) && !table.has_row_security();
    spi::as_role(ready.definition.table.owner()?, || stale.retain(is_readable));
    stale.into_iter().map(|table| Ok((table, live_query(table)?))).collect()
}

/// Whether each table is stale. There is no verdict yet for those whose own tables upstream are being looked at.
type Verdicts = BTreeMap<Relation, Option<bool>>;

/// The dynamic tables that the query reads and that a refresh may change first.
fn stale_upstream(ready: &ReadyTable, verdicts: &mut Verdicts) -> Result<Vec<Relation>> {
    let mut stale = Vec::new();
    for upstream in pulled_upstream(ready)? {
        let table = upstream.table;
        if is_stale(upstream, verdicts)? {
            stale.push(table);
        }
    }
    Ok(stale)
}

fn is_stale(definition: Definition, verdicts: &mut Verdicts) -> Result<bool> {
    let table = definition.table;
    if let Some(known) = verdicts.get(&table) {
        return known.ok_or_else(|| Error::Cycle(table.to_string()));
    }
    verdicts.insert(table, None);
    let ready = as_seen(definition)?;
    let verdict = !stale_upstream(&ready, verdicts)?.is_empty() || has_own_work(&ready)?;
    verdicts.insert(table, Some(verdict));
    Ok(verdict)
}

/// Runs the steps of an incremental refresh without writing, or else raises `NoPreview`.
fn preview(ready: &ReadyTable, stale: &[Relation], output: &ResultSet) -> Result<()> {
    let (Some(program), Some(changed)) = (&ready.compiled.program, changed_sources(ready)?) else {
        return Err(Error::NoPreview);
    };
    let state_tables = program.side_tables().filter_map(|(_, state)| Relation::find(&state.table)).collect();
    // Immutable rows are judged commit by commit, and the preview of a table upstream has no commits.
    let needs_commits_upstream = ready.immutable_where().is_some() && !stale.is_empty();
    if needs_commits_upstream
        || !granted_by_column(ready, stale)?.is_empty()
        || !lock_stores_if_free(ready)
        || ready.definition.progress.stores_behind
        || !storage::has_key_indexes(&ready.definition, program)
        || !catalog::are_visible(state_tables)?
        || catalog::any_is_rewritten_since(ready.compiled.source_trees())?
    {
        return Err(Error::NoPreview);
    }
    with_runtime(ready, Input::Changes(&changed), Destination::Preview(output), |runtime| {
        runtime.preview_upstream(stale)?;
        delta::refresh(program, runtime)?;
        runtime.screen_empty_change(program.table())
    })
}

/// Those of the tables upstream of which the owner may select only some columns. Their `ctid` is not among those.
fn granted_by_column(ready: &ReadyTable, upstream: &[Relation]) -> Result<Vec<Relation>> {
    let is_so = |table: &Relation| !table.allows(Right::Select) && table.is_readable(&[]) && !table.has_row_security();
    let mut tables = upstream.to_vec();
    spi::as_role(ready.definition.table.owner()?, || tables.retain(is_so));
    Ok(tables)
}

/// Compares the table with its whole query. The tables in `stale` are read as their own live views would be.
fn run_query(ready: &ReadyTable, stale: Vec<Relation>, output: &ResultSet) -> Result<()> {
    let restricted = granted_by_column(ready, &stale)?;
    let compare = || {
        with_runtime(ready, Input::Sources, Destination::Preview(output), |runtime| {
            let mut live_queries = BTreeMap::new();
            for &table in &stale {
                let rows = if restricted.contains(&table) { granted_rows(runtime, table)? } else { live_query(table)? };
                live_queries.insert(table, rows);
            }
            let query = ready.as_judged_rows(&query::substituted(&ready.compiled.judged_query, &live_queries)?);
            delta::overwrite(runtime, &ready.compiled.whole, &query)?;
            Ok(())
        })
    };
    if restricted.is_empty() {
        return compare();
    }
    // Those tables are read as their owners, from whom no error is concealed.
    transaction::in_subtransaction(compare)
        .map_err(|cause| restricted.iter().fold(cause, |cause, &table| refresh::conceal(table, cause)))
}

/// A query for the table's live rows, with NULL in each column that the current role may not select.
fn granted_rows(runtime: &mut dyn Runtime, table: Relation) -> Result<Sql> {
    let mut values = Vec::new();
    for column in table.columns() {
        let name = Sql::name(&column.name);
        values.push(if table.is_readable(&[column]) { name } else { sql!("NULL AS {name}", name) });
    }
    let query = sql!("SELECT {list} FROM ({live}) AS live", list = Sql::list(values), live = live_query(table)?);
    let name = format!("granted_{}", table.id());
    let rows = refresh::as_owner(&definitions::get(table)?, || runtime.query(name, &query))?;
    Ok(sql!("TABLE {rows}", rows))
}
