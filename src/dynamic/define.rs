//! Creating, replacing, altering and forgetting dynamic tables.

use super::explain::advise_indexes;
use crate::capture;
use crate::catalog::definitions::{self, CompiledInfo, Definition, FailureState, Options, Progress, TableKind};
use crate::catalog::dependencies::{self, UpstreamScope};
use crate::catalog::refreshes::{self, Starter};
use crate::catalog::{self, authors, wakers};
use crate::error::{Error, Result};
use crate::options::{Initialize, RefreshMode, TargetLag};
use crate::pg::backend::identity::{self, Role};
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::pipeline::run::{Pipeline, check_owner, lock};
use crate::query::{self, Analysis};
use crate::refresh::compile::compile;
use crate::refresh::install::prepare;
use crate::refresh::maintain::wrong_kind;
use crate::refresh::reshape::reshape;
use crate::refresh::session::with_custom_settings;
use crate::refresh::storage;
use crate::sql::{QualifiedName, Sql};

pub struct NewDynamicTable {
    pub name: QualifiedName,
    /// `Query`, or `Dimension` where a builder wrote the query.
    pub kind: TableKind,
    pub options: Options,
    pub query: String,
    pub target_lag: TargetLag,
    pub mode: RefreshMode,
    pub initialize: Initialize,
    /// `None` keeps the condition of a table that is replaced, and `Some(None)` clears it.
    pub immutable_where: Option<Option<String>>,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

pub fn create(creation: NewDynamicTable) -> Result<Relation> {
    match existing(&creation.name, creation.kind, creation.or_replace, creation.if_not_exists)? {
        Existing::None => create_new(creation),
        Existing::Kept(table) => Ok(table),
        Existing::Replaced(old) => {
            let table = old.table;
            replace(*old, creation).map(|()| table)
        }
    }
}

/// What a `create_*` call is to do about a relation that has its name.
pub enum Existing {
    None,
    Kept(Relation),
    /// It is the caller's, of the right kind, and locked.
    Replaced(Box<Definition>),
}

pub fn existing(name: &QualifiedName, kind: TableKind, or_replace: bool, if_not_exists: bool) -> Result<Existing> {
    let call = match kind {
        TableKind::Query => "create_dynamic_table",
        TableKind::Snapshot => "create_snapshot",
        TableKind::History => "create_history",
        TableKind::Dimension => "create_dimension",
    };
    transaction::check_writable(call)?;
    let Some(table) = Relation::find(name) else { return Ok(Existing::None) };
    if !or_replace {
        return if if_not_exists { Ok(Existing::Kept(table)) } else { Err(Error::AlreadyExists(table.to_string())) };
    }
    check_owner(table, call)?;
    let old = lock(table)?;
    dependencies::forget_lost(table)?;
    authors::note(table)?;
    if old.kind == kind { Ok(Existing::Replaced(Box::new(old))) } else { Err(wrong_kind(&old, call)) }
}

pub fn refuse_cycle(table: Relation, analysis: &Analysis) -> Result<()> {
    for &source in &analysis.relations {
        if source == table || dependencies::upstream(source, UpstreamScope::All)?.contains(&table) {
            return Err(Error::Cycle(table.to_string()));
        }
    }
    Ok(())
}

/// Analyzes a query as its owner, and refuses it if it cannot have the mode that was asked for.
pub(super) fn checked(sql: &Sql, owner: Role, settings: &[String], mode: RefreshMode) -> Result<Analysis> {
    let analysis = owner.run(settings, || query::analyze(sql))?;
    match &analysis.plan {
        Err(unsupported) if mode == RefreshMode::Incremental => Err(Error::NotIncremental(unsupported.0.clone())),
        _ => Ok(analysis),
    }
}

fn create_new(creation: NewDynamicTable) -> Result<Relation> {
    let (sql, settings) = (query::define(&creation.query)?, identity::pinned_settings());
    let analysis = checked(&sql, Role::current(), &settings, creation.mode)?;
    let definition = Definition {
        table: storage::create_table(&creation.name, &analysis.columns)?,
        id: catalog::next_id()?,
        kind: creation.kind,
        options: creation.options,
        query: creation.query,
        sql,
        settings,
        target_lag: creation.target_lag,
        requested_mode: creation.mode,
        immutable_where: creation.immutable_where.flatten(),
        suspended: false,
        built: CompiledInfo::default(),
        progress: Progress::default(),
    };
    mention_full(definition.table, &analysis, creation.mode);
    start(definition, creation.initialize)
}

/// Mode `auto` would otherwise settle for recomputing without a word.
fn mention_full(table: Relation, analysis: &Analysis, mode: RefreshMode) {
    if let (Err(unsupported), RefreshMode::Auto) = (&analysis.plan, mode) {
        let detail = format!("It cannot be incremental, because {}.", unsupported.0);
        error::notice(format!("dynamic table {table} will be recomputed in full at each refresh"), detail);
    }
}

fn replace(mut old: Definition, creation: NewDynamicTable) -> Result<()> {
    let table = old.table;
    let sql = query::define(&creation.query)?;
    let mut settings = identity::pinned_settings();
    let analysis = checked(&sql, table.owner()?, &settings, creation.mode)?;
    if analysis.captured.is_none() {
        settings = with_custom_settings(table, &settings)?;
    }
    let immutable_where = creation.immutable_where.unwrap_or(old.immutable_where.clone());
    let is_same_query = sql == old.sql && settings == old.settings && table.columns().len() == analysis.columns.len();
    // Immutable rows cannot be computed again, so they outlive the query that made them.
    let keeps_rows =
        old.immutable_where.is_some() && immutable_where.is_some() && old.progress.data_timestamp.is_some();
    if is_same_query {
        old = caught_up_for(old, &immutable_where)?;
    } else if keeps_rows {
        // They get what is pending from the old query, unless that is being replaced because it fails.
        transaction::try_or_none(|| Pipeline::new(Starter::Call).run(table, false, |_| Ok(())))?;
        old = lock(table)?;
    }

    let mut definition = Definition {
        options: creation.options,
        query: creation.query,
        target_lag: creation.target_lag,
        immutable_where,
        ..old.clone()
    };
    if is_same_query {
        return set_options(definition, creation.mode);
    }
    refuse_cycle(table, &analysis)?;
    if !keeps_rows {
        old.immutable_where = None;
    }
    let has_old_values = transaction::in_subtransaction(|| reshape(&old, &analysis.columns)).map_err(|error| {
        let is_held_by_view = matches!(error, Error::Postgres(_)) && matches!(error.sqlstate(), "2BP01" | "0A000");
        let hint = "Keep the columns as they are and add new ones at the end, or drop what depends on them first.";
        if is_held_by_view { error.with_hint(hint) } else { error }
    })?;
    mention_full(table, &analysis, creation.mode);
    // Readers see the old rows until the first refresh. Rows that are neither old nor new must not be committed.
    let is_garbled = !has_old_values && old.progress.data_timestamp.is_some();
    let initialize = if keeps_rows || is_garbled { Initialize::OnCreate } else { creation.initialize };
    definition = Definition {
        sql,
        settings,
        requested_mode: creation.mode,
        built: CompiledInfo::default(),
        progress: if keeps_rows { definition.progress } else { Progress::default() },
        ..definition
    };
    start(definition, initialize).map(drop)
}

/// Refreshes a table that is about to get another condition, which would keep the pending changes from its rows.
fn caught_up_for(definition: Definition, immutable_where: &Option<String>) -> Result<Definition> {
    let freezes_rows = immutable_where.is_some() && *immutable_where != definition.immutable_where;
    if !freezes_rows || definition.progress.data_timestamp.is_none() {
        return Ok(definition);
    }
    Pipeline::new(Starter::Call).run(definition.table, false, |_| Ok(()))?;
    lock(definition.table)
}

/// Saves a definition and installs it. `OnCreate` refreshes it too.
pub fn start(mut definition: Definition, initialize: Initialize) -> Result<Relation> {
    let table = definition.table;
    authors::note(table)?;
    wakers::attach(table, definition.id)?;
    check_condition(&definition)?;
    let compiled = compile(&definition)?;
    if let (Some(reason), RefreshMode::Incremental) = (&compiled.built.full_reason, definition.requested_mode)
        && !definition.kind.keeps_history()
    {
        return Err(Error::NotIncremental(reason.clone()));
    }
    if compiled.analysis.captured.is_none() {
        definition.settings = with_custom_settings(table, &definition.settings)?;
    }
    definition.save()?;
    advise_indexes(&definition)?;
    // So that the tables upstream are locked before any source.
    dependencies::set(table, compile(&definition)?.analysis.relations.iter().copied().collect())?;
    match initialize {
        Initialize::OnCreate => Pipeline::new(Starter::Creation).run(table, false, |_| Ok(())).map(drop)?,
        Initialize::OnSchedule => prepare(definition).map(drop)?,
    }
    capture::narrow_logs_of(table).map(|()| table)
}

pub fn alter(
    table: Relation,
    target_lag: Option<TargetLag>,
    mode: Option<RefreshMode>,
    immutable_where: Option<Option<String>>,
) -> Result<()> {
    check_owner(table, "alter_dynamic_table")?;
    let mut definition = lock(table)?;
    if let Some(condition) = immutable_where.as_ref().filter(|_| !definition.kind.keeps_history()) {
        definition = caught_up_for(definition, condition)?;
    }
    definition.target_lag = target_lag.unwrap_or(definition.target_lag);
    if mode.is_none() && immutable_where.is_none() {
        return definition.save();
    }
    if definition.kind.keeps_history() {
        return Err(wrong_kind(&definition, "refresh_mode or immutable_where"));
    }
    definition.immutable_where = immutable_where.unwrap_or(definition.immutable_where);
    let mode = mode.unwrap_or(definition.requested_mode);
    set_options(definition, mode)
}

/// The stores follow at the next refresh, which finds another fingerprint if anything that matters changed.
fn set_options(mut definition: Definition, mode: RefreshMode) -> Result<()> {
    check_condition(&definition)?;
    definition.requested_mode = mode;
    definition.built.full_reason = compile(&definition)?.built.full_reason.clone();
    match &definition.built.full_reason {
        Some(reason) if mode == RefreshMode::Incremental => Err(Error::NotIncremental(reason.clone())),
        _ => definition.save(),
    }
}

/// A mistake in `immutable_where` is the caller's, and not a sign that the table is broken.
fn check_condition(definition: &Definition) -> Result<()> {
    let Some(text) = &definition.immutable_where else { return Ok(()) };
    if !dependencies::live_views(definition.table)?.is_empty() {
        return Err(Error::FrozenIsNotLive(definition.table.to_string()));
    }
    let check = || query::condition(definition.table, text, &query::analyze(&definition.sql)?.updated_at_columns);
    definition.table.owner()?.run(&definition.settings, check).map(drop)
}

pub fn suspend(table: Relation) -> Result<()> {
    check_owner(table, "suspend")?;
    Definition { suspended: true, ..lock(table)? }.save()
}

pub fn resume(table: Relation) -> Result<()> {
    check_owner(table, "resume")?;
    let mut definition = Definition { suspended: false, ..lock(table)? };
    let failure_state = &mut definition.progress.failure_state;
    *failure_state = FailureState { failures: 0, retry_at: Some(Timestamp::now()), ..failure_state.clone() };
    definition.save()
}

/// Removes all that was kept for a table that has been dropped.
pub fn forget(definition: &Definition) -> Result<()> {
    definitions::delete(definition.table)?;
    refreshes::delete(definition.table)?;
    authors::forget(definition.table)?;
    wakers::detach(definition.table)?;
    dependencies::set(definition.table, Vec::new())?;
    storage::drop_side_tables(definition.id)?;
    capture::forget_reader(definition.table)
}
