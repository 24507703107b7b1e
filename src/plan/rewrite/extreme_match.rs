//! Reduces the right side of a semi, anti or mark join on one inequality to the extreme of each key.
//!
//! ```sql
//! SELECT * FROM prices p WHERE NOT EXISTS (SELECT FROM prices WHERE product = p.product AND at > p.at)
//! ```
//!
//! A row has a later one just if it is earlier than the latest. So the join needs only `max(at)` of each product. Most
//! changes leave that alone, and the others move one bound.

use crate::plan::{Aggregate, AggregateFunction, Expr, Join, JoinKind, NodeId, Op, Order, Plan, Simple};
use crate::sql::{Class, Family, sql};

pub fn replace_right_side(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::Join(Join { left, mut right, kind, mut on }) = plan[id].op.clone() else { return None };
    if matches!(kind, JoinKind::Inner | JoinKind::Left) || plan.has_one_row(right) {
        return None;
    }
    let mut comparisons = Vec::new();
    for (position, condition) in on.iter().enumerate() {
        if condition.reads_any(&plan[right].columns) {
            comparisons.push((position, plan.compared(condition, left, right)?));
        }
    }
    let mut bounds = comparisons.iter().filter(|(_, compared)| compared.order != Order::Equal);
    let (Some((_, bound)), None) = (bounds.next(), bounds.next()) else { return None };
    if matches!(bound.right_type.family, Family::Text | Family::Other) || bound.right_type.class == Class::Domain {
        return None;
    }
    if !bound.left_type.sorts_with(&bound.right_type) {
        return None;
    }

    let (call, beats) =
        if bound.order.is_greater() { (sql!("min($1)"), sql!("<")) } else { (sql!("max($1)"), sql!(">")) };
    let function = AggregateFunction::Extreme { call: call.clone(), beats };
    let simple = Simple::new(function, Some((bound.right.clone(), bound.right_type.clone())));
    let extreme = plan.column(bound.right_type.clone());
    let aggregate =
        Aggregate { simple: Some(simple), ..Aggregate::opaque(extreme, Expr::new(call, [bound.right.clone()])) };

    let mut keys = Vec::new();
    for (position, compared) in &comparisons {
        let mut column = extreme;
        if compared.order == Order::Equal {
            column = plan.compute(&mut right, compared.right.clone(), &compared.right_type);
            keys.push(column);
        }
        on[*position] = on[*position].replace(&|part| (*part == compared.right).then(|| column.into()));
    }
    let right = plan.add(Op::Group { input: right, keys: Vec::new(), aggregates: vec![aggregate] }.with_keys(&keys));
    Some(plan.add(Op::Join(Join { left, right, kind, on })))
}
