//! Computes a table again from its sources. Only the rows that differ are written, so its readers see a small change.

use super::current;
use super::runtime::{Edit, Rows, Runtime};
use crate::error::Result;
use crate::physical::{Arranged, Program, StateTable};
use crate::plan::NodeId;
use crate::sql::Sql;

/// Computes every state table and the dynamic table, each from the tables before it.
pub fn rebuild(program: &Program, runtime: &mut dyn Runtime) -> Result<()> {
    for (id, state) in program.states() {
        overwrite(runtime, state, &from_state(program, id))?;
    }
    if let Some(table) = &program.separate_result {
        overwrite(runtime, table, &current::rows(program, &Arranged::new(), program.plan.root))?;
    }
    Ok(())
}

/// A query that computes a node from the sources and the state tables below it. It reads no arrangement.
pub fn from_state(program: &Program, id: NodeId) -> Sql {
    current::computed(program, &Arranged::new(), id)
}

/// Makes the table hold the rows of the query.
pub fn overwrite(runtime: &mut dyn Runtime, table: &StateTable, query: &Sql) -> Result<()> {
    let (old, new) = both_sides(runtime, table, query)?;
    runtime.write(None, table, Edit::Replace { old: &old, new: &new })?;
    Ok(())
}

/// The rows of the table, and the rows of the query.
pub fn both_sides(runtime: &mut dyn Runtime, table: &StateTable, query: &Sql) -> Result<(Rows, Rows)> {
    let new = runtime.query("new".into(), query)?;
    let stored = runtime.fetch("stored".into(), table, None)?;
    Ok((stored, new))
}
