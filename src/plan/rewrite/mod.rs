//! Rewrites of a whole plan. Each keeps the result, and makes it cheaper to maintain.
//!
//! `simplify` runs them in order, and `walk` applies a rule to every node. The rewrites that choose an operator's
//! state are in `physical/rewrite/`.

mod bound_flag;
mod extreme_join;
mod extreme_match;
mod join_order;
mod lift_clock;
mod nearest_pair;
pub(super) mod partial_aggregates;
mod plain_result;
mod prune;
mod simplify;
mod sink_semi;
mod top_k;
mod totals;
mod walk;
mod wanted_groups;
mod window_totals;

pub use prune::prune;
pub use simplify::{normalize, simplify, tidy};
pub use walk::{rebuild, rebuild_with_originals, renumber};
