//! Gives each lookup of a refresh an index, when the refresh first needs it. `docs/design/searches.md` has the method.
//!
//! `planner` asks whether an index that exists will do. `way` chooses what to build if none does. `indexes` and
//! `arrangements` build, find and drop those. `serve` is the step that a refresh takes.

mod arrangements;
mod indexes;
mod planner;
mod serve;
mod way;

pub use arrangements::{drop_needless_arrangements, find_arrangements, readable_arrangements, rebuild_arrangement};
pub use indexes::{drop_search_indexes, drop_unused_search_indexes};
pub use serve::serve;
pub use way::describe_way;
