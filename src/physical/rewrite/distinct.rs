//! Turns each `f(DISTINCT x)` into a plain `f(x)` over the distinct values of `x`.
//!
//! The input becomes a union, with one branch for each distinct argument and one for the other aggregates. Each call
//! gets an argument column of its own, which is NULL in all branches but one. For `count(DISTINCT buyer), sum(amount)`
//! by city:
//!
//! ```text
//! branch                         city   for count   for sum
//! every row                      Oslo   NULL        10
//!                                Oslo   NULL        25
//! distinct (city, buyer)         Oslo   7           NULL
//! ```

use super::running_values::{TargetedCall, accumulate};
use crate::plan::{Col, Expr, NodeId, Op, Plan};
use crate::sql::Type;
use std::collections::BTreeSet;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Branch {
    EveryRow,
    DistinctValuesOf(Col),
}

/// How one call gets its argument through the union.
struct Route {
    branch: Branch,
    /// The argument, as a column of the input.
    argument: Col,
    /// The call's own column in the union.
    routed: Col,
}

/// Changes the calls so that none is `DISTINCT`, and gives the input that they then need.
pub fn without_distinct(plan: &mut Plan, mut input: NodeId, keys: &[Col], calls: &mut [TargetedCall]) -> NodeId {
    if calls.iter().all(|call| !call.simple.distinct) {
        return input;
    }
    let mut routes = Vec::new();
    for TargetedCall { simple, .. } in calls {
        // `count(*)` must not count the rows of the other branches, so it becomes `count(1)`.
        let (value, of) = simple.argument.take().unwrap_or((Expr::integer(1), Type::integer()));
        let argument = plan.compute(&mut input, value, &of);
        let routed = plan.column(of.clone());
        let branch = if simple.distinct { Branch::DistinctValuesOf(argument) } else { Branch::EveryRow };
        routes.push(Route { branch, argument, routed });
        simple.argument = Some((routed.into(), of));
        simple.distinct = false;
    }
    let branches: BTreeSet<Branch> = routes.iter().map(|route| route.branch).collect();
    let inputs: Vec<NodeId> =
        branches.into_iter().map(|branch| add_branch(plan, input, keys, branch, &routes)).collect();
    if let [only] = inputs[..] { only } else { plan.add(Op::Union { inputs }) }
}

fn add_branch(plan: &mut Plan, input: NodeId, keys: &[Col], branch: Branch, routes: &[Route]) -> NodeId {
    let rows = match branch {
        Branch::EveryRow => input,
        Branch::DistinctValuesOf(argument) => {
            let mut distinct = keys.to_vec();
            if !distinct.contains(&argument) {
                distinct.push(argument);
            }
            accumulate(plan, input, &distinct, &[])
        }
    };
    let mut outputs: Vec<(Col, Expr)> = keys.iter().map(|&key| (key, key.into())).collect();
    for route in routes {
        let value = if route.branch == branch { route.argument.into() } else { Expr::null(plan.type_of(route.routed)) };
        outputs.push((route.routed, value));
    }
    plan.project(rows, outputs)
}
