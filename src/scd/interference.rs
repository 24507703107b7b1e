//! A user's trigger or rule can skip or alter a write to a table of versions. Where the table has one, a refresh
//! reads back what it wrote, and fails before a key is left with a version too many or too few.

use crate::catalog;
use crate::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::rows::workspace::Workspace;
use crate::sql::Sql;

/// Fails if `altered`, a query for the versions that the table does not have as they were written, finds one.
pub fn refuse(table: Relation, workspace: &Workspace, altered: &Sql) -> Result<()> {
    if suspects(table)?.is_empty() || workspace.query(altered)?.count() == 0 {
        return Ok(());
    }
    Err(blame(table)?)
}

/// The error for a version that was not written as it should be.
pub fn blame(table: Relation) -> Result<Error> {
    Ok(Error::VersionAltered { table: table.to_string(), by: suspects(table)?.join(" or ") })
}

/// The triggers and rules that can skip or alter a write.
fn suspects(table: Relation) -> Result<Vec<String>> {
    // The two lowest bits of `tgtype` are ROW and BEFORE.
    catalog::query(
        "SELECT 'trigger ' || quote_ident(tgname) AS name FROM pg_trigger
         WHERE tgrelid = $1 AND tgtype & 3 = 3 AND tgenabled <> 'D'
         UNION ALL
         SELECT 'rule ' || quote_ident(rulename) FROM pg_rewrite WHERE ev_class = $1 AND ev_enabled <> 'D'",
        &[&table],
        |row| row.get("name"),
    )
}
