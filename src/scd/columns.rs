//! The columns of a snapshot or a history, which follow the source's. All this runs as the table's owner.
//!
//! The table holds values that the source had long ago, so it cannot simply take the source's new type. A column gets
//! a type that holds both its stored values and the source's. For example, a source's column goes from `integer` to
//! `bigint`, and the table's column follows. When the source's goes on to `smallint`, the table's stays `bigint`. When
//! the source's becomes `uuid`, no type holds both, and the table's becomes `text`.

use crate::error::{Error, Result};
use crate::pg::backend::identity;
use crate::pg::relation::{Column, Relation};
use crate::pg::transaction;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::query::{OutputColumn, Statement};
use crate::refresh::{ColumnChange, change_columns};
use crate::rows::workspace;
use crate::sql::{Class, Sql, Type, sql};

/// The column's name and type, for `CREATE TABLE`. Domains are left out, because their constraints hold for the rows
/// that the source has now, and not for those of all time.
pub fn declared(column: &Column) -> Sql {
    let of = column.without_domains().declared_type();
    sql!("{name} {of}", name = Sql::name(&column.name), of = of.declaration())
}

pub fn names(columns: &[Column]) -> Vec<String> {
    columns.iter().map(|column| column.name.clone()).collect()
}

pub fn named<'a>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
    columns.iter().find(|column| column.name == name)
}

/// `None` if the table has no such column.
pub fn type_of(table: Relation, name: &str) -> Option<Type> {
    named(&table.columns(), name).map(Column::declared_type)
}

pub fn broken(table: Relation, cause: String) -> Error {
    Error::Broken { table: table.to_string(), cause }
}

/// Adds the source's new columns at the end, and tells whether there were any.
pub fn add_missing(table: Relation, source: &[Column]) -> Result<bool> {
    let present = table.columns();
    let missing = source.iter().filter(|column| named(&present, &column.name).is_none());
    let stored =
        |column: &Column| OutputColumn { name: column.name.clone(), of: column.without_domains().declared_type() };
    let changes: Vec<ColumnChange> = missing.map(stored).map(ColumnChange::Add).collect();
    change_columns(table, &changes)?;
    Ok(!changes.is_empty())
}

/// Retypes each column that could not take the values of the source's column of its name.
pub fn widen(table: Relation, source: &[Column]) -> Result<()> {
    let mut changes = Vec::new();
    for own in table.columns() {
        let Some(followed) = named(source, &own.name) else { continue };
        if !holds(&own, followed)?
            && let Some(wider) = wider_type(table, &own, &followed.without_domains())?
        {
            changes.push(ColumnChange::cast(&own, &wider));
        }
    }
    change_columns(table, &changes)
}

/// The type that the table's own column gets, or `None` if the column stays as it is.
fn wider_type(table: Relation, own: &Column, followed: &Column) -> Result<Option<Type>> {
    let old = own.declared_type();
    let new = followed.declared_type();
    if own.widens_to(followed) {
        return Ok(Some(new));
    }
    let common = common_type(&old, &new)?;
    // Where each type has values that the other lacks, only a third type keeps later values from being rounded.
    let needs_third_type = common.as_ref().is_some_and(|common| common.name != new.name) && !holds(followed, own)?;
    if !needs_third_type && survives(table, own, &new)? {
        return Ok(Some(new));
    }
    if let Some(common) = common {
        return Ok(Some(Type { name: common.name, ..old }));
    }
    let text = Type::text();
    Ok(if old.name == text.name { None } else { Some(text) })
}

/// Whether `wide` is known to take every value of `narrow`. A domain may refuse some.
fn holds(wide: &Column, narrow: &Column) -> Result<bool> {
    let of = wide.declared_type();
    if narrow.widens_to(wide) && of.class != Class::Domain {
        return Ok(true);
    }
    let common = common_type(&of, &narrow.declared_type())?;
    Ok(common.is_some_and(|common| common.name == of.name))
}

/// The type that holds the values of both, as `UNION` chooses it.
fn common_type(one: &Type, other: &Type) -> Result<Option<Type>> {
    // `UNION` chooses these types although they round or cut the values of others.
    const INEXACT: [&str; 3] = ["real", "double precision", "pg_catalog.name"];
    if one.name == other.name {
        return Ok(Some(one.clone()));
    }
    let union =
        sql!("SELECT CAST(NULL AS {one}) UNION ALL SELECT CAST(NULL AS {other})", one = one.name, other = other.name);
    let chosen = transaction::try_or_none(|| Ok(Statement::parse(union.as_str())?.outputs().pop()))?;
    let Some(output) = chosen.flatten() else { return Ok(None) };
    let is_inexact = INEXACT.contains(&output.of.name.as_str().trim_end_matches("[]"));
    Ok(if is_inexact { None } else { Some(output.of) })
}

/// Whether every stored value comes back the same from the new type.
fn survives(table: Relation, column: &Column, new: &Type) -> Result<bool> {
    let name = Sql::name(&column.name);
    let changed = sql!(
        "SELECT FROM {table} WHERE {round_trip}::text IS DISTINCT FROM {name}::text LIMIT 1",
        table = table.name()?,
        round_trip = column.declared_type().cast(&new.cast(&name)),
        name
    );
    match transaction::in_subtransaction(|| finds_row_in(table, &changed)) {
        Ok(has_changed_value) => Ok(!has_changed_value),
        Err(error) if error.is_about_data() || error.is_about_names() => Ok(false),
        Err(error) => Err(error),
    }
}

/// Whether a query on the table gives a row. The query sees all that has committed, whatever the table's policies say.
pub fn finds_row_in(table: Relation, query: &Sql) -> Result<bool> {
    let run = || workspace::with(None, |workspace| Ok(workspace.query(query)?.count() > 0));
    identity::unforced_on(table, || snapshot::with(SnapshotKind::Latest, run))
}
