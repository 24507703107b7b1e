//! The snapshot's table: the columns that it has besides the source's, and its index. All this runs as its owner.

use super::{bounds, source};
use crate::catalog::builder_options::{SnapshotOptions, Versions};
use crate::error::{Error, Result};
use crate::pg::backend::{identity, spi};
use crate::pg::relation::{Column, Relation};
use crate::pg::transaction;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::query::Statement;
use crate::refresh::altering;
use crate::rows::workspace;
use crate::scd::columns::{self, type_of};
use crate::scd::interference;
use crate::scd::scale::Scale;
use crate::scd::version_index::VersionIndex;
use crate::sql::{QualifiedName, Sql, sql};

/// PostgreSQL refuses an index on a function that is not `IMMUTABLE` with this SQLSTATE.
const INVALID_OBJECT_DEFINITION: &str = "42P17";

/// Creates the table with the types that dbt's `CREATE TABLE AS` gives, but without domains.
pub fn create(name: &QualifiedName, rows: &Sql, options: &SnapshotOptions) -> Result<Relation> {
    let own_values = sql!(
        "SELECT ''::text, {updated_at}, {updated_at}, {end}, ''::text FROM ({rows}) AS source",
        updated_at = options.updated_at,
        end = bounds::open_end_like(&options.updated_at, options.versions.valid_to_current.as_ref()),
        rows
    );
    let own_types = Statement::parse(own_values.as_str())?.columns();
    let mut all = Statement::parse(rows.as_str())?.columns();
    all.extend(options.own_columns().into_iter().zip(own_types).map(|(name, like)| like.named(name)));
    let columns = Sql::list(all.iter().map(columns::declared));
    spi::execute(&sql!("CREATE TABLE {name} ({columns}); ALTER TABLE {name} REPLICA IDENTITY FULL", name, columns))?;
    Relation::get(name)
}

/// Makes a table that may have versions already fit the options. `before` are the options that it was written by.
pub fn fit(table: Relation, options: &SnapshotOptions, before: Option<&SnapshotOptions>) -> Result<()> {
    if let Some(column) = &options.versions.is_deleted
        && type_of(table, column).is_none()
    {
        let statement = sql!(
            "ALTER TABLE {name} ADD {column} text DEFAULT 'False'; ALTER TABLE {name} ALTER {column} DROP DEFAULT",
            name = table.name()?,
            column = Sql::name(column)
        );
        altering::changing_columns(table, || spi::execute(&statement))?;
    }
    if let Some(missing) = options.own_columns().into_iter().find(|column| type_of(table, column).is_none()) {
        return Err(Error::NotSnapshot { table: table.to_string(), why: format!("it has no column {missing}") });
    }
    if let Some(before) = before
        && before.versions.valid_to_current != options.versions.valid_to_current
    {
        identity::unforced_on(table, || change_open_end(table, &before.versions, &options.versions))?;
    }
    Ok(())
}

fn change_open_end(table: Relation, before: &Versions, after: &Versions) -> Result<()> {
    let name = table.name()?;
    let valid_to = Sql::name(&after.valid_to);
    let end = bounds::open_end_after(after, &Sql::name(&after.valid_from));
    let is_outdated =
        sql!("{was_open} AND {valid_to} IS DISTINCT FROM {end}", was_open = bounds::is_open(before), valid_to, end);
    spi::execute(&sql!("UPDATE {name} SET {valid_to} = {end} WHERE {is_outdated}", name, valid_to, end, is_outdated))?;
    let left = sql!("SELECT FROM {name} WHERE {is_outdated} LIMIT 1", name, is_outdated);
    snapshot::with(SnapshotKind::Latest, || {
        workspace::with(None, |workspace| interference::refuse(table, workspace, &left))
    })
}

/// The columns for `updated_at` that may not hold its values, each with the type that `updated_at` has now.
/// Left as they are, they would make an unchanged `updated_at` look later than the one that they hold.
pub fn coarse_moments(table: Relation, options: &SnapshotOptions, rows: &Sql) -> Result<Vec<Column>> {
    let updated_at = source::column_for(&options.updated_at, rows)?;
    let wanted = Scale::of(&updated_at.without_domains().declared_type());
    let mut coarse = Vec::new();
    for name in options.moment_columns() {
        let Some(of) = type_of(table, name) else { continue };
        let may_be_coarse = match (Scale::of(&of), wanted) {
            (Scale::Time(step), Scale::Time(wanted_step)) => step > wanted_step,
            (own, _) => own == wanted,
        };
        if may_be_coarse {
            coarse.push(updated_at.named(name));
        }
    }
    Ok(coarse)
}

/// Takes any limit on their length off the columns for an `updated_at` that is text.
pub fn lengthen_moments(table: Relation, options: &SnapshotOptions) -> Result<()> {
    let text = Statement::parse("SELECT NULL::text")?.columns();
    columns::widen(table, &options.moment_columns().map(|name| text[0].named(name)))
}

fn index_name(table: Relation, id: i32) -> Result<QualifiedName> {
    Ok(QualifiedName::new(&table.name()?.schema, format!("freshet_{id}_versions")))
}

/// Creates the index by which a run and an as-of join find a key's versions, if it is missing. False if
/// the key depends on settings, so that no index can hold it.
pub fn ensure_index(table: Relation, id: i32, versions: &Versions) -> Result<bool> {
    let index = index_name(table, id)?;
    if Relation::find(&index).is_some() {
        return Ok(true);
    }
    let statement = sql!(
        "CREATE INDEX {index} ON {table} ({key}, {valid_from})",
        index = Sql::name(&index.name),
        table = table.name()?,
        key = Sql::list(&versions.key),
        valid_from = Sql::name(&versions.valid_from)
    );
    let index = VersionIndex { table, id, key: versions.key.clone() };
    match transaction::in_subtransaction(|| index.create(&statement)) {
        Ok(()) => Ok(true),
        Err(error) if error.sqlstate() == INVALID_OBJECT_DEFINITION => Ok(false),
        Err(error) => Err(error),
    }
}

pub fn drop_index(table: Relation, id: i32) -> Result<()> {
    VersionIndex { table, id, key: Vec::new() }.drop_hash_index()?;
    let index = index_name(table, id)?;
    if Relation::find(&index).is_some() {
        altering::dropping_indexes(table, || spi::execute(&sql!("DROP INDEX {index}", index)))?;
    }
    Ok(())
}
