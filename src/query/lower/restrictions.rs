//! What keeps a plan from being refreshed incrementally, though its query could be lowered.

use super::recursion_limits;
use crate::plan::properties::width::MOST_STORED_COLUMNS;
use crate::plan::{NodeId, Op, Plan};
use crate::query::syntax::{IfSupported, Unsupported};
use crate::sql::Class;
use std::collections::HashMap;

/// Generated SQL nests a subquery for each operator on a path, and PostgreSQL's stack is finite.
const DEEPEST_PLAN: usize = 1000;
const LARGEST_PLAN: usize = 10_000;

fn too_large() -> Unsupported {
    Unsupported(format!("its plan has over {LARGEST_PLAN} operators, or is over {DEEPEST_PLAN} deep"))
}

/// For a plan that is still being built. Such a plan has unused nodes, so this stops only what is far too large.
pub fn check_growth(plan: &Plan) -> IfSupported<()> {
    if plan.size() > 3 * LARGEST_PLAN {
        return Err(too_large());
    }
    Ok(())
}

pub fn check_size(plan: &Plan) -> IfSupported<()> {
    let nodes = plan.below(plan.root);
    let mut depths: HashMap<NodeId, usize> = HashMap::new();
    for &id in &nodes {
        let deepest_input = plan[id].op.inputs().iter().map(|input| depths[input]).max();
        depths.insert(id, 1 + deepest_input.unwrap_or(0));
    }
    if nodes.len() > LARGEST_PLAN || depths[&plan.root] > DEEPEST_PLAN {
        return Err(too_large());
    }
    Ok(())
}

pub fn check_operator(plan: &Plan, id: NodeId) -> IfSupported<()> {
    let op = &plan[id].op;
    // The lowering has moved the clock out of all other places.
    if op.reads_clock() && !matches!(op, Op::Filter { .. } | Op::Map { .. } | Op::Expand { .. }) {
        return Err(Unsupported("it reads the clock in a window's frame, or before WITHIN GROUP".into()));
    }
    if let Op::Loop(looped) = op {
        recursion_limits::check_linear(plan, &plan.inside_loop(looped.step, looped.level))?;
    }
    if !plan.fits(op, plan[id].columns.len()) {
        return Err(Unsupported(format!("one of its steps needs over {MOST_STORED_COLUMNS} columns")));
    }
    if op.is_stored() {
        for column in plan.available(op) {
            let of = plan.type_of(column);
            if of.class == Class::Pseudo {
                return Err(Unsupported(format!("it would have to store a value of type {}", of.name)));
            }
        }
    }
    Ok(())
}
