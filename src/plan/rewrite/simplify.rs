//! The order of the rewrites.

use super::{
    bound_flag, extreme_join, extreme_match, join_order, lift_clock, nearest_pair, plain_result, prune, rebuild,
    sink_semi, top_k, totals, wanted_groups, window_totals,
};
use crate::plan::Plan;

pub fn simplify(plan: &mut Plan) {
    normalize(plan);
    rebuild(plan, wanted_groups::restrict);
    rebuild(plan, totals::replace_group);
}

/// The rewrites that put no join below a group, which would keep shards from adding up its rows.
///
/// Each rule looks for operators that are directly above each other. Pruning first takes unused ones from between.
pub fn normalize(plan: &mut Plan) {
    plain_result::drop_last_renames(plan);
    prune(plan);
    lift_clock::lift(plan);
    rebuild(plan, top_k::replace_ranking);
    rebuild(plan, top_k::replace_extreme);
    rebuild(plan, extreme_join::replace_join);
    rebuild(plan, nearest_pair::replace_join);
    window_totals::replace_totals(plan);
    prune(plan);
    rebuild(plan, extreme_match::replace_right_side);
    rebuild(plan, bound_flag::replace_product);
    rebuild(plan, sink_semi::sink);
    rebuild(plan, join_order::reorder);
}

/// Only what any way of running the plan needs: no unused column, and no needless cross product.
pub fn tidy(plan: &mut Plan) {
    prune(plan);
    rebuild(plan, join_order::reorder);
    prune(plan);
}
