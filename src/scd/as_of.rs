//! The query of `freshet.as_of`. The caller runs that query, so it shows nothing that the caller may not read.

use super::columns;
use crate::catalog::definitions::{self, Definition};
use crate::error::{Error, Result};
use crate::pg::relation::{Column, Relation};
use crate::sql::{Sql, sql};

/// A query for the versions that are in effect at the moment `$1`.
pub fn as_of_query(table: Relation, type_name: &str) -> Result<Sql> {
    let no_versions = || Error::NoVersions(type_name.into());
    let definition = definitions::find(table)?.ok_or_else(no_versions)?;
    let versions = definition.options.versions().ok_or_else(no_versions)?;
    let and_is_no_delete = match &versions.is_deleted {
        Some(column) => sql!(" AND {column} IS DISTINCT FROM 'True'", column = Sql::name(column)),
        None => Sql::default(),
    };
    Ok(sql!(
        "SELECT * FROM {table} WHERE {valid_from} <= {start} AND ({valid_to} IS NULL OR {valid_to} > {end}){and_is_no_delete}",
        table = table.name()?,
        valid_from = Sql::name(&versions.valid_from),
        start = moment_like(&definition, &versions.valid_from)?,
        valid_to = Sql::name(&versions.valid_to),
        end = moment_like(&definition, &versions.valid_to)?,
        and_is_no_delete
    ))
}

/// The moment `$1`, fit to be compared with this column. A column without a zone is in that of the table's creation.
fn moment_like(definition: &Definition, column: &str) -> Result<Sql> {
    let table = definition.table;
    let of = columns::named(&table.columns(), column).map(Column::base_type);
    match of.as_ref().map(Sql::as_str) {
        Some("timestamp with time zone") => Ok(sql!("$1")),
        Some("timestamp without time zone" | "pg_catalog.date") => {
            let zone = definition.settings.iter().find_map(|setting| setting.strip_prefix("TimeZone="));
            Ok(sql!("($1 AT TIME ZONE {zone})", zone = Sql::literal(zone.unwrap_or("UTC"))))
        }
        _ => Err(Error::NotDated { table: table.to_string(), column: column.into() }),
    }
}
