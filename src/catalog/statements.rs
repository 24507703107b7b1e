//! The ways to read and write the catalog. Each statement runs as the extension's owner.

use super::citus;
use super::installation::{owner, table};
use super::raw::by_key::{self, ColumnValue};
use crate::error::Result;
use crate::pg::backend::spi::{self, Parameter, Row};
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::sql::Sql;

/// Runs a statement on all that has committed, and reads each of its rows.
pub fn query<T>(sql: &'static str, parameters: &[&dyn Parameter], read: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
    spi::as_role(owner()?, || spi::query(sql, parameters, read))
}

/// Like [`query`], but on what the active snapshot sees.
pub fn query_visible<T>(
    sql: &'static str,
    parameters: &[&dyn Parameter],
    read: impl Fn(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    spi::as_role(owner()?, || spi::query_visible(sql, parameters, read))
}

/// Like [`query_visible`], without what this transaction has written since that snapshot.
pub fn query_frozen<T>(
    sql: &'static str,
    parameters: &[&dyn Parameter],
    read: impl Fn(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    spi::as_role(owner()?, || spi::query_frozen(sql, parameters, read))
}

/// Whether a query finds a row among all that has committed.
pub fn finds_row(sql: &'static str, parameters: &[&dyn Parameter]) -> Result<bool> {
    let rows = query(sql, parameters, |_| Ok(()))?;
    Ok(!rows.is_empty())
}

/// Runs a statement whose rows are of no interest.
pub fn update(sql: &'static str, parameters: &[&dyn Parameter]) -> Result<()> {
    query(sql, parameters, |_| Ok(()))?;
    Ok(())
}

/// Runs a utility statement, which must not run any user's code as the extension's owner. `ANALYZE` and
/// `CREATE INDEX` are safe: they run the code of a table's owner as that owner, who is a guest in the session.
pub fn execute(sql: &Sql) -> Result<()> {
    let settings = ["search_path=pg_catalog, pg_temp", "client_min_messages=warning"];
    owner()?.run_as_guest(&settings, || citus::on_this_node(|| spi::execute(sql)))
}

/// The rows of one of the extension's tables that have this key, under the active snapshot and without SQL.
pub fn rows_with<T>(name: &str, key: ColumnValue, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
    by_key::find(table(name)?, key, read)
}

/// Like [`rows_with`], for a unique key. The cost does not grow with the row's dead versions.
pub fn row_with<T>(name: &str, key: ColumnValue, read: impl FnMut(&Row) -> Result<T>) -> Result<Option<T>> {
    by_key::last(table(name)?, key, read)
}

/// Runs `work` under a snapshot of all that has committed.
pub fn latest<T>(work: impl FnOnce() -> T) -> T {
    snapshot::with(SnapshotKind::Latest, work)
}
