//! A stream's view, and the columns that it has beside the source's.

use crate::base::error::Result;
use crate::base::sql::{QualifiedName, Sql, sql};
use crate::capture::Operation;
use crate::pg::batch::Values;
use crate::pg::changes::Origin;
use crate::pg::output::Output;
use crate::pg::relation::Column;
use crate::pg::row_id::RowId;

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

pub fn show(output: &Output, row: &Values, operation: Operation, id: RowId, origin: Origin) -> Result<()> {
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

/// What follows `CREATE` or `CREATE OR REPLACE`.
pub fn definition(name: &QualifiedName, id: i32, columns: &[Column]) -> Sql {
    let own = columns.iter().map(|column| (column.name.as_str(), column.declared_type().declaration()));
    let list = Sql::list(own.chain(metadata()).map(|(name, of)| sql!("{name} {of}", name = Sql::name(name), of)));
    sql!(
        "VIEW {name} AS SELECT * FROM freshet.stream_rows({id}) AS changes ({list}) WHERE freshet.reads_stream({id})",
        name,
        id,
        list
    )
}
