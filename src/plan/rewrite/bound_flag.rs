//! Turns a comparison with a one-row input, within an expression, into mark joins.
//!
//! ```sql
//! SELECT id, CASE WHEN price > (SELECT avg(price) FROM sales) THEN 'high' ELSE 'low' END FROM sales
//! ```
//!
//! Joined to the average, every sale would change with it. But the query reads only on which side of the average a sale
//! is, and a mark join changes that just for the sales that the average has moved past. A second mark says whether the
//! bound is NULL.

use crate::plan::properties::Compared;
use crate::plan::{Col, Expr, Join, JoinKind, Node, NodeId, Op, Order, Plan};
use crate::sql::{Family, Type, sql};

pub fn replace_product(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Node { op, columns } = plan[id].clone();
    let (Op::Map { input, .. } | Op::Group { input, .. }) = op else { return None };
    let (mut rows, bounds) = without_one_row_inputs(plan, input);
    let mut comparisons = Vec::new();
    for expression in op.expressions() {
        find_comparisons(plan, expression, rows, &bounds, &mut comparisons);
    }
    let bound_columns: Vec<Col> = bounds.iter().flat_map(|&bound| plan[bound].columns.clone()).collect();
    let placeholders: Vec<(Expr, Expr)> =
        comparisons.iter().map(|(comparison, _)| (comparison.clone(), Expr::boolean(true))).collect();
    let still_read = replaced(op.clone(), &placeholders).reads();
    if comparisons.is_empty() || still_read.iter().chain(&columns).any(|column| bound_columns.contains(column)) {
        return None;
    }

    let mut flags = Vec::new();
    for (comparison, bound) in comparisons {
        let flag = add_marks(plan, &mut rows, &comparison, bound)?;
        flags.push((comparison, flag));
    }
    Some(plan.add(replaced(op, &flags).with_inputs(|_| rows)))
}

/// The node as a product of some rows and of inputs that have exactly one row.
fn without_one_row_inputs(plan: &Plan, mut id: NodeId) -> (NodeId, Vec<NodeId>) {
    let mut bounds = Vec::new();
    while let Op::Join(Join { left, right, kind: JoinKind::Inner, on }) = &plan[id].op
        && on.is_empty()
        && !plan.is_shared(id)
        && plan.has_one_row(*left) != plan.has_one_row(*right)
    {
        let (rows, bound) = if plan.has_one_row(*right) { (*left, *right) } else { (*right, *left) };
        bounds.push(bound);
        id = rows;
    }
    (id, bounds)
}

/// Adds each inequality between a column of the rows and a value of one of the bounds, with that bound. An expression
/// in the column's place would be computed for all rows, though a `CASE` may guard it against an error.
fn find_comparisons(plan: &Plan, within: &Expr, rows: NodeId, bounds: &[NodeId], found: &mut Vec<(Expr, NodeId)>) {
    for &bound in bounds {
        if let Some(compared) = plan.compared(within, rows, bound)
            && compared.order != Order::Equal
            && is_column_or_widened(plan, &compared)
        {
            if !within.reads_clock() && !found.contains(&(within.clone(), bound)) {
                found.push((within.clone(), bound));
            }
            return;
        }
    }
    for argument in within.arguments() {
        find_comparisons(plan, argument, rows, bounds, found);
    }
}

/// An integer is converted before it is compared with an average, which cannot fail.
fn is_column_or_widened(plan: &Plan, compared: &Compared) -> bool {
    let [Expr::Col(column)] = compared.left.arguments() else { return compared.left.as_column().is_some() };
    let as_numeric = Expr::new(sql!("($1)::numeric"), [column]);
    plan.type_of(*column).family == Family::Integer && compared.left == as_numeric
}

/// Adds the two marks to the rows, and gives the comparison's value in terms of them.
fn add_marks(plan: &mut Plan, rows: &mut NodeId, comparison: &Expr, mut bound: NodeId) -> Option<Expr> {
    let compared = plan.compared(comparison, *rows, bound)?;
    let [is_true, has_bound] = [Type::boolean(), Type::boolean()].map(|of| plan.column(of));
    plan.share(bound);
    *rows = plan.join(*rows, bound, JoinKind::Mark(is_true), vec![comparison.clone()]);
    bound = plan.filter(bound, vec![Expr::new(sql!("($1 IS DISTINCT FROM NULL)"), [compared.right])]);
    *rows = plan.join(*rows, bound, JoinKind::Mark(has_bound), Vec::new());
    let value = sql!("CASE WHEN $1 AND $2 IS DISTINCT FROM NULL THEN $3 END");
    Some(Expr::new(value, [has_bound.into(), compared.left, is_true.into()]))
}

/// The map or the group with each first expression replaced by the second.
fn replaced(mut op: Op, replacements: &[(Expr, Expr)]) -> Op {
    let replacement = |part: &Expr| replacements.iter().find(|(old, _)| old == part).map(|(_, new)| new.clone());
    if let Op::Group { aggregates, .. } = &mut op {
        for aggregate in aggregates {
            aggregate.call = aggregate.call.replace(&replacement);
            if let Some((value, _)) = aggregate.simple.as_mut().and_then(|simple| simple.argument.as_mut()) {
                *value = value.replace(&replacement);
            }
        }
    }
    op.with_expressions(|expression| expression.replace(&replacement))
}
