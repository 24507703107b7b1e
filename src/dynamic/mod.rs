//! Dynamic tables: their definitions, their live views, and what `explain` says of them.

mod define;
mod expectations;
mod explain;
mod live;
mod violations;

pub use define::{
    CatchUp, NewDynamicTable, Replaced, Replacement, check_condition, define, define_hidden, mention_unfit_shards,
    save_options,
};
pub use expectations::{NewExpectation, add_expectation, drop_expectation};
pub use explain::{explain, explain_query};
pub use live::{as_seen, create_live_view, live_changes, live_upstream};
pub use violations::violations;
