//! From the text of a query to what it reads and, where it can be refreshed incrementally, its plan.

mod condition;
mod demand;
mod from;
mod grouping;
mod lower;
mod ordering;
mod reads;
mod row_order;
mod sets;
mod shape;
mod sublinks;
mod translate;

pub use condition::{Condition, condition};
pub use reads::{Analysis, analyze, analyze_again, define, is_immutable, relations_under, substituted};
pub use shape::{is_valid, shape};
pub use translate::{Script, translate};
