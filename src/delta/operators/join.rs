//! Inner join:
//!
//! ```text
//! Δ(A ⋈ B) = ΔA ⋈ B  +  A ⋈ ΔB  −  ΔA ⋈ ΔB
//! ```
//!
//! The first two terms each count the pairs in which both rows changed, so the third takes one away.

use super::large_join::Probe;
use super::linear::{union, weighted};
use crate::delta::current::subquery;
use crate::delta::engine::Engine;
use crate::error::Result;
use crate::plan::{Col, Expr, Join, JoinKind, NodeId, Plan};
use crate::sql::{Sql, sql};

/// A select list over the join of two queries, which are called `a` and `b`. A mark join keeps the rows that
/// it would mark.
pub fn joined(list: Sql, left: &Sql, right: &Sql, kind: JoinKind, on: &[Expr]) -> Sql {
    let (left, right, on) = (subquery(left, sql!("a")), subquery(right, sql!("b")), Sql::all(on));
    let exists = sql!("EXISTS (SELECT FROM {right} WHERE {on})", right, on);
    let rest = match kind {
        JoinKind::Inner => sql!("JOIN {right} ON {on}", right, on),
        JoinKind::Left => sql!("LEFT JOIN {right} ON {on}", right, on),
        JoinKind::Semi | JoinKind::Mark(_) => sql!("WHERE {exists}", exists),
        JoinKind::Anti => sql!("WHERE NOT {exists}", exists),
    };
    sql!("SELECT {list} FROM {left}\n{rest}", list, left, rest)
}

/// The node over these rows of its two sides.
pub fn over(plan: &Plan, id: NodeId, join: &Join, left: &Sql, right: &Sql) -> Sql {
    let list = Sql::list(&plan[id].columns);
    match join.kind {
        JoinKind::Mark(mark) => {
            let exists = sql!(
                "EXISTS (SELECT FROM {right} WHERE {on}) AS {mark}",
                right = subquery(right, sql!("b")),
                on = Sql::all(&join.on),
                mark
            );
            let output = |&it: &Col| if it == mark { exists.clone() } else { sql!("{it}", it) };
            sql!(
                "SELECT {list} FROM {left}",
                list = Sql::list(plan[id].columns.iter().map(output)),
                left = subquery(left, sql!("a"))
            )
        }
        kind => joined(list, left, right, kind, &join.on),
    }
}

pub fn delta(engine: &mut Engine, id: NodeId, join: &Join) -> Result<Option<Sql>> {
    let program = engine.program;
    let (mut left, mut right) = (engine.delta(join.left), engine.delta(join.right));
    if (left.is_some() && (right.is_some() || engine.is_large(join.right)))
        || (right.is_some() && engine.is_large(join.left))
    {
        (left, right) = (engine.settled(join.left)?, engine.settled(join.right)?);
    }
    let term = |weight, left: &Sql, right: &Sql| {
        joined(weighted(&program.plan[id].columns, weight), left, right, JoinKind::Inner, &join.on)
    };
    let probe =
        |rows, side: NodeId| Probe { rows, columns: &program.plan[side].columns, on: program.plan.equalities(join) };
    let mut terms = Vec::new();
    if let Some(left) = &left {
        terms.push(term(sql!("w"), left, &engine.opposite(join.right, &probe(left, join.left))?));
    }
    if let Some(right) = &right {
        terms.push(term(sql!("w"), &engine.opposite(join.left, &probe(right, join.right))?, right));
    }
    if let (Some(left), Some(right)) = (&left, &right) {
        terms.push(term(sql!("-a.w * b.w AS w"), left, right));
    }
    Ok((!terms.is_empty()).then(|| union(terms)))
}
