//! Builds the definition of a new or a replaced dynamic table. `pipeline/` saves it, and fills the table.

use super::expectations::refuse_unfit_table;
use crate::catalog::builder_options::Options;
use crate::catalog::definitions::{CompiledInfo, Definition, Progress, TableKind};
use crate::catalog::{self, dependencies};
use crate::error::{Error, Result};
use crate::options::{Initialize, RefreshMode, TargetLag};
use crate::pg::backend::identity::{self, Role};
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::query::{self, Analysis, OutputColumn};
use crate::refresh::expectations::conditions;
use crate::refresh::{self, Compiled, reshape, storage, with_custom_settings};
use crate::sql::{QualifiedName, Sql, sql};

/// The arguments of `create_dynamic_table`.
pub struct NewDynamicTable {
    pub name: QualifiedName,
    /// `Query`, or `Dimension` where a builder wrote the query.
    pub kind: TableKind,
    /// The id for a new table, if its query names that id.
    pub id: Option<i32>,
    pub options: Options,
    pub query: String,
    pub target_lag: TargetLag,
    pub mode: RefreshMode,
    pub initialize: Initialize,
    /// `None` keeps the condition of a table that is replaced, and `Some(None)` clears it.
    pub immutable_where: Option<Option<String>>,
    pub backfill_from: Option<Relation>,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

impl NewDynamicTable {
    /// The arguments for a hidden table, which only its holder refreshes.
    pub fn hidden(name: QualifiedName, query: String) -> Self {
        Self {
            name,
            kind: TableKind::Query,
            id: None,
            options: Options::None,
            query,
            target_lag: TargetLag::Manual,
            mode: RefreshMode::Auto,
            initialize: Initialize::OnSchedule,
            immutable_where: None,
            backfill_from: None,
            or_replace: false,
            if_not_exists: false,
        }
    }
}

/// Creates the empty table, and gives its definition.
pub fn define(creation: NewDynamicTable) -> Result<Definition> {
    define_for(Role::current(), creation, storage::create_table)
}

/// As [`define`], for a hidden table. The current role must have the rights of `owner`.
pub fn define_hidden(query: String, owner: Role) -> Result<Definition> {
    let id = catalog::next_id()?;
    let creation = NewDynamicTable { id: Some(id), ..NewDynamicTable::hidden(QualifiedName::hidden(id), query) };
    define_for(owner, creation, |name, columns| create_hidden_table(name, columns, owner))
}

/// The owner may not create tables in freshet's schema, so the extension's owner does, and hands the table over.
fn create_hidden_table(name: &QualifiedName, columns: &[OutputColumn], owner: Role) -> Result<Relation> {
    let columns = Sql::list(columns.iter().map(storage::declared));
    catalog::execute(&sql!("CREATE TABLE {name} ({columns}) USING heap", name, columns))?;
    let table = Relation::get(name)?;
    catalog::make_private(table)?;
    catalog::refuse_writes_to(table)?;
    catalog::execute(&sql!("ALTER TABLE {name} OWNER TO {owner}, REPLICA IDENTITY FULL", name, owner = owner.name()))?;
    Ok(table)
}

fn define_for(
    owner: Role,
    creation: NewDynamicTable,
    create_table: impl FnOnce(&QualifiedName, &[OutputColumn]) -> Result<Relation>,
) -> Result<Definition> {
    let sql = query::define(&creation.query)?;
    let settings = identity::pinned_settings();
    let analysis = checked(&sql, owner, &settings, creation.mode)?;
    let definition = Definition {
        table: create_table(&creation.name, &analysis.columns)?,
        id: creation.id.map_or_else(catalog::next_id, Ok)?,
        kind: creation.kind,
        options: creation.options,
        query: creation.query,
        sql,
        settings,
        target_lag: creation.target_lag,
        requested_mode: creation.mode,
        immutable_where: creation.immutable_where.flatten(),
        expectations: Vec::new(),
        suspended: false,
        compiled_info: CompiledInfo::default(),
        progress: Progress::default(),
    };
    mention_full_refreshes(definition.table, &analysis, creation.mode);
    Ok(definition)
}

/// A call with `or_replace` whose query has been checked, and that has changed nothing yet.
pub struct Replacement {
    creation: NewDynamicTable,
    sql: Sql,
    settings: Vec<String>,
    analysis: Analysis,
    immutable_where: Option<String>,
    is_same_query: bool,
    /// Immutable rows cannot be computed again, so they outlive the query that made them.
    keeps_immutable_rows: bool,
}

/// Whether a table is to be refreshed under its old definition before it gets a new one.
#[derive(Clone, Copy, PartialEq)]
pub enum CatchUp {
    Unneeded,
    /// A failure is ignored, because the old query may be replaced for the very reason that it fails.
    IfPossible,
    Required,
}

impl CatchUp {
    /// A new condition would keep the pending changes from the rows that it freezes.
    pub fn for_condition(definition: &Definition, immutable_where: &Option<String>) -> Self {
        let freezes_rows = immutable_where.is_some() && *immutable_where != definition.immutable_where;
        if freezes_rows && definition.progress.has_rows() { Self::Required } else { Self::Unneeded }
    }
}

/// The definition that a replacement gives.
pub enum Replaced {
    /// The query is the same, so the stored rows still fit.
    Options(Definition),
    /// The table has the new query's columns, and is to be installed and filled.
    Query(Definition, Initialize),
}

impl Replacement {
    pub fn new(old: &Definition, creation: NewDynamicTable) -> Result<Self> {
        let table = old.table;
        let sql = query::define(&creation.query)?;
        let mut settings = identity::pinned_settings();
        let analysis = checked(&sql, table.owner()?, &settings, creation.mode)?;
        if analysis.captured.is_none() {
            settings = with_custom_settings(table, &settings)?;
        }
        let immutable_where = creation.immutable_where.clone().unwrap_or_else(|| old.immutable_where.clone());
        let keeps_immutable_rows = old.has_immutable_rows() && immutable_where.is_some();
        // The archive's rows take the place of those that the table has computed, so it starts anew.
        let is_first_backfill = creation.backfill_from.is_some() && !keeps_immutable_rows;
        let is_same_query = sql == old.sql
            && settings == old.settings
            && table.columns().len() == analysis.columns.len()
            && !is_first_backfill;
        Ok(Self { creation, sql, settings, analysis, immutable_where, is_same_query, keeps_immutable_rows })
    }

