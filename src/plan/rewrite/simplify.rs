//! The order of the rewrites.

use super::{extreme_join, join_order, prune, rebuild, top_k};
use crate::plan::Plan;

/// Each rule looks for operators that are directly above each other. Pruning first takes unused ones from between.
pub fn simplify(plan: &mut Plan) {
    prune(plan);
    rebuild(plan, top_k::replace_ranking);
    rebuild(plan, extreme_join::replace_join);
    prune(plan);
    rebuild(plan, join_order::reorder);
}
