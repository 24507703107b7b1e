//! What this transaction has done to a table. A history records only what has been committed, so it has to know.

use super::installation::owner;
use super::raw::committed::is_locked_here;
use super::statements::latest;
use crate::error::Result;
use crate::pg::backend::spi;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use crate::rows::workspace;
use crate::sql::sql;

pub use super::raw::committed::without_own_writes;

/// False only if this transaction has changed no row of the table or of its partitions.
pub fn may_have_written(table: Relation) -> Result<bool> {
    Ok(is_locked_here(table, LockMode::RowExclusive) || has_altered(table)?)
}

/// Whether this transaction has created, renamed, truncated or rewritten the table, or changed its columns or its
/// partitions. The table's committed rows cannot be read then.
///
/// The lock alone does not tell, since `LOCK TABLE` and the repair of a capture trigger take it too.
pub fn has_altered(table: Relation) -> Result<bool> {
    // A deploy keeps only `SHARE ROW EXCLUSIVE` on the table that it has altered.
    if !is_locked_here(table, LockMode::AccessExclusive) && !is_locked_here(table, LockMode::ShareRowExclusive) {
        return Ok(false);
    }
    latest(|| {
        let committed = without_own_writes(|| layout(table))?;
        Ok(committed != layout(table)?)
    })
}

/// The name, the file and the columns of the table and of each partition, as the active snapshot sees them.
fn layout(table: Relation) -> Result<Option<String>> {
    let query = sql!(
        "WITH RECURSIVE parts (part) AS (
             SELECT CAST({table} AS oid) UNION SELECT inhrelid FROM pg_inherits JOIN parts ON inhparent = part)
         SELECT array_agg((part, relnamespace, relname, relfilenode, attname, atttypid, atttypmod)::text
             ORDER BY part, attnum)::text
         FROM parts JOIN pg_class c ON c.oid = part JOIN pg_attribute ON attrelid = part",
        table = i64::from(table.id())
    );
    spi::as_role(owner()?, || workspace::with(None, |workspace| workspace.query(&query)?.first_text()))
}
