//! Creating, replacing, altering and forgetting dynamic tables.

use super::compile::compile;
use super::install::prepare;
use super::pipeline::{Pipeline, check_owner, lock};
use super::storage;
use crate::analyze::{self, Analysis};
use crate::base::error::{Error, Result};
use crate::base::options::{Initialize, RefreshMode, TargetLag};
use crate::base::sql::{QualifiedName, Sql};
use crate::capture;
use crate::catalog;
use crate::catalog::definitions::{self, Built, Definition, Progress, Trouble};
use crate::catalog::dependencies::{self, Reach};
use crate::catalog::history::{self, Starter};
use crate::pg::identity::{self, Role};
use crate::pg::relation::Relation;
use crate::pg::time::Timestamp;
use crate::pg::transaction;

pub struct Creation {
    pub name: QualifiedName,
    pub query: String,
    pub target_lag: TargetLag,
    pub mode: RefreshMode,
    pub initialize: Initialize,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

pub fn create(creation: Creation) -> Result<Relation> {
    if transaction::is_read_only() {
        return Err(Error::ReadOnly("create_dynamic_table"));
    }
    let Some(table) = Relation::find(&creation.name) else { return create_new(creation) };
    if creation.or_replace {
        replace(table, creation)?;
    } else if !creation.if_not_exists {
        return Err(Error::AlreadyExists(table.to_string()));
    }
    Ok(table)
}

/// Analyzes a query as its owner, and refuses it if it cannot have the mode that was asked for.
pub(super) fn checked(sql: &Sql, owner: Role, settings: &[String], mode: RefreshMode) -> Result<Analysis> {
    let analysis = owner.run(settings, || analyze::analyze(sql))?;
    match &analysis.plan {
        Err(unsupported) if mode == RefreshMode::Incremental => Err(Error::NotIncremental(unsupported.0.clone())),
        _ => Ok(analysis),
    }
}

fn create_new(creation: Creation) -> Result<Relation> {
    let (sql, settings) = (analyze::define(&creation.query)?, identity::pinned_settings());
    let analysis = checked(&sql, Role::current(), &settings, creation.mode)?;
    let definition = Definition {
        table: storage::create_table(&creation.name, &analysis.columns)?,
        id: catalog::next_id()?,
        query: creation.query,
        sql,
        settings,
        target_lag: creation.target_lag,
        requested_mode: creation.mode,
        immutable_where: None,
        suspended: false,
        built: Built::default(),
        progress: Progress::default(),
    };
    start(definition, creation.initialize)
}

fn replace(table: Relation, creation: Creation) -> Result<()> {
    check_owner(table, "create_dynamic_table")?;
    let old = lock(table)?;
    let (sql, settings) = (analyze::define(&creation.query)?, identity::pinned_settings());
    let mut definition = Definition { query: creation.query, target_lag: creation.target_lag, ..old };
    if sql == definition.sql && table.columns().len() == compile(&definition)?.analysis.columns.len() {
        return set_mode(definition, creation.mode);
    }
    let analysis = checked(&sql, table.owner()?, &settings, creation.mode)?;
    for &source in &analysis.relations {
        if source == table || dependencies::upstream(source, Reach::All)?.contains(&table) {
            return Err(Error::Cycle(table.to_string()));
        }
    }
    storage::reshape(table, &analysis.columns)?;
    if creation.initialize == Initialize::OnSchedule {
        storage::clear(table)?;
    }
    definition = Definition {
        sql,
        settings,
        requested_mode: creation.mode,
        built: Built::default(),
        progress: Progress::default(),
        ..definition
    };
    start(definition, creation.initialize).map(drop)
}

fn start(definition: Definition, initialize: Initialize) -> Result<Relation> {
    let table = definition.table;
    definition.save()?;
    match initialize {
        Initialize::OnCreate => Pipeline::new(Starter::Creation).run(table, false, |_| Ok(())).map(drop)?,
        Initialize::OnSchedule => prepare(definition).map(drop)?,
    }
    Ok(table)
}

pub fn alter(table: Relation, target_lag: Option<TargetLag>, mode: Option<RefreshMode>) -> Result<()> {
    check_owner(table, "alter_dynamic_table")?;
    let mut definition = lock(table)?;
    definition.target_lag = target_lag.unwrap_or(definition.target_lag);
    match mode {
        Some(mode) => set_mode(definition, mode),
        None => definition.save(),
    }
}

/// The stores follow at the next refresh, which finds another fingerprint if the mode in effect changed.
fn set_mode(mut definition: Definition, mode: RefreshMode) -> Result<()> {
    definition.requested_mode = mode;
    definition.built.full_reason = compile(&definition)?.built.full_reason.clone();
    match &definition.built.full_reason {
        Some(reason) if mode == RefreshMode::Incremental => Err(Error::NotIncremental(reason.clone())),
        _ => definition.save(),
    }
}

pub fn suspend(table: Relation) -> Result<()> {
    check_owner(table, "suspend")?;
    Definition { suspended: true, ..lock(table)? }.save()
}

pub fn resume(table: Relation) -> Result<()> {
    check_owner(table, "resume")?;
    let mut definition = Definition { suspended: false, ..lock(table)? };
    let trouble = &mut definition.progress.trouble;
    *trouble = Trouble { failures: 0, retry_at: Some(Timestamp::now()), ..trouble.clone() };
    definition.save()
}

/// Removes all that was kept for a table that has been dropped.
pub fn forget(definition: &Definition) -> Result<()> {
    definitions::delete(definition.table)?;
    history::delete(definition.table)?;
    dependencies::set(definition.table, Vec::new())?;
    storage::drop_side_tables(definition.id)?;
    capture::forget_reader(definition.table)
}
