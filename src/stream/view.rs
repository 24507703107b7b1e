//! A stream's view, and the columns that it has beside the source's.

use crate::capture::Operation;
use crate::capture::raw::changes::Origin;
use crate::capture::raw::row_id::RowId;
use crate::catalog::{self, streams};
use crate::error::Result;
use crate::pg::relation::{Column, Relation};
use crate::rows::result_set::ResultSet;
use crate::rows::values::Values;
use crate::sql::{QualifiedName, Sql, sql};

/// In the order in which [`show`] fills them.
pub fn metadata() -> [(&'static str, Sql); 7] {
    [
        ("metadata$action", sql!("pg_catalog.text")),
        ("metadata$isupdate", sql!("boolean")),
        ("metadata$change_type", sql!("pg_catalog.text")),
        ("metadata$row_id", sql!("pg_catalog.text")),
        ("metadata$commit_timestamp", sql!("pg_catalog.timestamptz")),
        ("metadata$commit_version", sql!("bigint")),
        ("metadata$sequence", sql!("bigint")),
    ]
}

pub fn show(output: &ResultSet, row: &Values, operation: Operation, id: RowId, origin: Origin) -> Result<()> {
    let (action, change_type) = match operation {
        Operation::Insert => ("INSERT", "INSERT"),
        Operation::Delete => ("DELETE", "DELETE"),
        Operation::UpdateAfter => ("INSERT", "UPDATE_AFTER"),
        Operation::UpdateBefore => ("DELETE", "UPDATE_BEFORE"),
    };
    let is_update = action != change_type;
    let [action, change_type, id] = [action.into(), change_type.into(), id.to_string()];
    output.push(row, &[&action, &is_update, &change_type, &id, &origin.committed_at, &origin.version, &origin.sequence])
}

/// The names of a new view's columns.
pub fn names(columns: &[Column]) -> Vec<String> {
    columns.iter().map(|it| it.name.as_str()).chain(metadata().map(|(name, _)| name)).map(String::from).collect()
}

pub fn is_metadata(column: &str) -> bool {
    metadata().iter().any(|(name, _)| *name == column)
}

/// What follows `CREATE` or `CREATE OR REPLACE`.
pub fn definition(name: &QualifiedName, id: i32, columns: &[Column]) -> Sql {
    selecting(name, id, columns.iter(), sql!("*"))
}

/// `CREATE OR REPLACE VIEW` resets a view's options, and the owner may rely on `security_invoker`.
pub fn keeping_options(view: Relation, replace: impl FnOnce() -> Result<()>) -> Result<()> {
    let options = streams::view_options(view)?;
    replace()?;
    for option in options {
        catalog::execute(&sql!("ALTER VIEW {name} SET ({option})", name = view.name()?, option))?;
    }
    Ok(())
}

/// As [`definition`], from each column of the view with its name there.
pub fn reshaped(name: &QualifiedName, id: i32, shown: Vec<(&str, Column)>) -> Sql {
    let list = shown.iter().map(|(name, it)| sql!("{it} AS {name}", it = Sql::name(&it.name), name = Sql::name(name)));
    selecting(name, id, shown.iter().map(|(_, it)| it).filter(|it| !is_metadata(&it.name)), Sql::list(list))
}

fn selecting<'a>(name: &QualifiedName, id: i32, columns: impl Iterator<Item = &'a Column>, shown: Sql) -> Sql {
    let own = columns.map(|column| (column.name.as_str(), column.declared_type().declaration()));
    let list = Sql::list(own.chain(metadata()).map(|(name, of)| sql!("{name} {of}", name = Sql::name(name), of)));
    sql!(
        "VIEW {name} AS SELECT {shown} FROM freshet.stream_rows({id}) AS changes ({list}) WHERE freshet.reads_stream({id})",
        name,
        shown,
        id,
        list
    )
}
