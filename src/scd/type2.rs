//! What histories and type 2 dimensions have in common.

use super::column_names::ColumnNames;
use super::expression;
use super::scale::Scale;
use crate::catalog::builder_options::{AddedColumns, Type2Options, Versions};
use crate::error::{Error, Result};
use crate::options::names;
use crate::rows::hash::HASHED_COLUMNS;
use crate::sql::{Sql, Type, sql};

const ADDED_COLUMNS: [&str; 5] = ["version_sk", "durable_sk", "valid_from", "valid_to", "is_current"];

/// Reads the arguments `column_names` and `valid_to_current`, and gives the added columns and the open end.
pub fn parse_arguments(names: &ColumnNames, valid_to_current: Option<&str>) -> Result<(AddedColumns, Option<Sql>)> {
    let open_end = valid_to_current.map(expression::open_end).transpose()?;
    Ok((names.resolve(ADDED_COLUMNS)?.into(), open_end))
}

/// The added columns as SQL, in their order.
pub fn added_names(options: &Type2Options) -> [Sql; 5] {
    options.added.names().map(|name| Sql::name(name))
}

/// Refuses a source that has a column with the name of an added one.
pub fn refuse_clash(added: &AddedColumns, source: &str, columns: &[String]) -> Result<()> {
    match columns.iter().find(|name| added.names().contains(name)) {
        Some(column) => Err(Error::AddedColumnTaken { relation: source.into(), column: column.clone() }),
        None => Ok(()),
    }
}

/// `valid_to` for a version that lasts from `since` to `until`, or is open if `until` is NULL. An open version gets
/// `valid_to_current` only if it starts before that.
pub fn valid_to(versions: &Versions, of: &Type, since: &Sql, until: Sql) -> Sql {
    let Some(end) = &versions.valid_to_current else { return until };
    // A cast to `date` would cut a timestamp to its day.
    let end = if Scale::of(of).is_date() { sql!("coalesce(CAST(NULL AS date), {end})", end) } else { of.cast(end) };
    sql!("coalesce({until}, CASE WHEN {since} < {end} THEN {end} END)", until, since, end)
}

/// The columns that an option names, each once.
pub fn columns_named(typed: &[String], columns: &[String], relation: &str) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for name in typed {
        let name = names::column(name, columns, relation)?;
        if !found.contains(&name) {
            found.push(name);
        }
    }
    Ok(found)
}

/// Bytes that are the same only for identical values, of any types, and are never empty.
pub fn image_of(values: impl Iterator<Item = Sql>) -> Sql {
    let values: Vec<Sql> = values.collect();
    let images = values.chunks(HASHED_COLUMNS).map(|part| sql!("freshet.row_image({list})", list = Sql::list(part)));
    sql!("sha256({bytes})", bytes = Sql::join(images, " || ").or(sql!("''::bytea")))
}

/// An expression for a text such as `(id, at)=(7, 2026-07-20)`, for an error.
pub fn shown_key<'a>(parts: impl Iterator<Item = (&'a str, &'a Sql)>) -> Sql {
    let (names, values): (Vec<_>, Vec<_>) = parts.unzip();
    let label = Sql::literal(&format!("({})=(", names.join(", ")));
    let values = values.into_iter().map(|value| sql!("coalesce(CAST({value} AS text), 'NULL')", value));
    sql!("concat({label}, {values}, ')')", label, values = Sql::join(values, ", ', ', "))
}
