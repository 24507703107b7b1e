//! A filter that reads the clock. With σ₀ the filter at the last refresh's clock, which may be the later one:
//!
//! ```text
//! Δσ(A) = σ₀(ΔA) + σ(A) − σ₀(A)
//! ```
//!
//! The last two terms are written as the rows that meet one filter and not the other. For a comparison that is a
//! range, which an index finds. With `at > now() - interval '1 hour'`, a refresh at 12:05 after one at 12:00 reads
//! the rows from 11:00 to 11:05, and removes them.
//!
//! A map or an expansion follows the same equation, but reads all of its input.

use crate::delta::clauses::{as_input, union_all};
use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::plain;
use crate::error::Result;
use crate::physical::Search;
use crate::plan::{Expr, Node, NodeId, Op};
use crate::sql::{Sql, sql};

pub fn refresh(context: &mut RuleContext, id: NodeId, moved_past: &Search) -> Result<NodeChange> {
    let now = &context.plan[id];
    let before = &at_clock(now, context.runtime.last_clock());
    let mut terms = Vec::new();
    if let Some(change) = context.change(moved_past.node) {
        terms.push(plain::row_by_row(before, &as_input(&change), Some(sql!("w"))));
    }
    let rows = as_input(&context.searched(moved_past)?);
    for gained in only_in(now, before) {
        terms.push(plain::row_by_row(&gained, &rows, Some(sql!("1 AS w"))));
    }
    for lost in only_in(before, now) {
        terms.push(plain::row_by_row(&lost, &rows, Some(sql!("-1 AS w"))));
    }
    context.consolidated_change(id, &union_all(terms))
}

/// The node with a fixed time in place of the clock.
fn at_clock(node: &Node, time: Sql) -> Node {
    let time = Expr::constant(time);
    let time_for_clock = |part: &Expr| if *part == Expr::Clock { Some(time.clone()) } else { None };
    let op = node.op.clone().with_expressions(|expression| expression.replace(&time_for_clock));
    Node { op, columns: node.columns.clone() }
}

/// Nodes that together have the rows that `this` has and `other` lacks. The two are one operator at two clocks. For a
/// map or an expansion all the rows are given, and those that both have cancel afterwards.
fn only_in(this: &Node, other: &Node) -> Vec<Node> {
    let (Op::Filter { input, conditions }, Op::Filter { conditions: other_conditions, .. }) = (&this.op, &other.op)
    else {
        return vec![this.clone()];
    };
    // A row belongs to the part of the first condition of `other` that it fails, so no row is in two parts.
    let mut parts = Vec::new();
    let mut met = conditions.clone();
    for (own, other) in conditions.iter().zip(other_conditions) {
        if own == other {
            continue;
        }
        for failure in failures(own, other) {
            let conditions = [&met[..], &[failure]].concat();
            parts.push(Node { op: Op::Filter { input: *input, conditions }, columns: this.columns.clone() });
        }
        met.push(other.clone());
    }
    parts
}

/// The ways in which `other` can fail for a row that meets `own`. No row fails in two of them.
fn failures(own: &Expr, other: &Expr) -> Vec<Expr> {
    let Some((own_bound, other_bound)) = bounds(own, other) else {
        return vec![Expr::new(sql!("($1 IS NOT TRUE)"), [other.clone()])];
    };
    // PostgreSQL checks a condition on the bounds alone only once, which spares the scan if the bound has not moved.
    let is_between = [other.clone(), own_bound.clone(), other_bound.clone()];
    vec![
        Expr::new(sql!("(NOT $1 AND $2 IS DISTINCT FROM $3)"), is_between),
        Expr::new(sql!("($1 IS NULL)"), [other_bound.clone()]),
    ]
}

/// If both conditions compare the same value with a bound that reads no column: the bound of each.
fn bounds<'a>(own: &'a Expr, other: &'a Expr) -> Option<(&'a Expr, &'a Expr)> {
    let Expr::Compare(_, own_sides) = own else { return None };
    let Expr::Compare(_, other_sides) = other else { return None };
    let side = (0..2).find(|&side| !own_sides[side].reads_row() && own_sides[1 - side] == other_sides[1 - side])?;
    Some((&own_sides[side], &other_sides[side]))
}
