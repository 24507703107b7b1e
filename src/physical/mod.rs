//! Decides how a plan is maintained: each operator's method, its state table, that table's indexes, and its cost.
//!
//! `rewrite/` first changes the plan so that the right operators have state. `Program::new` then records every other
//! decision as data. `delta/`, `refresh/storage/` and `explain` only read the `Program`.

mod clock;
mod cost;
mod join_search;
mod lookups;
mod method;
mod period;
mod program;
mod rewrite;
mod search;
mod state_table;
mod tables_read;
mod window;

pub use clock::ClockUse;
pub use join_search::{AsOfSearch, Band, Bound, Existence, JoinSearch, SideSearch};
pub use lookups::{Arranged, Lookup, Lookups, tables_under};
pub use method::{ExtremeSearch, KeyedAccess, KeyedInput, Method, NextExtremes};
pub use program::Program;
pub use rewrite::optimize;
pub use search::{Search, Within};
pub use state_table::{KeyIndex, StateTable, TargetTable, column_aliases};
pub use window::OrderedWindow;
