//! Stores the nodes that PostgreSQL could not search, or that would make the SQL grow without bound.

use super::rebuild;
use crate::plan::{Class, NodeId, Op, Plan};
use std::collections::{BTreeSet, HashMap};

/// A node with several readers is written out for each, up to this many tables.
const MOST_TABLES_REPEATED: usize = 8;

pub fn add(plan: &mut Plan) {
    let (searched, readers) = (searched(plan), plan.readers());
    let mut originals = plan.below(plan.root).into_iter();
    let mut tables: HashMap<NodeId, usize> = HashMap::new();
    rebuild(plan, |plan, id| {
        let original = originals.next()?;
        let op = &plan[id].op;
        let size = if op.is_stored() { 1 } else { op.inputs().iter().map(|input| tables[input]).sum::<usize>().max(1) };
        let opaque = matches!(op, Op::Union { inputs } if !inputs.iter().all(|&input| is_one_table(plan, input)));
        let wanted = (opaque && searched.contains(&original)) || (readers[original] > 1 && size > MOST_TABLES_REPEATED);
        let storable = plan[id].columns.iter().all(|&column| plan.type_of(column).class != Class::Pseudo);
        let store = (wanted && storable).then(|| plan.add(Op::Store { input: id }));
        tables.insert(store.unwrap_or(id), if store.is_some() { 1 } else { size });
        store
    });
}

/// The nodes whose current rows some refresh may search.
fn searched(plan: &Plan) -> BTreeSet<NodeId> {
    let mut found = BTreeSet::new();
    for id in plan.below(plan.root).into_iter().rev() {
        let op = &plan[id].op;
        found.extend(plan.searches(op).into_iter().map(|(input, _)| input));
        if found.contains(&id) && !op.is_stored() {
            found.extend(op.inputs());
        }
    }
    found
}

/// The planner pushes a join's condition into a branch of `UNION ALL` only if that reads a single table.
pub fn is_one_table(plan: &Plan, id: NodeId) -> bool {
    match &plan[id].op {
        Op::Filter { input, .. } | Op::Map { input, .. } => is_one_table(plan, *input),
        Op::Union { inputs } => inputs.iter().all(|&input| is_one_table(plan, input)),
        op => op.is_stored() || matches!(op, Op::Scan { .. } | Op::Unit),
    }
}
