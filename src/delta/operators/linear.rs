//! Filter, map, expand and `UNION ALL` treat each row on its own:
//!
//! ```text
//! Δf(A) = f(ΔA)        Δ(A ∪ B) = ΔA ∪ ΔB
//! ```

use crate::delta::clauses::{as_input, subquery, union_all, weighted};
use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::plain;
use crate::plan::NodeId;
use crate::sql::sql;

pub fn refresh(context: &RuleContext, id: NodeId, input: NodeId) -> NodeChange {
    let Some(change) = context.change(input) else { return NodeChange::None };
    NodeChange::Query(plain::row_by_row(&context.plan[id], &as_input(&change), Some(sql!("w"))))
}

pub fn refresh_union(context: &RuleContext, id: NodeId, inputs: &[NodeId]) -> NodeChange {
    let list = weighted(&context.plan[id].columns, sql!("w"));
    let mut branches = Vec::new();
    for change in inputs.iter().filter_map(|&input| context.change(input)) {
        branches.push(sql!("SELECT {list} FROM {from}", list, from = subquery(&change, sql!("branch"))));
    }
    if branches.is_empty() { NodeChange::None } else { NodeChange::Query(union_all(branches)) }
}
