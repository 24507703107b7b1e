//! From the text of a query to what it reads and, where it can be refreshed incrementally, its plan.

mod from;
mod grouping;
mod lower;
mod ordering;
mod reads;
mod sets;
mod sublinks;
mod translate;

pub use reads::{Analysis, analyze, define, is_immutable, relations_under};
pub use translate::{Script, translate};
