//! A filter that reads the clock. With σ₀ the filter at the last refresh's clock, which may be the later one:
//!
//! ```text
//! Δσ(A) = σ₀(ΔA) + σ(A) − σ₀(A)
//! ```
//!
//! The last two terms are written as the rows that meet one and not the other, which for a comparison is
//! a range that an index finds. A map or an expansion follows the same rule, but reads all of its input.

use super::linear::{self, union};
use crate::delta::current::subquery;
use crate::delta::engine::Engine;
use crate::delta::runtime::Rows;
use crate::error::Result;
use crate::plan::{Expr, Node, NodeId, Op};
use crate::sql::{Sql, sql};

pub fn delta(engine: &mut Engine, id: NodeId, input: NodeId) -> Result<Option<Rows>> {
    let program = engine.program;
    let (node, last) = (&program.plan[id], Expr::constant(engine.runtime.last_clock()));
    let earlier = Node {
        op: node.op.clone().with_expressions(|it| it.replace(&|part| (*part == Expr::Clock).then(|| last.clone()))),
        ..node.clone()
    };
    let rows = program.relation(input, sql!("input"));
    let mut terms: Vec<Sql> = engine
        .delta(input)
        .map(|it| linear::over(&earlier, &subquery(&it, sql!("input")), Some(sql!("w"))))
        .into_iter()
        .collect();
    for (this, other, weight) in [(node, &earlier, sql!("1 AS w")), (&earlier, node, sql!("-1 AS w"))] {
        terms.extend(beyond(this, other).iter().map(|part| linear::over(part, &rows, Some(weight.clone()))));
    }
    Ok(Some(engine.net(format!("delta_{id}"), &node.columns, &union(terms))?))
}

/// Operators whose rows together are those of `this`, but for some that `other` has too.
fn beyond(this: &Node, other: &Node) -> Vec<Node> {
    let (Op::Filter { input, conditions }, Op::Filter { conditions: others, .. }) = (&this.op, &other.op) else {
        return vec![this.clone()];
    };
    let (mut parts, mut met) = (Vec::new(), conditions.clone());
    for (own, other) in conditions.iter().zip(others).filter(|(own, other)| own != other) {
        for failed in failures(own, other) {
            parts.push(Node {
                op: Op::Filter { input: *input, conditions: [&met[..], &[failed]].concat() },
                ..this.clone()
            });
        }
        met.push(other.clone());
    }
    parts
}

/// The disjoint ways in which `other` can fail for a row that meets `own`.
fn failures(own: &Expr, other: &Expr) -> Vec<Expr> {
    if let (Expr::Compare(_, sides), Expr::Compare(_, others)) = (own, other)
        && let Some(side) = (0..2).find(|&side| sides[side].columns().is_empty() && sides[1 - side] == others[1 - side])
    {
        // The conditions on the bounds alone are checked once, and spare the scan if the bound has not moved.
        let moved = [other.clone(), sides[side].clone(), others[side].clone()];
        return vec![
            Expr::new(sql!("(NOT $1 AND $2 IS DISTINCT FROM $3)"), moved),
            Expr::new(sql!("($1 IS NULL)"), [others[side].clone()]),
        ];
    }
    vec![Expr::new(sql!("($1 IS NOT TRUE)"), [other.clone()])]
}
