//! Live views: a dynamic table's stored rows, corrected by what a refresh would write at the reader's snapshot.

use crate::catalog::definitions::{self, Definition};
use crate::catalog::refreshes::Starter;
use crate::catalog::{self, dependencies, readers};
use crate::error::{Error, Result};
use crate::pg::backend::spi;
use crate::pg::relation::{Relation, Right};
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self};
use crate::refresh::compile::compile;
use crate::refresh::install::{ReadyTable, rebuild_reason};
use crate::refresh::refuse_if_keeps_history;
use crate::refresh::storage;
use crate::refresh::table::Request;
use crate::rows::result_set::ResultSet;
use crate::sql::{QualifiedName, Sql, sql};
use crate::{capture, delta, query};
use std::collections::{BTreeMap, BTreeSet};

pub fn create_live_view(
    name: &QualifiedName,
    table: Relation,
    or_replace: bool,
    if_not_exists: bool,
) -> Result<Relation> {
    if let Some(existing) = Relation::find(name).filter(|_| !or_replace) {
        return if if_not_exists { Ok(existing) } else { Err(Error::AlreadyExists(existing.to_string())) };
    }
    if checked(table)?.immutable_where.is_some() {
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
fn checked(table: Relation) -> Result<Definition> {
    let definition = definitions::get(table)?;
    refuse_if_keeps_history(&definition, "a live view")?;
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
    let is_old = snapshot::misses_own_writes();
    let prepared = as_seen(checked(table)?)?;
    prepared.check_types()?;
    if is_old || prepared.compiled.analysis.relations.iter().flat_map(|it| it.tree()).any(Relation::is_being_written) {
        // The logs do not say which of this transaction's writes the running statement sees.
        return run_query(&prepared, pulled_upstream(&prepared)?.iter().map(|it| it.table).collect(), output);
    }
    capture::flush();
    snapshot::with(SnapshotKind::Query, || match transaction::in_subtransaction(|| apply_pending(&prepared, output)) {
        Err(cause) if cause == Error::NoPreview || cause.is_about_data() || cause.is_missing_row() => {
            output.clear();
            run_query(&prepared, stale_upstream(&prepared)?, output)
        }
        done => done,
    })
}

/// Today's definition, with the progress that the active snapshot sees.
fn as_seen(latest: Definition) -> Result<ReadyTable> {
    let (table, compiled) = (latest.table, compile(&latest)?);
    let seen = definitions::visible(table)?.map(|it| (it.built, it.progress)).unwrap_or_default();
    let (definition, subscriptions) =
        (Definition { built: seen.0, progress: seen.1, ..latest }, readers::visible_subscriptions_of(table)?);
    let reinstalled = rebuild_reason(&definition, &compiled, &subscriptions)?;
    Ok(ReadyTable { definition, compiled, subscriptions, reinstalled })
}

/// The ids of the sources with changes, unless the logs cannot tell what a refresh would do.
fn changed_sources(prepared: &ReadyTable) -> Result<Option<BTreeSet<u32>>> {
    if prepared.reinstalled.is_some() {
        return Ok(None);
    }
    let (backlog, changed) = prepared.backlog()?;
    let is_incremental =
        prepared.reason_for_full(Request { starter: Starter::Call, rebuild: false }, &backlog).is_none();
    Ok(is_incremental.then_some(changed))
}

fn is_current(prepared: &ReadyTable) -> Result<bool> {
    let is_idle =
        changed_sources(prepared)?.is_some_and(|changed| changed.is_empty()) && !prepared.compiled.built.reads_clock;
    Ok(is_idle && stale_upstream(prepared)?.is_empty())
}

fn pulled_upstream(prepared: &ReadyTable) -> Result<Vec<Definition>> {
    let read = definitions::among(&prepared.compiled.analysis.relations.iter().copied().collect::<Vec<_>>())?;
    Ok(read
        .into_iter()
        .filter(|upstream| upstream.is_pulled(Starter::Call) && !upstream.kind.keeps_history())
        .collect())
}

/// The dynamic tables that the query reads and a refresh would change first.
fn stale_upstream(prepared: &ReadyTable) -> Result<Vec<Relation>> {
    let mut stale = Vec::new();
    for upstream in pulled_upstream(prepared)? {
        let table = upstream.table;
        if !is_current(&as_seen(upstream)?)? {
            stale.push(table);
        }
    }
    Ok(stale)
}

fn apply_pending(prepared: &ReadyTable, output: &ResultSet) -> Result<()> {
    if is_current(prepared)? {
        return Ok(());
    }
    let (Some(program), Some(changed)) = (&prepared.compiled.program, changed_sources(prepared)?) else {
        return Err(Error::NoPreview);
    };
    let stores = program.side_tables().filter_map(|(_, store)| Relation::find(&store.table)).collect();
    if !stale_upstream(prepared)?.is_empty()
        || !storage::has_key_indexes(&prepared.definition, program)
        || !catalog::are_visible(stores)?
    {
        return Err(Error::NoPreview);
    }
    prepared.run(Some(&changed), Some(output), |database| delta::refresh(program, database))
}

/// The tables in `stale` are read as their own live views would be.
fn run_query(prepared: &ReadyTable, stale: Vec<Relation>, output: &ResultSet) -> Result<()> {
    let upstream = stale.into_iter().map(|table| Ok((table, live_query(table)?)));
    let upstream: BTreeMap<Relation, Sql> = upstream.collect::<Result<_>>()?;
    prepared.run(None, Some(output), |database| {
        let query = prepared.as_rows(&query::substituted(&prepared.definition.sql, &upstream)?);
        delta::overwrite(database, &prepared.compiled.whole, &query)
    })
}
