//! Makes a column of each value that a rule searches by.
//!
//! An arrangement can hold a column, whatever it is computed by. So `ON lower(email) = login` becomes a map with
//! `c9 := lower(email)` below the join, and `ON c9 = login`. The planner puts the expression back in its place, so a
//! user's index on `lower(email)` still serves.

use crate::plan::{Accumulate, Expr, Join, Merge, NodeId, Op, Plan};
use crate::sql::{Class, Type};

pub fn compute_values(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let op = match plan[id].op.clone() {
        Op::Join(join) => Op::Join(with_compared_columns(plan, join)),
        Op::Accumulate(accumulate) => Op::Accumulate(with_extremes_of_columns(plan, accumulate)),
        _ => return None,
    };
    if op == plan[id].op { None } else { Some(plan.add(op)) }
}

fn with_compared_columns(plan: &mut Plan, mut join: Join) -> Join {
    for condition in &mut join.on {
        let Expr::Compare(comparison, values) = condition else { continue };
        if !comparison.types.iter().all(can_be_column) {
            continue;
        }
        let is_across = |&left: &usize| {
            plan.is_value_of(&values[left], join.left) && plan.is_value_of(&values[1 - left], join.right)
        };
        let Some(left) = (0..2).find(is_across) else { continue };
        for (position, side) in [(left, &mut join.left), (1 - left, &mut join.right)] {
            values[position] = plan.compute(side, values[position].clone(), &comparison.types[position]).into();
        }
    }
    join
}

/// A `COLLATE` in a value overrules the collation of the other side, and that of a column would not.
fn can_be_column(of: &Type) -> bool {
    of.class != Class::Pseudo && of.collation.is_none()
}

fn with_extremes_of_columns(plan: &mut Plan, mut accumulate: Accumulate) -> Accumulate {
    for accumulator in &mut accumulate.accumulators {
        if let Merge::Extreme { .. } = accumulator.merge
            && let Expr::Sql(_, arguments) = &mut accumulator.call
        {
            let of = plan.type_of(accumulator.column).clone();
            arguments[0] = plan.compute(&mut accumulate.input, arguments[0].clone(), &of).into();
        }
    }
    accumulate
}
