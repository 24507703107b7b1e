//! Inner join:
//!
//! ```text
//! Δ(A ⋈ B) = ΔA ⋈ B  +  A ⋈ ΔB  −  ΔA ⋈ ΔB
//! ```
//!
//! The first two terms each count the pairs in which both rows changed, so the third takes one away.

use super::Program;
use super::current::subquery;
use super::engine::Engine;
use super::linear::{union, weighted};
use crate::base::error::Result;
use crate::base::sql::{Sql, sql};
use crate::plan::{Join, NodeId};

fn joined(list: Sql, left: &Sql, right: &Sql, join: &Join) -> Sql {
    let (left, right) = (subquery(left, sql!("a")), subquery(right, sql!("b")));
    sql!("SELECT {list} FROM {left}\nJOIN {right} ON {on}", list, left, right, on = Sql::all(&join.on))
}

pub fn current(program: &Program, id: NodeId, join: &Join) -> Sql {
    joined(Sql::list(&program.plan[id].columns), &program.current(join.left), &program.current(join.right), join)
}

pub fn delta(engine: &mut Engine, id: NodeId, join: &Join) -> Result<Option<Sql>> {
    let program = engine.program;
    let (mut left, mut right) = (engine.delta(join.left), engine.delta(join.right));
    if left.is_some() && right.is_some() {
        (left, right) = (engine.settled(join.left)?, engine.settled(join.right)?);
    }
    let term = |weight, left: &Sql, right: &Sql| joined(weighted(&program.plan[id].columns, weight), left, right, join);
    let mut terms = Vec::new();
    if let Some(left) = &left {
        terms.push(term(sql!("w"), left, &program.current(join.right)));
    }
    if let Some(right) = &right {
        terms.push(term(sql!("w"), &program.current(join.left), right));
    }
    if let (Some(left), Some(right)) = (&left, &right) {
        terms.push(term(sql!("-a.w * b.w AS w"), left, right));
    }
    Ok((!terms.is_empty()).then(|| union(terms)))
}
