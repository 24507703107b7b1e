//! Prepares the input of a filter or a map for the search for the rows that the clock has moved past.
//!
//! A search is by a column, so a map below computes each value that is compared with the clock. And a filter's other
//! conditions go below it, so that fewer rows are searched. `WHERE paid AND at::date > current_date - 7` becomes a
//! filter on `paid`, a map with `c5 := at::date`, and a filter on `c5 > current_date - 7`.

use crate::plan::{Expr, NodeId, Op, Plan};
use crate::sql::Type;

pub fn prepare_search(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let mut op = plan[id].op.clone();
    let (Op::Filter { mut input, .. } | Op::Map { mut input, .. }) = op else { return None };
    let compared = compared_values(&op);
    if compared.is_empty() {
        return None;
    }
    if let Op::Filter { conditions, .. } = &mut op {
        let others: Vec<Expr> = conditions.extract_if(.., |condition| !condition.reads_clock()).collect();
        if !others.is_empty() {
            input = plan.add(Op::Filter { input, conditions: others });
        }
    }
    let mut columns = Vec::new();
    for (value, of) in compared {
        columns.push((value.clone(), Expr::from(plan.compute(&mut input, value, &of))));
    }
    let column_for = |part: &Expr| columns.iter().find(|(value, _)| value == part).map(|(_, column)| column.clone());
    let in_comparisons = |part: &Expr| (!part.thresholds().is_empty()).then(|| part.replace(&column_for));
    let op = op.with_inputs(|_| input).with_expressions(|expression| expression.replace(&in_comparisons));
    Some(plan.add(op))
}

fn compared_values(op: &Op) -> Vec<(Expr, Type)> {
    let mut values = Vec::new();
    for part in op.expressions().into_iter().flat_map(Expr::clock_parts) {
        for threshold in part.thresholds() {
            values.push((threshold.value.clone(), threshold.value_type.clone()));
        }
    }
    values
}
