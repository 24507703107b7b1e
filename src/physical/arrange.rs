//! Stores the nodes that PostgreSQL could not search, or that would make the SQL grow without bound.

use crate::plan::rewrite::rebuild;
use crate::plan::{Col, Expr, NodeId, Op, Plan};
use crate::sql::Class;
use std::collections::{BTreeSet, HashMap};

/// A node with several readers is written out for each, up to this many tables.
const MOST_TABLES_REPEATED: usize = 8;

/// The planner puts a column's expression wherever the column is read, which can double it at each level.
const LARGEST_EXPRESSION: usize = 200;

pub fn add(plan: &mut Plan) {
    let (searched, readers) = (searched(plan), plan.readers());
    let mut originals = plan.below(plan.root).into_iter();
    let mut sizes: HashMap<NodeId, HashMap<Col, usize>> = HashMap::new();
    rebuild(plan, |plan, id| {
        let (original, op) = (originals.next()?, &plan[id].op);
        let own = inlined_sizes(op, &sizes);
        let is_bloated =
            readers[original] > 0 && plan[id].columns.iter().any(|it| own.get(it) > Some(&LARGEST_EXPRESSION));
        let is_opaque = matches!(op, Op::Union { .. }) && searched.contains(&original) && !is_one_table(plan, id);
        let is_repeated = readers[original] > 1 && plan.tables(id) > MOST_TABLES_REPEATED;
        let storable = plan[id].columns.iter().all(|&column| plan.type_of(column).class != Class::Pseudo);
        sizes.insert(id, own);
        ((is_bloated || is_opaque || is_repeated) && storable).then(|| plan.add(Op::Arrange { input: id }))
    });
}

/// For each computed column, how many mentions of other computed columns its expression would hold.
fn inlined_sizes(op: &Op, known: &HashMap<NodeId, HashMap<Col, usize>>) -> HashMap<Col, usize> {
    let inputs = op.inputs().into_iter().filter(|_| !op.is_stored()).filter_map(|input| known.get(&input));
    let mut sizes: HashMap<Col, usize> = inputs.flatten().map(|(&column, &size)| (column, size)).collect();
    if let Op::Map { computed, .. } = op {
        let size = |value: &Expr| {
            value.mentions().iter().filter_map(|it| sizes.get(it)).fold(0usize, |sum, size| sum.saturating_add(*size))
        };
        let added: Vec<_> = computed.iter().map(|(column, value)| (*column, size(value).max(1))).collect();
        sizes.extend(added);
    }
    sizes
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
