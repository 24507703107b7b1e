//! The methods of `Plan` that infer facts about a node's rows.

mod clock;
mod comparisons;
mod elements;
mod equalities;
mod free_columns;
mod keys;
mod loops;
mod nulls;
pub mod width;
mod window_totals;

pub use comparisons::Compared;
