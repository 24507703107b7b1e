//! The arguments and results that pgrx does not convert.

pub mod call;
mod cast;
pub mod foreign_values;
pub mod json;
pub mod totals_state;
