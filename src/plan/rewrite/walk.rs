//! Passes over every node of a plan.

use crate::plan::{Node, NodeId, Plan};
use std::collections::HashMap;

/// Copies the plan from its inputs up, and lets `rule` put another node in the place of each copy. The replacement
/// must have at least the same columns.
pub fn rebuild(plan: &mut Plan, mut rule: impl FnMut(&mut Plan, NodeId) -> Option<NodeId>) {
    rebuild_with_originals(plan, |plan, _, copy| rule(plan, copy));
}

/// As [`rebuild`], for a rule that gets the id of the original node before that of its copy.
pub fn rebuild_with_originals(plan: &mut Plan, mut rule: impl FnMut(&mut Plan, NodeId, NodeId) -> Option<NodeId>) {
    let readers = plan.readers();
    let mut rebuilt: HashMap<NodeId, NodeId> = HashMap::new();
    for original in plan.below(plan.root) {
        let Node { op, columns } = plan[original].clone();
        let op = op.with_inputs(|input| rebuilt[&input]);
        let mut node = plan.push(Node { op, columns: columns.clone() });
        if let Some(replacement) = rule(plan, original, node) {
            node = plan.keep(replacement, columns);
        }
        if readers[original] > 1 {
            plan.share(node);
        }
        rebuilt.insert(original, node);
    }
    plan.root = rebuilt[&plan.root];
}

/// Drops the nodes that nothing reads, and numbers the others from 0.
pub fn renumber(plan: &mut Plan) {
    let used = plan.below(plan.root);
    let new_id = |old_id: NodeId| used.partition_point(|&other| other < old_id);
    let mut nodes = Vec::new();
    for &id in &used {
        let Node { op, columns } = plan[id].clone();
        nodes.push(Node { op: op.with_inputs(new_id), columns });
    }
    plan.nodes = nodes;
    plan.root = new_id(plan.root);
    plan.shared.clear();
}
