//! Removes the columns that nothing reads, so that they are neither captured nor stored.

use super::rebuild;
use crate::plan::{Col, Join, JoinKind, Node, NodeId, Op, Plan};
use std::collections::{BTreeSet, HashMap};

pub fn prune(plan: &mut Plan) {
    // Going down from the root, every reader of a node has asked for its columns before the node's turn comes.
    let mut wanted: HashMap<NodeId, BTreeSet<Col>> = HashMap::new();
    wanted.insert(plan.root, plan.outputs.iter().copied().collect());
    for id in plan.below(plan.root).into_iter().rev() {
        let node = &mut plan.nodes[id];
        let needed = prune_node(node, &wanted.remove(&id).unwrap_or_default());
        for input in node.op.inputs() {
            wanted.entry(input).or_default().extend(&needed);
        }
    }
    rebuild(plan, without_empty_map);
}

/// Leaves the node only the `wanted` columns. Gives the columns that it then needs from its inputs.
fn prune_node(node: &mut Node, wanted: &BTreeSet<Col>) -> BTreeSet<Col> {
    node.columns.retain(|column| wanted.contains(column));
    let mut needed: BTreeSet<Col> = node.columns.iter().copied().collect();
    // A column that the operator computes stays if it is needed, and is then no longer needed from an input.
    match &mut node.op {
        Op::Scan { names, .. } => names.retain(|(column, _)| needed.remove(column)),
        Op::Map { computed, .. } => computed.retain(|(column, _)| needed.remove(column)),
        Op::Group { aggregates, .. } => aggregates.retain(|aggregate| needed.remove(&aggregate.column)),
        Op::Accumulate(accumulate) => accumulate.accumulators.retain(|accumulator| needed.remove(&accumulator.column)),
        Op::Window(window) => window.calls.retain(|call| needed.remove(&call.column)),
        _ => {}
    }
    if let Some(input) = only_passes_on(node) {
        node.op = Op::Map { input, computed: Vec::new() };
    }
    needed.extend(node.op.reads());
    needed
}

/// The input whose rows the node passes on, if it has no column left to add to them.
fn only_passes_on(node: &Node) -> Option<NodeId> {
    match &node.op {
        Op::Window(window) if window.calls.is_empty() => Some(window.input),
        Op::Join(Join { kind: JoinKind::Mark(mark), left, .. }) if !node.columns.contains(mark) => Some(*left),
        _ => None,
    }
}

/// A map that computes nothing only chooses columns, which its input can do itself.
fn without_empty_map(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::Map { input, ref computed } = plan[id].op else { return None };
    if !computed.is_empty() || plan.is_shared(input) {
        return None;
    }
    plan.nodes[input].columns = plan[id].columns.clone();
    Some(input)
}
