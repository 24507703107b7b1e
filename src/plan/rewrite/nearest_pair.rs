//! Turns a join whose pairs are only ranked by nearness into an as-of join.
//!
//! ```sql
//! SELECT DISTINCT ON (sales.id) * FROM sales JOIN rates ON since <= at ORDER BY sales.id, since DESC
//! ```
//!
//! All the pairs of one sale are in one partition, so only the sale's nearest pair can be the first. The as-of join
//! makes just that pair. The top-k stays above it, because a partition may have several sales.

use crate::plan::{Col, Expr, Join, JoinKind, NodeId, Op, Plan, Ranking, SortKey, TopK};
use std::collections::BTreeSet;

pub fn replace_join(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::TopK(top) = plan[id].op.clone() else { return None };
    if top.count != 1 || top.ranking != Ranking::RowNumber {
        return None;
    }
    let partition = top.over.partition.iter().copied().collect();
    let input = with_nearest_pairs(plan, top.input, &partition, &top.over.order)?;
    Some(plan.add(Op::TopK(TopK { input, ..top })))
}

/// The node without the pairs that cannot be first, if it is maps over a suitable join. `partition` has the columns
/// that decide a row's partition.
fn with_nearest_pairs(plan: &mut Plan, id: NodeId, partition: &BTreeSet<Col>, order: &[SortKey]) -> Option<NodeId> {
    let node = plan[id].clone();
    let replacement = match node.op {
        _ if plan.is_shared(id) => return None,
        Op::Map { input, computed } => {
            let below = |column: Col| Expr::from(column).inline(&computed);
            let partition = partition.iter().flat_map(|&column| below(column).columns()).collect();
            let mut renamed = Vec::new();
            for key in order {
                renamed.push(SortKey { column: below(key.column).as_column()?, ..key.clone() });
            }
            let input = with_nearest_pairs(plan, input, &partition, &renamed)?;
            plan.map(input, computed)
        }
        Op::Join(join) => as_of_join(plan, join, partition, order)?,
        _ => return None,
    };
    Some(plan.keep(replacement, node.columns))
}

fn as_of_join(plan: &mut Plan, join: Join, partition: &BTreeSet<Col>, order: &[SortKey]) -> Option<NodeId> {
    let decides_partition = |side: NodeId| partition.iter().all(|column| plan[side].columns.contains(column));
    let (rows, candidates) = match join.kind {
        JoinKind::Inner | JoinKind::Left if decides_partition(join.left) => (join.left, join.right),
        JoinKind::Inner if decides_partition(join.right) => (join.right, join.left),
        _ => return None,
    };
    // The pairs of one row tie in each of that row's columns.
    let mut order = order.to_vec();
    order.retain(|key| !plan[rows].columns.contains(&key.column));
    let nearest = plan.join_nearest(rows, candidates, &join.on, &order)?;
    if join.kind == JoinKind::Inner {
        return Some(plan.filter(nearest.node, [&[nearest.is_found()], &nearest.conditions[..]].concat()));
    }
    nearest.conditions.is_empty().then_some(nearest.node)
}
