//! Replaces a `GROUP BY` with running values, if every one of its aggregates allows that.
//!
//! A group must read all its rows again when one of them changes. Running values only need the changed row.

use super::distinct::without_distinct;
use super::running_values::{TargetedCall, accumulate};
use crate::plan::properties::width::MOST_SELECTED_COLUMNS;
use crate::plan::{Aggregate, AggregateFunction, Col, Expr, NodeId, Op, Plan};

/// With two running values for each, a stored row of this many aggregates still fits a page.
const MOST_AGGREGATES: usize = 200;

/// A sum has a subgroup key and two running values, and each of those two takes three columns while it is merged.
const COLUMNS_PER_AGGREGATE: usize = 7;

pub fn replace_group(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::Group { input, mut keys, aggregates } = plan[id].op.clone() else { return None };
    let mut calls = Vec::new();
    for aggregate in aggregates {
        let simple = aggregate.simple?;
        if simple.function == AggregateFunction::Dependent {
            keys.push(aggregate.column);
        } else {
            calls.push(TargetedCall { result: aggregate.column, simple });
        }
    }
    let most = most_aggregates(&keys);
    if calls.len() > most {
        return Some(in_parts(plan, input, &keys, &calls, most));
    }
    Some(in_one_table(plan, input, &keys, calls))
}

/// How many aggregates one state table can hold beside these keys.
fn most_aggregates(keys: &[Col]) -> usize {
    // The row count and the image of the keys take a column each.
    let free_columns = MOST_SELECTED_COLUMNS.saturating_sub(keys.len() + 2);
    (free_columns / COLUMNS_PER_AGGREGATE).clamp(1, MOST_AGGREGATES)
}

fn in_one_table(plan: &mut Plan, input: NodeId, keys: &[Col], mut calls: Vec<TargetedCall>) -> NodeId {
    let input = without_distinct(plan, input, keys, &mut calls);
    accumulate(plan, input, keys, &calls)
}

/// Keeps at most `most` aggregates in each of several tables. A part has NULL for the aggregates of the other parts,
/// and a plain group above puts the parts of each row together again.
fn in_parts(plan: &mut Plan, input: NodeId, keys: &[Col], calls: &[TargetedCall], most: usize) -> NodeId {
    plan.share(input);
    let mut parts = Vec::new();
    for own_calls in calls.chunks(most) {
        let part = in_one_table(plan, input, keys, own_calls.to_vec());
        let other_calls = calls.iter().filter(|call| own_calls.iter().all(|own| own.result != call.result));
        let nulls = other_calls.map(|call| (call.result, Expr::null(plan.type_of(call.result)))).collect();
        parts.push(plan.map(part, nulls));
    }
    let input = plan.add(Op::Union { inputs: parts });
    let aggregates = calls.iter().map(|call| Aggregate::any_value(call.result)).collect();
    plan.add(Op::Group { input, keys: keys.to_vec(), aggregates })
}