    /// Immutable rows get what is pending from the old query, because no later refresh will change them.
    pub fn catch_up(&self, old: &Definition) -> CatchUp {
        if self.is_same_query {
            CatchUp::for_condition(old, &self.immutable_where)
        } else if self.keeps_immutable_rows {
            CatchUp::IfPossible
        } else {
            CatchUp::Unneeded
        }
    }

    /// Gives the table the columns of the new query. `old` is the definition after [`Self::catch_up`].
    pub fn apply(self, mut old: Definition) -> Result<Replaced> {
        let mut definition = Definition {
            options: self.creation.options,
            query: self.creation.query,
            target_lag: self.creation.target_lag,
            requested_mode: self.creation.mode,
            immutable_where: self.immutable_where,
            ..old.clone()
        };
        if self.is_same_query {
            return Ok(Replaced::Options(definition));
        }
        refresh::refuse_cycle(old.table, &self.analysis)?;
        if !self.keeps_immutable_rows {
            old.immutable_where = None;
            definition.progress = Progress::default();
        }
        let has_old_values =
            transaction::in_subtransaction(|| reshape(&old, &self.analysis.columns)).map_err(hint_at_dependents)?;
        mention_full_refreshes(old.table, &self.analysis, self.creation.mode);
        definition.sql = self.sql;
        definition.settings = self.settings;
        definition.compiled_info = CompiledInfo::default();
        conditions::fit_new_query(&mut definition)?;

        // Readers see the old rows until the first refresh. Rows that are neither old nor new must not be committed.
        let is_garbled = !has_old_values && old.progress.has_rows();
        let must_refresh_now = self.keeps_immutable_rows || is_garbled;
        let initialize = if must_refresh_now { Initialize::OnCreate } else { self.creation.initialize };
        Ok(Replaced::Query(definition, initialize))
    }
}

/// PostgreSQL refuses to drop or retype a column that a view reads.
fn hint_at_dependents(error: Error) -> Error {
    if matches!(error, Error::Postgres(_)) && matches!(error.sqlstate(), "2BP01" | "0A000") {
        error.with_hint("Keep the columns as they are and add new ones at the end, or drop what depends on them first.")
    } else {
        error
    }
}

/// Analyzes a query as its owner, and refuses it if it cannot have the mode that was asked for.
pub(super) fn checked(sql: &Sql, owner: Role, settings: &[String], mode: RefreshMode) -> Result<Analysis> {
    let analysis = owner.run(settings, || query::analyze(sql))?;
    match &analysis.plan {
        Err(unsupported) if mode == RefreshMode::Incremental => Err(Error::NotIncremental(unsupported.0.clone())),
        _ => Ok(analysis),
    }
}

/// Mode `auto` would otherwise settle for recomputing without a word.
pub(super) fn mention_full_refreshes(table: Relation, analysis: &Analysis, mode: RefreshMode) {
    if let (Err(unsupported), RefreshMode::Auto) = (&analysis.plan, mode)
        && !table.is_hidden()
    {
        let detail = format!("It cannot be incremental, because {}.", unsupported.0);
        error::notice(format!("dynamic table {table} will be recomputed in full at each refresh"), detail);
    }
}

/// The shards are asked only after the query has been checked.
pub fn mention_unfit_shards(definition: &Definition, compiled: &Compiled) {
    if compiled.analysis.sharded.is_some() {
        mention_full_refreshes(definition.table, &compiled.analysis, definition.requested_mode);
    }
}

/// Checks and saves a definition with another mode or condition. The state tables follow at the next refresh, which
/// finds another fingerprint if anything that matters has changed.
pub fn save_options(mut definition: Definition) -> Result<()> {
    check_condition(&definition)?;
    let mut compiled = refresh::compile(&definition)?;
    if definition.requested_mode == RefreshMode::Incremental && definition.compiled_info.full_reason.is_some() {
        compiled = refresh::surveyed(&definition, compiled)?;
    }
    definition.compiled_info.full_reason = compiled.info.full_reason.clone();
    match (&definition.compiled_info.full_reason, definition.requested_mode) {
        (Some(reason), RefreshMode::Incremental) => Err(Error::NotIncremental(reason.clone())),
        _ => definition.save(),
    }
}

/// A mistake in `immutable_where` is the caller's. Compiling would take it for a sign that the table is broken.
pub fn check_condition(definition: &Definition) -> Result<()> {
    refuse_unfit_table(definition)?;
    let Some(text) = &definition.immutable_where else { return Ok(()) };
    if !dependencies::live_views(definition.table)?.is_empty() {
        return Err(Error::LiveCannotFreeze(definition.table.to_string()));
    }
    refresh::as_owner(definition, || {
        let analysis = query::analyze(&definition.sql)?;
        query::condition(definition.table, text, &analysis.updated_at_columns)?;
        conditions::refuse_other_inputs(definition, &analysis.updated_at_columns)
    })
}
