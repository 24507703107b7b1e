//! The rewrites that decide what a plan stores.
//!
//! `accumulate` replaces groups with running values, with the help of `distinct` and `running_values`. `arrange`
//! stores the nodes that PostgreSQL could not search. `optimize` runs all rewrites in order.

mod accumulate;
mod arrange;
mod distinct;
mod optimize;
mod running_values;

pub use optimize::optimize;
