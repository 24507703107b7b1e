//! Inner join:
//!
//! ```text
//! Δ(A ⋈ B) = ΔA ⋈ B  +  A ⋈ ΔB  −  ΔA ⋈ ΔB
//! ```
//!
//! The first two terms each count the pairs in which both rows changed, so the third takes one away. For example, a
//! new customer with a new order is found from the order and from the customer, and must be inserted once.

use crate::delta::clauses::{union_all, weighted};
use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::{large_join, plain};
use crate::error::Result;
use crate::physical::JoinSearch;
use crate::plan::{Join, JoinKind, NodeId};
use crate::sql::{Sql, sql};

pub fn refresh(context: &mut RuleContext, id: NodeId, search: &JoinSearch) -> Result<NodeChange> {
    let join = &search.join;
    if reads_a_change_twice(context, join) {
        context.compute_change(join.left)?;
        context.compute_change(join.right)?;
    }
    let left_change = context.change(join.left);
    let right_change = context.change(join.right);

    let columns = &context.plan[id].columns;
    let term = |weight: Sql, left: &Sql, right: &Sql| {
        plain::joined(weighted(columns, weight), left, right, JoinKind::Inner, &join.on)
    };
    let mut terms = Vec::new();
    if let Some(left_change) = &left_change {
        let right = large_join::right_rows_for(context, search, left_change)?;
        terms.push(term(sql!("w"), left_change, &right));
    }
    if let Some(right_change) = &right_change {
        let left = large_join::left_rows_for(context, search, right_change)?;
        terms.push(term(sql!("w"), &left, right_change));
    }
    if let (Some(left_change), Some(right_change)) = (&left_change, &right_change) {
        terms.push(term(sql!("-a.w * b.w AS w"), left_change, right_change));
    }
    sum_of_terms(context, id, join, terms)
}

/// A change is read again by the third term, and by the search in a large other side.
fn reads_a_change_twice(context: &RuleContext, join: &Join) -> bool {
    match (context.has_change(join.left), context.has_change(join.right)) {
        (true, true) => true,
        (true, false) => context.program[join.right].is_large,
        (false, true) => context.program[join.left].is_large,
        (false, false) => false,
    }
}

/// The change of any kind of join, from the terms of its equation. Where both sides changed, many rows cancel. Those
/// are removed at once, because they would multiply at each join above.
pub fn sum_of_terms(context: &mut RuleContext, id: NodeId, join: &Join, terms: Vec<Sql>) -> Result<NodeChange> {
    if terms.is_empty() {
        return Ok(NodeChange::None);
    }
    let sum = union_all(terms);
    if context.has_change(join.left) && context.has_change(join.right) {
        return context.consolidated_change(id, &sum);
    }
    Ok(NodeChange::Query(sum))
}
