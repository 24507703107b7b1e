//! Stores the nodes that PostgreSQL could not search, or that would make the SQL grow without bound.
//!
//! A node without state is written out as SQL wherever its rows are read. That goes wrong in three cases, and an
//! `Arrange` above the node then keeps its rows in a table:
//!
//! - A refresh searches a `UNION ALL` that has a join in a branch. The planner would compute that branch whole.
//! - Several operators read a node of many tables. Each would repeat all of its SQL.
//! - Computed columns build on each other. The planner puts a column's expression wherever the column is read, so
//!   with `b := a + a` and `c := b + b`, `c` holds the expression of `a` four times.

use crate::physical::Method;
use crate::physical::tables_read::{is_one_table, tables_read};
use crate::plan::rewrite::rebuild_with_originals;
use crate::plan::{Col, NodeId, Op, Plan};
use crate::sql::Class;
use std::collections::{BTreeSet, HashMap};

/// A node with several readers is written out for each of them, up to this many tables.
const MOST_TABLES_REPEATED: usize = 8;

/// The largest of the `InlinedSizes` that is left to the planner.
const LARGEST_EXPRESSION: usize = 200;

/// For each computed column of a node, how many expressions it would hold once the planner has inlined it.
type InlinedSizes = HashMap<Col, usize>;

pub fn add_where_needed(plan: &mut Plan) {
    let searched = searched_nodes(plan);
    let readers = plan.readers();
    let mut sizes_by_node: HashMap<NodeId, InlinedSizes> = HashMap::new();
    rebuild_with_originals(plan, |plan, original, id| {
        let node = &plan[id];
        let sizes = inlined_sizes(&node.op, &sizes_by_node);
        let is_too_large = |column: &Col| sizes.get(column).is_some_and(|&size| size > LARGEST_EXPRESSION);
        let is_bloated = readers[original] > 0 && node.columns.iter().any(is_too_large);
        sizes_by_node.insert(id, sizes);

        let is_searched_union = matches!(node.op, Op::Union { .. }) && searched.contains(&original);
        let is_unsearchable = is_searched_union && !is_one_table(plan, id);
        let is_repeated = readers[original] > 1 && tables_read(plan, id) > MOST_TABLES_REPEATED;
        let can_be_stored = node.columns.iter().all(|&column| plan.type_of(column).class != Class::Pseudo);
        if can_be_stored && (is_unsearchable || is_repeated || is_bloated) {
            Some(plan.add(Op::Arrange { input: id }))
        } else {
            None
        }
    });
}

fn inlined_sizes(op: &Op, sizes_by_node: &HashMap<NodeId, InlinedSizes>) -> InlinedSizes {
    // The columns of a stored node are read from its table.
    if op.is_stored() {
        return InlinedSizes::new();
    }
    let mut of_inputs = InlinedSizes::new();
    for sizes in op.inputs().iter().filter_map(|input| sizes_by_node.get(input)) {
        of_inputs.extend(sizes);
    }
    let mut own = Vec::new();
    for (column, value) in op.computed() {
        let mentioned = value.mentions().into_iter().filter_map(|mention| of_inputs.get(&mention).copied());
        own.push((*column, mentioned.fold(0, usize::saturating_add).max(1)));
    }
    of_inputs.into_iter().chain(own).collect()
}

/// The nodes whose current rows some refresh may search.
fn searched_nodes(plan: &Plan) -> BTreeSet<NodeId> {
    let mut searched = BTreeSet::new();
    for id in plan.below(plan.root).into_iter().rev() {
        let op = &plan[id].op;
        searched.extend(Method::choose(plan, id).searches().into_iter().map(|search| search.node));
        if searched.contains(&id) && !op.is_stored() {
            searched.extend(op.inputs());
        }
    }
    searched
}
