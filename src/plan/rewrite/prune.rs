//! Removes the columns that nothing reads, so that they are neither captured nor stored.

use super::rebuild;
use crate::plan::{Col, Join, JoinKind, Loop, Node, NodeId, Op, Plan};
use std::collections::{BTreeSet, HashMap};

pub fn prune(plan: &mut Plan) {
    // Going down from the root, every reader of a node has asked for its columns before the node's turn comes.
    let mut wanted: HashMap<NodeId, BTreeSet<Col>> = HashMap::new();
    wanted.insert(plan.root, plan.outputs.iter().copied().collect());
    for id in plan.below(plan.root).into_iter().rev() {
        let own = wanted.remove(&id).unwrap_or_default();
        if let Op::Loop(looped) = &plan[id].op {
            plan.nodes[id].op = Op::Loop(pruned_loop(plan, looped, &own));
        }
        let node = &mut plan.nodes[id];
        let needed = prune_node(node, &own);
        for input in node.op.inputs() {
            wanted.entry(input).or_default().extend(&needed);
        }
    }
    rebuild(plan, without_empty_map);
}

/// The loop with the `wanted` values, and those that its step computes them from in any number of rounds.
fn pruned_loop(plan: &Plan, looped: &Loop, wanted: &BTreeSet<Col>) -> Loop {
    let mut pruned = looped.clone();
    // Every value decides which rows are duplicates.
    if looped.distinct.is_some() {
        return pruned;
    }
    let mut kept = wanted.clone();
    kept.insert(looped.level);
    loop {
        let fed_back = wanted_from_feedback(plan, looped, &kept);
        if fed_back.is_subset(&kept) {
            pruned.values.retain(|value| kept.contains(value));
            return pruned;
        }
        kept.extend(fed_back);
    }
}

/// The columns that the step needs from the round before, to give these.
fn wanted_from_feedback(plan: &Plan, looped: &Loop, outputs: &BTreeSet<Col>) -> BTreeSet<Col> {
    let mut wanted = HashMap::from([(looped.step, outputs.clone())]);
    let mut needed = BTreeSet::new();
    for id in plan.inside_loop(looped.step, looped.level).into_iter().rev() {
        let mut node = plan[id].clone();
        needed = prune_node(&mut node, &wanted.remove(&id).unwrap_or_default());
        for input in node.op.inputs() {
            wanted.entry(input).or_default().extend(&needed);
        }
    }
    needed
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
        Op::Feedback { columns, .. } => columns.retain(|column| needed.contains(column)),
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
