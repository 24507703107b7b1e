//! Computes a table again from its sources. Only the rows that differ are written, so its readers see a small change.

use super::clauses::as_input;
use super::current;
use super::runtime::{Edit, Rows, Runtime};
use crate::error::Result;
use crate::physical::{Arranged, Method, Program, StateTable};
use crate::plan::{Col, NodeId};
use crate::sql::{Sql, sql};

/// Computes every state table and the dynamic table, each from the tables before it. `filled` is called for each side
/// table, before any other is computed from it.
pub fn rebuild(program: &Program, runtime: &mut dyn Runtime, filled: impl Fn(&StateTable) -> Result<()>) -> Result<()> {
    for (id, state) in program.states() {
        fill_or_overwrite(runtime, id, state, &in_order_of_ranks(program, id, from_state(program, id)))?;
        if state.table != program.table().table {
            filled(state)?;
        }
    }
    if let Some(table) = &program.separate_result {
        let root = program.plan.root;
        fill_or_overwrite(runtime, root, table, &current::rows(program, &Arranged::new(), root))?;
    }
    Ok(())
}

/// The query gives the rows of the node `id`.
fn fill_or_overwrite(runtime: &mut dyn Runtime, id: NodeId, table: &StateTable, query: &Sql) -> Result<()> {
    runtime.work_for(id);
    let rows = match runtime.fill(table, query)? {
        Some(rows) => rows,
        None => overwrite(runtime, table, query)?,
    };
    runtime.note_computed(id, rows);
    Ok(())
}

/// Counted values are sorted for their ranks, and again for their index. Both are quick if the rows are stored in order.
fn in_order_of_ranks(program: &Program, id: NodeId, query: Sql) -> Sql {
    for (_, operator) in program.operators() {
        if let Method::Positions(positions, _) = &operator.method
            && positions.input == id
        {
            let order = Sql::list(positions.keys.iter().chain([&positions.value]));
            return sql!("{query}\nORDER BY {order}", query, order);
        }
    }
    query
}

/// A query that computes a node from the sources and the state tables below it. It reads no arrangement.
pub fn from_state(program: &Program, id: NodeId) -> Sql {
    current::computed(program, &Arranged::new(), id)
}

/// Computes the side tables, and gives a query for the rows that the dynamic table would then get. The columns are
/// numbered from 1.
pub fn result_from_sources(program: &Program, runtime: &mut dyn Runtime) -> Result<Sql> {
    for (id, state) in program.side_tables() {
        overwrite(runtime, state, &from_state(program, id))?;
    }
    let plan = &program.plan;
    let root = match program.separate_result {
        Some(_) => current::rows(program, &Arranged::new(), plan.root),
        None => from_state(program, plan.root),
    };
    let numbered = plan.outputs.iter().zip(Col::numbered(plan.outputs.len()));
    let list = Sql::list(numbered.map(|(output, name)| sql!("{output} AS {name}", output, name)));
    Ok(sql!("SELECT {list} FROM {root}", list, root = as_input(&root)))
}

/// Makes the table hold the rows of the query, and gives their number.
pub fn overwrite(runtime: &mut dyn Runtime, table: &StateTable, query: &Sql) -> Result<u64> {
    let (old, new) = both_sides(runtime, table, query)?;
    runtime.write(None, table, Edit::Replace { old: &old, new: &new })?;
    Ok(new.count)
}

/// The rows of the table, and the rows of the query.
pub fn both_sides(runtime: &mut dyn Runtime, table: &StateTable, query: &Sql) -> Result<(Rows, Rows)> {
    let new = runtime.query("new".into(), query)?;
    let stored = runtime.fetch("stored".into(), table, None)?;
    Ok((stored, new))
}
