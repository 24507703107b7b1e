//! Rewrites of a whole plan. Each keeps the result, and makes it cheaper to maintain.

mod join_order;
mod latest;
mod prune;
mod top;

pub use prune::prune;

use super::{Node, NodeId, Plan};
use std::collections::HashMap;

pub fn simplify(plan: &mut Plan) {
    prune::prune(plan);
    rebuild(plan, top::replace_ranking);
    rebuild(plan, latest::replace_join);
    prune::prune(plan);
    join_order::reorder(plan);
}

/// Copies the plan from its inputs up, and lets `rule` put another node in the place of each copy.
/// The replacement must have at least the same columns.
pub fn rebuild(plan: &mut Plan, mut rule: impl FnMut(&mut Plan, NodeId) -> Option<NodeId>) {
    let readers = plan.readers();
    let mut copies: HashMap<NodeId, NodeId> = HashMap::new();
    for id in plan.below(plan.root) {
        let Node { op, columns } = plan[id].clone();
        let copy = plan.push(Node { op: op.with_inputs(|input| copies[&input]), columns: columns.clone() });
        let replaced = match rule(plan, copy) {
            Some(other) => plan.keep(other, columns),
            None => copy,
        };
        if readers[id] > 1 {
            plan.share(replaced);
        }
        copies.insert(id, replaced);
    }
    plan.root = copies[&plan.root];
}

/// Drops the nodes that nothing reads.
pub fn renumber(plan: &mut Plan) {
    let live = plan.below(plan.root);
    let position = |id| live.partition_point(|&other| other < id);
    let node = |&id: &NodeId| Node { op: plan[id].op.clone().with_inputs(position), columns: plan[id].columns.clone() };
    plan.nodes = live.iter().map(node).collect();
    plan.root = live.len() - 1;
    plan.shared.clear();
}
