//! Inner join:
//!
//! ```text
//! Δ(A ⋈ B) = ΔA ⋈ B  +  A ⋈ ΔB  −  ΔA ⋈ ΔB
//! ```
//!
//! The first two terms each count the pairs in which both rows changed, so the third takes one away. For example, a
//! new customer with a new order is found from the order and from the customer, and must be inserted once.
//!
//! Where the changed rows bound a column of the other side, `band.rs` gives a term without the pairs that cancel.

use crate::delta::clauses::{union_all, weighted};
use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::{band, large_join, plain};
use crate::error::Result;
use crate::physical::{JoinSearch, SideSearch, Within};
use crate::plan::{Expr, JoinKind, NodeId};
use crate::sql::{Sql, sql};

pub fn refresh(context: &mut RuleContext, id: NodeId, search: &JoinSearch) -> Result<NodeChange> {
    let join = &search.join;
    if reads_a_change_twice(context, search) {
        context.compute_change(join.left)?;
        context.compute_change(join.right)?;
    }
    let left_change = context.change(join.left);
    let right_change = context.change(join.right);

    let columns = &context.plan[id].columns;
    let term = |weight: Sql, left: &Sql, right: &Sql, on: &[Expr]| {
        plain::joined(weighted(columns, weight), left, right, JoinKind::Inner, on)
    };
    let mut terms = Vec::new();
    if let Some(left_change) = &left_change {
        if let Some(pairs) = net_pairs(context, id, &search.in_right, left_change)? {
            terms.push(pairs);
        } else {
            let right = large_join::right_rows_for(context, search, left_change)?;
            terms.push(term(sql!("w"), left_change, &right, &search.conditions_for(&search.in_right)));
        }
    }
    if let Some(right_change) = &right_change {
        if let Some(pairs) = net_pairs(context, id, &search.in_left, right_change)? {
            terms.push(pairs);
        } else {
            let left = large_join::left_rows_for(context, search, right_change)?;
            terms.push(term(sql!("w"), &left, right_change, &search.conditions_for(&search.in_left)));
        }
    }
    if let (Some(left_change), Some(right_change)) = (&left_change, &right_change) {
        terms.push(term(sql!("-a.w * b.w AS w"), left_change, right_change, &join.on));
    }
    sum_of_terms(context, id, search, terms)
}

/// The term for the change of the other side, if that may only move a bound on this side and an index finds the range.
fn net_pairs(context: &mut RuleContext, id: NodeId, side: &SideSearch, change: &Sql) -> Result<Option<Sql>> {
    let Some(band) = side.band.as_ref().filter(|band| band.has_hidden_bound()) else { return Ok(None) };
    let rows = context.searched(&side.search)?;
    if context.has_long_scan() || context.is_large(side.search.node) {
        return Ok(None);
    }
    Ok(Some(band::net_pairs(context, id, band, change, &rows)?.as_query()))
}

/// A change is read again by the third term, for each end of a band, and by the search in a large other side.
fn reads_a_change_twice(context: &RuleContext, search: &JoinSearch) -> bool {
    let reads_twice = |side: &SideSearch| side.band.is_some() || context.program[side.search.node].is_large;
    match (context.has_change(search.join.left), context.has_change(search.join.right)) {
        (true, true) => true,
        (true, false) => reads_twice(&search.in_right),
        (false, true) => reads_twice(&search.in_left),
        (false, false) => false,
    }
}

/// The change of any kind of join, from the terms of its equation. Where both sides changed, many rows cancel. Those
/// are removed at once, because they would multiply at each join above.
pub fn sum_of_terms(context: &mut RuleContext, id: NodeId, search: &JoinSearch, terms: Vec<Sql>) -> Result<NodeChange> {
    if terms.is_empty() {
        return Ok(NodeChange::None);
    }
    let sum = union_all(terms);
    // The planner cannot guess how many pairs a bound leaves, so the joins above are given their number.
    let has_bound = [&search.in_left, &search.in_right].iter().any(|side| side.search.within != Within::All);
    if has_bound || (context.has_change(search.join.left) && context.has_change(search.join.right)) {
        return context.consolidated_change(id, &sum);
    }
    Ok(NodeChange::Query(sum))
}
