//! Moves a semi join below the inner joins whose columns it does not read.
//!
//! ```sql
//! SELECT * FROM orders o JOIN lines l ON l.order_id = o.id WHERE o.id IN (SELECT id FROM flagged)
//! ```
//!
//! The test becomes one on `orders` alone, as a plain filter does. So a changed order that is not flagged is never
//! joined to its lines.

use super::join_order::{connect, inner_joins};
use crate::plan::{Col, Expr, Join, JoinKind, NodeId, Op, Plan};

pub fn sink(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::Join(semi @ Join { kind: JoinKind::Semi, .. }) = plan[id].op.clone() else { return None };
    // Any other condition could raise an error on a row that the inner joins drop.
    let equated = plan.equated(&semi);
    let are_columns = |(left, right): &(&Expr, &Expr)| left.as_column().is_some() && right.as_column().is_some();
    if equated.is_empty() || equated.len() < semi.on.len() || !equated.iter().all(are_columns) {
        return None;
    }
    let tested: Vec<Col> = equated.iter().filter_map(|(left, _)| left.as_column()).collect();

    let mut joins = inner_joins(plan, semi.left).filter(|joins| joins.inputs.len() > 1)?;
    let has_tested_columns = |&input: &NodeId| tested.iter().all(|column| plan[input].columns.contains(column));
    let position = joins.inputs.iter().position(has_tested_columns)?;
    let left = joins.inputs[position];
    // A column that the inner joins have dropped may turn up again on the right side.
    if plan[left].columns.iter().any(|column| plan[semi.right].columns.contains(column)) {
        return None;
    }
    joins.inputs[position] = plan.add(Op::Join(Join { left, ..semi }));
    Some(connect(plan, joins))
}
