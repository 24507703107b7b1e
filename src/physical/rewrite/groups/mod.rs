//! Splits a `GROUP BY` into parts, so that each aggregate reads no more than it needs.
//!
//! `needs` says what a call needs, and `split` makes one part for each need and puts the parts together. `part` is what
//! a part is made from and what it gives. `distinct_values`, `first_rows` and `percentiles` each make one kind of part.

mod distinct_values;
mod first_rows;
mod needs;
mod part;
mod percentiles;
mod split;

pub use split::replace_group;
