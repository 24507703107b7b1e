//! How a plan is maintained: each operator's method, its state tables, their indexes, and its cost.

mod lookups;
pub mod program;

pub use program::{KeyIndex, Program, StateTable, TargetTable};
