//! Replaces simple aggregates with running values.
//!
//! A group must read all its rows again when one of them changes. Running values only need the changed row.

use super::distinct::without_distinct;
use super::running_values::{TargetedCall, accumulate, most_running_values};
use crate::plan::properties::width::MOST_SELECTED_COLUMNS;
use crate::plan::{Aggregate, AggregateFunction, Col, Expr, NodeId, Op, Plan};

/// A stored row of this many running values still fits a page.
const MOST_RUNNING_VALUES: usize = 400;

/// While it is merged, a running value has beside it the values that came and went, and a flag.
const COLUMNS_PER_VALUE: usize = 4;

/// Adds the nodes that give the keys and the results of those aggregates that are simple.
pub fn with_running_values(plan: &mut Plan, input: NodeId, keys: &[Col], aggregates: &[Aggregate]) -> NodeId {
    let mut keys = keys.to_vec();
    let mut calls = Vec::new();
    for aggregate in aggregates {
        let Some(simple) = aggregate.simple.clone() else { continue };
        if simple.function == AggregateFunction::Dependent {
            keys.push(aggregate.column);
        } else {
            calls.push(TargetedCall { result: aggregate.column, simple });
        }
    }
    let most = most_aggregates(&keys, &calls);
    if calls.len() > most {
        return in_parts(plan, input, &keys, &calls, most);
    }
    in_one_table(plan, input, &keys, calls)
}

/// How many of these calls one state table can hold beside these keys.
fn most_aggregates(keys: &[Col], calls: &[TargetedCall]) -> usize {
    // The row count and the image of the keys take a column each.
    let free_columns = MOST_SELECTED_COLUMNS.saturating_sub(keys.len() + 2);
    let most_values = (free_columns / COLUMNS_PER_VALUE).min(MOST_RUNNING_VALUES);
    let values_per_call = calls.iter().map(|call| most_running_values(&call.simple)).max();
    (most_values / values_per_call.unwrap_or(1)).max(1)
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
