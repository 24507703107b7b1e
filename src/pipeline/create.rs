//! The `create_*` calls. Each looks for a table of that name, has its kind build a definition, and saves and fills it.

use super::alter::{caught_up, save_options};
use super::detach::record_committed;
use super::locks::{check_owner, lock};
use super::prepare::prepare;
use super::run::Pipeline;
use crate::capture;
use crate::catalog::definitions::{self, Definition, TableKind};
use crate::catalog::refreshes::Starter;
use crate::catalog::{authors, dependencies, wakers};
use crate::dynamic::{self, NewDynamicTable, Replaced, Replacement};
use crate::error::{Error, Result};
use crate::options::{Initialize, RefreshMode};
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::refresh::{backfill, compile, searches, surveyed, with_custom_settings, wrong_kind};
use crate::scd::snapshot::NewSnapshot;
use crate::scd::{NewDimension, NewHistory, dimension, history, snapshot};
use crate::sql::QualifiedName;

pub fn create_dynamic_table(creation: NewDynamicTable) -> Result<Relation> {
    let existing = existing(&creation.name, TableKind::Query, creation.or_replace, creation.if_not_exists)?;
    create_or_replace(creation, existing)
}

/// A dimension is a dynamic table with a generated query and one more index.
pub fn create_dimension(creation: NewDimension) -> Result<Relation> {
    let existing = existing(&creation.name, TableKind::Dimension, creation.or_replace, creation.if_not_exists)?;
    let old = match &existing {
        Existing::Kept(table) => return Ok(*table),
        Existing::None => None,
        Existing::Replaced(old) => Some(old.as_ref()),
    };
    let (dynamic_table, index) = dimension::define(creation, old)?;
    let table = create_or_replace(dynamic_table, existing)?;
    index.create_on(table)?;
    Ok(table)
}

pub fn create_snapshot(creation: NewSnapshot) -> Result<Relation> {
    if let Some(table) = snapshot::adoptable(&creation)? {
        return save_and_fill(snapshot::define(creation, Some(table), None)?, Initialize::OnCreate);
    }
    let definition = match existing(&creation.name, TableKind::Snapshot, creation.or_replace, creation.if_not_exists)? {
        Existing::Kept(table) => return Ok(table),
        Existing::None => snapshot::define(creation, None, None)?,
        Existing::Replaced(old) => snapshot::define(creation, Some(old.table), Some(*old))?,
    };
    save_and_fill(definition, Initialize::OnCreate)
}

pub fn create_history(creation: NewHistory) -> Result<Relation> {
    let old = match existing(&creation.name, TableKind::History, creation.or_replace, creation.if_not_exists)? {
        Existing::Kept(table) => return Ok(table),
        Existing::None => None,
        Existing::Replaced(old) => {
            // The pending states are recorded by the options under which they were committed. A history that
            // cannot do so is being mended, and records them by the new ones.
            transaction::try_or_none(|| record_committed(old.table))?;
            Some(definitions::get(old.table)?)
        }
    };
    save_and_fill(history::define(creation, old)?, Initialize::OnCreate)
}

/// What a `create_*` call is to do about a relation that has its name.
enum Existing {
    None,
    Kept(Relation),
    /// The table is the caller's, of the right kind, and locked.
    Replaced(Box<Definition>),
}

fn existing(name: &QualifiedName, kind: TableKind, or_replace: bool, if_not_exists: bool) -> Result<Existing> {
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
    if old.kind != kind {
        return Err(wrong_kind(&old, call));
    }
    dependencies::forget_lost(table)?;
    authors::note(table)?;
    Ok(Existing::Replaced(Box::new(old)))
}

fn create_or_replace(creation: NewDynamicTable, existing: Existing) -> Result<Relation> {
    match existing {
        Existing::Kept(table) => Ok(table),
        Existing::None => {
            let (initialize, archive) = (creation.initialize, creation.backfill_from);
            save_and_fill_from(dynamic::define(creation)?, initialize, archive)
        }
        Existing::Replaced(old) => replace(*old, creation),
    }
}

fn replace(old: Definition, creation: NewDynamicTable) -> Result<Relation> {
    let table = old.table;
    let archive = creation.backfill_from;
    let replacement = Replacement::new(&old, creation)?;
    let catch_up = replacement.catch_up(&old);
    match replacement.apply(caught_up(old, catch_up)?)? {
        Replaced::Query(definition, initialize) => save_and_fill_from(definition, initialize, archive),
        Replaced::Options(definition) => {
            save_options(definition, catch_up)?;
            if let Some(archive) = archive {
                backfill(&mut lock(table)?, archive)?;
            }
            Ok(table)
        }
    }
}

/// Saves a definition of any kind, and installs the table. `OnCreate` refreshes it too.
pub(super) fn save_and_fill(definition: Definition, initialize: Initialize) -> Result<Relation> {
    save_and_fill_from(definition, initialize, None)
}

/// As [`save_and_fill`]. The immutable rows of an `archive` are copied first, whatever `initialize` says.
fn save_and_fill_from(
    mut definition: Definition,
    initialize: Initialize,
    archive: Option<Relation>,
) -> Result<Relation> {
    let table = definition.table;
    authors::note(table)?;
    wakers::attach(table, definition.id)?;
    dynamic::check_condition(&definition)?;
    let compiled = surveyed(&definition, compile(&definition)?)?;
    dynamic::mention_unfit_shards(&definition, &compiled);
    if let Some(reason) = &compiled.info.full_reason
        && definition.requested_mode == RefreshMode::Incremental
        && !definition.kind.keeps_history()
    {
        return Err(Error::NotIncremental(reason.clone()));
    }
    if compiled.analysis.captured.is_none() {
        definition.settings = with_custom_settings(table, &definition.settings)?;
    }
    definition.save()?;
    let former_sources = dependencies::sources_of(table)?;
    // With the dependencies known, the pipeline locks the tables upstream before any source.
    dependencies::set(table, compile(&definition)?.sources())?;
    if let Some(archive) = archive {
        backfill(&mut definition, archive)?;
    }
    match initialize {
        Initialize::OnCreate => {
            Pipeline::new(Starter::Creation).refresh(table)?;
        }
        Initialize::OnSchedule => {
            prepare(definition)?;
        }
    }
    capture::narrow_logs_of(table)?;
    for indexed in former_sources.into_iter().chain([table]) {
        searches::review_indexes_at_commit(indexed)?;
    }
    Ok(table)
}
