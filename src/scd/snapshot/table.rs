//! The snapshot's table: the columns that it has beside the source's, and its index. All this runs as its owner.

use super::rules::Rules;
use crate::error::{Error, Result};
use crate::pg::backend::{identity, spi};
use crate::pg::relation::{Column, Relation};
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self};
use crate::query::Statement;
use crate::rows::workspace;
use crate::scd::columns::{self, declared};
use crate::scd::interference;
use crate::scd::scale::Scale;
use crate::scd::version_index::VersionIndex;
use crate::sql::{QualifiedName, Sql, Type, sql};

pub fn type_of(table: Relation, name: &str) -> Option<Type> {
    table.columns().iter().find(|column| column.name == name).map(|column| column.declared_type())
}

/// An expression of the type that dbt gives `dbt_valid_to`. The planner takes a NULL out of dbt's `coalesce`, so
/// without an open end the precision of `updated_at` stays.
pub fn open_end_like(updated_at: &Sql, end: Option<&Sql>) -> Sql {
    let null = sql!("nullif({updated_at}, {updated_at})", updated_at);
    match end {
        Some(end) => sql!("coalesce({null}, {end})", null, end),
        None => null,
    }
}

/// With the types that dbt's `CREATE TABLE AS` gives, but for domains.
pub fn create_table(name: &QualifiedName, rows: &Sql, rules: &Rules) -> Result<Relation> {
    let query = sql!(
        "SELECT ''::text, {at}, {at}, {end}, ''::text FROM ({rows}) AS source",
        at = rules.updated_at,
        end = open_end_like(&rules.updated_at, rules.versions.valid_to_current.as_ref()),
        rows
    );
    let types = Statement::parse(query.as_str())?.columns();
    let own = rules.own_columns().into_iter().zip(types).map(|(name, like)| like.named(name));
    let columns = Statement::parse(rows.as_str())?.columns().into_iter().chain(own).map(|column| declared(&column));
    spi::execute(&sql!(
        "CREATE TABLE {name} ({columns}); ALTER TABLE {name} REPLICA IDENTITY FULL",
        name,
        columns = Sql::list(columns)
    ))?;
    Relation::get(name)
}

/// Makes a table that has versions already fit the rules. `before` are those that it was written by.
pub fn carry_on(table: Relation, rules: &Rules, before: Option<&Rules>) -> Result<()> {
    let name = table.name()?;
    if let Some(column) = rules.versions.is_deleted.as_ref().filter(|it| type_of(table, it).is_none()) {
        spi::execute(&sql!(
            "ALTER TABLE {name} ADD {column} text DEFAULT 'False'; ALTER TABLE {name} ALTER {column} DROP DEFAULT",
            name,
            column = Sql::name(column)
        ))?;
    }
    if let Some(missing) = rules.own_columns().into_iter().find(|it| type_of(table, it).is_none()) {
        return Err(Error::NotSnapshot { table: table.to_string(), why: format!("it has no column {missing}") });
    }
    match before.filter(|old| old.versions.valid_to_current != rules.versions.valid_to_current) {
        Some(before) => identity::unforced_on(table, || change_open_end(table, rules, before)),
        None => Ok(()),
    }
}

fn change_open_end(table: Relation, rules: &Rules, before: &Rules) -> Result<()> {
    let name = table.name()?;
    let valid_to = Sql::name(&rules.versions.valid_to);
    let end = rules.open_end_after(&Sql::name(&rules.versions.valid_from));
    let is_outdated =
        sql!("{was_open} AND {valid_to} IS DISTINCT FROM {end}", was_open = before.is_open(), valid_to, end);
    spi::execute(&sql!("UPDATE {name} SET {valid_to} = {end} WHERE {is_outdated}", name, valid_to, end, is_outdated))?;
    let left = sql!("SELECT FROM {name} WHERE {is_outdated} LIMIT 1", name, is_outdated);
    snapshot::with(SnapshotKind::Latest, || {
        workspace::with(None, |workspace| interference::refuse(table, workspace, &left))
    })
}

/// The columns for `updated_at` that may not hold its values, each with the type that `updated_at` has now.
/// Left as they are, they would make an unchanged `updated_at` look later than the one that they hold.
pub fn coarse_moments(table: Relation, rules: &Rules, rows: &Sql) -> Result<Vec<Column>> {
    let Some(updated_at) = rules.updated_at_in(rows)? else { return Ok(Vec::new()) };
    let wanted = Scale::of(&updated_at.without_domains().declared_type());
    let is_coarse = |name: &&String| match (type_of(table, name).as_ref().map(Scale::of), wanted) {
        (Some(Scale::Time(step)), Scale::Time(wanted_step)) => step > wanted_step,
        (own, _) => own == Some(wanted),
    };
    Ok(rules.moment_columns().into_iter().filter(is_coarse).map(|name| updated_at.named(name)).collect())
}

/// Takes any limit on their length off the columns for an `updated_at` that is text.
pub fn lengthen_moments(table: Relation, rules: &Rules) -> Result<()> {
    let text = Statement::parse("SELECT NULL::text")?.columns();
    columns::widen(table, &rules.moment_columns().map(|name| text[0].named(name)))
}

fn index_name(table: Relation, id: i32) -> Result<QualifiedName> {
    Ok(QualifiedName::new(&table.name()?.schema, format!("freshet_{id}_versions")))
}

/// Creates the index by which a run and an as-of join find a key's versions, if it is missing. False if
/// the key depends on settings, so that no index can hold it.
pub fn ensure_index(table: Relation, id: i32, rules: &Rules) -> Result<bool> {
    let index = index_name(table, id)?;
    if Relation::find(&index).is_some() {
        return Ok(true);
    }
    let statement = sql!(
        "CREATE INDEX {index} ON {table} ({key}, {valid_from})",
        index = Sql::name(&index.name),
        table = table.name()?,
        key = Sql::list(&rules.versions.key),
        valid_from = Sql::name(&rules.versions.valid_from)
    );
    let key = rules.versions.key.clone();
    match transaction::in_subtransaction(|| VersionIndex { table, id, key }.create(&statement)) {
        Err(error) if error.sqlstate() == "42P17" => Ok(false),
        other => other.map(|()| true),
    }
}

pub fn drop_index(table: Relation, id: i32) -> Result<()> {
    VersionIndex { table, id, key: Vec::new() }.drop_hash_index()?;
    let index = index_name(table, id)?;
    Relation::find(&index).map_or(Ok(()), |_| spi::execute(&sql!("DROP INDEX {index}", index)))
}
