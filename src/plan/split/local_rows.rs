//! A fragment over the rows that the hub has itself, such as the local partitions of a sharded table.

use super::shards::Shards;
use crate::plan::{Node, NodeId, Op, Plan};

/// Adds nodes that compute the fragment from the hub's own tables. Gives `None` if the hub has none of its rows.
pub fn add(plan: &mut Plan, shards: &dyn Shards, id: NodeId) -> Option<NodeId> {
    let Node { op, columns } = plan[id].clone();
    let mut branches = Vec::new();
    match op {
        Op::Scan { source, names } => {
            let parts = shards.layout(&source).map_or(vec![source], |layout| layout.local_parts.clone());
            for source in parts {
                branches
                    .push(plan.push(Node { op: Op::Scan { source, names: names.clone() }, columns: columns.clone() }));
            }
        }
        Op::Union { inputs } => branches.extend(inputs.into_iter().filter_map(|input| add(plan, shards, input))),
        // The sides of a spread join have rows on the same servers.
        _ => {
            let inputs: Option<Vec<NodeId>> = op.inputs().into_iter().map(|input| add(plan, shards, input)).collect();
            let mut inputs = inputs?.into_iter();
            let op = op.with_inputs(|input| inputs.next().unwrap_or(input));
            return Some(plan.push(Node { op, columns }));
        }
    }
    match branches[..] {
        [] => None,
        [only] => Some(plan.keep(only, columns)),
        _ => Some(plan.push(Node { op: Op::Union { inputs: branches }, columns })),
    }
}
