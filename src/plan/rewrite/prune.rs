//! Removes the columns that nothing reads, so that they are neither captured nor stored.

use super::rebuild;
use crate::plan::{Col, Join, JoinKind, NodeId, Op, Plan};
use std::collections::{BTreeSet, HashMap};

pub fn prune(plan: &mut Plan) {
    let mut wanted: HashMap<NodeId, BTreeSet<Col>> = [(plan.root, plan.outputs.iter().copied().collect())].into();
    for id in plan.below(plan.root).into_iter().rev() {
        let mut needed = wanted.remove(&id).unwrap_or_default();
        let node = &mut plan.nodes[id];
        node.columns.retain(|column| needed.contains(column));
        needed = node.columns.iter().copied().collect();
        match &mut node.op {
            Op::Scan { names, .. } => names.retain(|(column, _)| needed.contains(column)),
            Op::Map { computed, .. } => computed.retain(|(column, _)| needed.remove(column)),
            Op::Group { aggregates, .. } => aggregates.retain(|aggregate| needed.remove(&aggregate.column)),
            Op::Accumulate(tally) => tally.accumulators.retain(|measure| needed.remove(&measure.column)),
            Op::Window(window) => window.calls.retain(|call| needed.remove(&call.column)),
            _ => {}
        }
        let idle = match &node.op {
            Op::Window(window) if window.calls.is_empty() => Some(window.input),
            Op::Join(Join { kind: JoinKind::Mark(mark), left, .. }) if !needed.contains(mark) => Some(*left),
            _ => None,
        };
        if let Some(input) = idle {
            node.op = Op::Map { input, computed: Vec::new() };
        }
        needed.extend(node.op.reads());
        for input in node.op.inputs() {
            wanted.entry(input).or_default().extend(&needed);
        }
    }
    rebuild(plan, without_empty_map);
}

fn without_empty_map(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::Map { input, computed } = &plan[id].op else { return None };
    let (input, columns) = (*input, plan[id].columns.clone());
    if !computed.is_empty() || plan.shared.contains(&input) {
        return None;
    }
    plan.nodes[input].columns = columns;
    Some(input)
}
