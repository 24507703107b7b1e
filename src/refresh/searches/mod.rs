//! Gives each lookup of a refresh an index, when the refresh first needs it. `docs/design/searches.md` has the method.
//!
//! `planner` asks whether an index that exists will do. `way` chooses what to build if none does. `indexes` and
//! `arrangements` build, find and drop those. `early_use` lets the planner use a new index. `serve` is the step that a
//! refresh takes. `fills` lets a fill use an index that exists.

mod arrangements;
mod early_use;
mod fills;
mod indexes;
mod planner;
mod serve;
mod way;

pub use arrangements::{drop_needless_arrangements, find_arrangements, readable_arrangements, rebuild_arrangement};
pub use early_use::EarlyUse;
pub use fills::for_fill;
pub use indexes::{
    drop_search_indexes, drop_unused_indexes, review_indexes_at_commit, review_leftover_key_index,
    take_tables_to_review,
};
pub use serve::{index_own_rows, serve};
pub use way::describe_way;
