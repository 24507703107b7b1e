//! Computes a column that holds a value of the clock where it is read, and not where the query has it.
//!
//! Such a column changes for all rows at once, so it should pass through as few operators as it can:
//!
//! - `SELECT current_date, city, count(*) FROM orders GROUP BY 1, 2` groups by `city` alone, and adds the date to each
//!   group. At midnight the groups change, and no order is read.
//! - In `orders, (SELECT now() - interval '1 day' AS start) params WHERE at > start`, the condition becomes a filter
//!   on `orders`.
//!
//! The rewrite computes the column again above each operator that passes it on. Pruning then keeps only the copies
//! that something reads.

use super::{prune, rebuild_with_originals};
use crate::plan::{Col, Expr, Join, JoinKind, NodeId, Op, Plan};
use crate::sql::Type;
use std::collections::HashMap;

/// A value is not followed once it is this many bytes of SQL. Inlining can double it at each map.
const LONGEST_VALUE: usize = 1000;

/// Columns that hold a value of the clock in every row, each with that value.
type Values = Vec<(Col, Expr)>;

pub fn lift(plan: &mut Plan) {
    if !plan.reads_clock() {
        return;
    }
    let mut values_by_node: HashMap<NodeId, Values> = HashMap::new();
    rebuild_with_originals(plan, |plan, original, id| {
        let of_inputs: Vec<&Values> = plan[original].op.inputs().iter().map(|input| &values_by_node[input]).collect();
        let mut values = own_values(&plan[id].op, &of_inputs);
        values.retain(|(column, _)| plan[id].columns.contains(column));

        let incoming: Values = of_inputs.into_iter().flatten().cloned().collect();
        let rewritten = if incoming.is_empty() {
            None
        } else {
            let node = reading_values(plan, id, &incoming).unwrap_or(id);
            Some(plan.map(node, values.clone()))
        };
        values_by_node.insert(original, values);
        rewritten
    });
    prune(plan);
}

/// The values that the operator's rows have, given those of each input.
fn own_values(op: &Op, of_inputs: &[&Values]) -> Values {
    let Some(&first) = of_inputs.first() else { return Values::new() };
    let mut values = first.clone();
    match op {
        Op::Filter { .. } | Op::Expand { .. } | Op::Window(_) | Op::TopK(_) | Op::Arrange { .. } => {}
        Op::Map { computed, .. } => {
            values.retain(|(column, _)| column.definition_in(computed).is_none());
            for (column, value) in computed {
                let value = value.inline(first);
                if value.reads_clock() && !value.reads_row() && value.to_sql().as_str().len() < LONGEST_VALUE {
                    values.push((*column, value));
                }
            }
        }
        Op::Join(join) if join.kind == JoinKind::Inner => values.extend(of_inputs[1].iter().cloned()),
        Op::Join(_) => {}
        Op::Union { .. } => values.retain(|value| of_inputs.iter().all(|branch| branch.contains(value))),
        Op::Group { keys, .. } => values.retain(|(column, _)| keys.contains(column)),
        _ => values.clear(),
    }
    values
}

/// The node with the values in the place of their columns, if its operator gains by that.
fn reading_values(plan: &mut Plan, id: NodeId, values: &Values) -> Option<NodeId> {
    match plan[id].op.clone() {
        op @ (Op::Map { .. } | Op::Expand { .. }) => Some(plan.add(op.with_expressions(|value| value.inline(values)))),
        Op::Filter { input, conditions } => {
            Some(plan.filter(input, conditions.iter().map(|condition| condition.inline(values)).collect()))
        }
        Op::Join(join) => Some(join_reading_values(plan, join, values)),
        Op::Group { mut input, mut keys, aggregates } if !keys.is_empty() => {
            keys.retain(|key| key.definition_in(values).is_none());
            if keys.is_empty() {
                // A group without keys would have a row even where its input has none.
                keys.push(plan.compute(&mut input, Expr::boolean(true), &Type::boolean()));
            }
            Some(plan.add(Op::Group { input, keys, aggregates }))
        }
        _ => None,
    }
}

/// A condition that needs nothing else of one side becomes a filter on the other.
fn join_reading_values(plan: &mut Plan, mut join: Join, values: &Values) -> NodeId {
    for condition in std::mem::take(&mut join.on) {
        let inlined = condition.inline(values);
        if !inlined.reads_clock() {
            join.on.push(condition);
        } else if join.kind == JoinKind::Inner && inlined.reads_only(&plan[join.left].columns) {
            join.left = plan.filter(join.left, vec![inlined]);
        } else if inlined.reads_only(&plan[join.right].columns) {
            join.right = plan.filter(join.right, vec![inlined]);
        } else {
            join.on.push(condition);
        }
    }
    plan.add(Op::Join(join))
}
