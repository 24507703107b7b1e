//! The rewrites that decide what a plan stores.
//!
//! `groups` divides a group's aggregates by what they need. `accumulate` gives the simple ones running values, with
//! the help of `distinct` and `running_values`. `arrange` stores the nodes that PostgreSQL could not search.
//! `search_columns` computes the values that rules search by. `optimize` runs all rewrites in order.

mod accumulate;
mod arrange;
mod clock;
mod distinct;
mod groups;
mod optimize;
mod running_values;
mod search_columns;
mod window_search;

pub use optimize::optimize;
