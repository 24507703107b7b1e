//! Lowers an analyzed query to a plan.
//!
//! Each clause adds operators on top of those of the clause before it, in the order in which SQL applies them. So
//! `SELECT region, sum(amount) FROM orders WHERE amount > 0 GROUP BY region` becomes a scan, a filter and a group.
//! `select` has that order, and a file beside it handles each clause.
//!
//! Columns and nodes are numbered in the order in which they are made here. Those numbers are in the fingerprint and
//! in the names of state tables, so a change of that order makes users' tables recompute.

mod arguments;
mod demand;
mod distinct;
mod from;
mod grouping;
mod limit;
mod lowering;
mod nearest_row;
mod order_keys;
mod reading;
mod recursion;
mod recursion_limits;
mod restrictions;
mod row_order;
mod scalars;
mod select;
mod sets;
mod sublinks;
mod traces;
mod windows;

pub use lowering::Ties;
pub use select::{lower, lower_and_split, lower_as_written};
