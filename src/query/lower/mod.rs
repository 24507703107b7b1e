//! Lowers an analyzed query to a plan.

mod demand;
mod from;
mod grouping;
mod ordering;
mod row_order;
mod select;
mod sets;
mod sublinks;

pub use select::*;
