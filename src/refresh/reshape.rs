//! Gives a dynamic table the columns of its query, and keeps its rows for the refresh that follows.
//!
//! That refresh writes only what differs. So a row whose key stays is updated, and no foreign key cascades.

use super::session::as_owner;
use super::{altering, searches, storage};
use crate::catalog::definitions::Definition;
use crate::error::{Error, Result};
use crate::pg::backend::{identity, spi};
use crate::pg::relation::{Column, Relation};
use crate::pg::transaction;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::query::{self, OutputColumn};
use crate::rows::workspace;
use crate::sql::{Sql, sql};

/// The columns before the first with another name stay, and with them the views, indexes and comments on them.
/// Tells whether every column that the table had, and still has, holds the values that it held.
pub fn reshape(definition: &Definition, wanted: &[OutputColumn]) -> Result<bool> {
    storage::refuse_repeats(wanted)?;
    let present = definition.table.columns();
    let kept = present.iter().zip(wanted).take_while(|(column, output)| column.name == output.name).count();
    let dropped = &present[kept..];
    let added = &wanted[kept..];
    let mut retyped: Vec<(&Column, &OutputColumn)> = present.iter().zip(wanted).take(kept).collect();
    retyped.retain(|(column, output)| column.declared_type() != output.of);

    let is_filled = definition.progress.data_timestamp.is_some();
    let immutable_where = if is_filled { definition.immutable_where.as_ref() } else { None };
    if let Some(condition) = immutable_where {
        if let Some(column) = dropped.first() {
            return Err(Error::WouldLoseFrozenRows {
                table: definition.table.to_string(),
                column: column.name.clone(),
            });
        }
        for (column, output) in &retyped {
            refuse_lossy_cast(definition, condition, column, output)?;
        }
    }

    let mut drops_and_adds: Vec<Sql> =
        dropped.iter().map(|column| sql!("DROP {name}", name = Sql::name(&column.name))).collect();
    drops_and_adds.extend(added.iter().map(|column| sql!("ADD {column}", column = storage::declared(column))));
    let mut all_changes: Vec<Sql> = retyped.iter().map(|(_, output)| retype_by_cast(output)).collect();
    all_changes.extend(drops_and_adds.clone());
    if all_changes.is_empty() {
        return Ok(true);
    }
    altering::changing_columns(definition.table, || {
        // A search index could refuse a column's new type, and is known by the positions of its columns.
        searches::drop_search_indexes(definition.table)?;
        if !retyped.is_empty() {
            // So could the key index. The refresh builds it again, while queries go on.
            storage::drop_key_indexes(definition, definition.table)?;
        }
        match transaction::in_subtransaction(|| alter(definition, &all_changes)) {
            Err(cause) if is_about_values(&cause) && immutable_where.is_none() => {
                for (_, output) in &retyped {
                    retype_somehow(definition, output)?;
                }
                alter(definition, &drops_and_adds)
            }
            outcome => outcome,
        }
    })?;
    Ok(retyped.is_empty() && (dropped.is_empty() || added.is_empty()))
}

fn retype_by_cast(column: &OutputColumn) -> Sql {
    retype(column, &column.of.cast(&Sql::name(&column.name)))
}

fn retype(column: &OutputColumn, value: &Sql) -> Sql {
    sql!("ALTER {name} TYPE {of} USING {value}", name = Sql::name(&column.name), of = column.of.declaration(), value)
}

fn alter(definition: &Definition, changes: &[Sql]) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let statement = sql!("ALTER TABLE {name} {changes}", name = definition.table.name()?, changes = Sql::list(changes));
    as_owner(definition, || spi::as_role(definition.table.owner()?, || spi::execute(&statement)))
}

/// Whether a cast is missing, or a value does not fit the new type or a constraint.
fn is_about_values(error: &Error) -> bool {
    ["22", "23", "42846"].iter().any(|class| error.sqlstate().starts_with(class))
}

/// Keeps the column's values if they can be cast. Otherwise sets them to NULL, or as a last resort empties the table.
fn retype_somehow(definition: &Definition, column: &OutputColumn) -> Result<()> {
    let without_values = [retype(column, &sql!("NULL"))];
    for change in [&[retype_by_cast(column)], &without_values] {
        match transaction::in_subtransaction(|| alter(definition, change)) {
            Err(cause) if is_about_values(&cause) => {}
            outcome => return outcome,
        }
    }
    let table = definition.table;
    if !table.referenced_indexes().is_empty() {
        return Err(Error::WouldDeleteReferencedRows { table: table.to_string(), column: column.name.clone() });
    }
    storage::clear(table)?;
    alter(definition, &without_values)
}

/// An immutable row cannot be computed again, so each of its values must come back from the new type.
fn refuse_lossy_cast(definition: &Definition, condition: &str, column: &Column, wanted: &OutputColumn) -> Result<()> {
    let table = definition.table;
    let name = Sql::name(&column.name);
    let old_type = column.declared_type();
    let round_trip = old_type.cast(&wanted.of.cast(&name));
    let differs = match &old_type.equals {
        Some(equals) => sql!("({round_trip} {equals} {name}) IS FALSE", round_trip, equals, name),
        None => sql!("CAST({round_trip} AS text) <> CAST({name} AS text)", round_trip, name),
    };
    let count_changed = || {
        // If the condition no longer resolves, every row counts as immutable.
        let is_immutable = transaction::try_or_none(|| is_immutable(table, condition))?.unwrap_or(sql!("true"));
        let query = sql!(
            "SELECT FROM {table} WHERE CASE WHEN {is_immutable} THEN {differs} END LIMIT 1",
            table = table.name()?,
            is_immutable,
            differs
        );
        let run = || workspace::with(None, |workspace| Ok(workspace.query(&query)?.count()));
        snapshot::with(SnapshotKind::Latest, || identity::unforced(run))
    };
    match transaction::in_subtransaction(|| as_owner(definition, count_changed)) {
        Ok(0) => Ok(()),
        Err(cause) if !is_about_values(&cause) => Err(cause),
        _ => Err(Error::WouldChangeFrozenRows {
            table: table.to_string(),
            column: column.name.clone(),
            of: wanted.of.name.to_string(),
        }),
    }
}

fn is_immutable(table: Relation, condition: &str) -> Result<Sql> {
    let columns: Vec<Sql> = table.columns().iter().map(|column| Sql::name(&column.name)).collect();
    Ok(query::condition(table, condition, &[])?.over(&columns, &sql!("pg_catalog.now()")))
}
