//! The order of all rewrites.

use super::{arrange, clock, groups, search_columns, window_search};
use crate::plan::{Plan, rewrite};

/// Turns a plan as it was lowered into the plan that is maintained.
pub fn optimize(plan: &mut Plan) {
    rewrite::simplify(plan);
    rewrite::rebuild(plan, groups::replace_group);
    rewrite::prune(plan);
    rewrite::rebuild(plan, search_columns::compute_values);
    rewrite::rebuild(plan, clock::prepare_search);
    rewrite::rebuild(plan, window_search::add_key);
    arrange::add_where_needed(plan);
    rewrite::prune(plan);
    rewrite::rebuild(plan, window_search::keep_searched_columns);
    rewrite::renumber(plan);
}
