//! What freshet asks of Citus's catalog, and how its DDL gets along with Citus.

use super::installation::owner;
use crate::error::Result;
use crate::pg::backend::{identity, spi};
use crate::pg::relation::Relation;
use crate::sql::{QualifiedName, Sql};

pub fn is_installed() -> bool {
    Relation::find(&QualifiedName::new("pg_catalog", "pg_dist_partition")).is_some()
}

/// Whether the table is an empty shell, whose rows Citus keeps in shards.
pub fn is_distributed(table: Relation) -> Result<bool> {
    if !is_installed() {
        return Ok(false);
    }
    let sql = "SELECT FROM pg_dist_partition WHERE logicalrelid = $1";
    Ok(!spi::as_role(owner()?, || spi::query(sql, &[&table], |_| Ok(())))?.is_empty())
}

/// Runs DDL on this node alone. Citus would copy some objects to its workers, or refuse them on a worker.
pub fn on_this_node<T>(work: impl FnOnce() -> T) -> T {
    if is_installed() { identity::with_settings(&["citus.enable_ddl_propagation=off"], work) } else { work() }
}

/// Drops a trigger that Citus has copied to the shards of its table.
pub fn drop_trigger(statement: &Sql) -> Result<()> {
    let settings = ["search_path=pg_catalog, pg_temp", "citus.enable_unsafe_triggers=on"];
    owner()?.run(&settings, || spi::execute(statement))
}
