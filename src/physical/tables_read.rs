//! How many tables the SQL for a node's current rows reads, which limits what PostgreSQL's planner can do with it.

use crate::plan::{NodeId, Op, Plan};

/// A stored node counts as one table, whatever is below it.
pub fn tables_read(plan: &Plan, id: NodeId) -> usize {
    let op = &plan[id].op;
    if op.is_stored() {
        return 1;
    }
    let below: usize = op.inputs().into_iter().map(|input| tables_read(plan, input)).sum();
    below.max(1)
}

/// Whether the node, or each branch of it, is only filters and maps over one table. The planner pushes a join's
/// condition into a branch of `UNION ALL` only if the branch is that plain.
pub fn is_one_table(plan: &Plan, id: NodeId) -> bool {
    match &plan[id].op {
        Op::Unit | Op::Scan { .. } => true,
        Op::Filter { input, .. } | Op::Map { input, .. } => is_one_table(plan, *input),
        Op::Union { inputs } => inputs.iter().all(|&input| is_one_table(plan, input)),
        op => op.is_stored(),
    }
}
