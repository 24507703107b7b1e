//! Recomputing a table.

use super::{Edit, Rows, Runtime};
use crate::error::Result;
use crate::physical::{Program, StateTable};
use crate::sql::Sql;

/// Computes every store, and the table, from the sources.
pub fn rebuild(program: &Program, runtime: &mut dyn Runtime) -> Result<()> {
    for (&id, store) in &program.stores {
        overwrite(runtime, store, &program.computed(id))?;
    }
    program.result.iter().try_for_each(|table| overwrite(runtime, table, &program.current(program.plan.root)))
}

/// Writes what differs between a table and a query.
pub fn overwrite(runtime: &mut dyn Runtime, store: &StateTable, query: &Sql) -> Result<()> {
    let (old, new) = both_sides(runtime, store, query)?;
    runtime.write(None, store, Edit::Replace { old: &old, new: &new }).map(drop)
}

/// The stored rows, and those of the query.
pub fn both_sides(runtime: &mut dyn Runtime, store: &StateTable, query: &Sql) -> Result<(Rows, Rows)> {
    let new = runtime.query("new".into(), query)?;
    Ok((runtime.fetch("stored".into(), store, None)?, new))
}
