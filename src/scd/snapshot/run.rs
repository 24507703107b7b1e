//! One run of a snapshot, after the engine has brought the source's rows up to date.

use super::rules::{HardDeletes, Rules};
use super::statements::Statements;
use super::{source, table};
use crate::error::{Error, KeyFault, Result};
use crate::pg::backend::{identity, spi};
use crate::pg::relation::Relation;
use crate::pg::transaction::snapshot;
use crate::refresh::ReadyTable;
use crate::rows::workspace::Workspace;
use crate::rows::writer::RowCounts;
use crate::scd::scale::Scale;
use crate::scd::version_index::VersionIndex;
use crate::scd::{columns, interference};
use crate::sql::{QualifiedName, Sql, sql};

/// `changed` is a query for the source's rows that came or went. Without it, every key is compared.
pub fn record(prepared: &ReadyTable, workspace: &mut Workspace, changed: Option<&Sql>) -> Result<RowCounts> {
    identity::unforced_on(prepared.definition.table, || compare_and_write(prepared, workspace, changed))
}

fn compare_and_write(prepared: &ReadyTable, workspace: &mut Workspace, changed: Option<&Sql>) -> Result<RowCounts> {
    let (definition, outputs) = (&prepared.definition, &prepared.compiled.analysis.columns);
    let (table, store, rules) = (definition.table, definition.result_table()?, Rules::of(&definition.options)?);
    let (source, key) = (source::columns(outputs), source::stored_key(&rules.versions.key, outputs));
    let has_new_columns =
        changed.is_none() && columns::add_missing(table, &source::stored_columns(Relation::get(&store)?))?;
    if prepared.reinstalled.is_some() {
        index_store(&store, definition.id, &key)?;
    }
    snapshot::see_own_writes();
    let statements_now =
        || Statements::new(table, store.clone(), &rules, source.clone(), key.clone(), changed.is_some());
    let mut statements = statements_now()?;
    if let Some(changed) = changed {
        workspace.add("changed_keys", workspace.query(&statements.keys_of(changed))?)?;
    }
    refuse_null_keys(table, workspace, &statements, &rules)?;
    let mut written = RowCounts::default();
    if workspace.add("steps", workspace.query(&statements.steps(has_new_columns))?)? > 0 {
        refuse_faults(table, workspace, &statements, &[KeyFault::Repeated, KeyFault::Undated, KeyFault::SeveralOpen])?;
        if workspace.query(&statements.key_with(KeyFault::TooEarly))?.count() > 0 {
            make_room(table, workspace, &statements, &rules)?;
            statements = statements_now()?;
            workspace.add("steps", workspace.query(&statements.steps(has_new_columns))?)?;
            refuse_faults(table, workspace, &statements, &[KeyFault::TooEarly])?;
        }
        written = write(workspace, &statements, &rules)?;
        interference::refuse(table, workspace, &statements.misfits())?;
    }
    if prepared.reinstalled.is_some() {
        table::ensure_index(table, definition.id, &rules)?;
        spi::execute(&sql!("ANALYZE {table}", table = table.name()?))?;
    }
    Ok(written)
}

/// The engine has made this index already where it found the same key.
fn index_store(store: &QualifiedName, id: i32, key: &[Sql]) -> Result<()> {
    let is_on_key = |columns: &[Option<String>]| {
        columns.len() == key.len()
            && columns.iter().all(|it| it.as_ref().is_some_and(|it| key.contains(&Sql::name(it))))
    };
    if !Relation::find(store).is_some_and(|it| it.indexes().iter().any(|index| is_on_key(&index.columns))) {
        let index = VersionIndex { table: Relation::get(store)?, id, key: key.to_vec() };
        index.create(&sql!("CREATE INDEX ON {store} ({key})", store, key = Sql::list(key)))?;
    }
    spi::execute(&sql!("ANALYZE {store}", store))
}

fn refuse_null_keys(table: Relation, workspace: &Workspace, statements: &Statements, rules: &Rules) -> Result<()> {
    let part = workspace.query(&statements.null_key())?.first_text()?;
    match part.and_then(|part| rules.versions.key.get(part.parse::<usize>().ok()?)) {
        Some(part) => Err(Error::NullKey { table: table.to_string(), part: part.as_str().replace('\n', "") }),
        None => Ok(()),
    }
}

/// For a key whose last version has no value after its start: that is `infinity`, or a text that fills its column.
fn make_room(table: Relation, workspace: &Workspace, statements: &Statements, rules: &Rules) -> Result<()> {
    match statements.scale() {
        Scale::Time(_) => workspace.execute(&statements.redate_infinite()).map(drop),
        Scale::Text => table::lengthen_moments(table, rules),
        Scale::Number | Scale::Other => Ok(()),
    }
}

fn refuse_faults(table: Relation, workspace: &Workspace, statements: &Statements, faults: &[KeyFault]) -> Result<()> {
    for &fault in faults {
        if let Some(key) = workspace.query(&statements.key_with(fault))?.first_text()? {
            return Err(Error::Unrecordable { table: table.to_string(), key, fault });
        }
    }
    Ok(())
}

/// Versions are closed first, so that a unique index on the open ones holds throughout.
fn write(workspace: &mut Workspace, statements: &Statements, rules: &Rules) -> Result<RowCounts> {
    let records_deletes = rules.hard_deletes == HardDeletes::NewRecord;
    if records_deletes {
        workspace.add("deleted_versions", workspace.query(&statements.deleted_versions())?)?;
    }
    let closed = workspace.execute(&statements.close())?;
    let mut added = workspace.execute(&statements.add_versions())?;
    if records_deletes {
        added += workspace.execute(&statements.add_deletes())?;
    }
    Ok(RowCounts { inserted: added + closed, deleted: closed })
}
