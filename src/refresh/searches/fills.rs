//! Lets a fill use an index that a source already has.
//!
//! An as-of join can sort both sides together, which needs no index. But with an index on the right side, PostgreSQL
//! searches it for each left row and remembers the answers. A million sales of 900 days then take 900 searches.

use super::way::{self, Way};
use crate::catalog::definitions::Definition;
use crate::delta;
use crate::error::Result;
use crate::physical::{Arranged, AsOfSearch, Lookups, Method, Program, tables_under};
use crate::refresh::session::as_owner;

/// The program, with a search in place of the sort in each as-of join that has an index for it.
pub fn for_fill(definition: &Definition, program: &Program) -> Result<Program> {
    let mut filling = program.clone();
    for (id, operator) in program.operators() {
        if let Method::AsOf(search) = &operator.method
            && as_owner(definition, || has_short_search(definition, program, search))?
        {
            filling.fill_by_search(id);
        }
    }
    Ok(filling)
}

fn has_short_search(definition: &Definition, program: &Program, search: &AsOfSearch) -> Result<bool> {
    let plan = &program.plan;
    let right = search.as_of.right;
    let arranged = Arranged::new();
    // A search reads all the rows that tie.
    let point = delta::as_of_point(&search.as_of);
    if !plan.key(right).is_some_and(|key| key.iter().all(|column| point.contains(column))) {
        return Ok(false);
    }
    // A state table is not filled yet, so the planner cannot tell what a search in it would cost.
    if tables_under(plan, &arranged, right).into_iter().any(|id| program.find_state(id).is_some()) {
        return Ok(false);
    }
    for lookup in Lookups::default().follow(plan, &arranged, &search.in_right) {
        if !matches!(way::choose(definition, program, &arranged, &lookup)?, Way::ExistingIndex) {
            return Ok(false);
        }
    }
    Ok(true)
}
