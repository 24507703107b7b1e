//! How a plan is maintained: each operator's method, its state tables, their indexes, and its cost.

mod accumulate;
mod arrange;
mod lookups;
mod optimize;
pub mod program;

pub use arrange::is_one_table;
pub use optimize::optimize;
pub use program::{KeyIndex, Program, StateTable, TargetTable};
